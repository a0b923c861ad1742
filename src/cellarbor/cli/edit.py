from pathlib import Path

import click

from cellarbor._errors import InputError
from cellarbor._model.config import ReferenceConfig
from cellarbor.cli import _options

_CLADES_SHOWN = 40


@click.command("edit", short_help="Merge, split, graft, move, rename or drop clades.")
@_options.result_file
@click.argument("edits", type=_options.FILE, required=False)
@click.option("--undo", metavar="N|all", help="First take back the last N edits of RESULT, or all.")
@click.option(
    "--inherit",
    type=_options.FILE,
    metavar="OLD",
    help="Then give clades the accessions that they had in this output, where those are free.",
)
@_options.copy_with_fields
@_options.cluster_file
@_options.overwrite
@_options.settings_of(ReferenceConfig, only=["key"])
def command(
    source: Path,
    edits: Path | None,
    undo: str | None,
    inherit: Path | None,
    output: Path | None,
    cluster: Path | None,
    overwrite: bool,
    key: str | None,
) -> None:
    """Make the EDITS of a YAML file, or of an edited output, on the clades of RESULT.

    A clade is given by its accession, its name, or the ID that it has in RESULT.
    If one edit is bad, none is made.

    \b
        cellarbor edit tree.h5ad edits.yaml -o curated.h5ad

    \b
    With edits.yaml:
        - merge: [C111, C122]
          name: CD4 T cell
        - split: C21
          by: cell_type         # without it, by the best proposal
        - graft: branch         # the key of a run with --within
          file: branch.h5ad
        - move: C222
          to: C12               # its new sister
        - rename:
            C12: {name: NK cell, term: CL:0000623}
        - drop: [C2212]
          why: doublets
    """
    from functools import partial

    from cellarbor._analyses.clades import clade_table
    from cellarbor._analyses.editing.edits import Graft
    from cellarbor._analyses.editing.results import extended
    from cellarbor._io.additions import Additions
    from cellarbor._io.anndata.file_dataset import FileDataset
    from cellarbor._io.anndata.output import write_output
    from cellarbor._tasks.comparison import earlier_result, inheriting_edits
    from cellarbor._tasks.editing import edit_result, edits_in, undone
    from cellarbor._tasks.findings import listed
    from cellarbor.cli._results import open_result, workers_for

    if not (edits or undo or inherit):
        raise InputError("give a file of edits, --undo or --inherit")
    if undo and not (undo.isdecimal() or undo == "all"):
        raise InputError(f"--undo takes a number of edits or 'all', not {undo!r}")
    found, edited = edits_in(edits, key or "hdd") if edits else ([], None)
    grafted = [Path(edit.file) for edit in found if isinstance(edit, Graft) and edit.file]
    others = [edits, inherit, cluster, *grafted]
    result = open_result(source, key or "hdd", output, others, overwrite)
    old = earlier_result(FileDataset(inherit), result.key) if inherit else None
    additions, workers = Additions(), partial(workers_for, result, output, cluster)
    if undo:
        additions = undone(result, None if undo == "all" else int(undo), workers)
    if found:
        additions |= edit_result(extended(result, additions), found, workers, edited=edited)
    if old and (handed := inheriting_edits(old, extended(result, additions), workers)):
        additions |= edit_result(extended(result, additions), handed, workers)
    if output:
        write_output(output, result.dataset, additions)
    table = clade_table(extended(result, additions)).query("is_narrowest").reset_index()
    shown = table.filter(["clade", "accession", "n_cells", "verdict", "name", "edit"]).fillna("")
    click.echo(listed("The narrowest clades", shown, _CLADES_SHOWN))
    click.echo(f"wrote {output}" if output else "Give -o to keep these edits.")
