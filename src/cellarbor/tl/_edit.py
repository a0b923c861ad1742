"""Editing the tree of clades. A clade is given by its ID, its accession or its name."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from anndata import AnnData

from cellarbor._analyses.editing.edits import parsed
from cellarbor._analyses.editing.markers import Workers
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._model.result import Result
from cellarbor._tasks.comparison import earlier_result, inheriting_edits
from cellarbor._tasks.editing import EditSource, edit_result, edits_in, opened, undone
from cellarbor._tasks.session import MOST_CELLS_IN_PROCESS, session


def _workers(adata: AnnData) -> Workers:
    return partial(session, in_process=adata.n_obs <= MOST_CELLS_IN_PROCESS)


def _edited(
    adata: AnnData, entry: dict[str, Any], key: str, copy: bool, branch: Dataset | None = None
) -> AnnData | None:
    edits, result = [parsed(entry)], Result(HeldDataset(adata), key)
    additions = edit_result(result, edits, _workers(adata), branch_data=branch)
    additions.attach(adata := adata.copy() if copy else adata)
    return adata if copy else None


def merge_clades(
    adata: AnnData,
    clades: str | Sequence[str],
    *,
    name: str | None = None,
    term: str | None = None,
    key: str = "hdd",
    copy: bool = False,
) -> AnnData | None:
    """Make one narrowest clade of these, sisters or not, in the place of the largest.

    Like every edit, this rewrites ``obs["hdd_clade"]``, the markers and the disk, and is added to
    :func:`cellarbor.get.edits`. IDs may then change, while accessions stay. A bad edit changes
    nothing.

    Parameters
    ----------
    clades
        Several, or one whose parts are to be merged.
    name, term
        As in :func:`rename_clades`.
    """
    return _edited(adata, {"merge": clades, "name": name, "term": term}, key, copy)


def split_clade(
    adata: AnnData, clade: str, *, by: str | None = None, key: str = "hdd", copy: bool = False
) -> AnnData | None:
    """Split a clade, whatever the tests say. Their verdict is recorded, and may be "unsupported".

    Parameters
    ----------
    by
        An `obs` column: each of its values becomes a part of that name, in place of any parts
        that the clade had. By default a narrowest clade is cut in two, by the best proposal.
    """
    return _edited(adata, {"split": clade, "by": by}, key, copy)


def graft_clade(
    adata: AnnData,
    branch: AnnData | str | PathLike[str] | None = None,
    *,
    branch_key: str = "hdd",
    at: str | None = None,
    key: str = "hdd",
    copy: bool = False,
) -> AnnData | None:
    """Give a clade the parts that a run on its cells has found, with that run's verdicts.

    Parameters
    ----------
    branch, branch_key
        The data or the file that hold that run, by default `adata`; and its key. So after
        ``hdd(adata, within="C12", key_added="fine")``, give ``branch_key="fine"``.
    at
        The clade; by default the narrowest that holds the run's cells, which are found by name.
    """
    file = str(Path(branch).absolute()) if isinstance(branch, str | PathLike) else None
    data = None if branch is None or branch is adata else opened(branch)
    return _edited(adata, {"graft": branch_key, "file": file, "at": at}, key, copy, data)


def move_clade(
    adata: AnnData, clade: str, to: str, *, key: str = "hdd", copy: bool = False
) -> AnnData | None:
    """Make a clade, with all its parts, the sister of `to`. The new splits are tested."""
    return _edited(adata, {"move": clade, "to": to}, key, copy)


def rename_clades(
    adata: AnnData,
    names: Mapping[str, Any],
    *,
    terms: Mapping[str, str] | None = None,
    key: str = "hdd",
    copy: bool = False,
) -> AnnData | None:
    """Name clades, broad or narrow. These names go before all that cellarbor gives.

    Parameters
    ----------
    names
        For each clade its name, or a dictionary with any of "name", "term" and "colour". Empty
        text removes a name.
    terms
        For each clade a Cell Ontology term, such as "CL:0000084".
    """
    if not all(hasattr(given, "items") for given in (names, {} if terms is None else terms)):
        raise InputError("names and terms are dictionaries by clade, such as {'C12': 'NK cell'}")
    namings = dict(names.items())
    for clade, term in {} if terms is None else terms.items():
        own = namings.get(clade, {})
        namings[clade] = {**(own if isinstance(own, Mapping) else {"name": own}), "term": term}
    return _edited(adata, {"rename": namings}, key, copy)


def drop_clades(
    adata: AnnData, clades: str | Sequence[str], *, key: str = "hdd", copy: bool = False
) -> AnnData | None:
    """Take clades out of the tree. Their cells stay in the data, as excluded cells do."""
    return _edited(adata, {"drop": clades}, key, copy)


def apply_edits(
    adata: AnnData, edits: EditSource, *, key: str = "hdd", copy: bool = False
) -> AnnData | None:
    """Make a list of edits: all of them or, if one is bad, none.

    Parameters
    ----------
    edits
        A YAML file; a list such as ``[{"merge": ["C11", "C12"], "name": "T cell"}]``; or an
        edited output, whose edits are made again. IDs are those of the tree before the first.
    """
    found, edited = edits_in(edits, key)
    additions = edit_result(Result(HeldDataset(adata), key), found, _workers(adata), edited=edited)
    additions.attach(adata := adata.copy() if copy else adata)
    return adata if copy else None


def undo_edits(
    adata: AnnData, n: int | None = None, *, key: str = "hdd", copy: bool = False
) -> AnnData | None:
    """Take back the last `n` edits; by default all, which gives the tree as it was found."""
    additions = undone(Result(HeldDataset(adata), key), n, _workers(adata))
    additions.attach(adata := adata.copy() if copy else adata)
    return adata if copy else None


def inherit(
    adata: AnnData, old: AnnData | str | PathLike[str], *, key: str = "hdd", copy: bool = False
) -> AnnData | None:
    """Give clades the accessions, names and colours that they had in `old`, where those are free.

    ``hdd(adata, inherit=old)`` does so for a new run. This serves after edits, as when you have
    merged again what you had merged in `old`. It is recorded as an edit.
    """
    result, workers = Result(HeldDataset(adata), key), _workers(adata)
    edits = inheriting_edits(earlier_result(opened(old), key), result, workers)
    additions = edit_result(result, edits, workers) if edits else Additions()
    additions.attach(adata := adata.copy() if copy else adata)
    return adata if copy else None
