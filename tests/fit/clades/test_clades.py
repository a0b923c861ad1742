import anndata
import newick
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy.cluster.hierarchy import cophenet, to_tree
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from support import LEVELS, cells, saved

from benchmarks import common, nulls
from cellarbor import InputError
from cellarbor._fit.clades import islands, markers, subclustering

FEW = {"n_landmarks": 32}


def test_noise_is_one_clade_and_the_run_says_so(ca, cli, tmp_path):
    source = saved(
        nulls.embedded(np.random.default_rng(0).normal(size=(800, 30))), tmp_path / "i.h5ad"
    )
    output, report = tmp_path / "o.h5ad", tmp_path / "r.html"
    printed = cli(
        "run", source, "-o", output, "--rep", "X_pca", "--landmarks", 32, "--report", report
    )
    assert "The 800 cells are one clade" in printed
    assert "The 800 cells are one clade" in report.read_text(encoding="utf-8")
    assert ca.get.clades(output)["split"].to_dict() == {"C": "unsupported"}
    assert ca.get.newick(output, clades=True) == "C;\n"
    assert anndata.read_h5ad(output).obs["hdd_cut_8"].nunique() == 8
    with pytest.raises(InputError, match="it has one clade"):
        ca.get.markers(output)


def test_depth_alone_does_not_split_counts_and_would_without_its_drift(ca):
    adata = nulls.two_depths(np.random.default_rng(0), 1200)
    ca.tl.hdd(adata, **FEW)
    assert adata.obs["hdd_clade"].nunique() == 1
    ca.tl.hdd(adata, use_rep="hdd_pca", key_added="blind", n_markers=0, **FEW)
    assert adata.obs["blind_clade"].nunique() == 2


def test_cells_that_lack_one_gene_are_no_clade_and_would_be_without_that_rule(ca, monkeypatch):
    rng = np.random.default_rng(0)
    counts = rng.poisson(8, (900, 60))
    counts[:200, 0] = 0
    adata = anndata.AnnData(counts.astype(np.float32))
    assert ca.tl.hdd(adata, copy=True, **FEW).obs["hdd_clade"].nunique() == 1
    monkeypatch.setattr("cellarbor._numerics.preprocessing.depth.LONE_SHARE", 2)
    assert ca.tl.hdd(adata, copy=True, **FEW).obs["hdd_clade"].nunique() == 2


def test_a_small_distant_type_parts_before_an_abundant_one_is_halved(ca):
    adata = nulls.three_populations(np.random.default_rng(0), 0)
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=128, cuts=[3])
    truth = np.repeat([0, 1, 2], [2500, 500, 40])
    assert adjusted_rand_score(truth, adata.obs["hdd_clade"]) == 1
    assert adjusted_rand_score(truth, adata.obs["hdd_cut_3"]) == 1
    assert ca.get.clades(adata)["verdict"].iloc[1:].tolist() == ["distinct"] * 4


def test_a_lineage_has_graded_splits_only(ca):
    adata = nulls.lineage(np.random.default_rng(102), 2000)
    ca.tl.hdd(adata, use_rep="X_pca", **FEW)
    assert set(ca.get.clades(adata)["split"]) == {"graded", "unsupported"}


def test_rounds_of_samples_reach_below_the_landmarks_and_keep_an_island(ca, monkeypatch):
    for module in subclustering, islands:
        monkeypatch.setattr(module, "sample_cap", lambda width, is_first: 500)
    adata = cells(9000, rare_cells=20, separation=3, n_dimensions=30)
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=12)
    assert adata.obs["hdd_leaf"].nunique() == adata.uns["hdd"]["health"]["n_leaves"] > 12
    assert common.best_f1(adata.obs["hdd_clade"], adata.obs["level_4"]) > 0.97
    rare = (adata.obs["level_4"] == "rare").to_numpy()
    clade = ca.get.cells(adata, adata.obs["hdd_clade"][rare].iloc[0])
    assert clade[rare].all()
    assert clade.sum() <= 22


