"""Subclustering: dividing some cells into the groups that tests support, with an LDA rule.

A mixture or a graph proposes groups. Pairs that no test tells apart are merged. Groups without
a gap between them must also beat one population. Then cells at the borders are assigned anew.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from cellarbor._numerics.clustering.local_pca import local_pca
from cellarbor._numerics.clustering.one_population import support_for_groups
from cellarbor._numerics.clustering.snn_louvain import communities, snn_graph
from cellarbor._numerics.clustering.spherical_gmm import mixture_parts
from cellarbor._numerics.clustering.split_test import (
    DISTINCT,
    UNSUPPORTED,
    UNTESTED,
    Side,
    SplitTest,
    judge,
    shrunk,
)
from cellarbor._numerics.clustering.thresholds import (
    FEWEST_CELLS,
    GRADED_SUPPORT,
    LEAST_EFFECT,
    LEAST_EFFECT_AT_FIRST,
)
from cellarbor._numerics.kmeans import group_means, indicator
from cellarbor._numerics.preprocessing import depth

MOST_COLUMNS = 64
_FEWEST_AXES = 10
_RUNS_AT_FIRST = 8
_ASSIGNING_ROUNDS = 3
FEWEST_DIVIDED = 3 * FEWEST_CELLS

Pair = tuple[int, int]


@dataclass(frozen=True)
class Group:
    side: Side
    rows: np.ndarray
    drift: np.ndarray | None = None
    log_depth: tuple[float, float] = (0, 0)
    """Its mean and its standard deviation."""


@dataclass(frozen=True)
class Cells:
    """In random order."""

    points: np.ndarray
    """As they are searched."""
    values: np.ndarray
    """As they are tested. Unit length would turn one long population into two clumps."""
    log_depth: np.ndarray | None = None
    drift: np.ndarray | None = None
    lone_genes: np.ndarray | None = None
    """Directions, not rows of cells."""

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        values: np.ndarray,
        drift: np.ndarray,
        lone_genes: np.ndarray | None,
    ) -> "Cells":
        """`drift` has the log depth in its first column, or no columns."""
        if drift.shape[1] == 0:
            return cls(points, values)
        return cls(points, values, drift[:, 0], drift[:, 1:], lone_genes)

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: np.ndarray) -> "Cells":
        arrays = (self.points, self.values, self.log_depth, self.drift)
        taken: list = [None if values is None else values[rows] for values in arrays]
        return Cells(taken[0], taken[1], taken[2], taken[3], self.lone_genes)

    def group(self, rows: np.ndarray) -> Group:
        if self.drift is None or self.log_depth is None:
            return Group(Side(self.values[rows]), rows)
        drift, logs = self.drift[rows].mean(axis=0, dtype=float), self.log_depth[rows]
        return Group(Side(self.values[rows]), rows, drift, (logs.mean(), logs.std()))

    def boundary(self, first: Group, second: Group, least_effect: float) -> SplitTest:
        """Neither depth nor one lone gene may make the difference."""
        kept = None
        if first.drift is not None and second.drift is not None:
            kept = np.eye(len(first.drift))
            if depth.differ(first.log_depth, second.log_depth):
                kept = depth.across(kept, first.drift + second.drift)
            if self.lone_genes is not None and len(self.lone_genes):
                difference = (first.side.centre - second.side.centre) @ kept
                kept = depth.across(kept, depth.most_aligned(self.lone_genes @ kept, difference))
        return judge(first.side, second.side, least_effect, kept)

    def support_for(self, groups: np.ndarray) -> float:
        values = self.values.astype(float)
        if self.log_depth is not None:
            values = depth.at_one_depth(values, self.log_depth.astype(float), groups)
        return support_for_groups(values, groups)


@dataclass(frozen=True)
class LDARule:
    """A linear rule that gives any cell its group, by way of parts that are each compact."""

    weights: np.ndarray
    offsets: np.ndarray
    group_of_part: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.group_of_part[(points @ self.weights + self.offsets).argmax(axis=1)]


@dataclass(frozen=True)
class Division:
    groups: np.ndarray
    boundaries: dict[Pair, SplitTest]
    """Between every two groups."""
    refused: SplitTest = UNTESTED
    """With one group: the last split that was tried."""
    assigner: LDARule | None = None

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1


class _Merging:
    def __init__(self, cells: Cells, groups: np.ndarray, least_effect: float) -> None:
        self.cells, self.groups, self.least_effect = cells, groups.copy(), least_effect
        self.refused = UNTESTED
        self._members: dict[int, Group] = {}
        self._judged: dict[Pair, SplitTest] = {}

    def boundaries(self) -> dict[Pair, SplitTest]:
        self._members = members = {
            group: self._members.get(group) or self.cells.group(self.groups == group)
            for group in np.unique(self.groups).tolist()
        }
        for a, b in combinations(members, 2):
            if (a, b) not in self._judged:
                self._judged[a, b] = self.cells.boundary(members[a], members[b], self.least_effect)
        return {pair: self._judged[pair] for pair in combinations(members, 2)}

    def join(self, groups: np.ndarray | Pair, refused: SplitTest) -> None:
        self.groups[np.isin(self.groups, groups)] = self.groups.max() + 1
        self.refused = refused

    def join_the_smallest(self) -> None:
        """Groups too small to be tested join the nearest."""
        while len(found := np.unique(self.groups, return_inverse=True)[0]) > 1:
            position = np.searchsorted(found, self.groups)
            sizes = np.bincount(position)
            if sizes.min() >= FEWEST_CELLS:
                return
            means, smallest = group_means(self.cells.points, position, len(found)), sizes.argmin()
            apart = cdist(means[[smallest]], means)[0]
            apart[smallest] = np.inf
            self.join(found[[smallest, apart.argmin()]], UNTESTED)

    def join_the_unsupported(self) -> None:
        while weak := {p: b for p, b in self.boundaries().items() if b.verdict == UNSUPPORTED}:
            # Only pairs that are each other's least different, and then all are judged anew.
            seen: set[int] = set()
            for pair in sorted(weak, key=lambda pair: weak[pair].effect):
                if seen.isdisjoint(pair):
                    self.join(pair, weak[pair])
                seen.update(pair)

    def join_one_population(self) -> bool:
        """Of groups that touch without a gap, join those that one population explains."""
        graded = {p: b for p, b in self.boundaries().items() if b.verdict != DISTINCT}
        if not graded:
            return False
        ends, size = np.array(list(graded)).T, self.groups.max() + 1
        touching = sp.csr_matrix((np.ones(len(graded)), tuple(ends)), (size, size))
        component = connected_components(touching, directed=False)[1]
        for number in np.unique(component[ends[0]]):
            rows = np.flatnonzero(component[self.groups] == number)
            support = self.cells.take(rows).support_for(self.groups[rows])
            inside = {pair: b for pair, b in graded.items() if component[pair[0]] == number}
            if support < GRADED_SUPPORT:
                effect = min(boundary.effect for boundary in inside.values())
                self.join(
                    np.flatnonzero(component == number), SplitTest(UNSUPPORTED, support, effect)
                )
                return True
            for pair, boundary in inside.items():
                self._judged[pair] = replace(boundary, support=min(boundary.support, support))
        return False


def _discriminant(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights and offsets of Gaussians that share one covariance."""
    sizes = np.bincount(groups)
    means = group_means(points, groups, len(sizes)).astype(float)
    residuals = points - means[groups]
    weights = np.linalg.solve(shrunk(residuals.T @ residuals, len(points)), means.T)
    return weights, np.log(sizes) - np.einsum("ij,ji->i", means, weights) / 2


