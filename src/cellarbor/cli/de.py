from pathlib import Path
from typing import Any

import click

from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _conditions, _options


@click.command("de", short_help="Find the genes that change with a condition in each clade.")
@_options.result_file
@_conditions.design
@_conditions.layer
@click.option(
    "-o",
    "--output",
    type=_options.FILE,
    help="Write every group's genes as .csv, or a copy of RESULT with them as .h5ad or .zarr.",
)
@click.option("--responses", type=_options.FILE, help="Write where each is shared to this .csv.")
@click.option("--plot", type=_options.FILE, help="Draw the responses to this .png, .pdf or .svg.")
@_options.cluster_file
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=["key"])
def command(
    source: Path,
    layer: str | None,
    fdr: float,
    output: Path | None,
    responses: Path | None,
    plot: Path | None,
    cluster: Path | None,
    overwrite: bool,
    key: str | None,
    **design: Any,
) -> None:
    """Test which genes change with a condition in each clade of RESULT: differential expression.

    Raw counts are summed by sample and tested with PyDESeq2. Each gene's response is then given to
    the broadest clade that shares it.

    \b
        cellarbor de tree.h5ad --sample sample --condition treatment --paired donor \\
            -o genes.csv --responses responses.csv --plot responses.png
        cellarbor de tree.h5ad --sample mouse --condition diet --groupby cell_type -o tested.h5ad
    """
    from cellarbor._analyses.de.pipeline import checked_request, differential_expression
    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._io.anndata.output import is_anndata_path, write_output
    from cellarbor._io.files import written_aside
    from cellarbor._model.result import Result
    from cellarbor._report.abundance import PICTURE_SUFFIXES, save_picture
    from cellarbor._report.de import summary
    from cellarbor._report.figures.responses import chosen_genes, draw_responses, responses_size
    from cellarbor._report.table_files import write_table
    from cellarbor.cli._results import workers_for

    tables = [(output, (".csv", ".h5ad", ".zarr")), (responses, (".csv",))]
    inputs = [source, *filter(None, [cluster])]
    _conditions.check_outputs([*tables, (plot, PICTURE_SUFFIXES)], inputs, overwrite)
    dataset, key = FileDataset(source), key or "hdd"
    copied = Result(dataset, key) if output and is_anndata_path(output) else None
    request = checked_request(dataset, key, _conditions.question_from(design), layer, fdr)
    with workers_for(dataset, output or responses, cluster) as context:
        found = differential_expression(context, request)
        names = found.names(request.groups.result) if request.groups.result else {}
        if output and copied:
            write_output(output, dataset, found.additions(copied))
        elif output:
            write_table(found.table, output)
        if responses:
            write_table(found.responses, responses)
    if plot:
        genes = chosen_genes(one := found.of_case(None))
        with written_aside(plot) as aside:
            size = responses_size(one, genes)
            save_picture(aside, plot.suffix, size, draw_responses, one, genes, names)
    click.echo(summary(found, names))
    if not output:
        click.echo("Give -o to keep every gene's test.")