def test_the_tree_stops_at_its_limit_and_says_so(ca, monkeypatch, caplog):
    monkeypatch.setattr(subclustering, "MOST_CLADES", 1)
    adata = ca.tl.hdd(cells(300, separation=2), use_rep="X_pca", copy=True, **FEW)
    assert adata.obs["hdd_clade"].nunique() == 1
    assert "--within" in caplog.text


def test_a_clade_is_the_same_cells_in_the_column_the_table_and_the_linkage(ca, finished):
    table, column = ca.get.clades(finished), finished.obs["hdd_clade"]
    nodes = to_tree(finished.uns["hdd"]["linkage"], rd=True)[1]
    assert list(column.cat.categories) == list(table.index[table["is_narrowest"]])
    assert len(table) > 6
    for name, clade in table.iterrows():
        mask = ca.get.cells(finished, name)
        assert mask.tolist() == column.str.startswith(name).tolist()
        assert (
            mask.tolist()
            == finished.obs["hdd_leaf"].isin(nodes[clade["node"]].pre_order()).tolist()
        )
        assert mask.sum() == clade["n_cells"]
        if name.endswith("2"):
            assert clade["n_cells"] <= table.loc[f"{clade['parent']}1", "n_cells"]
            assert clade["verdict"] == table.loc[clade["parent"], "split"] != "unsupported"
    part = finished[ca.get.cells(finished, "C2")]
    assert ca.get.clades(part).loc[["C1", "C2"], "n_cells"].tolist() == [0, part.n_obs]
    with pytest.raises(InputError, match=r"no clade 'C3'.* C, C1, C2"):
        ca.get.cells(finished, "C3")


def test_exports_have_the_same_ids(ca, cli, finished, tmp_path):
    path, table = saved(finished, tmp_path / "run.h5ad"), ca.get.clades(finished)
    for name, what in ("c.csv", "clades"), ("m.csv", "markers"), ("c.nwk", "clades"):
        cli("export", path, "-o", tmp_path / name, "--what", what)
    assert pd.read_csv(tmp_path / "c.csv", index_col=0)["n_cells"].equals(table["n_cells"])
    assert set(pd.read_csv(tmp_path / "m.csv")["clade"]) == set(table.index[1:])
    [tree] = newick.loads((tmp_path / "c.nwk").read_text().strip())
    parents = {node.name: node.ancestor and node.ancestor.name for node in tree.walk()}
    assert parents == table["parent"].to_dict()
    inner = next(n for n in newick.loads(ca.get.newick(path))[0].walk() if n.name == "C1")
    leaves = finished.obs["hdd_leaf"][ca.get.cells(finished, "C1")]
    assert set(map(int, inner.get_leaf_names())) == set(leaves)


def test_samples_are_counted_in_each_clade(ca, finished):
    own = ca.get.cells(finished, "C2")
    finished.obs["donor"] = np.where(own, "d0", np.resize(["d0", "d1", "d2"], 600))
    table = ca.get.clades(finished, sample="donor")
    assert table.loc[["C", "C1", "C2"], "n_samples"].tolist() == [3, 3, 1]
    assert table.loc["C2", "largest_sample_share"] == 1


@pytest.mark.parametrize("within", ["C1", "hdd_clade=C11, C12"])
def test_a_run_within_a_clade(ca, finished, within):
    ca.tl.hdd(finished, use_rep="X_pca", within=within, key_added="inner", n_landmarks=16)
    assert finished.obs["inner_clade"].notna().tolist() == ca.get.cells(finished, "C1").tolist()
    with pytest.raises(InputError, match="holds no clades"):
        ca.tl.hdd(cells(50), use_rep="X_pca", within="C1")


