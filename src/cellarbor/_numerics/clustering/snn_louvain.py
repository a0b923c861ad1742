"""Proposed clusters: Louvain communities of a shared nearest neighbour (SNN) graph."""

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.clustering.thresholds import SNN_NEIGHBORS
from cellarbor._numerics.compiling import compiled, for_a_loop
from cellarbor._numerics.diffusion.graph import row_of_entry
from cellarbor._numerics.knn.brute_force import nearest
from cellarbor._numerics.preprocessing.expression_rows import arrays_of

_FEWEST_NEIGHBORS = 5
_LEAST_WEIGHT = 0.01


@compiled("i4[:, ::1], i4[::1], i8[::1], f4[::1]")
def _count_shared(
    index: np.ndarray, others: np.ndarray, pointers: np.ndarray, shared: np.ndarray
) -> None:
    listed_by = np.full(len(index), -1)
    for point in range(len(index)):
        for neighbor in index[point]:
            listed_by[neighbor] = point
        for edge in range(pointers[point], pointers[point + 1]):
            for neighbor in index[others[edge]]:
                shared[edge] += listed_by[neighbor] == point


def snn_graph(points: np.ndarray) -> sp.csr_matrix:
    """Neighbours are tied by the share of their neighbours that they have in common."""
    k = min(SNN_NEIGHBORS, max(len(points) // 8, _FEWEST_NEIGHBORS)) + 1
    index = nearest(points, points, k)[0]
    content = np.ones(index.size, np.float32), index.ravel(), np.arange(len(points) + 1) * k
    near = sp.csr_matrix(content, (len(points),) * 2)
    graph = (near + near.T).tocsr()
    graph.data[row_of_entry(graph) == graph.indices] = 0
    graph.eliminate_zeros()
    shared, edges = np.zeros(graph.nnz, np.float32), arrays_of(graph)[1:]
    _count_shared(for_a_loop(index, np.int32), *edges, shared)
    graph.data = shared / (2 * k - shared) + _LEAST_WEIGHT
    return graph


def louvain(graph: sp.csr_matrix, seed: int, resolution: float = 1) -> np.ndarray:
    from sknetwork.clustering import Louvain  # late: it loads all of scikit-network

    options = {"modularity": "newman", "return_probs": False, "return_aggregate": False}
    return Louvain(resolution, shuffle_nodes=True, random_state=seed, **options).fit(graph).labels_


def louvain_of_each(graphs: list[sp.csr_matrix], seed: int) -> list[np.ndarray]:
    """In one call, as a call costs more than a small graph does. Each must have an edge.

    Side by side with equal weights, and at n times the resolution, n graphs keep their modularity.
    """
    joined = sp.csr_matrix(sp.block_diag([graph / graph.data.sum() for graph in graphs]))
    ends = np.cumsum([graph.shape[0] for graph in graphs])
    return np.split(louvain(joined, seed, len(graphs)), ends[:-1])


def communities(graph: sp.csr_matrix, n_runs: int, rng: np.random.Generator) -> np.ndarray:
    """With several runs, those of the edges that most runs kept inside a community."""
    runs = np.array([louvain(graph, int(seed)) for seed in rng.integers(2**31, size=n_runs)])
    if n_runs == 1:
        return runs[0]
    agreed = graph.copy()
    kept = (runs[:, row_of_entry(graph)] == runs[:, graph.indices]).mean(axis=0)
    agreed.data *= np.maximum(kept, _LEAST_WEIGHT)
    return louvain(agreed, int(rng.integers(2**31)))
