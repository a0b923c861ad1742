"""The far field: a dense kernel between landmarks, which ties the graph's components together."""

import numpy as np
from scipy.spatial.distance import cdist

from cellarbor._numerics.diffusion.thresholds import RANK_WIDTH

_BALANCING_ROUNDS = 100


def rank_kernel(centres: np.ndarray) -> np.ndarray:
    """Decays with the share of landmarks that are nearer, seen from both ends.

    Ranks need no length scale, so an outlying type is tied to its relatives as firmly as a
    central one is. A Gaussian kernel leaves it about equally far from everything.
    """
    from scipy.stats import rankdata  # late: one worker needs it, and it takes a second

    share_nearer = (rankdata(cdist(centres, centres), axis=1) - 0.5) / len(centres)
    return np.exp(-(share_nearer + share_nearer.T) / (2 * RANK_WIDTH))


def balanced(kernel: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The kernel scaled symmetrically, so that its rows sum to `mass`."""
    scale = np.ones(len(mass))
    for _ in range(_BALANCING_ROUNDS):
        scale, before = np.sqrt(scale / (kernel @ (scale * mass))), scale
        if np.allclose(scale, before, rtol=1e-12, atol=0):
            break
    return kernel * np.outer(scale * mass, scale * mass)


def uniform_field(mass: np.ndarray) -> np.ndarray:
    """For a graph without coordinates: a jump lands anywhere, in proportion to mass."""
    return np.outer(mass, mass) / mass.sum()
