"""The tree of the user's own types, and where it disagrees with the reference."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.cluster.hierarchy import dendrogram

from cellarbor._analyses.reference import Reference
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays
from cellarbor._engine.placing import placed_diffusion
from cellarbor._engine.sampling import balanced_sample
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._io.columns import as_stored, without_unused
from cellarbor._io.fingerprints import array_key
from cellarbor._model.result import Result
from cellarbor._numerics.clustering.linkage import summed_up
from cellarbor._numerics.counting import cross_counts, recoded, sizes_of
from cellarbor._numerics.diffusion.scales import CellState, Scale, distances
from cellarbor._numerics.metrics.clades import best_matches
from cellarbor._numerics.metrics.misplaced_types import strays
from cellarbor._numerics.metrics.type_tree import (
    FEWEST_CELLS_OF_A_TYPE,
    TypeTree,
    energy_distances,
    link_groups,
    type_tree,
)

MOST_TYPES_IN_A_TREE = 500
_CELLS_FOR_A_TREE = 3000
_NAMES_IN_A_MATCH = 6
REPLICATES = 100
TYPES = Step("types", 1, lambda size: 24 * _CELLS_FOR_A_TREE * (size.states + _CELLS_FOR_A_TREE))


def _tree(
    scales: Sequence[Scale], cells: CellState, types: np.ndarray, n_replicates: int, seed: int
) -> Arrays:
    between = distances(scales, cells, cells, np.float32)
    return vars(type_tree(between, types, n_replicates, seed))


def _misplaced_table(rows: list[list]) -> pd.DataFrame:
    columns = ["type", "level", "reference_group", "nearest_type", "nearest_group", "support"]
    table = pd.DataFrame(rows, columns=columns).astype({"support": float})
    return as_stored(table.sort_values("support", ascending=False, kind="stable"))


def _misplaced(reference: Reference, kept: np.ndarray, found: TypeTree) -> pd.DataFrame:
    """Each at the coarsest level at which the tree of types sets it outside its group's branch."""
    names = np.array(reference.type_names, object)[kept]
    rows: dict[int, list] = {}
    for depth in reference.depths:
        nodes, members = reference.groups_at(depth)
        held = members[:, kept].toarray() > 0
        related = held.T.astype(np.float32) @ held.astype(np.float32) > 0
        outside = ~related[np.arange(len(kept)), found.nearest] & related.diagonal()[found.nearest]
        for at, other in strays(found.linkage, found.distances, held):
            groups = [reference.hierarchy.names[nodes[held[:, t].argmax()]] for t in (at, other)]
            row = [names[at], reference.level_name(depth), groups[0], names[other], groups[1]]
            rows.setdefault(at, [*row, outside[:, at].mean()])
    return _misplaced_table(list(rows.values()))


def _clade_matches(
    result: Result, reference: Reference, kept: np.ndarray, found: TypeTree
) -> pd.DataFrame:
    nodes, members = reference.clades
    is_group = np.asarray(members[:, kept].sum(axis=1)).ravel() > 1
    nodes, members = nodes[is_group], members[is_group]
    shape = (result.tree.n_leaves, len(reference.type_nodes))
    counts = cross_counts(result.leaves, reference.types, shape)
    f1, best = best_matches(found.linkage, sp.identity(len(kept), format="csr"), members[:, kept])
    below = summed_up(found.linkage, np.eye(len(kept), dtype=bool))[best]
    wanted, names = members[:, kept].toarray() > 0, np.array(reference.type_names, object)[kept]

    def listed(chosen: np.ndarray) -> str:
        more = chosen.sum() - _NAMES_IN_A_MATCH
        return ", ".join(names[chosen][:_NAMES_IN_A_MATCH]) + (
            f" and {more} more" if more > 0 else ""
        )

    table = {
        "clade": [reference.hierarchy.names[node] for node in nodes],
        "level": [reference.level_name(depth) for depth in reference.hierarchy.depths[nodes]],
        "n_types": wanted.sum(axis=1),
        "type_f1": f1,
        "cell_f1": best_matches(result.tree.linkage, counts, members)[0],
        "node": best,
        "support": np.concatenate([np.ones(len(kept)), found.support])[best],
        "missing": np.array([listed(row) for row in wanted & ~below], object),
        "extra": np.array([listed(row) for row in below & ~wanted], object),
    }
    return as_stored(pd.DataFrame(table).astype({"clade": object, "level": object}))


