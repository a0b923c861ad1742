from pathlib import Path

import click

from cellarbor._errors import InputError
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options

_ROWS_SHOWN = 40
_PICTURES = (".png", ".svg", ".pdf")


@click.command("compare", short_help="List what changed between two trees of clades.")
@click.argument("old", type=_options.FILE)
@click.argument("new", type=_options.FILE)
@click.option("-o", "--output", type=_options.FILE, help="Write the table: .csv or .json.")
@click.option("--plot", type=_options.FILE, help="Draw both trees: .png, .svg or .pdf.")
@click.option("--old-key", metavar="TEXT", help="The key of the run in OLD, if it is another.")
@_options.cluster_file
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=["key"])
def command(
    old: Path,
    new: Path,
    output: Path | None,
    plot: Path | None,
    old_key: str | None,
    cluster: Path | None,
    overwrite: bool,
    key: str | None,
) -> None:
    """List the clades that were kept, moved, split, merged, new or gone from OLD to NEW.

    They may be two versions of an atlas, two seeds, or two studies that share no cell.

    \b
        cellarbor compare v1.h5ad v2.h5ad -o changes.csv --plot changes.png
    """
    from functools import partial

    from matplotlib.figure import Figure

    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._io.files import check_output, written_aside
    from cellarbor._model.result import Result
    from cellarbor._report.figures.comparison import comparison_size, draw_comparison
    from cellarbor._report.table_files import check_table_path, write_table
    from cellarbor._tasks.comparison import compared, counts_in_words, earlier_result
    from cellarbor._tasks.findings import listed
    from cellarbor.cli._results import workers_for

    if output:
        check_table_path(output)
    if plot and plot.suffix.lower() not in _PICTURES:
        raise InputError(f"a picture is written as {', '.join(_PICTURES)}, unlike {plot}")
    for path in filter(None, [output, plot]):
        check_output(path, [old, new, *filter(None, [cluster])], overwrite)
    before = earlier_result(FileDataset(old), key or "hdd", old_key)
    after = Result(FileDataset(new), key or "hdd")
    table = compared(before, after, partial(workers_for, after, None, cluster))
    if output:
        write_table(table, output)
    if plot:
        figure = Figure(comparison_size(table), layout="constrained")
        draw_comparison(figure.add_subplot(), table)
        with written_aside(plot) as aside:
            figure.savefig(aside, format=plot.suffix[1:].lower(), dpi=130)
    shown = ["change", "old", "new", "old_name", "new_name", "share_of_old", "share_of_new"]
    changed = table.loc[table["change"] != "kept", shown]
    click.echo(listed("Changes", changed, _ROWS_SHOWN))
    click.echo(counts_in_words(table))
