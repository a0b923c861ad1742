import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from anndata_support import plain_text
from hypothesis import given
from hypothesis import strategies as st
from support import saved

import cellarbor as ca
from cellarbor._errors import InputError

BY_LABEL = {"sample": "sample", "groupby": "type"}


def cells(seed=0, n=60, n_genes=7):
    rng = np.random.default_rng(seed)
    sample = rng.integers(4, size=n)
    obs = pd.DataFrame(
        {"sample": sample.astype(str), "type": rng.choice(list("abc"), n)}, dtype="category"
    )
    obs = obs.assign(age=20.5 + sample, depth=rng.random(n)).rename(index=str)
    return anndata.AnnData(rng.poisson(1, (n, n_genes)).astype(np.float32), obs)


def assert_equals_scanpy(sums, adata, by):
    expected = sc.get.aggregate(adata, by, "sum")
    assert list(sums.obs_names) == list(expected.obs_names)
    np.testing.assert_array_equal(sums.X, expected.layers["sum"])


@given(
    st.integers(0, 2**16),
    st.sampled_from([np.asarray, sp.csr_matrix, sp.csc_array]),
    st.sampled_from("Bifd"),
)
def test_the_sums_are_scanpys(seed, form, kind):
    adata = cells(seed)
    stored = anndata.AnnData(form(adata.X.astype(kind)), adata.obs)
    assert_equals_scanpy(ca.get.pseudobulk(stored, **BY_LABEL), adata, ["sample", "type"])


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_matrix])
def test_the_export_adds_the_blocks_of_a_file_and_keeps_the_samples_columns(cli, tmp_path, form):
    adata = cells(n=40_000)
    adata.X = form(adata.X)
    words = ["--what", "pseudobulk", "--sample", "sample", "--groupby", "type"]
    cli("export", saved(adata, tmp_path / "in.h5ad"), *words, "-o", tmp_path / "sums.h5ad")
    sums = anndata.read_h5ad(tmp_path / "sums.h5ad")
    assert_equals_scanpy(sums, adata, ["sample", "type"])
    assert list(sums.obs) == ["sample", "type", "n_cells", "age"]
    np.testing.assert_array_equal(sums.obs["age"], 20.5 + sums.obs["sample"].astype(int))
    assert list(sums.obs["n_cells"]) == list(
        adata.obs.groupby(["sample", "type"], observed=True).size()
    )


def test_an_export_does_not_pool_the_samples_of_a_batch(ca, cli, counts, tmp_path):
    adata = counts({"T4": 100, "B": 100}, seed=3)
    adata.obs["sample"], adata.obs["chemistry"] = (
        pd.Categorical(np.arange(200) % n).rename_categories(str) for n in (4, 2)
    )
    ca.tl.hdd(adata, batch_key="chemistry", n_landmarks=20, n_pcs=5)
    output = tmp_path / "sums.h5ad"
    cli("export", saved(adata, tmp_path / "in.h5ad"), "--what", "pseudobulk", "-o", output)
    assert_equals_scanpy(anndata.read_h5ad(output), adata, ["sample", "hdd_clade"])


def test_sums_beyond_float32_and_int32_stay_exact():
    adata = cells()
    adata.X = np.full(adata.shape, 2**30 + 1)
    sums = ca.get.pseudobulk(adata, **BY_LABEL)
    np.testing.assert_array_equal(sums.X[:, 0], sums.obs["n_cells"] * (2**30 + 1))


def test_by_default_the_groups_are_the_clades_and_the_unknown_groups(mapped, caplog):
    mapped.obs["donor"], mapped.obs["day"] = (
        np.arange(mapped.n_obs) % 2,
        [None] + ["x"] * (mapped.n_obs - 1),
    )
    sums = ca.get.pseudobulk(mapped, sample=["donor", "day"])
    assert "1 cells have no 'donor' or no 'day'" in caplog.text
    groups = (
        mapped.obs["hdd_unknown"]
        .astype(object)
        .combine_first(mapped.obs["hdd_clade"].astype(object))
    )
    expected = mapped.to_df()[1:].groupby(mapped.obs["donor"].astype(str) + "_x_" + groups).sum()
    assert "0_x_U1" in expected.index
    pd.testing.assert_frame_equal(
        plain_text(sums.to_df().sort_index()), plain_text(expected), check_dtype=False
    )


@pytest.mark.parametrize("value", [0.5, -1, np.nan, np.inf])
def test_one_value_that_is_no_count_is_refused(value):
    adata = cells(n=20_000)
    adata.layers["umi"] = adata.X.copy()
    adata.X[-1, -1] = value
    with pytest.raises(InputError, match=r"not raw counts.*--layer; there are umi"):
        ca.get.pseudobulk(adata, **BY_LABEL)
    assert ca.get.pseudobulk(adata, **BY_LABEL, layer="umi").X.sum() == adata.layers["umi"].sum()


def test_the_layer_of_counts_serves_when_x_is_logged():
    adata = cells()
    logged = anndata.AnnData(np.log1p(adata.X), adata.obs, layers={"counts": adata.X})
    assert_equals_scanpy(ca.get.pseudobulk(logged, **BY_LABEL), adata, ["sample", "type"])
    with pytest.raises(InputError, match="X holds values that are not raw counts"):
        ca.get.pseudobulk(logged, **BY_LABEL, layer="X")
