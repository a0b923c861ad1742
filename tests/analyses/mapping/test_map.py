import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata_support import plain_text
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from support import saved

from cellarbor import InputError
from cellarbor._io import blocks
from cellarbor._numerics.disk.fan import HUB

pytestmark = pytest.mark.xdist_group("mapping")
NEW = ["NK", "X"]


def accuracy(mapped):
    known = mapped.obs[~mapped.obs["type"].isin(NEW)]
    return (known["hdd_label"].astype(object) == known["type"].astype(object)).mean()


def clade_of(atlas, *types):
    """The narrowest clade that holds these types."""
    ids = atlas.obs["hdd_clade"][atlas.obs["type"].isin(types)].unique()
    return max(
        (i[:n] for i in ids for n in range(1, len(i) + 1) if all(j.startswith(i[:n]) for j in ids)),
        key=len,
    )


def test_known_cells_get_their_label_and_new_types_none(mapped, atlas):
    is_new = mapped.obs["type"].isin(NEW)
    assert accuracy(mapped) > 0.97
    assert mapped.obs["hdd_label"][is_new].isna().mean() > 0.95
    assert roc_auc_score(is_new, mapped.obs["hdd_novelty"]) > 0.99
    assert (mapped.obs["hdd_unknown"].notna() == (mapped.obs["hdd_novelty"] > 1)).all()
    b_cells = mapped.obs[mapped.obs["type"] == "B"]
    assert (b_cells["hdd_clade"] == clade_of(atlas, "B")).mean() > 0.95
    assert b_cells["hdd_name"].mode()[0] == "B"


