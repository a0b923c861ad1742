"""The inputs that break single-cell tools."""

import os

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from support import LEVELS, cells, saved, some_distances

from cellarbor import InputError
from cellarbor._engine import resources
from cellarbor._engine.regrouping import row_major
from cellarbor._io.anndata import file_matrix
from cellarbor._numerics.compiling import ensure_numba_cache

SMALL = {"n_landmarks": 32, "n_genes": 40, "n_pcs": 10}


@pytest.fixture
def counts():
    return cells(300, n_genes=90, non_zeros=50, separation=2)


@pytest.mark.parametrize("batch", [None, "batch"])
def test_unscaled_preprocessing_equals_scanpy_in_memory(ca, counts, batch, monkeypatch):
    monkeypatch.setattr("cellarbor._io.matrix.rows_read_at_once", lambda _: 64)
    counts.obs["batch"] = pd.Categorical(np.arange(300) % 3)
    ca.tl.hdd(counts, batch_key=batch, preprocessing="unscaled", **SMALL)
    sc.pp.normalize_total(counts)
    sc.pp.log1p(counts)
    sc.pp.highly_variable_genes(counts, n_top_genes=40, batch_key=batch)
    expected = sc.pp.pca(counts.X[:, counts.var["highly_variable"].to_numpy()].toarray(), 10)
    np.testing.assert_allclose(pdist(counts.obsm["hdd_pca"]), pdist(expected), atol=2e-3)
    np.testing.assert_allclose(counts.obsm["hdd_pca"].mean(axis=0), 0, atol=1e-4)


def test_only_the_missing_steps_are_applied(ca, counts, caplog):
    caplog.set_level("INFO", "cellarbor")
    expected = pdist(ca.tl.hdd(counts, copy=True, **SMALL).obsm["hdd_pca"])
    counts.raw, counts.layers["counts"] = counts.copy(), counts.X.copy()
    sc.pp.normalize_total(counts)
    counts.layers["normalised"] = counts.X.copy()
    sc.pp.log1p(counts)
    sources = [("raw", "counts"), ("counts", "counts"), (None, "log")]
    for layer, kind in sources:
        ca.tl.hdd(counts, layer=layer, **SMALL)
        assert counts.uns["hdd"]["health"]["kind"] == kind
        np.testing.assert_allclose(pdist(counts.obsm["hdd_pca"]), expected, atol=2e-3)
    ca.tl.hdd(counts, layer="normalised", kind="normalised", **SMALL)
    np.testing.assert_allclose(pdist(counts.obsm["hdd_pca"]), expected, atol=2e-3)
    assert "X is taken as log-normalised values" in caplog.text
    counts.X = sc.pp.scale(counts.X.toarray())
    ca.tl.hdd(counts, **SMALL)
    np.testing.assert_allclose(
        pdist(counts.obsm["hdd_pca"]), pdist(sc.pp.pca(counts.X, 10, svd_solver="full")), atol=2e-2
    )
    with pytest.raises(InputError, match="negative values"):
        ca.tl.hdd(counts, kind="counts")


def test_every_storage_of_the_matrix_gives_one_result(ca, cli, counts, tmp_path):
    import dask.array as da

    expected, X = some_distances(ca.tl.hdd(counts, copy=True, **SMALL)), counts.X
    options = [
        word for key, value in SMALL.items() for word in (f"--{key.replace('_', '-')}", value)
    ]
    for number, form in enumerate([X.tocsc(), X.toarray(), X.astype(np.int32), X.astype(float)]):
        path = saved(anndata.AnnData(form), tmp_path / f"{number}.h5ad")
        cli("run", path, "-o", tmp_path / "out.h5ad", "--overwrite", *options)
        np.testing.assert_array_equal(some_distances(tmp_path / "out.h5ad"), expected)
    backed = anndata.read_h5ad(path, backed="r")
    for adata in anndata.AnnData(da.from_array(X.toarray(), 100)), backed:
        ca.tl.hdd(adata, **SMALL)
        np.testing.assert_array_equal(some_distances(adata), expected)
    backed.file.close()


def test_a_large_csc_matrix_is_regrouped_by_rows(context, counts, tmp_path, monkeypatch):
    monkeypatch.setattr(file_matrix, "_NON_ZEROS_SCANNED_AT_ONCE", 2000)
    path = saved(anndata.AnnData(counts.X.tocsc()), tmp_path / "csc.h5ad")
    regrouped = row_major(context, file_matrix.FileMatrix.open(path, "X"))
    assert len(regrouped.parts) > 3
    assert (regrouped.read(slice(17, 290)) != counts.X[17:290]).nnz == 0


