from pathlib import Path

import click

from cellarbor._errors import InputError
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _conditions, _options

_TABLES = (
    *("clades", "markers", "quality", "thresholds", "scores", "misplaced"),
    *("labels", "covering", "alike", "unlabelled", "unknown", "unknown-markers"),
    *("taxonomy", "levels", "edits"),
    *("abundance", "shares", "de", "responses", "pseudobulk"),
)


@click.command(
    "export", short_help="Write a run's clades, markers, scores or tree for other tools."
)
@_options.result_file
@click.option(
    "-o",
    "--output",
    type=_options.FILE,
    required=True,
    help="A .nwk, .csv or .json file; .yaml for edits; .h5ad or .zarr for levels and pseudobulk.",
)
@click.option(
    "--what",
    type=click.Choice(_TABLES),
    help="By default a table holds the scores, and a tree all leaves.",
)
@click.option("--types", metavar="COL", help="The tree over this obs column's types, with support.")
@click.option(
    "--named",
    is_flag=True,
    help="Of the broader clades, a taxonomy or its levels hold only those that you named.",
)
@click.option("--sample", metavar="COL,...", help="For pseudobulk: the obs columns of samples.")
@click.option("--groupby", metavar="COL", help="For pseudobulk: labels, in place of the clades.")
@_conditions.layer
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=["key"])
def command(
    source: Path,
    output: Path,
    what: str | None,
    types: str | None,
    named: bool,
    sample: str | None,
    groupby: str | None,
    layer: str | None,
    overwrite: bool,
    key: str | None,
) -> None:
    """Write a part of RESULT for other tools; the output's suffix says which.

    \b
        cellarbor export tree.h5ad -o clades.csv --what clades
        cellarbor export tree.h5ad -o markers.csv --what markers
        cellarbor export tree.h5ad -o clades.nwk --what clades
        cellarbor export tree.h5ad -o leaves.nwk
        cellarbor export tree.h5ad -o types.nwk --types cell_type
        cellarbor export tree.h5ad -o scores.csv
        cellarbor export curated.h5ad -o taxonomy.csv --what taxonomy
        cellarbor export curated.h5ad -o release.h5ad --what levels --named
        cellarbor export curated.h5ad -o edits.yaml --what edits
        cellarbor export audited.h5ad -o alike.csv --what alike
        cellarbor export mapped.h5ad -o unknown.csv --what unknown
        cellarbor export tree.h5ad -o sums.h5ad --what pseudobulk --sample sample
    """
    from cellarbor import get
    from cellarbor._analyses.reference import from_levels
    from cellarbor._analyses.scoring.type_tree import tree_of_types
    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._io.files import check_output, written_aside
    from cellarbor._io.hierarchy.newick import to_newick
    from cellarbor._model.result import Result
    from cellarbor._report.table_files import write_table
    from cellarbor._tasks.editing import export_curation
    from cellarbor._tasks.pseudobulk import export_pseudobulk
    from cellarbor._tasks.session import session
    from cellarbor._tasks.tables import table_named

    check_output(output, [source], overwrite)
    if named and what not in ("taxonomy", "levels"):
        raise InputError("--named goes with --what taxonomy or levels")
    if what == "pseudobulk" and not types:
        export_pseudobulk(FileDataset(source), key or "hdd", sample, groupby, layer, output)
        return
    if sample or groupby or layer:
        raise InputError("--sample, --groupby and --layer go with --what pseudobulk")
    result = Result(FileDataset(source), key or "hdd")
    if what in ("taxonomy", "levels", "edits") and not types:
        export_curation(result, what, named, output)
        return
    if output.suffix.lower() not in (".nwk", ".newick", ".tre"):
        if types:
            raise InputError("--types goes with an output that ends in .nwk")
        write_table(table_named(result, what or "scores"), output)
        return
    if what not in (None, "clades") or (what and types):
        raise InputError("a .nwk file holds the leaves, or --what clades, or --types")
    if types:
        reference = from_levels(result.dataset, [types])
        with session(in_process=True) as context:
            found = tree_of_types(context, result, reference)
        text = to_newick(found["linkage"], list(found["names"]), found["support"])
    else:
        text = get.newick(source, clades=what == "clades", key=result.key)
    with written_aside(output) as aside:
        aside.write_text(text, encoding="utf-8")
