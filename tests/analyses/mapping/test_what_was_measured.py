"""A query's scale, and the features that it has, lacks or has only as zeros."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from support import subtyped_counts

from cellarbor import InputError
from cellarbor._analyses.mapping.query import open_query
from cellarbor._analyses.mapping.request import Options, checked_request
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result

pytestmark = pytest.mark.xdist_group("mapping")
BASES = st.sampled_from([None, np.e, 2, 10]) | st.floats(1.1, 50)
TOTALS = st.sampled_from([1, 1e4, 1e6]) | st.floats(1, 1e7)
ON_ONE_FIXTURE = [HealthCheck.function_scoped_fixture]


def with_values(adata, values):
    return anndata.AnnData(values, adata.obs[["type"]], adata.var)


def normalised(adata, total=1e4, base=np.e):
    values = adata.X.toarray().astype(float)
    values *= total / values.sum(axis=1, keepdims=True)
    return with_values(adata, np.log1p(values) / np.log(base) if base else values)


@pytest.fixture
def opened(context):
    def open_(query, atlas, **options):
        request = checked_request(
            HeldDataset(query), Result(HeldDataset(atlas)), Options(**options)
        )
        return open_query(context, request)

    return open_


@pytest.fixture
def embedded(opened):
    def embed(query, atlas, **options):
        found = opened(query, atlas, **options)
        block = found.source.matrix.read(slice(0, query.n_obs))
        return found.embedder.embed(found.embedder.values(block))

    return embed


@pytest.fixture(scope="module")
def logged_atlas(on_workers, _atlas):
    """In log2(CPM + 1), and then cut down to some genes, so that its cells' totals differ."""
    import cellarbor as ca

    adata = normalised(_atlas, 1e6, 2)[:, :200].copy()
    with on_workers():
        ca.tl.hdd(adata, n_landmarks=16, n_pcs=10, n_markers=0, preprocessing="unscaled")
    return adata


@settings(max_examples=12, suppress_health_check=ON_ONE_FIXTURE)
@given(st.integers(0, 2**16), BASES, TOTALS)
def test_any_order_base_and_total_give_one_embedding(
    embedded, atlas, logged_atlas, seed, base, total
):
    order = np.random.default_rng(seed).permutation(atlas.n_vars)
    own = normalised(atlas[:100], total, base)[:, order].copy()
    for reference in atlas, logged_atlas:
        expected = reference.obsm["hdd_pca"][:100]
        np.testing.assert_allclose(embedded(own, reference), expected, atol=5e-3)


@settings(max_examples=2, suppress_health_check=ON_ONE_FIXTURE)
@given(st.integers(0, 2**16), BASES, TOTALS)
@example(0, 2, 1e6)
def test_any_order_base_and_total_give_one_mapping(ca, query, atlas, mapped, seed, base, total):
    order = np.random.default_rng(seed).permutation(query.n_vars)
    other = normalised(query, total, base)[:, order].copy()
    ca.tl.map(other, atlas, label="type")
    pd.testing.assert_frame_equal(other.obs, mapped.obs[other.obs.columns], atol=1e-3)


def test_logarithms_of_raw_counts_are_normalised(embedded, query, atlas):
    logged = with_values(query, query.X.log1p() / np.log(2))
    np.testing.assert_allclose(embedded(logged, atlas), embedded(query, atlas), atol=1e-3)


def test_a_scale_that_cannot_be_worked_out_is_named(embedded, query, atlas, caplog):
    rng = np.random.default_rng(0)
    embedded(with_values(query, np.log1p(query.X.toarray() * rng.random(query.shape))), atlas)
    assert "show no base of a logarithm" in caplog.text
    atlas.uns["hdd"]["totals"]["is_guess"] = True
    embedded(query, atlas)
    assert "the scale of the reference's logarithms is not known" in caplog.text


