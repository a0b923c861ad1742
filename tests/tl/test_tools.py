import subprocess
import sys
import warnings

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from sklearn.metrics import adjusted_rand_score
from support import LEVELS, cells, some_distances

from cellarbor import InputError


def test_labels_change_no_distance(ca, finished):
    bare = anndata.AnnData(shape=(600, 0), obsm={"X_pca": finished.obsm["X_pca"]})
    ca.tl.hdd(bare, use_rep="X_pca", n_landmarks=64)
    np.testing.assert_array_equal(some_distances(bare), some_distances(finished))
    with pytest.raises(InputError, match=r"labels go to ca\.tl\.score"):
        ca.tl.hdd(bare, levels=LEVELS)


def test_a_subset_in_any_order_has_the_same_distances(ca, finished):
    rows = np.random.default_rng(0).permutation(600)[:80]
    np.testing.assert_allclose(
        ca.get.distances(finished[rows], None), ca.get.distances(finished, rows), atol=1e-6
    )
    subset = finished[rows].copy()
    ca.tl.ball(subset, key_added="again")
    np.testing.assert_allclose(subset.obsm["again"], subset.obsm["X_hdd"], atol=1e-6)
    assert ca.get.distances(finished, [3], np.arange(600) < 2).shape == (1, 2)
    assert ca.get.distances(finished, []).shape == (0, 0)
    for wrong in ([600], ["cell_1"], [0.5]):
        with pytest.raises(InputError, match="position"):
            ca.get.distances(finished, wrong)


def test_cells_of_two_runs_are_not_mixed(ca, finished):
    other = ca.tl.hdd(finished, use_rep="X_pca", n_landmarks=64, random_state=1, copy=True)
    joined = anndata.concat([finished[:10], other[10:30]], uns_merge="first")
    with pytest.raises(ValueError, match="20 cells do not come from the run"):
        ca.get.distances(joined, [0])
    finished.uns["hdd"]["format_version"] = 99
    with pytest.raises(ValueError, match="format version 99"):
        ca.get.distances(finished, [0])


def test_a_cut_and_a_run_inside_one_of_its_branches(ca, finished):
    expected = finished.uns["hdd"].pop("linkage")
    ca.tl.tree(finished, n_groups=2)
    np.testing.assert_array_equal(finished.uns["hdd"]["linkage"], expected)
    assert adjusted_rand_score(finished.obs["hdd_cut_2"], finished.obs["level_1"]) > 0.9
    ca.tl.hdd(finished, use_rep="X_pca", within="hdd_cut_2=1", key_added="inner", n_landmarks=20)
    assert (finished.obs["inner_leaf"] >= 0).equals(finished.obs["hdd_cut_2"] == "1")


def test_missing_labels_unused_categories_and_shared_names(ca, finished):
    obs = finished.obs
    obs["fine"] = obs["level_2"].astype(str).str[-1].map({"1": "Other", "2": "(none)"})
    obs.loc[obs.index[:50], "fine"] = None
    obs["fine"] = obs["fine"].astype("category").cat.add_categories("unused")
    ca.tl.score(finished, ["level_1", "fine"], sample_size=100)
    reference = finished.uns["hdd"]["reference"]
    assert (len(reference["type_nodes"]), reference["n_unlabelled"]) == (4, 50)


