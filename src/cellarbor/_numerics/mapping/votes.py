"""Weighted kNN votes, for a mapped cell's label, its clade and its first step."""

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.diffusion.graph import bandwidths
from cellarbor._numerics.mapping import thresholds

_NEAREST_SHARE = 1e-3


def vote_weights(distance: np.ndarray) -> np.ndarray:
    """Rows that sum to 1. An infinite distance gets no vote; a row of nothing else gets none."""
    farthest = np.where(np.isfinite(distance), distance, 0).max(axis=1, keepdims=True)
    unit = np.maximum(farthest.astype(float), 1e-30)
    weights = np.maximum(distance / unit, _NEAREST_SHARE) ** -thresholds.VOTE_POWER
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


def step_weights(distance: np.ndarray) -> np.ndarray:
    """The run's Gaussian kernel, at the cell's own bandwidth."""
    weights = np.exp(-((distance.astype(float) / bandwidths(distance)[:, None]) ** 2))
    return weights / weights.sum(axis=1, keepdims=True)


def as_rows(columns: np.ndarray, weights: np.ndarray, n_columns: int) -> sp.csr_matrix:
    """Weights of one column are added up, and column −1 is dropped."""
    pointers = np.arange(len(columns) + 1) * columns.shape[1]
    content = np.where(columns >= 0, weights, 0).ravel(), np.maximum(columns, 0).ravel(), pointers
    rows = sp.csr_matrix(content, (len(columns), n_columns))
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def neighbor_means(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    pointers = np.arange(len(index) + 1) * index.shape[1]
    shares = np.full(index.size, 1 / index.shape[1], values.dtype)
    return sp.csr_matrix((shares, index.ravel(), pointers), (len(index), len(values))) @ values


def agreed_clades(
    tips: np.ndarray, weights: np.ndarray, parent: np.ndarray, end: np.ndarray, threshold: float
) -> np.ndarray:
    """The narrowest clade that has `threshold` of each row's votes, which is above a half.

    Clades are in preorder, so any clade with a majority holds the median voter.
    """
    each, order = np.arange(len(tips)), np.argsort(tips, axis=1, kind="stable")
    middle = (np.take_along_axis(weights, order, axis=1).cumsum(axis=1) >= 0.5).argmax(axis=1)
    clade, rising = tips[each, order[each, middle]], each
    while len(rising):
        share = (weights[rising] * lie_in(tips[rising], clade[rising], end)).sum(axis=1)
        rising = rising[(share < threshold - 1e-9) & (parent[clade[rising]] >= 0)]
        clade[rising] = parent[clade[rising]]
    return clade


def lie_in(tips: np.ndarray, clade: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Which of each row's tips its clade holds."""
    return (tips >= clade[:, None]) & (tips < end[clade, None])
