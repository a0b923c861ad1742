import dask
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.cluster.hierarchy import to_tree
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.metrics import average_precision_score
from support import LEVELS
from threadpoolctl import threadpool_limits

from cellarbor._analyses.reference import from_hierarchy, from_levels
from cellarbor._analyses.scoring import distances as blocks
from cellarbor._analyses.scoring import reduction
from cellarbor._analyses.scoring import stage as scoring
from cellarbor._engine.sampling import balanced_sample
from cellarbor._engine.stage import Stage
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.hierarchy.model import Hierarchy
from cellarbor._model.result import Result
from cellarbor._numerics.metrics import diagnostics, pairs, ranking


def dense_scores(distances, codes):
    n, tree = len(codes), 2.0 * (codes[:, None] != codes).sum(2)
    others, agree, counted = ~np.eye(n, dtype=bool), 0, 0
    for i in range(0, n, 2):
        d, t = distances[i, others[i]], tree[i, others[i]]
        closer = t[:, None] < t
        agree += ((d[:, None] < d) & closer).sum() + ((d[:, None] == d) & closer).sum() / 2
        counted += closer.sum()
    ratio = distances[tree > 0] / tree[tree > 0]
    precision = [
        average_precision_score(codes[others[i], 1] == codes[i, 1], -distances[i, others[i]])
        for i in range(n)
    ]
    return {
        "triplet": (agree / counted, 0.006),
        "map_level_2": (np.mean(precision), 1e-3),
        "spearman": (spearmanr(distances[others], tree[others])[0], 0.01),
        "distortion": (minimize_scalar(lambda c: np.abs(c * ratio - 1).mean()).fun, 0.005),
        "distortion_unscaled": (np.abs(ratio - 1).mean(), 0.02),
    }


@pytest.mark.parametrize("distance", ["hdd", "t=4", "embedding"])
def test_stored_scores_equal_dense_ones(ca, finished, distance):
    points, scale = finished.obsm["X_pca"], None if distance == "hdd" else distance
    between = (
        cdist(points, points, "cosine")
        if distance == "embedding"
        else ca.get.distances(finished, None, scale=scale)
    )
    codes = np.column_stack([finished.obs[level].cat.codes for level in LEVELS])
    stored = finished.uns["hdd"]["scores"].set_index(["distance", "score"]).loc[distance]
    for name, (expected, tolerance) in dense_scores(between, codes).items():
        assert stored.loc[name, "value"] == pytest.approx(expected, abs=tolerance), name
        assert stored.loc[name, "low"] <= stored.loc[name, "value"] <= stored.loc[name, "high"]
    assert stored.loc["triplet", "null"] == pytest.approx(0.5, abs=0.03)
    train = np.random.default_rng(0).random((20, 600)) < 0.8
    accuracy = [
        np.mean(
            np.argmin([between[~t][:, t & (codes[:, 3] == c)].mean(1) for c in range(16)], 0)
            == codes[~t, 3]
        )
        for t in train
        if len(set(codes[t, 3])) == 16
    ]
    assert stored.loc["centroid", "value"] == pytest.approx(np.mean(accuracy), abs=0.04)


def test_clade_f1_equals_a_search_of_all_nodes(finished):
    nodes = [
        set(np.flatnonzero(finished.obs["hdd_leaf"].isin(node.pre_order())))
        for node in to_tree(finished.uns["hdd"]["linkage"], rd=True)[1]
    ]
    clades = {
        frozenset(rows)
        for level in LEVELS
        for rows in finished.obs.groupby(level, observed=True).indices.values()
    }
    best = [
        max(2 * len(clade & node) / (len(clade) + len(node)) for node in nodes) for clade in clades
    ]
    scores = finished.uns["hdd"]["scores"]
    assert scores.query("score == 'clade_f1' and distance == 'hdd'")[
        "value"
    ].item() == pytest.approx(np.mean(best))
    assert len(scores.query("score == 'triplet' and distance == 'hdd'")) == 1
    assert scores.query("score == 'clade_f1'")["distance"].nunique() == scores["distance"].nunique()


def refuse(*args, **kwargs):
    raise AssertionError("something was computed")