@pytest.mark.parametrize(("is_marked", "shift"), [(True, 0), (False, 0), (True, -0.5)])
def test_other_features_count_for_nothing(embedded, query, atlas, is_marked, shift):
    tags = np.random.default_rng(0).poisson(np.arange(query.n_obs)[:, None], (query.n_obs, 20))
    var = pd.DataFrame(index=[*(f"tag{n}" for n in range(20)), *query.var_names])
    if is_marked:
        var["feature_types"] = ["Antibody Capture"] * 20 + ["Gene Expression"] * query.n_vars
    both = anndata.AnnData(np.hstack([tags + shift, query.X.toarray()]), var=var)
    np.testing.assert_array_equal(embedded(both, atlas), embedded(query, atlas))


def test_a_panel_keeps_its_share_of_the_references_depth(opened, atlas):
    panel = atlas.X[:, :180].toarray()
    found = opened(with_values(atlas[:, :180], panel), atlas).embedder.rescaling
    assert found.factor == pytest.approx(np.median(panel.sum(axis=1)), rel=0.03)


def test_genes_that_are_only_zeros_count_as_missing(embedded, opened, query, atlas, caplog):
    is_kept = np.random.default_rng(0).random(query.n_vars) > 0.3
    padded = with_values(query, query.X.toarray() * is_kept)
    expected = embedded(query[:, is_kept].copy(), atlas)
    np.testing.assert_array_equal(embedded(padded, atlas), expected)
    assert "only as zeros" in caplog.text
    padded.X[150:], padded.obs["run"] = query.X[150:].toarray(), np.arange(query.n_obs) < 150
    np.testing.assert_array_equal(embedded(padded, atlas, integrate="run"), expected)
    padded.X[:, 100:] = 0
    with pytest.raises(InputError, match="only as zeros"):
        opened(padded, atlas)


def test_a_sorted_sample_truly_lacks_the_markers_of_other_types(ca, opened):
    means = np.hstack([np.repeat(5 * np.eye(4), 30, axis=1), np.ones((4, 40))])
    cells = anndata.AnnData(np.random.default_rng(0).poisson(means.repeat(60, axis=0)))
    cells.var_names = "G" + cells.var_names
    query = cells[:60].copy()
    ca.tl.hdd(cells, n_landmarks=16, n_pcs=10, n_markers=0)
    assert (query.X.sum(axis=0) == 0).mean() > 0.5
    assert not len(opened(query, cells).columns.missing)


def test_a_reference_that_has_lost_genes_since_its_run(embedded, query, atlas):
    lost = atlas[:, 250:30:-1].copy()
    np.testing.assert_array_equal(embedded(query, lost), embedded(query, atlas))


@pytest.mark.parametrize("is_slim", [False, True])
def test_a_reference_of_format_2_kept_its_base(embedded, atlas, logged_atlas, is_slim):
    old = logged_atlas.copy()
    del old.uns["hdd"]["totals"]
    transform = old.uns["hdd"]["transform"]
    transform["means"] = transform["means"] / np.log(2)
    expected = (old.X[:, transform["columns"]] - transform["means"]) @ transform["axes"]
    old.X = None if is_slim else old.X
    own = normalised(atlas, 1e6, 2) if is_slim else normalised(atlas)
    np.testing.assert_allclose(embedded(own, old), expected, atol=5e-3)


def test_parts_of_one_matrix_of_numbered_genes_map_with_a_warning(ca, caplog):
    adata = subtyped_counts(300, n_genes=100)
    adata.var_names = list(map(str, range(100)))
    ca.tl.hdd(adata, n_landmarks=16, n_pcs=10, n_markers=0)
    query = anndata.AnnData(adata.X)[:, ::-1].copy()
    ca.tl.map(query, adata)
    assert "only numbered" in caplog.text
    assert query.obs["hdd_clade"].tolist() == adata.obs["hdd_clade"].tolist()
    with pytest.raises(ValueError, match="only numbered"):
        ca.tl.map(anndata.AnnData(adata.X[:, 1:]), adata)
