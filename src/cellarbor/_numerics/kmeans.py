"""Seeded k-means with a bounded number of rounds."""

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.knn.brute_force import nearest_centre

_SEEDING_POINTS_A_CENTRE = 16


def indicator(owner: np.ndarray, n_groups: int) -> sp.csr_matrix:
    """The points × groups matrix with a one for each point."""
    ones = np.ones(len(owner), np.float32)
    return sp.csr_matrix((ones, owner, np.arange(len(owner) + 1)), (len(owner), n_groups))


def group_means(points: np.ndarray, owner: np.ndarray, n_groups: int) -> np.ndarray:
    """The mean of each group that has a point."""
    sizes = np.bincount(owner, minlength=n_groups)
    sums = indicator(owner, n_groups).T @ points
    return (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)


def spread_out(points: np.ndarray, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++ seeds, drawn several at a time so that thousands take a few dozen products."""
    chosen = rng.integers(len(points), size=1)
    squared = nearest_centre(points, points[chosen])[1].astype(float) ** 2
    while len(chosen) < n_centres and (left := int(np.count_nonzero(squared))):
        count = min(max(len(chosen) // 8, 1), n_centres - len(chosen), left)
        new = rng.choice(len(points), count, replace=False, p=squared / squared.sum())
        squared = np.minimum(squared, nearest_centre(points, points[new])[1].astype(float) ** 2)
        squared[new] = 0
        chosen = np.concatenate([chosen, new])
    return points[chosen]


def kmeans(points: np.ndarray, n_centres: int, seed: int, rounds: int) -> np.ndarray:
    """Up to `n_centres` centres. scikit-learn's takes ten times as long, mostly to seed."""
    rng = np.random.default_rng(seed)
    few = rng.permutation(len(points))[: max(_SEEDING_POINTS_A_CENTRE * n_centres, 4096)]
    centres = spread_out(points[few], n_centres, rng)
    for _ in range(rounds):
        centres = group_means(points, nearest_centre(points, centres)[0], len(centres))
    return centres
