from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from cellarbor._numerics.clustering.linkage import build_tree, cut, summed_up
from cellarbor._numerics.diffusion.coarsening import coarsen
from cellarbor._numerics.diffusion.landmarks import centres_for, thinned


@given(st.integers(2, 150), st.booleans())
def test_any_distances_give_a_valid_tree(n, with_ties):
    points = np.random.default_rng(n).standard_normal((n, 3))
    tree = build_tree(cdist(*[points.round() if with_ties else points] * 2))
    assert hierarchy.is_valid_linkage(tree)
    assert hierarchy.is_monotonic(tree)
    np.testing.assert_array_equal(summed_up(tree, np.ones(n))[n:], tree[:, 3])
    np.testing.assert_array_equal(np.argsort(cut(tree, n)), hierarchy.leaves_list(tree))


def test_the_top_split_is_the_best_of_all_by_wards_criterion():
    points = np.random.default_rng(1).standard_normal((11, 2)) * [3, 1]
    sides = np.array(list(product([True, False], repeat=11))[1:-1])
    spread = [sum(len(p) * p.var(0).sum() for p in (points[s], points[~s])) for s in sides]
    tree = build_tree(cdist(points, points))
    assert adjusted_rand_score(cut(tree, 2), sides[np.argmin(spread)]) == 1
    assert tree[-1, 2] == pytest.approx(np.sqrt(2 * (11 * points.var(0).sum() - min(spread))))


def test_coarsening_keeps_cliques_apart_and_pools_isolated_nodes():
    weights = sp.block_diag([np.ones((30, 30))] * 3 + [sp.identity(100)], format="csr")
    owner = coarsen(weights, 16, seed=0)
    assert owner.max() + 1 == 16
    assert not set(owner[:30]) & set(owner[30:])


def test_an_uncovered_population_gets_a_centre_and_the_closest_pair_loses_one():
    centres = np.array([[0, 0], [0.1, 0], [5, 5]], "f")
    rare = np.random.default_rng(0).normal([-9, 9], 0.1, (20, 2)).astype("f")
    np.testing.assert_allclose(centres_for(rare, centres, most=5), [[-9, 9]], atol=0.1)
    assert centres[thinned(centres, 2)].tolist() == [[0, 0], [5, 5]]