def test_markers_equal_scanpys_figures_in_stripes_of_genes(ca, monkeypatch):
    monkeypatch.setattr(markers, "_VALUES_IN_A_STRIPE", 200)
    monkeypatch.setattr(markers, "_STRIPES_IN_A_PASS", 2)
    adata = cells(400, n_genes=60, separation=2)
    counts, inside = adata.X.toarray(), (adata.obs["level_2"] == "T1.1").to_numpy()
    counts[:, 7], counts[:, 8] = 3 * inside, 40 + 40 * inside  # a marker, and a gene that all have
    adata.X, adata.var["feature_name"] = counts, adata.var_names.str.upper()
    ca.tl.hdd(adata, use_rep="X_pca", n_markers=6, **FEW)
    name = next(c for c in ca.get.clades(adata).index if (ca.get.cells(adata, c) == inside).all())
    sc.pp.normalize_total(adata)
    logged, sister = np.log1p(adata.X), name[:-1] + {"1": "2", "2": "1"}[name[-1]]
    for against, others in ("rest", ~inside), ("sister", ca.get.cells(adata, sister)):
        found = ca.get.markers(adata, name, against=against)
        sides = [logged[side][:, found["gene"].str[1:].astype(int)] for side in (inside, others)]
        assert (found["gene"][0], len(found)) == ("G7", 6)
        np.testing.assert_allclose(
            found[["share", "share_other"]].T, [(s > 0).mean(0) for s in sides], 1e-5
        )
        ours, theirs = (np.expm1(side.mean(axis=0)) + 0.01 for side in sides)
        np.testing.assert_allclose(found["log2_fold_change"], np.log2(ours / theirs), atol=1e-3)
    assert ca.get.clades(adata).loc[name, "name"].startswith("G7 ")


def test_a_run_from_an_embedding_says_what_x_is_for_and_keeps_the_users_columns(
    ca, finished, caplog
):
    finished.obs["hdd_label"] = "mine"
    with caplog.at_level("INFO", "cellarbor"):
        ca.tl.hdd(finished, use_rep="X_pca", **FEW)
    assert "X gives only the markers, as raw counts" in caplog.text
    assert "normalised" not in caplog.text
    assert set(finished.obs["hdd_label_by_hand"]) == {"mine"}


def test_broken_expression_costs_a_run_from_an_embedding_only_its_markers(ca, caplog):
    adata = cells(200, n_genes=20, separation=2)
    adata.X.data[5] = np.nan
    ca.tl.hdd(adata, use_rep="X_pca", **FEW)
    assert "X gives no markers: X holds 1 NaN" in caplog.text
    assert ca.get.clades(adata)["name"].isna().all()


def test_the_tree_is_scored_and_never_against_its_own_columns(ca, finished):
    scores = finished.uns["hdd"]["scores"].query("distance == 'tree'").set_index("score")["value"]
    obs, (sample, codes) = finished.obs, common.scored_cells(finished.obs[LEVELS])
    leaves = obs["hdd_leaf"].to_numpy()[sample]
    heights = squareform(cophenet(finished.uns["hdd"]["linkage"]))[np.ix_(leaves, leaves)]
    assert scores["triplet"] == pytest.approx(common.triplet(heights, codes), abs=0.006)
    assert scores["ami"] == pytest.approx(
        adjusted_mutual_info_score(obs["level_4"], obs["hdd_clade"])
    )
    assert scores["best_f1_level_2"] == pytest.approx(
        common.best_f1(obs["hdd_clade"], obs["level_2"])
    )
    for column in ("hdd_cut_8", "hdd_clade"):
        with pytest.raises(InputError, match="written by cellarbor"):
            ca.tl.score(finished, ["level_1", column])


def test_blood_cells_get_their_known_markers(ca, public_data):
    adata = anndata.read_h5ad(public_data / "cells/kang.h5ad")[::4].copy()
    ca.tl.hdd(adata, n_landmarks=128)
    table = ca.get.clades(adata)
    for pattern, genes in (r"\bT\b", {"CD3D"}), (r"^B\b", {"CD79A", "MS4A1"}):
        known = adata.obs["cell_type"].astype(str).str.contains(pattern).to_numpy()
        shared = np.array([(ca.get.cells(adata, clade) & known).sum() for clade in table.index])
        best = (shared / (table["n_cells"] + known.sum())).idxmax()
        assert genes <= set(ca.get.markers(adata, best)["gene"][:10])
