from pathlib import Path
from typing import Any

import click

from cellarbor._errors import InputError
from cellarbor._io.yaml_files import validated
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options


@click.command("score", short_help="Score a finished run, or any embedding, against a hierarchy.")
@_options.result_file
@click.option("--rep", metavar="OBSM_KEY,...", multiple=True, help="Also score these embeddings.")
@click.option(
    "--metric",
    type=click.Choice(["auto", "cosine", "euclidean"]),
    default="auto",
    help="Of those embeddings.",
)
@click.option(
    "-o",
    "--output",
    type=_options.FILE,
    help="Write the scores as .csv or .json, or a copy of RESULT with them as .h5ad or .zarr.",
)
@_options.overwrite
@_options.settings_of(ReferenceConfig)
def command(
    source: Path,
    rep: tuple[str, ...],
    metric: str,
    output: Path | None,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Score RESULT against a held-out hierarchy, without computing its tree again.

    With --rep, the file need not hold a run at all.

    \b
        cellarbor score tree.h5ad --hierarchy taxonomy.csv --label cluster
        cellarbor score atlas.h5ad --rep X_pca,X_scVI,X_harmony --levels class,subclass
    """
    config = validated(ReferenceConfig, _options.given(settings))

    from cellarbor._analyses.reference import load_reference
    from cellarbor._analyses.scoring.pipeline import score_data
    from cellarbor._io.anndata.output import is_anndata_path, write_output
    from cellarbor._io.files import check_output
    from cellarbor._io.opening import open_dataset
    from cellarbor._model import fields
    from cellarbor._report.score_table import format_scores
    from cellarbor._report.table_files import check_table_path, write_table
    from cellarbor._tasks.findings import misplaced_lines
    from cellarbor._tasks.session import session

    if output:
        check_output(output, [source, *filter(None, [config.hierarchy])], overwrite)
        if not is_anndata_path(output):
            check_table_path(output)
    dataset = open_dataset([source])
    reference = load_reference(dataset, config)
    if reference is None:
        raise InputError("give --levels, or --hierarchy and --label, to score against")
    names = [name.strip() for names in rep for name in names.split(",")]
    if output and is_anndata_path(output) and config.key not in dataset.keys("uns"):
        raise InputError(f"{source} holds no run to store scores with; write .csv or .json")
    with session(in_process=True) as context:
        table, additions = score_data(context, dataset, reference, config, names, metric)
    if output and is_anndata_path(output):
        write_output(output, dataset, additions)
    elif output:
        write_table(table, output)
    click.echo(format_scores(table))
    misplaced = additions.uns.get(fields.MISPLACED.name(config.key))
    if misplaced is not None and len(misplaced):
        click.echo(f"\n{misplaced_lines(misplaced)}")
