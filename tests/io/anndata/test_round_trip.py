"""All that goes in comes out unchanged, and an output that would not open is not kept."""

import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata_support import anndatas, assert_same, passed_through, quietly, read, write
from hypothesis import given, seed, settings
from support import cells

from cellarbor._errors import CellarborError
from cellarbor._io.additions import Additions
from cellarbor._io.anndata import writing
from cellarbor._io.anndata.new_file import new_anndata
from cellarbor._io.anndata.output import write_output
from cellarbor._io.matrix import HeldMatrix
from cellarbor._io.opening import open_dataset

FORMATS = ("h5ad", "zarr")


def check_round_trip(folder, adata, source, target):
    path = write(adata, folder / f"in.{source}", convert_strings_to_categoricals=False)
    leaves = np.arange(adata.n_obs)
    ball = HeldMatrix(leaves[:, None])
    added = Additions(obs={"leaf": leaves}, obsm={"ball": ball}, uns={"z/n": 1})
    write_output(folder / f"out.{target}", open_dataset([path]), added)
    found = read(folder / f"out.{target}")
    assert found.obs.pop("leaf").tolist() == found.obsm.pop("ball")[:, 0].tolist() == [*leaves]
    assert found.uns.pop("z") == {"n": 1}
    assert_same(found, read(path))


@pytest.mark.parametrize(
    ("source", "target", "n_examples"),
    [("h5ad", "h5ad", 15), ("h5ad", "zarr", 4), ("zarr", "h5ad", 4), ("zarr", "zarr", 3)],
)
def test_all_that_goes_in_comes_out(tmp_path_factory, source, target, n_examples):
    @seed(source + target)
    @settings(max_examples=n_examples)
    @given(anndatas())
    def check(adata):
        check_round_trip(tmp_path_factory.mktemp("trip"), adata, source, target)

    check()


@pytest.mark.parametrize("target", FORMATS)
def test_indices_and_indptr_come_out_in_one_type(tmp_path, target):
    adata = cells(30, n_genes=20)
    path = write(adata, tmp_path / "in.h5ad")
    with h5py.File(path, "r+") as file:
        pointers = file["X"].pop("indptr")[:]
        file["X/indptr"] = pointers.astype(np.int64)
    found = passed_through([path], tmp_path / f"out.{target}").X
    assert found.indices.dtype == found.indptr.dtype == np.int32
    assert (found.tocoo() != adata.X).nnz == 0


@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize(("limit", "dtype"), [(2**31 - 1, np.int32), (100, np.int64)])
def test_streamed_indices_widen_when_they_must(tmp_path, monkeypatch, target, limit, dtype):
    monkeypatch.setattr(writing, "_LARGEST_SHORT_INDEX", limit)
    matrix, path = sp.random(30, 20, 0.5, "csr", rng=0), tmp_path / f"out.{target}"
    with new_anndata(path) as root:
        for name, size in ("obs", 30), ("var", 20):
            writing.write_small(root, name, pd.DataFrame(index=list(map(str, range(size)))))
        writing.write_rows(root, "X", matrix.shape, (matrix[at : at + 5] for at in range(0, 30, 5)))
        assert {name: root["X"][name].dtype for name in root["X"]} == {
            "data": float,
            "indices": dtype,
            "indptr": dtype,
        }
    assert (matrix != read(path).X).nnz == 0


@pytest.mark.parametrize("target", FORMATS)
def test_an_output_that_would_not_open_replaces_nothing(tmp_path, target):
    source, output = write(cells(30), tmp_path / "in.h5ad"), tmp_path / f"out.{target}"
    expected = passed_through([source], output)
    with pytest.raises(CellarborError, match=r"was not written.*obs/leaf in the new file"):
        write_output(output, open_dataset([source]), Additions(obs={"leaf": np.arange(29)}))
    assert sorted(tmp_path.iterdir()) == [source, output]
    assert_same(read(output), expected)


@pytest.mark.parametrize("base", [None, "in.zarr"])
def test_a_zipped_store_is_read_where_it_lies(tmp_path, base):
    store = write(cells(30, n_genes=20), tmp_path / "in.zarr")
    zipped = shutil.make_archive(tmp_path / "in.zarr", "zip", tmp_path if base else store, base)
    assert_same(passed_through([zipped], tmp_path / "out.h5ad"), read(store))


def test_a_column_with_a_slash_in_its_name_is_kept(tmp_path):
    paths = []
    for name in "ab":
        paths.append(write(anndata.AnnData(np.ones((2, 2))), tmp_path / f"{name}.h5ad"))
        with h5py.File(paths[-1], "r+") as file:
            writing.add_columns(file["obs"], [("CD4/CD8", np.array([0.5, 2]))])
    assert passed_through(paths[:1], tmp_path / "one.zarr").obs["CD4/CD8"].tolist() == [0.5, 2]
    assert passed_through(paths, tmp_path / "two.h5ad").obs["CD4/CD8"].tolist() == [0.5, 2] * 2


@pytest.mark.parametrize(("n_files", "target"), [(1, "h5ad"), (1, "zarr"), (2, "h5ad")])
def test_the_text_of_pandas_3_comes_out_in_a_form_that_r_reads(tmp_path, n_files, target):
    text = {"whole": pd.array(["a", "b"], "string"), "gaps": pd.array(["a", None], "string")}
    table = pd.DataFrame(text, pd.Index(["x", "y"], dtype="string"))
    with quietly():
        adata = anndata.AnnData(np.eye(2), table, table, obsm={"t": table}, uns={"t": table})
    paths = [tmp_path / f"{number}.h5ad" for number in range(n_files)]
    for path in paths:
        write(adata, path, convert_strings_to_categoricals=False)

    def nullable(file):
        names = []
        file.visit(names.append)
        return [n for n in names if file[n].attrs.get("encoding-type") == "nullable-string-array"]

    for path in paths:
        with h5py.File(path, "r+") as file:
            for name in nullable(file):
                file[name].attrs["na-value"] = "NaN"
    found = passed_through(paths, tmp_path / f"out.{target}")
    for written in found.obs[:2], found.var, found.obsm["t"][:2]:
        assert written["whole"].tolist() == ["a", "b"]
        assert written["gaps"].cat.codes.tolist() == [0, -1]
    if target == "h5ad":
        with h5py.File(tmp_path / "out.h5ad") as file:
            assert not nullable(file)
