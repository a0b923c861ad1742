"""Iterative clustering: a group of cells is divided in its own variable genes and components.

The scheme is that of the Allen Institute's scrattch.hicat (Tasic et al. 2018), which also asks for
differentially expressed genes between two clusters. The tests are those of `subclustering`.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.cluster.hierarchy import fcluster, linkage

from cellarbor._numerics.clustering import thresholds
from cellarbor._numerics.clustering.gene_rules import GeneRule
from cellarbor._numerics.clustering.genealogy import Genealogy
from cellarbor._numerics.clustering.programmes import without_programmes
from cellarbor._numerics.clustering.snn_louvain import communities, snn_graph
from cellarbor._numerics.clustering.split_test import GRADED, UNSUPPORTED, SplitTest
from cellarbor._numerics.clustering.subclustering import (
    FEWEST_DIVIDED,
    Cells,
    Division,
    Group,
    compact_parts,
    reassigned,
    tested,
)
from cellarbor._numerics.diffusion.graph import with_values
from cellarbor._numerics.kmeans import indicator
from cellarbor._numerics.logarithms import log1p
from cellarbor._numerics.preprocessing import depth
from cellarbor._numerics.preprocessing.expression_rows import of_genes
from cellarbor._numerics.preprocessing.gene_sums import GeneSums
from cellarbor._numerics.preprocessing.scaling import Scaling
from cellarbor._numerics.preprocessing.variable_genes import (
    genes_above_the_trend,
    means_and_variances,
)

_CELLS_IN_A_PROPOSED_PART = 12
_OFFSET_ROUNDS = 5


@dataclass(frozen=True)
class Expressed:
    """Cells in random order, with all their genes."""

    logged: sp.csr_matrix
    log_depth: np.ndarray
    molecule: np.ndarray
    batch: np.ndarray

    @classmethod
    def of(cls, linear: sp.csr_matrix, batch: np.ndarray) -> Self:
        return cls(with_values(linear, log1p(linear.data)), *depth.log_depth(linear), batch)

    def take(self, rows: np.ndarray) -> Self:
        """Rising positions."""
        if len(rows) == len(self.batch):
            return self
        return type(self)(*(values[rows] for values in vars(self).values()))


def _batch_means(values: np.ndarray, batch: np.ndarray, prior: float = 0) -> np.ndarray:
    sizes = np.maximum(np.bincount(batch) + prior, 1).astype(values.dtype)
    return indicator(batch, len(sizes)).T @ values / sizes[:, None]


def count_markers(
    genes: np.ndarray, is_second: np.ndarray, log_depth: np.ndarray, batch: np.ndarray
) -> int:
    """The genes that differ between two sides, in a regression on the batch and the depth too."""
    centred = log_depth - log_depth.mean()
    columns = np.column_stack([is_second, centred, centred**2, genes]).astype(np.float32)
    columns -= _batch_means(columns, batch)[batch]
    by_depth = scipy.linalg.orth(columns[:, 1:3], rcond=1e-4)
    columns -= by_depth @ (by_depth.T @ columns)
    side, values = columns[:, 0], columns[:, 3:]
    freedom = len(side) - len(np.unique(batch)) - 3
    if (information := side @ side) < 1e-3 or freedom < 1:
        return 0
    change = side @ values / information
    squares = (values - np.outer(side, change)) ** 2 * (len(side) / freedom)
    # White's variance, or the usual one where a small side happens to vary little.
    variance = np.maximum(side**2 @ squares / information, squares.mean(axis=0)) / information
    spread = (squares[is_second].mean(axis=0) + squares[~is_second].mean(axis=0)) / 2
    least = np.maximum(thresholds.MARKER_Z**2 * variance, thresholds.MARKER_EFFECT**2 * spread)
    return int(np.count_nonzero(change**2 > least + 1e-9))


@dataclass(frozen=True, kw_only=True)
class _WithGenes(Cells):
    genes: np.ndarray
    source: Expressed

    def boundary(self, first: Group, second: Group, least_effect: float) -> SplitTest:
        found = super().boundary(first, second, least_effect)
        if found.verdict == UNSUPPORTED:
            return found
        if found.verdict == GRADED and found.effect < thresholds.LEAST_EFFECT:
            return SplitTest(UNSUPPORTED, 0.0, found.effect)
        rows, source = first.rows | second.rows, self.source
        markers = count_markers(
            self.genes[rows], second.rows[rows], source.log_depth[rows], source.batch[rows]
        )
        is_borne_out = markers >= thresholds.FEWEST_MARKERS
        return found if is_borne_out else SplitTest(UNSUPPORTED, 0.0, found.effect)


def _own_genes(cells: Expressed) -> tuple[np.ndarray, Scaling]:
    counts = np.bincount(cells.batch)
    whole = GeneSums(everyone := np.zeros_like(cells.batch), 1, cells.logged.shape[1])
    whole.add_with_squares(cells.logged, everyone)
    total, squares = (matrix.toarray() for matrix in whole.matrices())
    if np.count_nonzero(counts) > 1:
        # Less what the batches explain, as if there were one: a table of all could be very large.
        sums = indicator(cells.batch, len(counts)).T.tocsr().astype(float) @ cells.logged
        squares -= (1 / np.maximum(counts, 1)) @ sums.power(2) - total**2 / counts.sum()
    moments = counts.sum(keepdims=True), total, squares
    genes = genes_above_the_trend(*moments, thresholds.OWN_GENES)
    means, variances, _ = means_and_variances(*moments)
    return genes, Scaling.of(means[genes], variances[genes], thresholds.OWN_POWER)


def _widest(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The variances along the first principal axes, and those axes."""
    width = values.shape[1]
    wanted = max(width - count, 0), width - 1
    variances, axes = scipy.linalg.eigh(values.T @ values, subset_by_index=wanted)
    return variances[::-1], axes[:, ::-1]


