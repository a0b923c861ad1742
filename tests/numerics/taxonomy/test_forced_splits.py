import numpy as np
import pytest

from cellarbor._numerics.clustering.split_test import DISTINCT, GRADED, UNSUPPORTED
from cellarbor._numerics.taxonomy.forced_splits import best_proposal, verdict_by_edges, verdict_on


@pytest.mark.parametrize("cut", [0, 1.3, 2.3])
def test_no_cut_through_one_long_population_is_supported(cut):
    rng = np.random.default_rng(0)
    cells = rng.standard_normal((20_000, 10)) * np.r_[5, np.ones(9)]
    side = cells[:, 0] > 5 * cut
    rows = rng.permutation(np.r_[np.flatnonzero(side)[:2000], np.flatnonzero(~side)[:2000]])
    assert verdict_on(cells[rows], side[rows], np.bincount(side)).verdict == UNSUPPORTED


def test_two_means_finds_a_gap_that_runs_through_the_leaves_and_a_branch_one_between_them():
    rng = np.random.default_rng(0)
    is_second = rng.random(600) < 0.3
    cells = rng.standard_normal((600, 10)) + 8 * is_second[:, None] * np.eye(10)[0]
    branches = np.array([[0, 1], [1, 3], [1, 2], [2, 3]])
    side = best_proposal(cells, rng.integers(3, size=600), branches)(cells)
    assert (side == is_second).mean() in (0, 1)
    assert best_proposal(cells, np.where(is_second, 2, rng.integers(2, size=600)), branches) == 3
    assert best_proposal(np.ones((20, 10)), np.zeros(20, int), branches[:0]) is None


@pytest.mark.parametrize(("between", "verdict"), [(0, DISTINCT), (3, GRADED), (90, UNSUPPORTED)])
def test_a_graphs_split_is_judged_by_the_edges_that_cross_it(between, verdict):
    assert verdict_by_edges(np.array([[100.0, between], [between, 100]])).verdict == verdict
