from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _conditions, _options


@click.command("abundance", short_help="Find the clades that grow or shrink with a condition.")
@_options.result_file
@_conditions.design
@click.option("--relative-to", metavar="CLADE,...", help="Clades that you know to be steady.")
@click.option(
    "-o",
    "--output",
    type=_options.FILE,
    help="Write every clade's row as .csv, or a copy of RESULT with them as .h5ad or .zarr.",
)
@click.option("--plot", type=_options.FILE, help="Draw the tree to this .png, .pdf or .svg.")
@click.option("--shares", type=_options.FILE, help="Write each sample's shares to this .csv.")
@click.option("--plot-shares", type=_options.FILE, help="Draw each sample, likewise.")
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=["key"])
def command(
    source: Path,
    relative_to: str | None,
    fdr: float,
    output: Path | None,
    plot: Path | None,
    shares: Path | None,
    plot_shares: Path | None,
    overwrite: bool,
    key: str | None,
    **design: Any,
) -> None:
    """Test which clades of RESULT hold more or fewer of a sample's cells under a condition.

    The sample is the unit, so each condition needs at least three. Of more than two conditions,
    each is compared with the control.

    \b
        cellarbor abundance tree.h5ad --sample biopsy --condition response --donor patient \\
            --plot change.png --plot-shares samples.png
        cellarbor abundance tree.h5ad --sample sample --condition treatment --paired donor \\
            -o tested.h5ad && cellarbor report tested.h5ad
    """
    from cellarbor._analyses.abundance.pipeline import tested
    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._io.anndata.output import is_anndata_path, write_output
    from cellarbor._io.files import written_aside
    from cellarbor._model.result import Result
    from cellarbor._report.abundance import PICTURE_SUFFIXES, save_picture, summary
    from cellarbor._report.figures.abundance import abundance_size, draw_abundance
    from cellarbor._report.figures.shares import chosen_clades, draw_shares, shares_size
    from cellarbor._report.table_files import write_table

    tables = [(output, (".csv", ".h5ad", ".zarr")), (shares, (".csv",))]
    pictures = [(path, PICTURE_SUFFIXES) for path in (plot, plot_shares)]
    _conditions.check_outputs([*tables, *pictures], [source], overwrite)
    dataset, key = FileDataset(source), key or "hdd"
    copied = Result(dataset, key) if output and is_anndata_path(output) else None
    found = tested(dataset, key, _conditions.question_from(design), fdr, relative_to)
    table = found.table
    with ExitStack() as together:
        if plot:
            aside = together.enter_context(written_aside(plot))
            save_picture(aside, plot.suffix, abundance_size(table), draw_abundance, table)
        if plot_shares:
            aside, clades = together.enter_context(written_aside(plot_shares)), chosen_clades(table)
            save_picture(aside, plot_shares.suffix, shares_size(clades), draw_shares, found, clades)
        if output and copied:
            write_output(output, dataset, found.additions(copied))
        elif output:
            write_table(table.reset_index(), output)
        if shares:
            write_table(found.shares(), shares)
    click.echo(summary(table))
