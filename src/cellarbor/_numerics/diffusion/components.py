"""The connected components of a graph that comes in blocks of rows, by union-find."""

from collections.abc import Iterable

import numpy as np

from cellarbor._numerics.compiling import compiled, for_a_loop


@compiled("i4[::1], i8, i4[::1], i8[::1]")
def _join(parent: np.ndarray, start: int, neighbors: np.ndarray, pointers: np.ndarray) -> None:
    """A root holds its component's size, as a negative number."""
    for row in range(len(pointers) - 1):
        own = np.int64(start + row)
        while parent[own] >= 0:
            own = parent[own]
        for other in neighbors[pointers[row] : pointers[row + 1]]:
            root = np.int64(other)
            while parent[root] >= 0:
                root = parent[root]
            if root != other:
                parent[other] = root
            if root != own:
                own, root = (own, root) if parent[own] <= parent[root] else (root, own)
                parent[own] += parent[root]
                parent[root] = own


def component_sizes(n_nodes: int, blocks: Iterable[Iterable[np.ndarray]]) -> np.ndarray:
    """Largest first. A block is the indices and the pointers of the next CSR rows."""
    parent, start = np.full(n_nodes, -1, np.int32), 0
    for neighbors, pointers in blocks:
        _join(parent, start, for_a_loop(neighbors, np.int32), for_a_loop(pointers, np.int64))
        start += len(pointers) - 1
    return -np.sort(parent[parent < 0]).astype(np.int64)
