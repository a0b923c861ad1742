"""The verdict on a split that the user asks for, and the best split of a clade."""

from dataclasses import dataclass

import numpy as np

from cellarbor._numerics.clustering.local_pca import local_pca
from cellarbor._numerics.clustering.one_population import support_for_groups
from cellarbor._numerics.clustering.split_test import (
    DISTINCT,
    GRADED,
    UNSUPPORTED,
    Side,
    SplitTest,
    judge,
)
from cellarbor._numerics.clustering.subclustering import Cells, narrowed
from cellarbor._numerics.clustering.thresholds import (
    FEWEST_CELLS,
    GRADED_SUPPORT,
    LEAST_EFFECT_AT_FIRST,
    MOST_CROSSING,
    MOST_CROSSING_A_GAP,
)
from cellarbor._numerics.taxonomy.thresholds import BRANCHES_TRIED

_AXES_TRIED = 3
_ROUNDS = 20


def verdict_on(values: np.ndarray, side: np.ndarray, sizes: np.ndarray | None = None) -> SplitTest:
    """By the tests of a run. The rows come in random order, from sides of these `sizes`."""
    values, drawn = narrowed(Cells(values, values))[0].values, np.bincount(side, minlength=2)
    sizes = drawn if sizes is None else sizes
    found = judge(Side(values[~side]), Side(values[side]), LEAST_EFFECT_AT_FIRST, sizes=sizes)
    if found.verdict != GRADED:
        return found
    # In their true proportions, or the tail of one population would pass for a second.
    wanted = np.maximum(sizes * (drawn / sizes).min(), 2 * FEWEST_CELLS)
    is_kept = np.where(side, np.cumsum(side) <= wanted[1], np.cumsum(~side) <= wanted[0])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_kept))
    support = min(found.support, support_for_groups(values[rows].astype(float), side[rows]))
    return SplitTest(GRADED if support >= GRADED_SUPPORT else UNSUPPORTED, support, found.effect)


def verdict_by_edges(weights: np.ndarray) -> SplitTest:
    """From the 2 × 2 weights of the edges within and between the sides, as in a run on a graph."""
    weights = weights + weights.T
    crossing = weights[0, 1] * weights.sum() / max(weights.sum(axis=1).prod(), 1e-300)
    verdict = DISTINCT if crossing <= MOST_CROSSING_A_GAP else GRADED
    is_supported = crossing <= MOST_CROSSING and weights.diagonal().all()
    return SplitTest(verdict if is_supported else UNSUPPORTED, np.nan, np.nan)


def _explained(sums: np.ndarray, counts: np.ndarray, total: int) -> np.ndarray:
    """Ward's criterion for some centred cells, given by their sum, against all the others."""
    return (sums**2).sum(axis=-1) * total / np.maximum(counts * (total - counts), 1)


@dataclass(frozen=True)
class Plane:
    direction: np.ndarray
    offset: float

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.direction > self.offset


def _two_means(points: np.ndarray) -> Plane | None:
    """Started from each of the widest axes; None if all points are one."""
    centred, found = points - points.mean(axis=0), []
    for axis in local_pca(narrowed(Cells(points, points))[0].values).coordinates.T[:_AXES_TRIED]:
        side, plane = axis > 0, None
        for _ in range(_ROUNDS):
            if side.all() or not side.any():
                break
            first, second = points[~side].mean(axis=0), points[side].mean(axis=0)
            plane = Plane(second - first, float((second - first) @ (first + second) / 2))
            side = plane(points)
        if plane and 0 < side.sum() < len(side):
            found.append((_explained(centred[side].sum(axis=0), side.sum(), len(side)), plane))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def best_proposal(
    values: np.ndarray, place: np.ndarray, branches: np.ndarray
) -> int | Plane | None:
    """One of the tree's branches, or a plane of 2-means if that gets a better verdict.

    Each branch is a range of the leaves' places, and the first is a side of the highest split.
    `place` is that of each cell's leaf. The rows come in random order.
    """
    order = np.argsort(place, kind="stable")
    running = np.cumsum((values - values.mean(axis=0))[order], axis=0, dtype=float)
    running = np.vstack([np.zeros(values.shape[1]), running])
    starts, stops = np.searchsorted(place[order], branches.T)
    gains = _explained(running[stops] - running[starts], stops - starts, len(values))
    is_split = (starts < stops) & (stops - starts < len(values))
    tried = dict.fromkeys([*range(len(branches))[:1], *np.argsort(-gains)[:BRANCHES_TRIED]])
    found: list[tuple[tuple, int | Plane]] = []
    for branch in filter(is_split.__getitem__, tried):
        side = (place >= branches[branch, 0]) & (place < branches[branch, 1])
        verdict = verdict_on(values, side).verdict
        found.append(((verdict, gains[branch]), int(branch)))
    if plane := _two_means(values):
        side = plane(values)
        verdict = verdict_on(values, side).verdict
        gain = _explained((values - values.mean(axis=0))[side].sum(axis=0), side.sum(), len(side))
        found.append(((verdict, gain if verdict == UNSUPPORTED else 0), plane))
    return max(found, key=lambda pair: pair[0])[1] if found else None
