import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from benchmarks.common import best_f1
from cellarbor._numerics.clustering import one_population, split_test
from cellarbor._numerics.clustering.average_linkage import average_linkage
from cellarbor._numerics.clustering.genealogy import Genealogy, divide_to_the_end
from cellarbor._numerics.clustering.graph_groups import groups_by_edges
from cellarbor._numerics.clustering.local_pca import local_pca
from cellarbor._numerics.clustering.split_test import DISTINCT, GRADED, UNSUPPORTED, Side, SplitTest
from cellarbor._numerics.clustering.subclustering import Cells, divide
from cellarbor._numerics.preprocessing.depth import drift as drift_of
from cellarbor._numerics.preprocessing.depth import log_depth as log_depth_of


def judge(first, second, least_effect):
    return split_test.judge(Side(first), Side(second), least_effect)


def populations(means, sizes, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return (means[truth] + rng.standard_normal((len(truth), means.shape[1]))).astype("f"), truth


def divided(values, is_first=True):
    return divide_to_the_end(Cells(normalize(values), values), is_first, np.random.default_rng(0))


@pytest.mark.parametrize(("apart", "verdict"), [(6, DISTINCT), (2.4, GRADED), (1, UNSUPPORTED)])
def test_the_effect_is_the_true_separation(apart, verdict):
    values, truth = populations(np.outer([0, apart], np.eye(20)[0]), [1500, 1500])
    mixed = values @ np.random.default_rng(1).uniform(-1, 1, (20, 20)) * 0.2 + values
    found = judge(mixed[truth == 0], mixed[truth == 1], least_effect=2)
    assert found.verdict == verdict
    assert found.effect == pytest.approx(apart, rel=0.08)


def test_a_cell_has_no_say_in_the_direction_that_judges_it():
    first, second = np.random.default_rng(0).standard_normal((2, 30, 200))
    assert abs(judge(first, second, 1).effect) < 0.8  # fitted on all cells, it would be above 3
    before = split_test.held_out_positions(Side(first), Side(second))[0]
    first[0] += 100
    after = split_test.held_out_positions(Side(first), Side(second))[0]
    np.testing.assert_allclose(after[1:6], before[1:6], atol=1e-6)  # the rest of its fold


@given(st.integers(0, 2**31), st.integers(0, 2))
def test_held_out_positions_are_fishers_on_the_projected_cells(seed, n_removed):
    rng = np.random.default_rng(seed)
    sides = rng.normal(50, 1, (23, 6)), rng.normal(51, 2, (41, 6))
    basis = np.linalg.qr(rng.standard_normal((6, 6)))[0][:, n_removed:]
    found = split_test.held_out_positions(*map(Side, sides), basis @ basis.T)
    sides, expected = [side @ basis @ basis.T for side in sides], ([], [])
    for fold in range(5):
        seen = [np.delete(side, slice(fold, None, 5), axis=0) for side in sides]
        low, high = (side.mean(axis=0) for side in seen)
        scatter = sum(len(side) * np.cov(side.T, ddof=0) for side in seen)
        direction = np.linalg.solve(split_test.shrunk(scatter, sum(map(len, seen))), high - low)
        for side, positions in zip(sides, expected, strict=True):
            positions.extend((side[fold::5] - low) @ direction / ((high - low) @ direction))
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-9)


def test_the_halves_of_a_gaussian_differ_but_are_one_population():
    values = np.random.default_rng(0).standard_normal((3000, 5)) * [6, 1, 1, 1, 1]
    side = values[:, 0] > 0
    found = judge(values[side], values[~side], least_effect=2)
    assert found.verdict == GRADED
    assert found.effect == pytest.approx(2 * np.sqrt(2 / (np.pi - 2)), rel=0.05)
    assert one_population.support_for_groups(values, side.astype(int)) < 0.5
    values[:, 0] += 7 * np.sign(values[:, 0])
    assert one_population.support_for_groups(values, side.astype(int)) > 0.99


def test_the_likelihoods_are_students():
    rng = np.random.default_rng(0)
    cells, means, spread = (
        rng.normal(size=(9, 3)),
        rng.normal(size=(2, 3)),
        np.diag([1, 2, 3.0]) + 0.5,
    )
    found = one_population._log_likelihoods(cells, (np.log([0.3, 0.7]), means, spread))
    for row, tail in zip(found, one_population._TAILS, strict=True):
        each = [stats.multivariate_t(m, spread * (tail - 2) / tail, tail).pdf(cells) for m in means]
        np.testing.assert_allclose(
            row - 1.5 * np.log(np.pi), np.log(np.dot([0.3, 0.7], each)), atol=1e-4
        )


