from pathlib import Path

import click

from cellarbor._io.yaml_files import validated
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options


@click.command("diagnose", short_help="Measure how tree-like a run is, and audit its landmarks.")
@_options.result_file
@click.option(
    "--audit-cells", default=2000, show_default=True, help="Cells for the audit; 0 for none."
)
@_options.settings_of(ReferenceConfig, only=set(ReferenceConfig.model_fields) - {"sample_size"})
def command(source: Path, audit_cells: int, **settings: str) -> None:
    """Measure on RESULT what the theory leaves open.

    \b
    delta              Gromov's 2δ over the diameter: 0 in a tree, at most 1
    exponent           p in HDD ≈ c·min(tree distance, r)^p, given a reference
    saturation_radius  that r; equal to tree_diameter if HDD does not level off
    audit_spearman     landmark HDD against every cell its own landmark, on a sample
    """
    config = validated(ReferenceConfig, _options.given(settings))

    from cellarbor._analyses.reference import load_reference, stored_reference
    from cellarbor._analyses.scoring.diagnose import audit, diagnose
    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._model.result import Result
    from cellarbor._tasks.session import session

    result = Result(FileDataset(source), config.key)
    reference = load_reference(result.dataset, config) or stored_reference(result)
    with session(in_process=True) as context:
        found = diagnose(context, result, reference, config.seed)
        if audit_cells:
            found |= audit(context, result, audit_cells, config.seed)
    for name, value in found.items():
        click.echo(f"{name:<24}{value:.4g}")
