"""Variable genes from sums: Seurat's dispersion, ranked as scanpy ranks it.

Scanpy reads the matrix again for each batch; these sums take one pass for all of them.
"""

import numpy as np

from cellarbor._numerics.batches.evidence import gene_means_differ
from cellarbor._numerics.preprocessing.thresholds import DISPERSION_BINS, SHARE_FOR_ALL_CELLS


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
