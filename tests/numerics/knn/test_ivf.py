import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cellarbor._numerics.knn import ivf, partitions
from cellarbor._numerics.knn.top_k import TopK


def recall(points, index):
    true = cdist(points, points).argsort(axis=1)[:, : index.shape[1]]
    return (index[:, :, None] == true[:, None]).any(axis=2).mean()


@given(st.integers(0, 2**31), st.integers(1, 20), st.sampled_from([3, 9, 700, 1700]))
def test_shortlists_keep_the_least_of_all_offers(seed, k, n_candidates):
    rng, best = np.random.default_rng(seed), TopK(7, k)
    scores = rng.permutation(7 * n_candidates).reshape(7, -1).astype(np.float32)
    for offered in np.array_split(rng.permutation(n_candidates), 3):
        queries, offsets = rng.permutation(7)[:5], rng.integers(-9, 9, 5).astype(np.float32)
        best.offer(queries, offered, scores[np.ix_(queries, offered)] - offsets[:, None], offsets)
        scores[np.ix_(np.setdiff1d(range(7), queries), offered)] = np.inf
    scores = np.pad(scores, ((0, 0), (0, k)), constant_values=np.inf)
    least = np.sort(scores, axis=1)[:, :k]
    np.testing.assert_array_equal(best.scores, least)
    np.testing.assert_array_equal(best.index, np.where(least < np.inf, scores.argsort()[:, :k], -1))


@given(st.integers(0, 2**31))
def test_a_point_is_offered_once_to_each_point_that_it_found(seed):
    rng = np.random.default_rng(seed)
    true = cdist(*[rng.random((30, 2))] * 2).astype(np.float32)
    is_found = rng.random((30, 30)).argsort(axis=1) < 4
    index = np.where(is_found, true, np.inf).argsort(axis=1)[:, :4].astype(np.int32)
    distance = np.take_along_axis(true, index, axis=1)
    ivf._add_reversed(index, distance)
    expected = np.sort(np.where(is_found | is_found.T, true, np.inf), axis=1)[:, :4]
    np.testing.assert_array_equal(distance, expected)
    np.testing.assert_array_equal(np.take_along_axis(true, index, axis=1), expected)


@given(st.integers(0, 2**31), st.integers(12, 900), st.sampled_from([1, 3, 40]), st.booleans())
def test_probing_all_bins_is_exact(seed, n_points, width, is_far_out):
    points = np.random.default_rng(seed).standard_normal((n_points, width), np.float32)
    points += 1000 * is_far_out
    order, (index, distance) = ivf.ivf_neighbors(points, 6, 1, seed)
    true = cdist(points[order], points[order])
    np.testing.assert_allclose(distance, np.sort(true, axis=1)[:, :6], atol=2e-3)
    np.testing.assert_allclose(distance, np.take_along_axis(true, index, axis=1), atol=1e-5)
    assert (np.diff(np.sort(index, axis=1)) > 0).all()


def test_partitions_copy_points_at_a_border_and_none_between_islands():
    cloud = np.random.default_rng(0).standard_normal((4000, 10), np.float32)
    islands = cloud + 50 * np.eye(10, dtype=np.float32)[np.arange(4000) % 8]
    copies = [
        len(partitions.plan_partitions(points, 4000, 1500, 0).assign(points)[0]) - 4000
        for points in (cloud, islands)
    ]
    assert copies[0] == pytest.approx(800, abs=10)
    assert copies[1] == 0


def test_inner_points_of_many_bins_beat_whole_bins_at_one_cost(monkeypatch):
    points = np.random.default_rng(0).standard_normal((12_000, 50), np.float32)
    monkeypatch.setattr(ivf, "POINTS_IN_A_BIN", 60)
    file, queries = ivf.InvertedFile.of(points[200:], 0), points[:200]
    true = cdist(queries, points[200:]).argsort(axis=1)[:, :10]

    def found(effort=1):
        index = file.search(queries, points[200:], 10, effort)[0]
        return (index[:, :, None] == true[:, None]).any(axis=2).mean()

    inner, with_effort = found(), found(3)
    cost = np.diff([0, *ivf.PROBES]) @ list(ivf.PROBES.values())
    monkeypatch.setattr(ivf, "PROBES", {1: 1, round(cost): 1})
    assert found() + 0.08 < inner < with_effort - 0.1


def test_a_query_gets_the_same_neighbours_alone_and_among_others(monkeypatch):
    points = np.random.default_rng(0).standard_normal((6000, 20), np.float32)
    monkeypatch.setattr(ivf, "POINTS_IN_A_BIN", 40)
    monkeypatch.setattr(ivf, "_PROBES_AT_ONCE", 2000)
    file, queries = ivf.InvertedFile.of(points, 0), points[:120] + np.float32(0.3)
    together = file.search(queries, points, 8)
    for row in range(0, 120, 17):
        alone = file.search(queries[row : row + 1], points, 8)
        np.testing.assert_array_equal(alone[0][0], together[0][row])
        np.testing.assert_array_equal(alone[1][0], together[1][row])
    assert file.search(queries[:0], points, 8)[0].shape == (0, 8)


@pytest.mark.slow
@pytest.mark.xdist_group("numba")
def test_descent_improves_what_probing_found(monkeypatch):
    points = np.random.default_rng(0).standard_normal((2500, 30), np.float32)
    monkeypatch.setattr(ivf, "POINTS_IN_A_BIN", 25)
    monkeypatch.setattr(ivf, "PROBES", {1: 1, 2: 1})
    order, start = ivf.ivf_neighbors(points, 11, 1, 0)
    points = points[order]
    once, often = (recall(points, partitions.descend(points, start, n, 0)[0]) for n in (1, 5))
    assert recall(points, start[0]) + 0.03 < once < often