def test_all_zero_cells_are_excluded_and_change_nothing_else(ca, counts, caplog):
    expected = some_distances(ca.tl.hdd(counts, copy=True, **SMALL))
    padded = anndata.AnnData(sp.vstack([sp.csr_matrix((400, 90), dtype="f"), counts.X]).tocsr())
    ca.tl.hdd(padded, **SMALL)
    assert "400 all-zero cells" in caplog.text
    assert (padded.obs["hdd_leaf"] == -1).tolist() == [True] * 400 + [False] * 300
    assert np.isnan(padded.obsm["X_hdd"][:400]).all()
    assert np.isnan(ca.get.distances(padded, [0, 500], [0, 1])).all()
    np.testing.assert_allclose(some_distances(padded[400:]), expected, atol=1e-4)


def test_every_cell_ten_times_with_one_name(ca):
    once = cells(300)
    expected = some_distances(ca.tl.hdd(once, use_rep="X_pca", n_landmarks=32, copy=True))
    repeated = anndata.AnnData(shape=(3000, 0), obsm={"X_pca": once.obsm["X_pca"].repeat(10, 0)})
    repeated.obs_names = ["cell"] * 3000
    ca.tl.hdd(repeated, use_rep="X_pca", n_landmarks=32)
    assert not ca.get.distances(repeated, range(10)).any()
    np.testing.assert_allclose(ca.get.distances(repeated, range(7, 3000, 30)), expected, atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_is_refused_with_the_count_and_the_first_cell(ca, counts, value):
    counts.obsm["X_pca"][[7, 200], 3] = value
    counts.X.data[counts.X.indptr[[7, 200]]] = value
    for rep in (None, "X_pca"):
        with pytest.raises(InputError, match=r"2 NaN or infinite values in 2 cells.*'cell_7'"):
            ca.tl.hdd(counts, use_rep=rep)


def test_few_cells_shrink_the_parameters_and_too_few_are_refused(ca, caplog):
    caplog.set_level("INFO", "cellarbor")
    adata = cells(12)
    ca.tl.hdd(adata, use_rep="X_pca")
    assert "shrinks to 11" in caplog.text
    assert sorted(adata.obs["hdd_leaf"]) == list(range(12))
    assert len(ca.tl.score(adata, LEVELS))
    with pytest.raises(InputError, match="at least 10 cells"):
        ca.tl.hdd(cells(9), use_rep="X_pca")
    adata.obsm["X_pca"][:] = 1
    with pytest.raises(InputError, match="at least 10 distinct"):
        ca.tl.hdd(adata, use_rep="X_pca")


def test_a_single_type_gives_a_tree_and_no_scores(ca, caplog):
    adata = cells(100, separation=0, n_dimensions=2)
    adata.obs["type"] = "T"
    ca.tl.hdd(adata, use_rep="X_pca")
    assert adata.uns["hdd"]["health"]["metric"] == "euclidean"
    assert ca.tl.score(adata, "type").empty
    assert "nothing is scored" in caplog.text


def test_an_overflowed_indptr_is_refused(cli, counts, tmp_path):
    path = saved(counts, tmp_path / "in.h5ad")
    with h5py.File(path, "r+") as file:
        file["X/indptr"][200:] = -(2**31) + np.arange(101)
    assert "32-bit indptr overflows" in cli("run", path, "-o", tmp_path / "o.h5ad", code=1)


def test_rows_past_two_to_the_31_non_zeros_are_read(tmp_path):
    total = 2**31 + 10
    with h5py.File(tmp_path / "huge.h5ad", "w") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "shape": (3, 2**30 + 9)})
        group["indptr"] = np.array([0, 2**30, total - 2, total])
        for name, last in ("data", [5, 6]), ("indices", [1, 3]):
            group.create_dataset(name, (total,), np.int32, chunks=(1024,))[-2:] = last
    last_row = file_matrix.FileMatrix.open(tmp_path / "huge.h5ad", "X").read(slice(2, 3))
    assert (last_row.data.tolist(), last_row.indices.tolist()) == ([5, 6], [1, 3])


def test_a_file_is_read_without_taking_a_lock(counts, tmp_path):
    import fcntl

    path = saved(counts, tmp_path / "in.h5ad")
    with path.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert file_matrix.FileMatrix.open(path, "X").read(slice(0, 5)).shape == (5, 90)


def test_a_job_uses_only_the_cores_that_it_was_given(monkeypatch):
    monkeypatch.setattr("dask.system.cpu_count", lambda: 128)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert resources.available_cores() == 4


def test_numba_caches_elsewhere_if_the_installation_is_read_only(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    ensure_numba_cache()
    assert os.environ["NUMBA_CACHE_DIR"] == str(next(tmp_path.iterdir()))