def test_a_script_without_a_main_guard_starts_worker_processes(tmp_path):
    (tmp_path / "script.py").write_text(
        "import anndata, numpy as np, cellarbor as ca, cellarbor._tasks.plan\n"
        "cellarbor._tasks.plan.MOST_CELLS_IN_PROCESS = 0\n"
        "points = np.random.default_rng(0).random((200, 6))\n"
        "adata = anndata.AnnData(shape=(200, 0), obsm={'e': points})\n"
        "ca.tl.hdd(adata, use_rep='e', n_landmarks=20)\n"
        "print(adata.obsm['X_hdd'].shape)\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("(200, 10)\n", "")


def test_it_works_inside_a_notebooks_event_loop():
    import asyncio

    import cellarbor

    async def notebook_cell():
        return cellarbor.tl.hdd(cells(100), use_rep="X_pca", copy=True)

    assert asyncio.run(notebook_cell()).obs["hdd_leaf"].nunique() == 100


def test_true_branches_have_support_and_random_splits_have_not(ca, finished):
    halves = np.random.default_rng(0).integers(4, size=600).astype(str)
    finished.obs["split"] = finished.obs["level_2"].astype(str) + "/" + halves
    ca.tl.type_tree(finished, ["level_1", "level_2", "split"])
    found = finished.uns["hdd"]["types"]
    is_true = found["linkage"][:, 3] >= 4
    assert found["support"][is_true].min() > 0.9
    assert found["support"][~is_true].max() < 0.5
    assert (found["clades"]["type_f1"] == 1).all()
    assert found["misplaced"].empty


def test_a_type_in_the_wrong_group_is_named(ca, finished):
    obs = finished.obs
    obs["wrong"] = obs["level_1"].where(obs["level_3"] != "T1.1.1", "T2")
    ca.tl.type_tree(finished, ["wrong", "level_3"])
    rows = finished.uns["hdd"]["types"]["misplaced"].set_index("type")
    assert rows.loc["T1.1.1", ["reference_group", "nearest_type", "nearest_group"]].tolist() == [
        "T2",
        "T1.1.2",
        "T1",
    ]


@pytest.mark.xdist_group("numba")
def test_scanpy_takes_the_graph_the_dendrogram_and_the_cuts(ca, finished, tmp_path):
    ca.tl.neighbors(finished, n_neighbors=8)
    knn, graph = finished.obsp["hdd_knn"], finished.obsp["hdd_distances"]
    candidates = np.setdiff1d((knn[5] + knn[5] @ knn).indices, [5])
    expected = np.sort(ca.get.distances(finished, [5], candidates)[0])[:8]
    np.testing.assert_allclose(np.sort(graph[5].data), expected, atol=1e-4)
    ca.tl.dendrogram(finished, "level_2")
    with warnings.catch_warnings(action="ignore"):
        sc.tl.leiden(finished, neighbors_key="hdd_neighbors", flavor="igraph", n_iterations=2)
        sc.tl.umap(finished, neighbors_key="hdd_neighbors", maxiter=20)
        sc.tl.rank_genes_groups(finished, "hdd_cut_8")
        sc.pl.dotplot(finished, ["g1", "g2"], "level_2", dendrogram=True, show=False)
    plt.close("all")
    assert finished.obs.groupby("leiden", observed=True)["level_1"].nunique().max() == 1
    assert np.isfinite(finished.obsm["X_umap"]).all()
    assert (
        len({name[:2] for name in finished.uns["dendrogram_level_2"]["categories_ordered"][:2]})
        == 1
    )
    finished.write_h5ad(tmp_path / "all.h5ad")


def test_plots_keep_the_colours_of_the_anndata(ca, finished):
    finished.uns["level_1_colors"] = ["#ff0000", "#0000ff"]
    drawn = ca.pl.disk(finished, "level_1", show=False).collections[0].get_facecolors()
    assert (drawn[:, 0] == 1).sum() == (finished.obs["level_1"] == "T1").sum()
    ca.tl.type_tree(finished)
    for plot in (ca.pl.clades, ca.pl.tree, ca.pl.type_tree, ca.pl.type_distances, ca.pl.scales):
        ax = plot(finished, show=False)
        ax.figure.canvas.draw()
        assert ax.lines or ax.images
    assert ca.pl.disk(finished, "hdd_leaf", show=False).collections[0].get_array().max() == len(
        finished.uns["hdd"]["linkage"]
    )
    plt.close("all")


def test_cell_typing(ca, cli, finished, tmp_path):
    obs, known = finished.obs, np.arange(600) % 5 == 0
    obs[["top", "mid", "few"]] = obs[["level_1", "level_2", "level_4"]].where(
        pd.Series(known, obs.index), axis=0
    )
    finished.write_h5ad(tmp_path / "run.h5ad")
    ca.tl.classify(
        finished, levels=["top", "mid", "few"], threshold=0.8, save_model=tmp_path / "m.npz"
    )
    obs, truth = finished.obs[~known], finished.obs["level_4"][~known].astype(str)
    best, sure = obs["hdd_type"].astype(str), obs["hdd_type_sure"].astype(str)
    is_ancestor = [
        name == "all cells" or t.startswith(name) for t, name in zip(truth, sure, strict=True)
    ]
    assert 0.5 < (best == truth).mean() < np.mean(is_ancestor)
    assert (sure == best).equals(obs["hdd_type_probability"] >= 0.8)
    np.testing.assert_allclose(finished.obsm["hdd_type_probabilities"].sum(axis=1), 1, atol=1e-5)
    with pytest.raises(InputError, match="was predicted"):
        ca.tl.score(finished, "hdd_type")

    command = ["classify", tmp_path / "run.h5ad", "-o", tmp_path / "out.h5ad", "--overwrite"]
    cli(*command, "--model", tmp_path / "m.npz")
    assert anndata.read_h5ad(tmp_path / "out.h5ad").obs["hdd_type"][~known].astype(str).equals(best)
    cli(*command, "--label", "mid")
    assert (
        anndata.read_h5ad(tmp_path / "out.h5ad").obs["hdd_type"].astype(str)
        == finished.obs["level_2"]
    ).mean() > 0.9
    np.savez(tmp_path / "pickled.npz", record=np.array([{}], object))
    assert "not a model" in cli(*command, "--model", tmp_path / "pickled.npz", code=1)
