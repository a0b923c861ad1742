import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cellarbor._numerics.knn import partitions
from cellarbor._numerics.knn.brute_force import merge, nearest


@given(st.integers(1, 900), st.integers(1, 20), st.integers(1, 12), st.sampled_from([0, 1000]))
def test_exact_search_finds_the_smallest_distances(n, k, width, offset):
    points = np.random.default_rng(n).standard_normal((n, width), np.float32) + offset
    index, distance = nearest(points[:40], points, k)
    between = cdist(points[:40], points)
    np.testing.assert_allclose(distance, np.sort(between)[:, :k], atol=2e-3)
    np.testing.assert_allclose(np.take_along_axis(between, index, 1), distance, atol=1e-4)


def test_merging_keeps_each_neighbour_once_at_its_least_distance():
    first = np.array([[4, 7, -1]]), np.array([[0.1, 0.5, np.inf]], np.float32)
    second = np.array([[7, 2, 9]]), np.array([[0.25, 0.3, 0.9]], np.float32)
    index, distance = merge(first, second)
    assert index.tolist() == [[4, 7, 2]]
    np.testing.assert_allclose(distance, [[0.1, 0.25, 0.3]])


def test_partitions_are_capped_and_border_cells_are_in_two():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(0, 0.1, (9000, 8)), rng.normal(3, 2, (1000, 8))]).astype("f")
    plan = partitions.plan_partitions(points[::2], len(points), 1000, seed=0)
    positions, partition = plan.assign(points)
    assert np.bincount(partition).max() <= 1000
    assert set(np.bincount(positions)) == {1, 2}
    assert len(positions) / len(points) == pytest.approx(1.2, abs=0.03)
