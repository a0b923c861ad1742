import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sknetwork.clustering import get_modularity

from cellarbor._numerics.clustering.snn_louvain import louvain, louvain_of_each, snn_graph


@given(st.integers(0, 2**31))
def test_neighbours_are_tied_by_the_jaccard_index_of_their_lists(seed):
    # Whole numbers on a line, with no two distances alike, so that rounding breaks no tie.
    rng = np.random.default_rng(seed)
    marks = np.array([2 * 41 * n + n * n % 41 for n in range(41)])
    points = rng.permutation(marks)[:30, None].astype(np.float32)
    lists = [set(row) for row in cdist(points, points).argsort(axis=1)[:, :6]]
    expected = [
        [
            len(own & other) / len(own | other) + 0.01 if a != b and (a in other or b in own) else 0
            for b, other in enumerate(lists)
        ]
        for a, own in enumerate(lists)
    ]
    np.testing.assert_allclose(snn_graph(points).toarray(), expected, rtol=1e-6)


def test_graphs_that_are_clustered_together_reach_the_modularity_that_they_do_alone():
    rng = np.random.default_rng(0)
    graphs = [snn_graph(rng.random((n, 2), np.float32)) for n in (60, 150, 300, 600) * 3]
    together = list(map(get_modularity, graphs, louvain_of_each(graphs, 0)))
    alone = [get_modularity(graph, louvain(graph, 0)) for graph in graphs]
    np.testing.assert_allclose(together, alone, atol=0.03)
