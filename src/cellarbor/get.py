"""Reading clades, distances and trees out of a result, as an AnnData or as its file."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from cellarbor._analyses.abundance.results import abundance_of
from cellarbor._analyses.clades import clade_newick, clade_table, leaf_newick, marker_table
from cellarbor._analyses.de.results import de_of
from cellarbor._analyses.editing.results import stored_edits
from cellarbor._analyses.mapping.results import (
    mapping_of,
    stored_mapping,
    unknown_groups,
    unknown_markers,
)
from cellarbor._analyses.pseudobulk import pipeline as _pseudobulk
from cellarbor._analyses.quality import qc_thresholds, sample_quality
from cellarbor._analyses.taxonomy import level_columns, taxonomy_table
from cellarbor._engine.resources import available_memory
from cellarbor._errors import InputError
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._io.hierarchy.newick import to_newick
from cellarbor._model import distances as _distances
from cellarbor._model import fields
from cellarbor._model.result import Result

__all__ = [
    "cells",
    "clades",
    "distances",
    "edits",
    "lazy_distances",
    "levels",
    "markers",
    "neighborhood",
    "newick",
    "pseudobulk",
    "quality",
    "responses",
    "scales",
    "shares",
    "step",
    "taxonomy",
    "thresholds",
    "unknown",
]

Source: TypeAlias = AnnData | str | PathLike[str]


def _dataset(adata: Source) -> Dataset:
    return HeldDataset(adata) if isinstance(adata, AnnData) else FileDataset(Path(adata))


def _open(adata: Source, key: str) -> Result:
    return Result(_dataset(adata), key)


def _positions(cells: Any, n_cells: int) -> np.ndarray:
    if cells is None or isinstance(cells, slice):
        return np.arange(*(cells or slice(None)).indices(n_cells))
    positions = np.atleast_1d(np.asarray(cells))
    if positions.dtype == bool and positions.shape == (n_cells,):
        return np.flatnonzero(positions)
    if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
        raise InputError(
            "cells are chosen by position: give integers, a slice or a mask over all cells; "
            "adata.obs_names.get_indexer(names) turns names into positions"
        )
    positions = positions.astype(np.int64)
    outside = positions[(positions < -n_cells) | (positions >= n_cells)]
    if len(outside):
        raise InputError(f"there is no cell at position {outside[0]} among {n_cells:,}")
    return positions % max(n_cells, 1)


def distances(
    adata: Source,
    rows: Any,
    cols: Any = None,
    *,
    to: Source | None = None,
    scale: str | int | None = None,
    key: str = "hdd",
) -> np.ndarray:
    """The hyperbolic diffusion distances between cells.

    Parameters
    ----------
    adata
        The result of a run, any subset of it, or the path of its file.
    rows, cols
        Cells by position: integers, a slice or a Boolean mask. `cols` defaults to `rows`.
    to
        Other cells on the same tree, such as the reference that `adata` was mapped onto. `cols`
        are then its cells, by default all.
    scale
        One of :func:`scales`, by name or position; by default their sum.

    Returns
    -------
    A float64 array of rows × cols. Excluded cells have NaN.
    """
    result = _open(adata, key)
    other = result if to is None else _open(to, key)
    chosen = [_positions(rows, result.dataset.n_obs)]
    if cols is not None or to is not None:
        chosen.append(_positions(cols, other.dataset.n_obs))
    if 8 * len(chosen[0]) * len(chosen[-1]) > available_memory():
        raise InputError(
            f"{len(chosen[0]):,} × {len(chosen[-1]):,} distances do not fit in memory; "
            "use ca.get.lazy_distances"
        )
    sources = (
        [result.states] * 2
        if to is None
        else [result.states_beside(other), other.states_beside(result)]
    )
    states = [source.take(positions) for source, positions in zip(sources, chosen, strict=False)]
    return _distances.eager_distances(
        result.model.diffusion.scales_named(scale), states[0], states[-1]
    )


def lazy_distances(
    adata: Source,
    rows: Any = None,
    cols: Any = None,
    *,
    scale: str | int | None = None,
    chunks: int = _distances.DISTANCE_BLOCK,
    key: str = "hdd",
) -> da.Array:
    """Like :func:`distances`, as a Dask array in square blocks; by default among all cells.

    Given a path, each task reads only its own cells from the file.
    """
    result = _open(adata, key)
    down = _positions(rows, result.dataset.n_obs)
    across = down if cols is None else _positions(cols, result.dataset.n_obs)
    chosen = result.model.diffusion.scales_named(scale)
    return _distances.lazy_distances(chosen, result.states, down, across, (chunks, chunks))


def scales(adata: Source, *, key: str = "hdd") -> list[str]:
    """The names of the scales, coarse to fine."""
    return [scale.name for scale in _open(adata, key).model.diffusion.scales]


def clades(adata: Source, *, sample: str | None = None, key: str = "hdd") -> pd.DataFrame:
    """Every supported clade, from the root "C" down. C1 and C2 are its larger and smaller part.

    Parameters
    ----------
    sample
        The `obs` column of samples; by default the run's `sample`, its batch, or "sample".

    Returns
    -------
    A table indexed by clade ID. `verdict` ("distinct" or "graded"), `support` and `effect` tell
    how the clade differs from its sister; `split` and its companions, the same of its two parts,
    which is "unsupported" for a narrowest clade. `name` is from
    :func:`cellarbor.tl.name_clades`, or else the clade's first markers; `name_source` says which.
    `stability`, from 0 to 1, is how well it parts from its sister again on cells drawn anew.
    `accession` is the identifier that lasts through edits and later runs. After an edit, `edit`
    and `split_by` mark what the user made, and `term` holds the ontology terms.
    From counts, `molecules`, `genes` and `mito_share` are medians, and `quality` is "pass" or
    what the clade looks like: "empty droplet", "dying" or "doublet".
    """
    return clade_table(_open(adata, key), sample)


def cells(adata: Source, clade: str, *, key: str = "hdd") -> np.ndarray:
    """A Boolean mask of the cells in a clade, with those of all its parts.

    Here and everywhere, a clade is given by its ID such as "C12", its accession, or its name.
    """
    result = _open(adata, key)
    if _is_unknown_group(result, clade):
        return np.asarray(unknown_groups(result) == clade)
    return result.cells_of(clade)


def edits(adata: Source, *, key: str = "hdd") -> list[dict[str, Any]]:
    """The edits that were made, in order, as :func:`cellarbor.tl.apply_edits` takes them."""
    return [edit.as_data() for edit in stored_edits(_open(adata, key))]


def taxonomy(adata: Source, *, named: bool = False, key: str = "hdd") -> pd.DataFrame:
    """A row for each clade: its accession, its parent's, its name, term and first markers.

    :func:`cellarbor.read_hierarchy` reads it back from CSV. With `named`, a broader clade is
    listed only if you have named it.
    """
    return taxonomy_table(_open(adata, key), named)


def levels(adata: Source, *, named: bool = False, key: str = "hdd") -> pd.DataFrame:
    """Columns for `obs`, one for each level of :func:`taxonomy`, from broad to narrow.

    A clade goes by its given name, else by its accession. A narrowest one is repeated below.
    """
    result = _open(adata, key)
    return pd.DataFrame(level_columns(result, named), result.dataset.obs_names())


def markers(
    adata: Source, clade: str | None = None, *, against: str | None = "rest", key: str = "hdd"
) -> pd.DataFrame:
    """The genes that mark a clade, best first; without `clade`, those of all.

    After :func:`cellarbor.tl.map`, `clade` may also be a group of unknown cells, such as "U1".

    Parameters
    ----------
    against
        "rest" for all other cells, "sister" for the other part of its parent, or None for both.

    Returns
    -------
    A table with `gene`, `log2_fold_change`, and the share of cells that express the gene in the
    clade (`share`) and in the others (`share_other`).
    """
    result = _open(adata, key)
    if clade is not None and _is_unknown_group(result, clade):
        return unknown_markers(result, clade)
    return marker_table(result, clade, against)


def _is_unknown_group(result: Result, name: str) -> bool:
    found = stored_mapping(result)
    return found is not None and name in set(found.groups["group"])


def quality(adata: Source, *, key: str = "hdd") -> pd.DataFrame:
    """The quality of each sample, as a run or a mapping from counts found it.

    Returns
    -------
    A table indexed by sample. `n_pass`, `n_empty_droplet`, `n_dying` and their companions count
    the values of ``obs["hdd_qc"]`` or, without `qc`, the barcodes that look so. `molecules`,
    `genes` and `mito_share` are medians of the cells that pass.
    """
    return sample_quality(_open(adata, key)).set_index("sample")


def thresholds(adata: Source, *, key: str = "hdd") -> pd.DataFrame:
    """After a run or a mapping with `qc`: every limit that was applied.

    Returns
    -------
    A row for each `kind` of cell in each `sample`; a kind goes by three of its genes.
    `min_molecules`, `min_genes`, `max_mito` and `max_doublet_score` are also the settings that
    override them. Barcodes below `tested_below` molecules were compared with ambient RNA.
    """
    return qc_thresholds(_open(adata, key))


def unknown(adata: Source, *, key: str = "hdd") -> pd.DataFrame:
    """After :func:`cellarbor.tl.map`: the groups of cells that the reference lacks.

    Returns
    -------
    A table indexed by the groups of ``obs["hdd_unknown"]``. A group lies in `clade`, and would be
    the sister of `beside`. `name` has its first markers, and :func:`markers` gives the rest.
    """
    return mapping_of(_open(adata, key)).groups.set_index("group")


def pseudobulk(
    adata: Source,
    *,
    sample: str | Sequence[str],
    groupby: str | None = None,
    layer: str | None = None,
    key: str = "hdd",
) -> AnnData:
    """Sums of raw counts by sample and narrowest clade, for edgeR or DESeq2.

    Given a path, the counts are read block by block. Values that are not counts are refused.

    Parameters
    ----------
    sample
        The `obs` column of samples, or several that together tell them apart.
    groupby
        An `obs` column of labels, in place of the clades. It needs no run.
    layer
        The layer of raw counts, or "raw". By default those that the run read, or `X`, or else the
        layer "counts".

    Returns
    -------
    A row for each sample and group that has a cell, with whole numbers in `X`. `obs` has the
    sample, the group (as `groupby`, or ``hdd_clade``), ``n_cells``, and every column that has one
    value in each sample.
    """
    return _pseudobulk.pseudobulk(_dataset(adata), key, sample, groupby, layer)


def shares(adata: Source, *, key: str = "hdd") -> pd.DataFrame:
    """After :func:`cellarbor.tl.abundance`: a row for each clade and sample, with its `share`."""
    return abundance_of(_open(adata, key)).shares()


def responses(adata: Source, *, key: str = "hdd") -> pd.DataFrame:
    """After :func:`cellarbor.tl.de`: each gene's response, in the broadest group that shares it.

    Returns
    -------
    A row for each `gene` and `group`, with that group's test. `scope` is "all" at the root,
    "particular" where the other cells surely lack the response, and else "partial". `stronger_in`
    is a part of the group that responds at least twice as much as the rest.
    """
    return de_of(_open(adata, key)).responses


def newick(adata: Source, *, types: bool = False, clades: bool = False, key: str = "hdd") -> str:
    """The tree as Newick text, its leaves named by their number in ``obs["hdd_leaf"]``.

    Inner nodes that are clades have their IDs. With `clades`, the tree ends at the narrowest
    clades, and every node has its ID. With `types`, it is the tree from
    :func:`cellarbor.tl.type_tree`, with support on its inner nodes.
    """
    result = _open(adata, key)
    if types and clades:
        raise InputError("give either types or clades, not both")
    if not types:
        return clade_newick(result) if clades else leaf_newick(result)
    found = result.stored(fields.TYPES)
    if found is None:
        raise InputError("there is no tree of types yet; run ca.tl.type_tree first")
    return to_newick(found["linkage"], list(found["names"]), found["support"])


def step(adata: Source, *, key: str = "hdd") -> sp.csr_matrix:
    """Cells × states: where each cell's diffusion starts. Format 1 had it in `obsm`."""
    rows = _open(adata, key).states.step
    return sp.csr_matrix(rows.read(slice(None)))


def neighborhood(adata: Source, *, key: str = "hdd") -> sp.csr_matrix:
    """Cells × nodes: each cell's first step among the cells. Format 1 had it in `obsm`."""
    rows = _open(adata, key).states.neighborhood
    if rows is None:
        raise InputError("this run has no fine scales, and so no neighbourhoods")
    return sp.csr_matrix(rows.read(slice(None)))
