"""Files from old releases of anndata and from other programs."""

import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from anndata_support import assert_same, passed_through, read

from cellarbor._io.opening import open_dataset

COUNTS = np.arange(12.0).reshape(4, 3)
TEXT = h5py.string_dtype()


def old_table(file, name, n_rows, codes, linked):
    """anndata 0.7 links codes to their names by a reference, and SeuratDisk not at all."""
    table = file.create_group(name)
    table.attrs.update({"_index": "_index", "column-order": ["kind"]})
    table.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.1.0"})
    table.create_dataset("_index", data=[f"n{i}" for i in range(n_rows)], dtype=TEXT)
    table["kind"] = np.array(codes, np.int32)
    names = table.create_dataset("__categories/kind", data=["T", "B"], dtype=TEXT)
    if linked:
        table["kind"].attrs["categories"], names.attrs["ordered"] = names.ref, True


@pytest.mark.parametrize("target", ["h5ad", "zarr"])
def test_anndata_0_7_comes_out_in_todays_encoding(tmp_path, target):
    path, output = tmp_path / "in.h5ad", tmp_path / f"out.{target}"
    with h5py.File(path, "w") as file:
        file["X"] = file["raw/X"] = file["obsm/X_pca"] = COUNTS
        file["uns/params/method"] = "umap"
        for name, size in ("obs", 4), ("obsm/table", 4), ("var", 3), ("raw/var", 3):
            old_table(file, name, size, [1, -1, 0, 0][:size], linked=True)
    assert_same(passed_through([path], output), read(path))
    if target == "h5ad":
        with h5py.File(output) as file:
            assert (
                file.visititems(lambda name, e: None if "encoding-type" in e.attrs else name)
                is None
            )


def test_seuratdisks_factors_have_their_names_and_its_graph_is_found(tmp_path):
    path, graph = tmp_path / "in.h5ad", sp.csr_matrix(np.eye(4)[::-1])
    with h5py.File(path, "w") as file:
        file["X"] = COUNTS
        old_table(file, "obs", 4, [1, 0, -(2**31), 1], linked=False)
        old_table(file, "var", 3, [0, 0, 1], linked=False)
        file["var"].attrs["column-order"] = ["kind", "_index"]
        stored = file.create_group("uns/neighbors/distances")
        stored.update({name: getattr(graph, name) for name in ("data", "indices", "indptr")})
        stored.attrs.update(
            {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": [4, 4]}
        )
    dataset, found = open_dataset([path]), passed_through([path], tmp_path / "out.h5ad")
    for kinds in dataset.column("kind"), found.obs["kind"]:
        assert kinds.cat.add_categories("?").fillna("?").tolist() == ["B", "T", "?", "B"]
    assert found.var["kind"].tolist() == ["T", "T", "B"]
    assert (dataset.matrix("obsp/distances").read(slice(0, 4)) != graph).nnz == 0


def test_anndata_0_6_is_read_as_anndata_reads_it(tmp_path):
    path = tmp_path / "in.h5ad"
    with h5py.File(path, "w") as file:
        file["X"] = file["raw.X"] = COUNTS
        file["obs"] = np.array(
            [(f"c{i}", i % 2) for i in range(4)], [("index", "S4"), ("kind", "i1")]
        )
        file["var"] = file["raw.var"] = np.array([("a",), ("b",), ("c",)], [("index", "S4")])
        file["uns/kind_categories"] = np.array(["T", "B"], "S")
    found = passed_through([path], tmp_path / "out.h5ad")
    assert found.obs["kind"].tolist() == ["T", "B", "T", "B"]
    assert_same(found, read(path))


@pytest.mark.parametrize("name", ["anndata_0.5.0.h5ad", "anndata_0.7.0.h5ad"])
def test_published_files_of_old_releases_are_unchanged(public_data, tmp_path, name):
    path = public_data / "files" / name
    assert_same(passed_through([path], tmp_path / "out.h5ad"), read(path))


def test_a_published_seuratdisk_file(public_data, tmp_path):
    path = public_data / "files/seuratdisk_pbmc_small.h5ad"
    found, expected = passed_through([path], tmp_path / "out.h5ad"), read(path)
    assert found.obs["letter.idents"].cat.categories.tolist() == ["A", "B"]
    for name in found.obs.select_dtypes("category"):
        found.obs[name] = found.obs[name].cat.codes.astype(np.int32)
    assert_same(found, expected)