def _own_axes(values: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """And how many are wider than any is once each gene is shuffled (parallel analysis)."""
    variances, axes = _widest(values, min(thresholds.MOST_OWN_AXES, len(values) - 1))
    edge = thresholds.EDGE_MARGIN * _widest(rng.permuted(values, axis=0), 1)[0][0]
    above = int(np.count_nonzero(variances > edge))
    return axes[:, : max(above + thresholds.SPARE_AXES, thresholds.FEWEST_OWN_AXES)], above


def _ward_parts(points: np.ndarray, n_axes: int) -> np.ndarray:
    count = np.clip(len(points) // _CELLS_IN_A_PROPOSED_PART, 2, 2 * n_axes + 2)
    return fcluster(linkage(points, "ward"), count, "maxclust") - 1


@dataclass(frozen=True)
class OwnDivision:
    rule: GeneRule
    offsets: np.ndarray
    """Batches × the rule's axes."""
    points: np.ndarray
    """The cells as they were tested."""
    rows: np.ndarray


def _fitted(
    genes: np.ndarray,
    scaling: Scaling,
    values: np.ndarray,
    axes: np.ndarray,
    batch: np.ndarray,
    parts: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[GeneRule, np.ndarray]:
    """A rule that needs no depth, and the batches' offsets, from what the parts leave over."""
    is_used, part, group_of_part = parts
    means = values.mean(axis=0)
    points, own = (values[is_used] - means) @ axes, batch[is_used]
    offsets = np.zeros((batch.max() + 1, points.shape[1]), np.float32)
    for _ in range(_OFFSET_ROUNDS if batch.min() < batch.max() else 0):
        residuals = points - _batch_means(points - offsets[own], part)[part]
        offsets[: own.max() + 1] = _batch_means(residuals, own, thresholds.BATCH_PRIOR)
    rule, turn = GeneRule.fit(genes, scaling, means, axes, points - offsets[own], part)
    return replace(rule, groups=group_of_part), offsets @ turn


def _divide(
    cells: Expressed, programmes: np.ndarray | None, rng: np.random.Generator
) -> tuple[Division, OwnDivision | None]:
    whole = np.zeros(len(cells.batch), int)
    if len(whole) < FEWEST_DIVIDED:
        return Division(whole, {}), None
    genes, scaling = _own_genes(cells)
    if len(genes) < thresholds.FEWEST_OWN_AXES:
        return Division(whole, {}), None
    logged = of_genes(cells.logged, genes)
    values = scaling(logged).toarray()
    # The slope that losing molecules gives. A fitted one would take types that differ in depth too.
    slope = np.asarray(depth.drift(logged, cells.molecule).mean(axis=0)).ravel() * scaling.weights
    level = values + np.outer(cells.log_depth, slope).astype(np.float32)
    level -= level.mean(axis=0)
    level -= _batch_means(level, cells.batch, thresholds.BATCH_PRIOR)[cells.batch]
    if programmes is not None:
        level = without_programmes(level, programmes[:, genes] * scaling.weights)
    axes, n_above_noise = _own_axes(level, rng)
    if not n_above_noise:
        return Division(whole, {}), None
    points = level @ axes
    judged, graph = _WithGenes(points, points, genes=level, source=cells), snn_graph(points)
    is_small = len(points) <= thresholds.MOST_CELLS_FOR_WARD
    for by_ward in (True, False) if is_small else (False,):
        proposed = _ward_parts(points, n_above_noise) if by_ward else communities(graph, 1, rng)
        merging = tested(judged, proposed, thresholds.LEAST_OWN_EFFECT)
        groups = reassigned(points, graph, merging.groups)
        if np.ptp(groups):
            break
    else:
        return Division(whole, {}, merging.refused), None
    parts = compact_parts(proposed, groups)
    rule, offsets = _fitted(genes, scaling, values, axes, cells.batch, parts)
    # The rule has the last word, so that it gives these cells what it would give new ones.
    coordinates = rule.coordinates(logged) - offsets[cells.batch]
    groups = rule.choose(coordinates)
    rule = rule.of_groups(np.flatnonzero(np.bincount(groups) >= thresholds.FEWEST_CELLS))
    names, groups = np.unique(rule.choose(coordinates), return_inverse=True)
    if len(names) == 1:
        return Division(whole, {}, merging.refused), None
    rule, between = rule.of_groups(names), merging.boundaries()
    boundaries = {
        (a, b): between[names[a], names[b]] for a, b in combinations(range(len(names)), 2)
    }
    rule = replace(rule, groups=np.searchsorted(names, rule.groups))
    return Division(groups, boundaries), OwnDivision(rule, offsets, points, np.arange(len(points)))


def divide_in_own_genes(
    cells: Expressed, rng: np.random.Generator, programmes: np.ndarray | None = None
) -> tuple[Genealogy, np.ndarray, dict[int, OwnDivision]]:
    """The record, each cell's last group, and how each divided group was divided.

    `programmes` are rows of changes in all genes' log values, which are to make no split.
    """
    record, ends, divisions = Genealogy(), np.zeros(len(cells.batch), np.int32), {}
    group = 0
    while group < len(record):
        rows = np.flatnonzero(ends == group)
        found, own = _divide(cells.take(rows), programmes, rng)
        if own is None:
            record.refused[group] = found.refused
        else:
            first = record.split(group, found.n_groups, found.boundaries)
            ends[rows] = first + found.groups
            rule = replace(own.rule, groups=first + own.rule.groups)
            divisions[group] = replace(own, rule=rule, rows=rows)
        group += 1
    return record, ends, divisions