def test_lazy_scores_compute_nothing_and_do_not_depend_on_blocks(
    ca, finished, monkeypatch, tmp_path
):
    result, tables = Result(HeldDataset(finished)), []
    reference = from_levels(result.dataset, LEVELS)
    for block in (1500, 310):
        for module in blocks, reduction:
            monkeypatch.setattr(module, "QUERY_BLOCK", block)
        (stage := Stage(tmp_path, scoring.SCORES, {"block": block}, refuse)).begin()
        sample = blocks.draw_samples(reference, reference.types, 3000, seed=0)[0]
        with dask.config.set(scheduler=refuse):
            lazy = blocks.lazy_sample_distances(
                sample, result.model.diffusion.scales, result.states.take(sample.cells), {}
            )
            table = reduction.lazy_scores(
                reference,
                [(sample, {"hdd": lazy["hdd"]})],
                {"hdd": result.tree.linkage},
                result.leaves,
                result.tree.n_leaves,
                stage,
            )
            distances = ca.get.lazy_distances(finished, chunks=250)
        tables.append([row[2] for row in table.compute(scheduler="sync")])
    np.testing.assert_allclose(*tables, atol=1e-3)
    assert distances.numblocks == (3, 3)
    np.testing.assert_allclose(
        distances.compute(scheduler="sync"), ca.get.distances(finished, None), atol=1e-5
    )


def test_a_sample_estimates_the_whole(ca, finished):
    whole = finished.uns["hdd"]["scores"].iloc[0]
    sampled = ca.tl.score(finished, LEVELS, sample_size=200).iloc[0]
    assert sampled["low"] < whole["value"] < sampled["high"]
    assert sampled["high"] - sampled["low"] > whole["high"] - whole["low"]


def test_a_balanced_sample_takes_all_of_a_small_type():
    types = np.repeat([0, 1, 2], [50_000, 5000, 10])
    counts = np.bincount(types[balanced_sample(types, 210, np.random.default_rng(0))])
    assert counts.tolist() == [100, 100, 10]


def test_levels_with_inner_nodes_shallow_leaves_and_shared_parents(finished):
    names = ["root", "A", "B", "shallow", "a", "both"]
    hierarchy = Hierarchy(names, [{}, {0: 1}, {0: 1}, {0: 1}, {1: 1}, {1: 1, 2: 1}])
    finished.obs["label"] = np.resize(names[1:], 600)
    truth = from_hierarchy(HeldDataset(finished), hierarchy, "label").truth(np.arange(5), 5, 0)
    top, below = (level.related.astype(int).tolist() for level in truth.levels)
    assert top[4] == [1, 1, 0, 1, 1]
    assert np.diag(below).tolist() == [0, 0, 1, 1, 1]
    assert truth.tree_distances[3].tolist() == [1, 3, 3, 0, 2]


def test_left_out_cells_take_no_rank():
    hit, counted = np.array([[0, 0, 1, 1]], bool), np.array([[0, 1, 1, 1]], bool)
    assert ranking.average_precision(hit, counted)[0] == pytest.approx((1 / 2 + 2 / 3) / 2)
    path = sp.diags([1, 1], [-1, 1], (4, 4), dtype=float).tocsr()
    assert ranking.graph_map(cdist(*[np.arange(4.0)[:, None]] * 2), path) == 1


def test_ties_count_half():
    assert pairs.triplet_agreement(
        np.array([1, 2, 5]), np.array([1, 3, 0]), np.array([1, -1, 0])
    ) == (1.5, 2)


def test_delta_is_zero_on_a_tree_and_one_on_a_square():
    line = cdist(*[np.arange(9.0)[:, None]] * 2)
    square = np.array([np.roll([0, 1, 2, 1.0], shift) for shift in range(4)])
    assert (diagnostics.gromov_delta(line)[0], diagnostics.gromov_delta(square)[0]) == (0, 1)


def test_a_thresholded_power_is_recovered():
    tree = np.arange(1.0, 13).repeat(5)
    assert diagnostics.fit_thresholded_power(3 * np.minimum(tree, 5) ** 0.6, tree) == pytest.approx(
        (0.6, 5)
    )


def test_stopped_scores_go_on_from_the_distances_that_were_done(
    finished, context, monkeypatch, tmp_path
):
    result = Result(HeldDataset(finished))
    reference = from_levels(result.dataset, LEVELS)

    def scored():
        with threadpool_limits(1):  # as in a run
            return scoring.score(context, reference, result, [], sample_size=3000, seed=0)

    with monkeypatch.context() as patch:
        patch.setattr(scoring, "clade_rows", lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            scored()
    monkeypatch.setattr(reduction, "_written", None)  # nothing is left to compute
    resumed, unbroken = (
        t.query("distance == 'hdd'") for t in (scored(), finished.uns["hdd"]["scores"])
    )
    assert resumed["score"].tolist() == unbroken["score"].tolist()
    np.testing.assert_array_equal(resumed["value"], unbroken["value"])


def test_a_balanced_sample_of_many_cells_is_full_however_uneven_the_types():
    types = np.repeat(np.arange(-1, 51), [100, 30_000, *[1] * 50])
    counts = np.bincount(types[balanced_sample(types, 300, np.random.default_rng(0))] + 1)
    assert counts.tolist() == [0, 250, *[1] * 50]
