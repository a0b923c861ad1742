"""Landmarks for a graph without coordinates: strongly tied nodes are merged, round by round."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cellarbor._numerics.diffusion.graph import pooled_columns, row_of_entry

_SHARE_MERGED_IN_A_ROUND = 0.25


def _quotient(weights: sp.csr_matrix, group: np.ndarray) -> sp.csr_matrix:
    n_groups = int(group.max()) + 1
    half = pooled_columns(weights, group[weights.indices], n_groups).T.tocsr()
    return pooled_columns(half, group[half.indices], n_groups)


def _pool_small_components(weights: sp.csr_matrix, most: int) -> np.ndarray:
    """No edge will ever merge components, so beyond `most` the smallest share a group."""
    component = connected_components(weights, directed=False)[1]
    small = np.argsort(-np.bincount(component), kind="stable")[most:]
    group = np.where(np.isin(component, small), -1, np.arange(len(component)))
    return np.unique(group, return_inverse=True)[1]


def coarsen(
    weights: sp.csr_matrix, n_groups: int, seed: int, n_cells: np.ndarray | None = None
) -> np.ndarray:
    """Each node's group, for a symmetric graph. A node may stand for several cells."""
    if weights.shape[0] <= n_groups:
        return np.arange(weights.shape[0], dtype=np.int32)
    rng = np.random.default_rng(seed)
    owner = _pool_small_components(weights, max(n_groups // 4, 1))
    weights = _quotient(weights, owner)
    while (count := weights.shape[0]) > n_groups:
        sizes, source = np.bincount(owner, n_cells).astype(np.float32), row_of_entry(weights)
        # Dividing by both sizes keeps groups alike in size.
        ties = weights.data / (sizes[source] * sizes[weights.indices]) * (source != weights.indices)
        best = np.maximum.reduceat(ties, weights.indptr[:-1])
        partner = np.empty(count, np.int64)
        is_best = ties == best[source]
        partner[source[is_best]] = weights.indices[is_best]
        # Only tails join only heads, so that merges cannot chain.
        head = rng.random(count) < 0.5
        joining = np.flatnonzero(~head & head[partner] & (best > 0))
        allowed = min(count - n_groups, max(int(_SHARE_MERGED_IN_A_ROUND * count), 1))
        joining = joining[np.argsort(-best[joining], kind="stable")[:allowed]]
        if not best.any():
            break
        group = np.arange(count)
        group[joining] = partner[joining]
        group = np.unique(group, return_inverse=True)[1]
        owner, weights = group[owner], _quotient(weights, group)
    return owner.astype(np.int32)
