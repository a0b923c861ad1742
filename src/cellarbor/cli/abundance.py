from contextlib import ExitStack
from pathlib import Path

import click

from cellarbor._errors import InputError
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options


@click.command("abundance", short_help="Find the clades that grow or shrink with a condition.")
@_options.result_file
@click.option("--sample", metavar="COL", required=True, help="The obs column of samples.")
@click.option("--condition", metavar="COL", required=True, help="Two groups, or a number.")
@click.option("--control", metavar="VALUE", help="The baseline; by default the first of two.")
@click.option("--case", metavar="VALUE", help="The value that is compared with the control.")
@click.option("--paired", metavar="COL", help="Compare within this column, such as the donor.")
@click.option("--covariates", metavar="COL,...", multiple=True, help="Adjust for these columns.")
@click.option("--relative-to", metavar="CLADE", help="A clade that is known not to change.")
@click.option("--fdr", default=0.05, show_default=True, help="The false discovery rate.")
@click.option(
    "-o",
    "--output",
    type=_options.FILE,
    help="Write every clade's row as .csv, or a copy of RESULT with them as .h5ad or .zarr.",
)
@click.option("--plot", type=_options.FILE, help="Draw the tree to this .png, .pdf or .svg.")
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=["key"])
def command(
    source: Path,
    sample: str,
    condition: str,
    covariates: tuple[str, ...],
    relative_to: str | None,
    fdr: float,
    output: Path | None,
    plot: Path | None,
    overwrite: bool,
    key: str | None,
    **design: str | None,
) -> None:
    """Test which clades of RESULT hold more or fewer of a sample's cells under a condition.

    The sample is the unit, so each condition needs at least three.

    \b
        cellarbor abundance tree.h5ad --sample biopsy --condition response --plot change.png
        cellarbor abundance tree.h5ad --sample sample --condition treatment --paired donor \\
            -o tested.h5ad && cellarbor report tested.h5ad
    """
    from cellarbor._analyses.abundance.pipeline import tested
    from cellarbor._analyses.abundance.samples import Question
    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._io.anndata.output import is_anndata_path, write_output
    from cellarbor._io.files import check_output, written_aside
    from cellarbor._model.result import Result
    from cellarbor._report import abundance as report

    for path, suffixes in ((output, (".csv", ".h5ad", ".zarr")), (plot, report.PICTURE_SUFFIXES)):
        if path:
            check_output(path, [source], overwrite)
            if path.suffix.lower() not in suffixes:
                raise InputError(f"{path} must end in {' or '.join(suffixes)}")
    question = Question(sample, condition, Question.columns(",".join(covariates)), **design)
    result = Result(FileDataset(source), key or "hdd")
    table, additions = tested(result, question, fdr, relative_to)
    with ExitStack() as both:
        if plot:
            report.save_picture(table, both.enter_context(written_aside(plot)), plot.suffix)
        if output and is_anndata_path(output):
            write_output(output, result.dataset, additions)
        elif output:
            report.save_table(table, both.enter_context(written_aside(output)))
    click.echo(report.summary(table))
