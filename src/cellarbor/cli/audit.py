from pathlib import Path
from typing import Any

import click

from cellarbor._io.yaml_files import validated
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options


@click.command("audit", short_help="Check a column of labels against the tree.")
@_options.result_file
@click.option("--label", metavar="COL", required=True, help="The obs column to check.")
@_options.copy_with_fields
@_options.cluster_file
@_options.overwrite
@_options.settings_of(
    ReferenceConfig, only=set(ReferenceConfig.model_fields) - {"sample_size", "label"}
)
def command(
    source: Path,
    label: str,
    output: Path | None,
    cluster: Path | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """List what speaks against the labels of RESULT. No label is changed, and neither is RESULT.

    It finds doubtful cells, labels that cover several clades, labels that the data cannot tell
    apart, and clades without a label; with a hierarchy or --levels, also misplaced types.

    \b
        cellarbor audit tree.h5ad --label cell_type
        cellarbor audit tree.h5ad --label cell_type --hierarchy types.csv -o audited.h5ad

    \b
    The output gains:
        obs["hdd_doubt"]        from 0 to 1: the evidence against the cell's label
        obs["hdd_suggestion"]   the label that the other cells suggest
        uns["hdd"]["audit"]     the lists, which `cellarbor export` writes as tables
    """
    settings = _options.given(settings)
    config = validated(
        ReferenceConfig, settings | {"label": label if "hierarchy" in settings else None}
    )

    from cellarbor._analyses.audit.pipeline import audit_labels, labels_to_audit
    from cellarbor._analyses.reference import load_reference
    from cellarbor._io.anndata.output import write_output
    from cellarbor._tasks.findings import audit_lines
    from cellarbor.cli._results import open_result, workers_for

    result = open_result(source, config.key, output, [config.hierarchy, cluster], overwrite)
    labels, reference = labels_to_audit(result, label), load_reference(result.dataset, config)
    with workers_for(result, output, cluster) as context:
        found, additions = audit_labels(context, result, label, labels, reference, config.seed)
        if output:
            write_output(output, result.dataset, additions)
    click.echo(f"{audit_lines(found)}\n")
    column = f'obs["{config.key}_doubt"]'
    click.echo(
        f"wrote {output}, with {column}" if output else f"Give -o to keep this, with {column}."
    )