def reassigned(points: np.ndarray, graph: sp.csr_matrix, groups: np.ndarray) -> np.ndarray:
    """A cell may move only to a neighbour's group, so a curved group keeps its far end."""
    for _ in range(_ASSIGNING_ROUNDS):
        present, position = np.unique(groups, return_inverse=True)
        weights, offsets = _discriminant(points, position)
        own = indicator(position, len(present))
        is_open = (graph @ own + own).toarray() > 0
        groups = present[np.where(is_open, points @ weights + offsets, -np.inf).argmax(axis=1)]
    return groups


def compact_parts(
    proposed: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells that a rule is fitted to, their parts, and each part's group."""
    n_groups = groups.max() + 1
    piece = (proposed + 1) * n_groups + groups
    piece = np.where(np.bincount(piece)[piece] >= 5 * FEWEST_CELLS, piece, groups)
    # Crumbs of other communities lie at a group's rim, and would make a part that reaches too far.
    is_used = (piece >= n_groups) | ~np.isin(groups, groups[piece >= n_groups])
    pieces, part = np.unique(piece[is_used], return_inverse=True)
    return is_used, part, pieces % n_groups


def _assigner(points: np.ndarray, proposed: np.ndarray, groups: np.ndarray) -> LDARule:
    is_used, part, group_of_part = compact_parts(proposed, groups)
    return LDARule(*_discriminant(points[is_used], part), group_of_part)


def narrowed(cells: Cells) -> tuple[Cells, np.ndarray | None]:
    """Wide cells along their first principal axes, and those axes."""
    if cells.points.shape[1] <= MOST_COLUMNS:
        return cells, None
    from sklearn.utils.extmath import randomized_svd

    centred = cells.points - cells.points.mean(axis=0)
    axes = randomized_svd(centred, min(MOST_COLUMNS, len(cells) - 1), random_state=0)[2].T
    drift, genes = (None if a is None else a @ axes for a in (cells.drift, cells.lone_genes))
    return Cells(cells.points @ axes, cells.values @ axes, cells.log_depth, drift, genes), axes


def tested(cells: Cells, proposed: np.ndarray, least_effect: float) -> _Merging:
    merging = _Merging(cells, proposed, least_effect)
    merging.join_the_smallest()
    merging.join_the_unsupported()
    while merging.join_one_population():
        merging.join_the_unsupported()
    return merging


def _division(merging: _Merging, proposed: np.ndarray, assigned: np.ndarray) -> Division:
    names, groups = np.unique(assigned, return_inverse=True)
    if len(names) == 1:
        return Division(groups, {}, merging.refused)
    judged = merging.boundaries()
    boundaries = {(a, b): judged[names[a], names[b]] for a, b in combinations(range(len(names)), 2)}
    return Division(groups, boundaries, assigner=_assigner(merging.cells.points, proposed, groups))


def _divide_narrow(cells: Cells, is_first: bool, rng: np.random.Generator) -> Division:
    axes = local_pca(cells.values)
    is_wide = cells.values.shape[1] >= 2 * _FEWEST_AXES  # or noise cannot be told from the rest
    is_noise = is_wide and not axes.n_above_noise and not axes.has_outliers(FEWEST_CELLS // 2)
    if is_noise and not is_first:  # a whitened embedding looks like noise as a whole
        return Division(np.zeros(len(cells), int), {})
    if is_wide and (proposed := mixture_parts(axes, int(rng.integers(2**31)))) is not None:
        merging = tested(cells, proposed, LEAST_EFFECT_AT_FIRST)
        if (found := _division(merging, proposed, merging.groups)).n_groups > 1:
            return found
    searched = cells.points
    if not is_first:
        axes = local_pca(cells.points)
        searched = axes.coordinates[:, : max(axes.n_above_noise, _FEWEST_AXES)].astype(np.float32)
    graph = snn_graph(searched)
    proposed = communities(graph, _RUNS_AT_FIRST if is_first else 1, rng)
    merging = tested(cells, proposed, LEAST_EFFECT_AT_FIRST if is_first else LEAST_EFFECT)
    return _division(merging, proposed, reassigned(cells.points, graph, merging.groups))


def divide(cells: Cells, is_first: bool, rng: np.random.Generator) -> Division:
    if len(cells) < FEWEST_DIVIDED:
        return Division(np.zeros(len(cells), int), {})
    narrow, axes = narrowed(cells)
    found = _divide_narrow(narrow, is_first, rng)
    if found.assigner is None or axes is None:
        return found
    return replace(found, assigner=replace(found.assigner, weights=axes @ found.assigner.weights))
