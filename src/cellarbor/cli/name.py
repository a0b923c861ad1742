from pathlib import Path

import click

from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options

_CLADES_SHOWN = 40


@click.command("name", short_help="Name the clades, from labels or from marker genes.")
@_options.result_file
@click.option("--label", metavar="COL", help="An obs column of labels.")
@click.option("--markers", type=_options.FILE, help="A table of cell types and their genes.")
@_options.copy_with_fields
@_options.cluster_file
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=["key"])
def command(
    source: Path,
    label: str | None,
    markers: Path | None,
    output: Path | None,
    cluster: Path | None,
    overwrite: bool,
    key: str | None,
) -> None:
    """Name each clade of RESULT by labels, else by your marker genes, else by its own markers.

    \b
        cellarbor name tree.h5ad --markers markers.csv
        cellarbor name tree.h5ad --label cell_type --markers markers.xlsx -o named.h5ad
    """
    from cellarbor._io.anndata.output import write_output
    from cellarbor._tasks.findings import listed
    from cellarbor._tasks.naming import Naming
    from cellarbor.cli._results import open_result, workers_for

    result = open_result(source, key or "hdd", output, [markers, cluster], overwrite)
    naming = Naming.checked(result, label, markers)
    with workers_for(result, output, cluster) as context:
        names = naming.run(context)
        if output:
            write_output(output, result.dataset, naming.additions(names))
    shown = names.assign(n_cells=result.clades.n_cells)[result.clades.is_tip].reset_index()
    click.echo(listed("The narrowest clades", shown, _CLADES_SHOWN))
    click.echo(f"wrote {output}" if output else "Give -o to keep these names.")