def _resampled(
    context: Context, result: Result, reference: Reference, n_replicates: int, seed: int
) -> tuple[np.ndarray, np.ndarray, TypeTree]:
    """Every type's size, the types that are kept, and their tree."""
    types = reference.types_in(result)
    sizes = sizes_of(types, len(reference.type_nodes))
    largest = np.argsort(-sizes, kind="stable")[:MOST_TYPES_IN_A_TREE]
    kept = np.sort(largest[sizes[largest] >= FEWEST_CELLS_OF_A_TYPE])
    if len(kept) < 2:
        raise InputError(f"a tree of types needs 2 types of {FEWEST_CELLS_OF_A_TYPE} cells or more")
    diffusion = placed_diffusion(context, result.model)

    def build(stage: Stage) -> dict:
        of_kept = recoded(types, pd.Index(kept).get_indexer(range(len(sizes))))
        cells = balanced_sample(of_kept, _CELLS_FOR_A_TREE, np.random.default_rng(seed))
        states, position = result.states.take(cells), np.searchsorted(kept, types[cells])
        task = (diffusion.coarse_scales, states, position, n_replicates, seed)
        stage.compute_parts("resampling types", _tree, [task])
        return {}

    inputs = {"cells": result.cells_key, "types": array_key(types), "draws": [n_replicates, seed]}
    found = context.stage(TYPES, inputs, build).parts("resampling types").read(0)
    return sizes, kept, TypeTree(**found)


def misplaced_types(context: Context, result: Result, reference: Reference) -> pd.DataFrame:
    """The one account: scores, audits, exports, the tree of types and the report all call this.

    It takes no setting, so that a result and a hierarchy have one answer.
    """
    if (sizes_of(reference.types_in(result)) >= FEWEST_CELLS_OF_A_TYPE).sum() < 2 or not any(
        reference.groups_at(depth)[1].sum(axis=1).max() > 1 for depth in reference.depths
    ):
        return _misplaced_table([])
    return _misplaced(reference, *_resampled(context, result, reference, REPLICATES, 0)[1:])


def tree_of_types(
    context: Context,
    result: Result,
    reference: Reference,
    n_replicates: int = REPLICATES,
    seed: int = 0,
) -> dict[str, Any]:
    sizes, kept, found = _resampled(context, result, reference, n_replicates, seed)
    return {
        "names": np.array(reference.type_names, object)[kept],
        "reference_types": kept,
        "reference_key": reference.key,
        "n_cells": sizes[kept],
        "n_left_out": int(np.count_nonzero(sizes) - len(kept)),
        "distances": found.distances,
        "linkage": found.linkage,
        "support": found.support,
        "clades": _clade_matches(result, reference, kept, found),
        "misplaced": misplaced_types(context, result, reference),
    }


def _between_groups(scales: Sequence[Scale], cells: CellState, groups: np.ndarray) -> np.ndarray:
    return energy_distances(distances(scales, cells, cells), groups)


def dendrogram_fields(context: Context, result: Result, groupby: str) -> dict[str, Any]:
    """Scanpy's form of a dendrogram, which must hold every category that has a cell."""
    labels = without_unused(pd.Categorical(result.dataset.column(groupby)))
    codes = np.where(result.nodes >= 0, labels.codes, -1)
    absent = labels.categories[sizes_of(codes, len(labels.categories)) == 0]
    if len(absent):
        raise InputError(f"every cell of {absent[0]!r} was excluded from the run; drop those cells")
    if not 2 <= len(labels.categories) <= _CELLS_FOR_A_TREE // 2:
        raise InputError(f"a dendrogram takes 2 to {_CELLS_FOR_A_TREE // 2:,} categories")
    cells = balanced_sample(codes, _CELLS_FOR_A_TREE, np.random.default_rng(0))
    diffusion = placed_diffusion(context, result.model)
    task = (diffusion.coarse_scales, result.states.take(cells), labels.codes[cells])
    linkage = link_groups(context.map("comparing groups", _between_groups, [task])[0])
    info = dendrogram(linkage, labels=list(labels.categories), no_plot=True)
    return {
        "groupby": [groupby],
        "linkage": linkage,
        "categories_ordered": info["ivl"],
        "categories_idx_ordered": info["leaves"],
        "dendrogram_info": info,
    }
