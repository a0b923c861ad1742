from pathlib import Path
from typing import Any

import click

from cellarbor._model.config import QC_SETTINGS, Config
from cellarbor.cli import _options


@click.command("map", short_help="Place new cells on a finished tree, and label them.")
@click.argument("inputs", metavar="QUERY...", nargs=-1, required=True, type=_options.FILE)
@click.option("--onto", type=_options.FILE, required=True, help="The output of a run.")
@click.option(
    "-o", "--output", type=_options.FILE, required=True, help="The .h5ad or .zarr to write."
)
@click.option("--label", metavar="COL", help="The reference's obs column to hand on to the query.")
@click.option(
    "--integrate",
    metavar="COL,...",
    help="The query's batches; by default the reference's columns and `sample`, else its files.",
)
@click.option("--no-correction", is_flag=True, help="Leave the query where it falls.")
@click.option("--rep", metavar="OBSM_KEY", help="The query's name for the reference's embedding.")
@click.option(
    "--threshold", default=0.7, show_default=True, help="The share of votes that a clade needs."
)
@click.option("--kernel", help="Label by the SVM of `classify`, with this kernel, such as chlap.")
@click.option("--key-added", help="Prefix of the new fields; by default the reference's.")
@_options.settings_of(Config, only=["layer", "kind", "key", "seed", *QC_SETTINGS])
@_options.cluster_file
@click.option("--workdir", type=_options.FILE, help="Keep finished work here.")
@_options.slim
@_options.overwrite
@_options.cell_reading_options
def command(
    inputs: tuple[Path, ...],
    onto: Path,
    output: Path,
    no_correction: bool,
    key: str | None,
    samples: str | None,
    **options: Any,
) -> None:
    """Place the cells of QUERY on the tree of a finished run, which does not change.

    Genes are matched by name or ID. Cells of a kind that the reference lacks come out as unknown.
    A mapping that was stopped goes on where it was.

    \b
        cellarbor map new.h5ad --onto tree.h5ad -o mapped.h5ad --label cell_type
        cellarbor map new.h5ad --onto tree.h5ad -o mapped.h5ad --integrate donor
        cellarbor map lane9/outs --onto tree.h5ad -o mapped.h5ad --qc

    \b
    The output gains:
        obs["hdd_clade"]     the narrowest clade that its neighbours agree on
        obs["hdd_label"]     with --label; missing for an unknown cell
        obs["hdd_novelty"]   above 1 for an unknown cell
        obs["hdd_unknown"]   the group of an unknown cell
    """
    from cellarbor._analyses.mapping.request import Options
    from cellarbor._analyses.mapping.results import stored_mapping
    from cellarbor._cluster.queues.submission import stopping_before_walltime
    from cellarbor._tasks.findings import mapping_lines, with_quality
    from cellarbor._tasks.mapping import MapJob

    asked = _options.given({name: options.pop(name, None) for name in Options.__dataclass_fields__})
    quality = _options.given({name: options.pop(name) for name in QC_SETTINGS})
    chosen = Options(**asked, correct=not no_correction, quality=quality)
    job = MapJob(
        inputs, onto, output, key or "hdd", chosen, samples=_options.names(samples), **options
    )
    with stopping_before_walltime():
        result = job.run()
    if found := stored_mapping(result):
        click.echo(with_quality(result, mapping_lines(found, result.key)))