@settings(max_examples=12)
@given(st.integers(30, 900), st.integers(2, 90), st.sampled_from([0, 0.5, 1]), st.booleans())
def test_one_gaussian_is_never_divided(n, width, decay, is_shifted):
    noise = np.random.default_rng(n).standard_normal((n, width))
    values = (noise / np.arange(1, width + 1) ** decay + 3 * is_shifted).astype("f")
    assert len(divided(values)[0]) == 1


@pytest.mark.parametrize("n", [40, 300, 3000])
def test_axes_above_noise_are_counted(n):
    values = np.random.default_rng(n).normal(0, 2, (n, 50)) * [5, 4, *[1] * 48]
    found = local_pca(values)
    assert found.n_above_noise == 2
    assert found.noise == pytest.approx(4, rel=0.15)


def test_types_that_overlap_are_found_about_as_well_as_by_their_true_means():
    means = 3 + np.random.default_rng(2).standard_normal((6, 50)) * 0.42
    values, truth = populations(means, [900, 700, 500, 400, 300, 200])
    ends = divided(values, is_first=False)[1]
    assert best_f1(ends, truth) > best_f1(cdist(values, means).argmin(axis=1), truth) - 0.03


def test_whitening_hides_nothing():
    values, truth = populations(np.eye(4, 24) * 9, [200] * 4)
    whitened = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)[0].astype("f")
    assert adjusted_rand_score(truth, divided(whitened)[1]) > 0.9


def test_cells_outside_the_sample_follow_it_also_in_many_columns():
    values, truth = populations(np.random.default_rng(0).standard_normal((3, 150)), [900, 400, 100])
    points = normalize(values)
    found = divide(Cells(points[:500], values[:500]), True, np.random.default_rng(0))
    assert adjusted_rand_score(truth[500:], found.assigner(points[500:])) == 1


def test_the_drift_is_what_thinning_does():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0, 1, 400))

    def logged(values):
        return np.log1p(300 * values / values.sum(axis=-1, keepdims=True))

    log_depth, molecule = log_depth_of(sp.csr_matrix(np.expm1(logged(counts))))
    drift = drift_of(sp.csr_matrix(logged(counts)), molecule)
    thinned = logged(rng.binomial(counts, 0.97, (20_000, 400))).mean(axis=0)
    assert log_depth[0] == pytest.approx(np.log(counts.sum()))
    np.testing.assert_allclose(drift.toarray()[0], (thinned - logged(counts)) / 0.03, atol=0.07)


def test_the_latest_divisions_are_undone_past_the_limit():
    record, firm = Genealogy(), {(0, 1): SplitTest(DISTINCT, 1.0, 9.0)}
    for group in (0, 1, 3):
        record.split(group, 2, firm)
    assert record.within_limit(4).tolist() == list(range(7))
    assert record.within_limit(2).tolist() == [0, 1, 2, 1, 1, 1, 1]
    assert Genealogy.unpacked(record.packed()).boundaries == record.boundaries


@pytest.mark.parametrize(
    ("between", "n_groups", "verdicts"), [(0, 3, {DISTINCT}), (0.02, 3, {GRADED}), (0.4, 1, set())]
)
def test_a_graph_is_divided_where_few_edges_cross(between, n_groups, verdicts):
    block = np.arange(90) // 30
    edges = np.random.default_rng(0).random((90, 90)) < np.where(
        block[:, None] == block, 0.4, between
    )
    flow = sp.csr_matrix(np.triu(edges) + np.triu(edges).T + np.eye(90))
    record, groups = groups_by_edges(flow, np.random.default_rng(0))
    assert len(set(groups)) == n_groups
    assert {boundary.verdict for boundary in record.boundaries.values()} == verdicts


@given(st.integers(2, 40))
def test_weights_count_as_repeated_leaves_do_in_scipy(n):
    rng = np.random.default_rng(n)
    points, weights = rng.standard_normal((n, 3)), rng.integers(1, 5, n)
    found = average_linkage(cdist(points, points), weights)
    repeated = hierarchy.linkage(pdist(points.repeat(weights, axis=0)), "average")
    first = np.cumsum(weights) - 1
    expected = squareform(hierarchy.cophenet(repeated))[np.ix_(first, first)]
    np.testing.assert_allclose(squareform(hierarchy.cophenet(found)), expected, atol=1e-5)


@given(st.integers(2, 60), st.integers(1, 6), st.booleans())
def test_a_group_stays_together_whatever_the_distances(n, n_groups, with_ties):
    rng = np.random.default_rng(n)
    points, groups = rng.standard_normal((n, 2)), rng.permutation(n) % min(n_groups, n)
    tree = average_linkage(
        cdist(*[points.round() if with_ties else points] * 2), np.ones(n), groups
    )
    assert hierarchy.is_valid_linkage(tree)
    assert hierarchy.is_monotonic(tree)
    nodes = [set(node.pre_order()) for node in hierarchy.to_tree(tree, rd=True)[1]]
    assert all(set(np.flatnonzero(groups == group)) in nodes for group in set(groups))
