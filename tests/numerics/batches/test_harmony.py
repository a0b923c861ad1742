import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellarbor._numerics.batches import harmony
from cellarbor._numerics.batches.evidence import batches_differ
from cellarbor._numerics.batches.harmony import Clusters, Shifts
from cellarbor._numerics.batches.offsets import start_among

WIDTH = 12


def unshifted(n_batches, n_clusters):
    none = np.zeros(n_batches, bool)
    return Shifts.starting_at(np.zeros((n_batches, WIDTH)), none, none, n_clusters)


def on_axes(n_clusters):
    """Clusters 30 from the origin, each on an axis of its own."""
    ones, means = np.ones(n_clusters), 30 * np.eye(n_clusters, WIDTH)
    return Clusters(np.eye(n_clusters, WIDTH + 1), 0.0, 0.05, ones, means, ones, ones / n_clusters)


@given(st.integers(0, 2**16), st.integers(1, 199))
def test_the_sums_of_two_blocks_are_those_of_the_whole(seed, border):
    rng = np.random.default_rng(seed)
    points, batch = rng.standard_normal((200, WIDTH)), rng.integers(-1, 3, 200)
    clusters, shifts = harmony.seeded_clusters(points, 0.0, 0), unshifted(3, 6)
    shifts.local[:] = rng.normal(0, 0.3, shifts.local.shape)
    whole, first, second = (
        harmony.summed(points[rows], batch[rows], clusters, shifts)
        for rows in (slice(None), slice(border), slice(border, None))
    )
    for name, values in vars(first + second).items():
        np.testing.assert_allclose(values, getattr(whole, name), atol=1e-10)
    np.testing.assert_allclose(whole.mass.sum(axis=1), np.bincount(batch + 1)[1:], rtol=1e-3)


def test_shifts_are_the_batch_means_and_then_a_ridge_regression():
    from sklearn.linear_model import Ridge

    rng, clusters = np.random.default_rng(0), on_axes(3)
    kind, batch = rng.choice(3, 1200, p=[0.6, 0.3, 0.1]), np.arange(1200) // 600
    residuals = rng.normal(0, 0.5, (2, 3, WIDTH))[batch, kind]
    points, start = clusters.means[kind] + residuals, unshifted(2, 3)
    sums = harmony.summed(points, batch, clusters, start)
    found = harmony.next_shifts(sums, clusters, start, np.array([[0, 1]]))
    for number in (0, 1):
        own, kinds = residuals[batch == number], kind[batch == number]
        penalties = np.maximum(200 - np.bincount(kinds), 1e-6)
        ridge = Ridge(alpha=1, fit_intercept=False)
        ridge.fit(np.eye(3)[kinds] / np.sqrt(penalties), own - own.mean(axis=0))
        np.testing.assert_allclose(found.overall[number], own.mean(axis=0), atol=5e-3)
        np.testing.assert_allclose(
            found.local[number], (ridge.coef_ / np.sqrt(penalties)).T, atol=2e-2
        )


def test_a_cell_far_from_every_cluster_counts_in_none():
    points = 30 * np.eye(WIDTH)[[0, 7]]
    sums = harmony.summed(points, np.array([0, 1]), on_axes(3), unshifted(2, 3))
    np.testing.assert_allclose(sums.mass.sum(axis=1), [1, 0], atol=1e-3)


def test_the_start_removes_a_shift_and_keeps_a_different_mix_of_types():
    rng, batch = np.random.default_rng(0), np.arange(2000) % 2
    is_first_type = rng.random(2000) < np.where(batch, 0.8, 0.2)
    points = rng.standard_normal((2000, WIDTH))
    points[:, 0] += 20 * is_first_type
    points[:, 1] += 12 * batch
    start = start_among(points, batch, 2)
    gap = start.offsets[1] - start.offsets[0]
    assert gap[1] > 10
    assert abs(gap[0]) < 2  # centring would take 12
    assert not start.is_lone.any()


def test_a_batch_of_one_type_is_lone_and_starts_unmoved():
    rng, batch = np.random.default_rng(0), np.arange(3000) % 3
    kind = np.where(batch == 2, 3, rng.integers(3, size=3000))
    start = start_among(15 * np.eye(WIDTH)[kind] + rng.standard_normal((3000, WIDTH)), batch, 3)
    assert start.is_lone[2]
    np.testing.assert_allclose(start.offsets[2], 0, atol=1e-9)


@pytest.mark.parametrize("n_batches", [2, 30, 500])
def test_random_groups_do_not_differ_and_shifted_ones_do(n_batches):
    rng = np.random.default_rng(n_batches)
    kind, batch = rng.integers(4, size=2000), rng.integers(n_batches, size=2000)
    points = 8 * np.eye(WIDTH)[kind] + rng.standard_normal((2000, WIDTH))
    assert not batches_differ(points, kind, batch)
    assert batches_differ(points + rng.normal(0, 0.5, (n_batches, WIDTH))[batch], kind, batch)
