from pathlib import Path

import click

from cellarbor._io.yaml_files import validated
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options


@click.command("report", short_help="Write the HTML report of a finished run.")
@_options.result_file
@click.option(
    "-o", "--output", type=_options.FILE, help="The .html to write; by default beside RESULT."
)
@click.option(
    "--describe-by", metavar="COLUMN", help="The obs column that describes the clades at first."
)
@click.option("--compare", type=_options.FILE, help="An earlier result, to show what has changed.")
@_options.overwrite
@_options.settings_of(ReferenceConfig)
def command(
    source: Path,
    output: Path | None,
    describe_by: str | None,
    compare: Path | None,
    overwrite: bool,
    **settings: str,
) -> None:
    """Write one HTML file that opens offline: verdict, trees, disk, markers and the run's health.

    It uses the reference that the run was scored against, unless another is named here.
    """
    config = validated(ReferenceConfig, _options.given(settings))

    from cellarbor._analyses.reference import load_reference
    from cellarbor._analyses.scoring.pipeline import scored_fields
    from cellarbor._io.additions import ExtendedDataset
    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._io.files import check_output
    from cellarbor._model.result import Result
    from cellarbor._report.page import write_report
    from cellarbor._tasks.comparison import earlier_result
    from cellarbor._tasks.session import session

    result = Result(FileDataset(source), config.key)
    output = output or source.with_suffix(".html")
    check_output(output, [source, *filter(None, [config.hierarchy, compare])], overwrite)
    earlier = earlier_result(FileDataset(compare), config.key) if compare else None
    reference = load_reference(result.dataset, config)
    with session(in_process=True) as context:
        if reference is not None:
            scored = scored_fields(context, result, reference, config)
            result = Result(ExtendedDataset(result.dataset, scored), config.key)
        write_report(context, result, output, describe_by, earlier)
