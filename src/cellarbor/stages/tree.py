"""The tree over the leaves, its cuts, and ball coordinates for every cell."""

import logging
from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor.diffusion.ball import ball_coordinates, hyperboloid_points
from cellarbor.diffusion.scales import CellState, Scale, distances
from cellarbor.diffusion.tree import build_tree, cut
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage
from cellarbor.stages.result import Result
from cellarbor.store.parts import Arrays, Parts
from cellarbor.store.rows import RowArray, RowLayout

logger = logging.getLogger("cellarbor")

MAIN_BRANCHES = 8
_ONE_BATCH_SHARE = 0.9


def _leaf_distances(scale: Scale, leaves: CellState) -> Arrays:
    return {"distances": distances([scale], leaves, leaves).astype(np.float32)}


def leaf_distances(context: Context, result: Result) -> Parts:
    """One part for each coarse scale."""
    result.place_spectrum(context)

    def build(stage: Stage) -> dict:
        tasks = [(scale, result.leaf_states) for scale in result.coarse_scales]
        stage.compute_parts("leaf distances", _leaf_distances, tasks)
        return {}

    return context.stage("leaves", {"run": result.info["run"]}, build).parts("leaf distances")


def summed(parts: Parts) -> np.ndarray:
    total = sum(part["distances"] for part in parts)
    return np.maximum(total, np.transpose(total))


def _tree(parts: Parts) -> Arrays:
    return {"linkage": build_tree(summed(parts))}


def find_tree(context: Context, result: Result, between_leaves: Parts) -> np.ndarray:
    def build(stage: Stage) -> dict:
        stage.compute_parts("linking", _tree, [(between_leaves,)])
        return {}

    stage = context.stage("tree", {"run": result.info["run"]}, build)
    return stage.parts("linking").read(0)["linkage"]


def cut_column(linkage: np.ndarray, leaves: np.ndarray, n_groups: int) -> pd.Categorical:
    """Groups numbered from the left of the tree; missing for excluded cells."""
    group = cut(linkage, n_groups)
    if n_groups > len(group):
        logger.info("the tree has only %d leaves, so that many groups", len(group))
    names = pd.Index([str(number) for number in range(group.max() + 1)], dtype=object)
    return pd.Categorical.from_codes(np.append(group, -1)[leaves], names)


def _leaf_points(parts: Parts, n_dimensions: int) -> Arrays:
    return {"points": hyperboloid_points(summed(parts), n_dimensions)}


def _ball_block(rows: slice, read: Callable[[], sp.csr_matrix], leaf_points: Parts) -> Arrays:
    return {"ball": ball_coordinates(sp.csr_matrix(read()), leaf_points.read(0)["points"])}


def place_in_ball(
    context: Context, result: Result, between_leaves: Parts, n_dimensions: int
) -> RowArray:
    weights = result.matrix("leaf_weights" if result.info["method"] == "exact" else "step")

    def build(stage: Stage) -> dict:
        points = stage.compute_parts(
            "placing leaves", _leaf_points, [(between_leaves, n_dimensions)]
        )
        layouts = {"ball": RowLayout((weights.shape[0], n_dimensions), np.float32)}
        stage.fill(
            "placing cells", _ball_block, layouts, points, per_block=lambda r: (weights.defer(r),)
        )
        return {}

    inputs = {"cells": result.cells_key, "n_dimensions": n_dimensions}
    return context.stage("ball", inputs, build).rows("ball")


def share_in_single_batch_branches(
    linkage: np.ndarray, leaves: np.ndarray, batches: np.ndarray
) -> float:
    """The share of cells whose main branch comes from one batch, well beyond that batch's share."""
    included = leaves >= 0
    n_batches = len(np.unique(batches))
    branch = cut(linkage, min(max(MAIN_BRANCHES, n_batches), 64))[leaves[included]]
    counts = sp.csr_matrix((np.ones(len(branch)), (branch, batches[included]))).toarray()
    sizes, expected = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    needed = _ONE_BATCH_SHARE + (1 - _ONE_BATCH_SHARE) * expected[counts.argmax(axis=1)]
    return float(sizes[counts.max(axis=1) >= needed * sizes].sum() / sizes.sum())
