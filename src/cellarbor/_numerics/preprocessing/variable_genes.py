"""Highly variable genes from sums: above the mean–variance trend, or by Seurat's dispersion.

Scanpy reads the matrix again for each batch; these sums take one pass for all of them.
"""

import numpy as np
from scipy.ndimage import median_filter

from cellarbor._numerics.batches.evidence import gene_means_differ
from cellarbor._numerics.preprocessing.thresholds import (
    DISPERSION_BINS,
    FEWEST_CELLS_WITH_A_GENE,
    FEWEST_IN_A_SPAN,
    SHARE_FOR_ALL_CELLS,
    TREND_SPAN,
)


def normalised_dispersions(count: float, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Log variance over mean, as a z-score among genes of like mean; −inf if nothing varies."""
    means = sums / count
    variances = (squares - sums * means) / (count - 1)
    varies = (means > 0) & (variances > 1e-12 * means**2)
    scores = np.full(len(sums), -np.inf)
    if not varies.any():
        return scores
    level, dispersion = np.log1p(means[varies]), np.log(variances[varies] / means[varies])
    edges = np.linspace(np.log1p(means.clip(0).min()), level.max(), DISPERSION_BINS + 1)[1:-1]
    bins, found = np.searchsorted(edges, level), np.ones(len(level))
    for number in np.unique(bins):
        alike = dispersion[bins == number]
        if np.ptp(alike) > 0:
            found[bins == number] = (alike - alike.mean()) / alike.std(ddof=1)
    scores[varies] = found
    return scores


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(-scores, kind="stable")[:count]
    return order[np.isfinite(scores[order])]


def _top(scores: np.ndarray, count: int) -> np.ndarray:
    """Which reach the score of that rank, ties included."""
    return scores >= scores[_best(scores, count)].min(initial=np.inf)


def as_scanpy_chooses(
    counts: np.ndarray, sums: np.ndarray, squares: np.ndarray, n_genes: int
) -> np.ndarray:
    """The sorted positions of `sc.pp.highly_variable_genes`' choice, with or without batches."""
    if len(counts) == 1:
        return np.flatnonzero(_top(normalised_dispersions(counts[0], sums[0], squares[0]), n_genes))
    votes, total, n_scored = np.zeros((3, sums.shape[1]))
    for count, own, own_squares in zip(counts, sums, squares, strict=True):
        scores, seen = np.zeros(len(own)), own > 0
        scores[seen] = normalised_dispersions(count, own[seen], own_squares[seen])
        votes[seen] += _top(scores[seen], n_genes)
        total += np.where(np.isfinite(scores), scores, 0)
        n_scored += np.isfinite(scores)
    return np.sort(np.lexsort((-total / np.maximum(n_scored, 1), -votes))[:n_genes])


def variable_genes(
    counts: np.ndarray, sums: np.ndarray, squares: np.ndarray, n_genes: int
) -> np.ndarray:
    """The sorted positions of the genes that are variable in the most batches.

    `sums` and `squares` are batches × genes, of depth-normalised values without a logarithm.
    """
    overall = normalised_dispersions(counts.sum(), sums.sum(axis=0), squares.sum(axis=0))
    if not gene_means_differ(counts, sums, squares.sum(axis=0)):
        return np.sort(_best(overall, n_genes))
    votes, total = np.zeros((2, len(overall)))
    for batch in zip(counts, sums, squares, strict=True):
        scores = normalised_dispersions(*batch)
        votes[_best(scores, n_genes)] += 1
        total += np.where(np.isfinite(scores), scores, 0)
    votes[_best(overall, int(SHARE_FOR_ALL_CELLS * n_genes))] = np.inf
    order = np.lexsort((-total, -votes))
    return np.sort(order[np.isfinite(overall[order])][:n_genes])


def means_and_variances(
    counts: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From batches × genes: each gene's mean, its variance, and its variance within batches."""
    means, mean_squares = (values.sum(axis=0) / counts.sum() for values in (sums, squares))
    explained = (sums**2 / np.maximum(counts, 1)[:, None]).sum(axis=0) / counts.sum()
    within = (mean_squares - explained) * counts.sum() / max((counts - 1).clip(0).sum(), 1)
    return means, np.maximum(mean_squares - means**2, 0), np.maximum(within, 0)


def _excess_over_the_trend(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Halfway between a difference, which abundant genes win, and a ratio, which rare ones do."""
    order = np.argsort(means, kind="stable")
    span = min(max(int(TREND_SPAN * len(order)), FEWEST_IN_A_SPAN), len(order))
    trend = np.empty(len(order))
    trend[order] = median_filter(variances[order], span)
    return (variances - trend) / np.sqrt(trend + 1e-9)


def genes_above_the_trend(
    counts: np.ndarray, sums: np.ndarray, squares: np.ndarray, n_genes: int
) -> np.ndarray:
    """The sorted positions of the genes that vary most beyond others of their mean, in a batch.

    `sums` and `squares` are batches × genes, of log values. This follows scran's `modelGeneVar`.
    """
    means, overall, within = means_and_variances(counts, sums, squares)
    are_batches = gene_means_differ(counts, sums, squares.sum(axis=0))
    n_expressing = sums.sum(axis=0) ** 2 / np.maximum(squares.sum(axis=0), 1e-30)  # Kish's count
    usable = np.flatnonzero((n_expressing > FEWEST_CELLS_WITH_A_GENE) & (overall > 1e-12))
    if len(usable) <= n_genes:
        return usable
    scores = _excess_over_the_trend(means[usable], (within if are_batches else overall)[usable])
    if are_batches:
        of_all = _excess_over_the_trend(means[usable], overall[usable])
        scores[_best(of_all, int(SHARE_FOR_ALL_CELLS * n_genes))] = scores.max()
    return np.sort(usable[_best(scores, n_genes)])
