"""The tree over given types, and how well resampled cells support its branches."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from cellarbor._numerics.clustering.linkage import summed_up

FEWEST_CELLS_OF_A_TYPE = 4
# A split counts only if it stands this many standard deviations above a split of one type.
_NOISE_MULTIPLE = 2


@dataclass(frozen=True)
class TypeTree:
    distances: np.ndarray
    linkage: np.ndarray
    support: np.ndarray
    """For each row of the linkage."""
    nearest: np.ndarray
    """Replicates × types: each type's nearest other type."""


def energy_distances(distances: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean distance between two groups, less the mean of their mean distances within."""
    sizes = np.bincount(groups)
    members = sp.csr_matrix(
        (1 / sizes[groups], (groups, np.arange(len(groups)))), dtype=distances.dtype
    )
    means = (members @ (members @ distances).T).astype(float)
    within = np.diag(means) * sizes / np.maximum(sizes - 1, 1)
    return (means + means.T - within[:, None] - within) / 2


def link_groups(between: np.ndarray) -> np.ndarray:
    return linkage(np.maximum(squareform(between, checks=False), 0), "average")


def _clades(tree: np.ndarray) -> np.ndarray:
    n_types = len(tree) + 1
    return summed_up(tree, np.eye(n_types, dtype=bool))[n_types:]


def _clear_clades(between: np.ndarray, noise: np.ndarray) -> set[bytes]:
    tree = link_groups(between)
    clades = _clades(tree)
    is_clear = tree[:, 2] > _NOISE_MULTIPLE * (clades @ noise) / clades.sum(axis=1)
    children = tree[is_clear, :2].astype(int).ravel() - len(between)
    return {clades[row].tobytes() for row in (*children[children >= 0], -1)}


def type_tree(distances: np.ndarray, types: np.ndarray, n_replicates: int, seed: int) -> TypeTree:
    """Each replicate takes a random half of each type's cells, which varies as a bootstrap does."""
    rng, n_types = np.random.default_rng(seed), int(types.max()) + 1
    replicates, split_apart = [], []
    for _ in range(n_replicates):
        order = np.lexsort((rng.random(len(types)), types))
        half = np.empty(len(types), int)
        half[order] = np.arange(len(types)) % 2
        halves = energy_distances(distances, types + n_types * half)
        replicates.append(halves[:n_types, :n_types].copy())
        split_apart.append(np.diag(halves, n_types).copy())
    noise = np.sqrt(np.mean(np.square(split_apart), axis=0))
    found = [_clear_clades(between, noise) for between in replicates]
    between = np.maximum(energy_distances(distances, types), 0)
    tree = link_groups(between)
    support = [np.mean([clade.tobytes() in clades for clades in found]) for clade in _clades(tree)]
    others = np.where(np.eye(n_types), np.inf, 0)
    nearest = np.array([(replicate + others).argmin(axis=1) for replicate in replicates])
    return TypeTree(between, tree, np.array(support), nearest)
