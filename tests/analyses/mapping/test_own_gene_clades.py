import anndata
import numpy as np
import pytest
from support import subtyped_counts

pytestmark = pytest.mark.xdist_group("mapping")


@pytest.fixture(scope="module")
def atlas_and_query(on_workers):
    """Three components hold the four types, and leave none for the subtype."""
    import cellarbor as ca

    cells = subtyped_counts(1800)
    cells.obs["type"] = cells.obs["type"].astype(str)
    atlas, query = cells[:1200].copy(), cells[1200:].copy()
    with on_workers():
        ca.tl.hdd(atlas, n_landmarks=24, n_pcs=3, n_markers=0)
    return atlas, query


@pytest.mark.parametrize("change", [None, "batch effect", "missing genes", "no subtype"])
def test_new_cells_reach_a_subtype_that_the_shared_components_miss(ca, atlas_and_query, change):
    atlas, query = atlas_and_query[0], atlas_and_query[1].copy()
    if change == "batch effect":
        query.X[:, :12] += np.random.default_rng(0).poisson(1, (query.n_obs, 12))
    query = query[:, np.arange(600) % 4 > 0].copy() if change == "missing genes" else query
    query = query[query.obs["type"] != "4"].copy() if change == "no subtype" else query
    ca.tl.map(query, atlas, label="type")
    clade_of = atlas.obs.groupby("type")["hdd_clade"].agg(lambda clades: clades.mode()[0])
    assert clade_of.is_unique
    found = query.obs.astype(object)
    for kind, own in found.groupby("type"):
        # The added molecules bring their own noise, so that the two overlap.
        assert (own["hdd_clade"] == clade_of[kind]).mean() > 0.9 - 0.05 * (change == "batch effect")
        assert (own["hdd_label"] == kind).mean() > 0.85
    clade_of_leaf = dict(zip(atlas.obs["hdd_leaf"], atlas.obs["hdd_clade"], strict=True))
    assert all(map(str.startswith, found["hdd_leaf"].map(clade_of_leaf), found["hdd_clade"]))


def test_cells_between_the_two_stop_above_them(ca, atlas_and_query):
    atlas, query = atlas_and_query[0], atlas_and_query[1].copy()
    between = np.flatnonzero(query.obs["type"] == "0")[:40]
    query.X[between, :12] = np.random.default_rng(0).poisson(0.85, (40, 12))
    ca.tl.map(query, atlas, correct=False, threshold=0.99)
    parent = atlas.obs["hdd_clade"][atlas.obs["type"] == "4"].mode()[0][:-1]
    stops = (query.obs["hdd_clade"] == parent).to_numpy()
    assert stops[between].mean() > 0.25 > 5 * np.delete(stops, between).mean()


def test_the_references_own_cells_keep_their_clades(ca, atlas_and_query):
    atlas = atlas_and_query[0]
    own = ca.tl.map(anndata.AnnData(atlas.X[:400], var=atlas.var), atlas, copy=True, correct=False)
    assert list(own.obs["hdd_clade"]) == list(atlas.obs["hdd_clade"][:400])
