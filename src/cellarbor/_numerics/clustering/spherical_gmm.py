"""Proposed clusters: a spherical Gaussian mixture (GMM), for types that overlap in a graph."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from cellarbor._numerics.clustering.local_pca import LocalPCA
from cellarbor._numerics.clustering.thresholds import TIGHT
from cellarbor._numerics.kmeans import kmeans

_MOST_PARTS = 16
_MOST_AXES = 12
_FIRST_ROUNDS = 25
_LATER_ROUNDS = 6


def _fitted(
    cells: np.ndarray, means: np.ndarray, shares: np.ndarray, rounds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Expectation–maximisation for Gaussians of unit variance. Also the weights, and the fit."""
    for _ in range(rounds):
        weights = means @ cells.T + (np.log(shares) - (means**2).sum(axis=1) / 2)[:, None]
        best = weights.max(axis=0)
        weights = np.exp(np.maximum(weights - best, -30))
        total = weights.sum(axis=0)
        weights /= total
        sizes = weights.sum(axis=1)
        means, shares = weights @ cells / sizes[:, None], sizes / len(cells)
    return means, shares, weights, float((best + np.log(total)).sum(dtype=float))


def _one_fewer(means: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cost = squareform(pdist(means, "sqeuclidean")) / np.add.outer(1 / shares, 1 / shares)
    np.fill_diagonal(cost, np.inf)
    a, b = np.unravel_index(cost.argmin(), cost.shape)
    means, shares = means.copy(), shares.copy()
    means[a] = np.average(means[[a, b]], axis=0, weights=shares[[a, b]])
    shares[a] += shares[b]
    return np.delete(means, b, axis=0), np.delete(shares, b)


def mixture_parts(axes: LocalPCA, seed: int) -> np.ndarray | None:
    """Each cell's part in the mixture that BIC prefers, if only noise is left within the parts."""
    (n_cells, width), n_axes = axes.coordinates.shape, axes.n_above_noise
    if not 1 <= n_axes <= min(_MOST_AXES, width // 3):
        return None
    cells = (axes.coordinates[:, :n_axes] / np.sqrt(axes.noise)).astype(np.float32)
    means = kmeans(cells, min(_MOST_PARTS, 3 * n_axes + 1), seed, rounds=1)
    shares, rounds = np.full(len(means), 1 / len(means), np.float32), _FIRST_ROUNDS
    best: tuple = (-np.inf,)
    while True:
        means, shares, weights, fit = _fitted(cells, means, shares, rounds)
        score = fit - len(means) * (n_axes + 1) * np.log(n_cells) / 2
        best = max(best, (score, means, weights), key=lambda found: found[0])
        if len(means) <= 2:
            break
        (means, shares), rounds = _one_fewer(means, shares), _LATER_ROUNDS
    _, means, weights = best
    within = (cells.T @ cells - (means.T * weights.sum(axis=1)) @ means) / n_cells
    is_tight = np.linalg.eigvalsh(within)[-1] <= TIGHT * (1 + np.sqrt(width / n_cells)) ** 2
    return weights.argmax(axis=0) if is_tight else None