def test_unknown_cells_are_grouped_placed_and_marked(ca, mapped, atlas):
    groups = ca.get.unknown(mapped)
    assert groups["n_cells"].sum() == mapped.obs["hdd_unknown"].notna().sum()
    assert [mapped.obs["type"][ca.get.cells(mapped, g)].mode()[0] for g in groups.index] == NEW
    own = [
        [int(gene[1:]) // 10 for gene in ca.get.markers(mapped, g)["gene"][:10]]
        for g in groups.index
    ]
    assert set(own[0]) == {8}
    assert set(own[1]) <= {9, 10}
    # NK cells share the T cells' lineage, and X nothing.
    assert groups.loc["U1", "beside"].startswith(clade_of(atlas, "T4", "T8"))
    assert groups.loc["U2", "clade"] == "C"
    assert set(mapped.obs["hdd_clade"][ca.get.cells(mapped, "U1")]) == {groups.loc["U1", "clade"]}


def test_unknown_groups_of_joined_queries_stay_apart(ca, cli, counts, atlas, tmp_path):
    sizes = {"T4": 50, "B": 50, "Mono": 50}
    queries = [
        ca.tl.map(counts(sizes | {new: n}, seed=n), atlas, copy=True)
        for new, n in (("X", 40), ("NK", 45))
    ]
    joined = anndata.concat([atlas, *queries], join="outer", uns_merge="first")
    path = saved(joined, tmp_path / "joined.h5ad")
    for record in joined.uns["hdd"]["queries"].values():  # as format 2 has them
        del record["mapping"]
    for source in path, joined:
        groups = ca.get.unknown(source)
        types = [set(joined.obs["type"][ca.get.cells(source, name)]) for name in groups.index]
        assert (list(groups.index), types) == (["U1", "U1.2"], [{"X"}, {"NK"}])
        assert list(groups["n_cells"]) == [40, 45]
    found, expected = ca.get.markers(path, "U1.2"), ca.get.markers(queries[1], "U1")
    assert list(found["gene"]) == list(expected["gene"])
    cli("report", path, "-o", tmp_path / "report.html")
    assert "U1.2" in (tmp_path / "report.html").read_text(encoding="utf-8")


def blobs(seed, name):
    """Two types that touch along the first axis, and one far away."""
    types = np.repeat(["left", "right", "far"], 200)
    points = np.random.default_rng(seed).standard_normal((600, 4))
    points[:, :2] += np.repeat([[-2.5, 0], [2.5, 0], [0, 20]], 200, axis=0)
    obs = pd.DataFrame({"type": types}, list(map(str, range(600))))
    return anndata.AnnData(obs=obs, obsm={name: points})


def test_a_cell_between_two_types_stops_at_the_clade_of_both(ca):
    atlas, query = blobs(0, "given"), blobs(1, "mine")
    ca.tl.hdd(atlas, use_rep="given", n_landmarks=40)
    ca.tl.map(query, atlas, use_rep="mine", threshold=0.95)
    x, is_known = query.obsm["mine"][:, 0], query.obs["hdd_unknown"].isna().to_numpy()
    stops = (query.obs["hdd_clade"] == "C1").to_numpy() & is_known
    assert is_known.mean() > 0.98
    assert stops.sum() == query.uns["hdd"]["mapping"]["n_unsure"] >= 5
    assert np.abs(x[stops]).mean() < 1
    assert set(query.obs["hdd_clade"][:400][is_known[:400] & (np.abs(x[:400]) > 2.5)]) == {
        "C11",
        "C12",
    }
    radius = np.linalg.norm(query.obsm["X_hdd_disk"], axis=1)
    assert radius[stops].max() < HUB < radius[is_known & ~stops].min()
    assert ca.get.cells(query, "C1")[:400].all()
    assert not ca.get.cells(query, "C11")[stops].any()
    with pytest.raises(InputError, match=r"name it with --rep .*mine"):
        ca.tl.map(query, atlas)
    atlas.obsm["given"] = atlas.obsm["given"][:, ::-1].copy()
    with pytest.raises(InputError, match="has changed since its tree was built"):
        ca.tl.map(query, atlas, use_rep="mine")


def test_mapped_cells_lie_in_their_clades_patch(mapped, atlas):
    from cellarbor._numerics.mapping.places import polar

    for clade in atlas.obs["hdd_clade"].cat.categories:
        theirs, ours = (
            polar(a.obsm["X_hdd_disk"][a.obs["hdd_clade"] == clade]) for a in (atlas, mapped)
        )
        assert len(ours) > 40
        assert (ours >= theirs.min(axis=0) - 1e-5).all()
        assert (ours <= theirs.max(axis=0) + 1e-5).all()


def test_the_references_own_cells_find_themselves_in_any_order_of_genes(ca, atlas):
    order, some = np.random.default_rng(0).permutation(atlas.n_vars), np.arange(0, 480, 3)
    own = anndata.AnnData(
        atlas.X[some][:, order], var=pd.DataFrame(index=atlas.var["gene_ids"].iloc[order] + ".7")
    )
    ca.tl.map(own, atlas, correct=False)
    assert list(own.obs["hdd_clade"]) == list(atlas.obs["hdd_clade"].iloc[some])
    np.testing.assert_allclose(own.obsm["hdd_pca"], atlas.obsm["hdd_pca"][some], atol=1e-4)
    np.testing.assert_allclose(own.obsm["X_hdd"], atlas.obsm["X_hdd"][some], atol=1e-3)
    np.testing.assert_allclose(
        ca.get.distances(own, slice(None), to=atlas),
        ca.get.distances(atlas, some, slice(None)),
        atol=1e-5,
    )


def test_distances_reach_the_reference_directly_and_after_joining(ca, mapped, atlas):
    known = np.flatnonzero(~mapped.obs["type"].isin(NEW))
    across = ca.get.distances(mapped, known, to=atlas)
    types, theirs = mapped.obs["type"].to_numpy()[known], atlas.obs["type"].to_numpy()
    assert across.min() > 0
    assert (theirs[across.argmin(axis=1)] == types).mean() > 0.97
    # A mapped cell sees the reference as the reference's own cells of its type do.
    within = ca.get.distances(atlas, np.flatnonzero(theirs == "T4"), slice(None)).mean(axis=0)
    assert spearmanr(across[types == "T4"].mean(axis=0), within)[0] > 0.95
    both = anndata.concat([atlas, mapped], uns_merge="first")
    np.testing.assert_allclose(ca.get.distances(both, 480 + known, np.arange(480)), across)
    np.testing.assert_allclose(ca.get.distances(both, 480 + known), ca.get.distances(mapped, known))
    assert ca.get.clades(both)["n_cells"].iloc[0] == both.n_obs
    both.uns = atlas.uns
    with pytest.raises(InputError, match="uns_merge='first'"):
        ca.get.distances(both, [0])


def test_blocks_do_not_change_the_result(ca, query, atlas, mapped, monkeypatch):
    monkeypatch.setattr(blocks, "_FEWEST_BLOCK_ROWS", 130)
    ca.tl.map(query, atlas, label="type")
    pd.testing.assert_frame_equal(query.obs, mapped.obs, rtol=1e-5)
    for name in ("hdd_integrated", "X_hdd", "X_hdd_disk"):
        np.testing.assert_allclose(query.obsm[name], mapped.obsm[name], atol=1e-6)
    assert abs(ca.get.step(query) - ca.get.step(mapped)).max() < 1e-6


def test_logged_values_missing_genes_and_empty_cells(ca, query, atlas, caplog):
    kept = np.random.default_rng(0).permutation(query.n_vars)[:225]
    values = query.X[:, kept].toarray()
    values[:2] = 0
    values = np.log1p(1e4 * values / np.maximum(values.sum(axis=1, keepdims=True), 1))
    query = anndata.AnnData(values, query.obs, query.var.iloc[kept])
    ca.tl.map(query, atlas, label="type")
    assert "75 of the reference's 300 genes are missing" in caplog.text
    assert len(query.uns["hdd"]["mapping"]["missing_genes"]) == 75
    assert query.obs[["hdd_clade", "hdd_label", "hdd_novelty"]][:2].isna().all(axis=None)
    assert np.isnan(ca.get.distances(query, [0, 5])[0]).all()
    assert accuracy(query[2:]) > 0.95
    assert query.obs["hdd_label"][query.obs["type"] == "X"].isna().mean() > 0.9


@pytest.mark.parametrize(
    ("sizes", "is_known"), [({"B": 1}, True), ({"B": 80}, True), ({"X": 80}, False)]
)
def test_a_query_of_one_type(ca, counts, atlas, sizes, is_known):
    found = ca.tl.map(counts(sizes, seed=3), atlas, label="type", copy=True).obs["hdd_label"]
    assert ((found == "B") if is_known else found.isna()).mean() > 0.9


def test_a_sorted_query_takes_the_shift_of_the_references_batch_that_it_resembles(ca):
    def sample(means, seed):
        rng = np.random.default_rng(seed)
        return np.repeat(means, 150, axis=0) + rng.standard_normal((150 * len(means), 10))

    types, shift = 9 * np.eye(10)[:5], 5 * np.eye(10)[9]
    types[1] = types[0] + 3 * np.eye(10)[1]  # close relatives, between which a fit would slide
    obs = pd.DataFrame({"run": np.repeat(["a", "b"], 750)}, list(map(str, range(1500))))
    atlas = anndata.AnnData(obs=obs, obsm={"E": sample(np.vstack([types, types + shift]), 0)})
    ca.tl.hdd(atlas, use_rep="E", integrate="run", n_landmarks=40)
    query = anndata.AnnData(obs=obs[:150][[]], obsm={"E": sample(types[1:2] + shift, 1)})
    ca.tl.map(query, atlas)
    moved = query.obsm["hdd_integrated"] - query.obsm["E"]
    theirs = (atlas.obsm["hdd_integrated"] - atlas.obsm["E"])[900:1050]
    np.testing.assert_allclose(moved.mean(axis=0), theirs.mean(axis=0), atol=0.1)
    assert moved[:, 9].mean() < -2


def test_each_batch_of_a_query_is_corrected_for_itself(ca, counts, atlas):
    sizes = {"T4": 40, "T8": 40, "B": 40, "Mono": 40}
    query = anndata.concat(
        {n: counts(sizes, seed, 0.6) for n, seed in (("a", 4), ("b", 5))}, label="run"
    )
    by_default = anndata.AnnData(query.X, query.obs.rename(columns={"run": "sample"}), query.var)
    ca.tl.map(query, atlas, label="type", integrate="run")
    ca.tl.map(by_default, atlas)
    np.testing.assert_array_equal(*(q.obsm["hdd_integrated"] for q in (query, by_default)))
    b_cells = query[query.obs["type"] == "B"]

    def gap(name):
        return np.linalg.norm(
            pd.DataFrame(b_cells.obsm[name])
            .groupby(b_cells.obs["run"].to_numpy())
            .mean()
            .diff()
            .iloc[1]
        )

    assert gap("hdd_integrated") < 0.8 * gap("hdd_pca")
    assert accuracy(query) > 0.95


def test_a_clade_without_labels_hands_none_on_and_the_svm_can_label(ca, query, atlas):
    atlas.obs["some"] = atlas.obs["type"].where(
        (atlas.obs["type"] != "B") & (np.arange(480) % 4 == 0)
    )
    ca.tl.map(query, atlas, label="some", kernel="chlap", key_added="onto")
    is_b = query.obs["type"] == "B"
    assert query.obs["onto_label"][is_b].isna().all()
    assert (query.obs["onto_novelty"][is_b] < 1).mean() > 0.95
    assert (
        accuracy(
            query[~is_b]
            .copy()
            .obs.rename(columns={"onto_label": "hdd_label"})
            .pipe(lambda o: anndata.AnnData(obs=o))
        )
        > 0.95
    )


def test_refusals_name_their_cause_and_leave_the_query_alone(ca, query, atlas, mapped):
    lower = anndata.AnnData(query.X, var=pd.DataFrame(index=query.var_names.str.lower()))
    scaled = anndata.AnnData(query.X.toarray() - 1, var=query.var)
    cases = [
        (query[:, :100].copy(), atlas, {}, "only 100 of the 300 genes"),
        (lower, atlas, {}, "another species"),
        (scaled, atlas, {}, "scaled values go only with scaled"),
        (query, atlas, {"label": "kind"}, "no obs column 'kind'"),
        (query, atlas, {"integrate": "donor"}, "no obs column 'donor'"),
        (query, atlas, {"threshold": 0.4}, "above 0.5"),
        (query, atlas, {"use_rep": "X_pca"}, "built on expression"),
        (query, query.copy(), {}, "holds no result"),
        (query, mapped, {}, "holds mapped cells"),
        (atlas, atlas, {}, "must not change"),
    ]
    for cells, reference, options, message in cases:
        with pytest.raises(InputError, match=message):
            ca.tl.map(cells, reference, **options)
    assert list(query.obs) == ["type"]


def test_the_command_takes_a_slim_reference_and_its_output_opens(
    ca, cli, query, atlas, mapped, tmp_path
):
    atlas.X = None
    tree, new, out = (
        saved(atlas, tmp_path / "tree.h5ad"),
        saved(query, tmp_path / "new.h5ad"),
        tmp_path / "out.h5ad",
    )
    before = tree.read_bytes()
    assert "would overwrite the input" in cli(
        "map", new, "--onto", tree, "-o", tree, "--overwrite", code=1
    )
    printed = cli("map", new, "--onto", tree, "-o", out, "--label", "type")
    assert f"{mapped.obs['hdd_unknown'].notna().sum()} are unknown" in printed
    assert tree.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new.h5ad", "out.h5ad", "tree.h5ad"]
    written = anndata.read_h5ad(out)
    pd.testing.assert_frame_equal(plain_text(written.obs), plain_text(mapped.obs))
    assert not any(map(sp.issparse, written.obsm.values()))
    np.testing.assert_allclose(
        ca.get.distances(out, [0, 1], to=tree), ca.get.distances(mapped, [0, 1], to=atlas)
    )
    for what, n_rows in (
        ("unknown", 2),
        ("unknown-markers", 50),
        ("clades", len(ca.get.clades(atlas))),
    ):
        cli("export", out, "-o", tmp_path / f"{what}.csv", "--what", what)
        assert len(pd.read_csv(tmp_path / f"{what}.csv")) == n_rows
