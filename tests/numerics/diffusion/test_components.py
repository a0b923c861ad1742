import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from cellarbor._numerics.diffusion.components import component_sizes


@given(st.integers(0, 2**31), st.integers(1, 200), st.floats(0, 2), st.integers(1, 70))
def test_components_from_blocks_are_scipys(seed, n_nodes, degree, block_rows):
    edges = np.random.default_rng(seed).integers(n_nodes, size=(2, int(degree * n_nodes)))
    graph = sp.csr_matrix((np.ones(edges.shape[1]), tuple(edges)), (n_nodes, n_nodes))
    blocks = [graph[at : at + block_rows] for at in range(0, n_nodes, block_rows)]
    found = component_sizes(n_nodes, ((block.indices, block.indptr) for block in blocks))
    sizes = np.bincount(connected_components(graph, directed=False)[1])
    assert found.tolist() == sorted(sizes, reverse=True)
