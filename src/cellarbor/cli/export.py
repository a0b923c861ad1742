from pathlib import Path

import click

from cellarbor.cli import _options
from cellarbor.config import ReferenceConfig
from cellarbor.errors import InputError


@click.command("export", short_help="Write a run's tree as Newick, or its scores as CSV or JSON.")
@_options.result_file
@click.option(
    "-o", "--output", type=_options.FILE, required=True, help="A .nwk, .csv or .json file."
)
@click.option("--types", metavar="COL", help="The tree over this obs column's types, with support.")
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=["key"])
def command(
    source: Path, output: Path, types: str | None, overwrite: bool, key: str | None
) -> None:
    """Write a part of RESULT for other tools; the output's suffix says which.

    \b
        cellarbor export tree.h5ad -o leaves.nwk
        cellarbor export tree.h5ad -o types.nwk --types cell_type
        cellarbor export tree.h5ad -o scores.csv
    """
    from cellarbor import get
    from cellarbor.hierarchy.newick import to_newick
    from cellarbor.runtime.context import api_context
    from cellarbor.score_table import write_scores
    from cellarbor.stages.reference import from_levels
    from cellarbor.stages.result import Result
    from cellarbor.stages.types import tree_of_types
    from cellarbor.store.dataset import FileDataset
    from cellarbor.store.files import check_output, written_aside

    check_output(output, [source], overwrite)
    result = Result(FileDataset(source), key or "hdd")
    if output.suffix.lower() not in (".nwk", ".newick", ".tre"):
        if types:
            raise InputError("--types goes with an output that ends in .nwk")
        if "scores" not in result.info:
            raise InputError(f"{source} holds no scores; use `cellarbor score`")
        write_scores(result.info["scores"], output)
        return
    if types:
        reference = from_levels(result.dataset, [types])
        with api_context() as context:
            found = tree_of_types(context, result, reference)
        text = to_newick(found["linkage"], list(found["names"]), found["support"])
    else:
        text = get.newick(source, key=result.key)
    with written_aside(output) as aside:
        aside.write_text(text, encoding="utf-8")
