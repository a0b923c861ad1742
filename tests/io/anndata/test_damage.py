"""A damaged input is refused by the name of the part that is damaged, before any work."""

import shutil

import anndata
import h5py
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from anndata_support import quietly, write
from support import cells

from cellarbor import InputError
from cellarbor._io.opening import open_dataset
from cellarbor._io.preflight import check_files


def in_chunks(adata, path, zarr_format=2):
    def write_chunked(write_element, group, name, value, dataset_kwargs, iospec):
        is_array = sp.issparse(value) or isinstance(value, np.ndarray)
        chunks = (20,) * (value.ndim if isinstance(value, np.ndarray) else 1)
        write_element(group, name, value, dataset_kwargs={"chunks": chunks} if is_array else {})

    with quietly(), anndata.settings.override(auto_shard_zarr_v3=False):
        root = zarr.open_group(path, mode="w", zarr_format=zarr_format)
        anndata.experimental.write_dispatched(root, "/", adata, write_chunked)
    return path


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    adata = cells(60, n_genes=8, non_zeros=4)
    adata.obs, adata.layers["counts"] = adata.obs[["level_1"]], adata.X.tocsc()
    adata.layers["dense"] = adata.X.toarray()
    return in_chunks(adata, tmp_path_factory.mktemp("whole") / "in.zarr")


@pytest.fixture
def store(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "in.zarr")


@pytest.mark.parametrize(
    "lost",
    [
        "X/indices/1",
        "X/data/1",
        "X/indptr/0",
        "X/indptr/1",
        "layers/counts/indices/0",
        "obsm/X_pca/1.0",
        "obs/_index/2",
    ],
)
def test_a_lost_chunk_is_named(cli, store, tmp_path, lost):
    (store / lost).unlink()
    printed = cli("run", store, "-o", tmp_path / "out.h5ad", "--rep", "X_pca", code=1)
    assert f"{lost.rpartition('/')[0]} in {store} is incomplete: the chunk {lost}" in printed
    assert list(tmp_path.iterdir()) == [store]


def test_a_lost_chunk_is_found_in_zarr_3_and_in_a_zip(tmp_path):
    store = in_chunks(anndata.AnnData(sp.csr_matrix(np.ones((10, 6)))), tmp_path / "in.zarr", 3)
    (store / "X/indices/c/1").unlink()
    for path in store, shutil.make_archive(store, "zip", store):
        with pytest.raises(InputError, match="X/indices/c/1 is missing"):
            check_files(open_dataset([path]), "X")


def test_chunks_that_zarr_leaves_out_for_their_zeros_are_no_damage(tmp_path):
    matrix = np.zeros((70, 3))
    matrix[45:, 0] = 1
    store = in_chunks(anndata.AnnData(sp.csr_matrix(matrix)), tmp_path / "in.zarr")
    assert not (store / "X/indices/0").exists()
    assert not (store / "X/indptr/0").exists()
    dataset = open_dataset([store])
    check_files(dataset, "X")
    assert (dataset.matrix("X").read(slice(0, 70)).toarray() == matrix).all()


def test_an_absent_chunk_of_dense_counts_is_warned_of(store, caplog):
    (store / "layers/dense/1.0").unlink()
    check_files(open_dataset([store]), "layers/dense")
    assert "layers/dense/1.0; they held only zeros or were lost" in caplog.text


def test_a_lost_array_and_a_cut_chunk_are_named(store):
    (store / "X/data/1").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"X/data in .* is damaged"):
        open_dataset([store]).matrix("X").read(slice(0, 60))
    shutil.rmtree(store / "layers/counts/indices")
    with pytest.raises(InputError, match=r"layers/counts in .* has lost its indices"):
        check_files(open_dataset([store]), "X")
    check_files(open_dataset([store]), "obsm/X_pca", skip=["layers"])


def test_parts_that_do_not_fit_together_are_refused(tmp_path):
    path = write(cells(30, n_genes=8), tmp_path / "in.h5ad")
    with h5py.File(path, "r+") as file:
        file["obsm/short"] = np.ones((29, 2))
    with pytest.raises(InputError, match=r"obsm/short in .* shape is \(29, 2\)"):
        check_files(open_dataset([path]), "X")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((f"a.{end}", "not a whole, readable") for end in ("h5ad", "h5", "loom", "h5mu", "zip")),
        ("a.pkl", "none of the formats"),
        ("a.csv.gz", "unpack it first"),
        ("matrix.mtx.gz", "not a Matrix Market file"),
        ("a.mtx", "not a text file"),
        ("a.xlsx", "not a readable .xlsx"),
        ("a.rds", "readRDS"),
    ],
)
def test_a_file_of_other_bytes_is_refused(cli, tmp_path, name, message):
    (tmp_path / name).write_bytes(bytes(range(128)))
    assert message in cli("run", tmp_path / name, "-o", tmp_path / "out.h5ad", code=1)
    assert len(list(tmp_path.iterdir())) == 1
