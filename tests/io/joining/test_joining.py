"""Several inputs are joined as anndata.concat joins them, except where that loses something."""

import io
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata_support import (
    COLUMNS,
    LAYOUTS,
    assert_same,
    column,
    passed_through,
    quietly,
    read,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from cellarbor import InputError
from cellarbor._io.anndata.writing import write_small
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.features import gene_names
from cellarbor._io.joining.columns import join_column
from cellarbor._io.joining.stacked_dataset import StackedDataset, sample_names
from cellarbor._io.matrix import dense
from cellarbor._io.opening import open_dataset

LONG = 864691135123456789


def sample(tmp_path, name, genes="abcd", form=sp.csr_matrix, dtype="f", **obsm):
    index = pd.Index([f"{name}{i}" for i in range(3)])
    counts = np.random.default_rng(ord(name)).integers(0, 4, (3, len(genes))).astype(dtype)
    adata = anndata.AnnData(form(counts), pd.DataFrame(index=index), pd.DataFrame(index=[*genes]))
    adata.obsm = {k: pd.DataFrame(v, index) if isinstance(v, dict) else v for k, v in obsm.items()}
    adata.layers["same"], adata.raw = adata.X, adata.copy()
    return write(adata, tmp_path / f"{name}.h5ad")


@settings(max_examples=50)
@given(st.lists(st.sampled_from([None, *COLUMNS]), min_size=2, max_size=3).filter(any))
def test_any_columns_join_into_one_that_is_stored_with_every_value(kinds):
    rng = np.random.default_rng(0)
    pieces = [pd.Series(column(rng, kind, 4)) if kind else 4 for kind in kinds]
    with h5py.File(io.BytesIO(), "w") as file:
        write_small(file, "column", join_column(pieces))
        joined = pd.Series(anndata.io.read_elem(file["column"])).astype(object)
    given = [v for p in pieces for v in ([None] * 4 if isinstance(p, int) else p.astype(object))]
    for found, value in zip(joined, given, strict=True):
        if pd.isna(value):
            assert pd.isna(found)
        elif isinstance(found, str):
            assert found == str(value) or float(found) == value or int(found) == value
        else:
            assert found == value


@pytest.mark.parametrize("kind", [kind for kind in COLUMNS if kind != "ordered"])
def test_columns_of_one_type_join_as_in_anndata(kind):
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame({"c": column(rng, kind, 3)}, [*names]) for names in ("abc", "def")]
    expected = anndata.concat([anndata.AnnData(obs=table) for table in tables]).obs
    assert_same(
        join_column([t["c"] for t in tables]).to_frame("c").set_axis(expected.index), expected
    )


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([LONG], pd.array([None], "Int64"), pd.array([LONG, None], "Int64")),
        ([LONG], None, pd.array([LONG, None], "Int64")),
        ([3], None, [3, np.nan]),
        ([True], None, pd.array([True, None], "boolean")),
        ([1.0], pd.Categorical(["1"]), pd.Categorical(["1", "1"])),
        (
            pd.Categorical(["E9"], ["E9", "E10"], ordered=True),
            pd.Categorical(["E10"], ["E9", "E10"], ordered=True),
            pd.Categorical(["E9", "E10"], ["E9", "E10"], ordered=True),
        ),
        (
            pd.Categorical(["E9"], ["E9", "E10"], ordered=True),
            None,
            pd.Categorical(["E9", None], ["E9", "E10"], ordered=True),
        ),
    ],
)
def test_long_integers_booleans_and_orders_survive(first, second, expected):
    joined = join_column([pd.Series(first), 1 if second is None else pd.Series(second)])
    expected = pd.Series(expected)
    assert joined.astype(object).equals(expected.astype(object))
    assert str(joined.dtype) == str(expected.dtype)
    if joined.dtype == "category":
        assert joined.cat.categories.tolist() == expected.cat.categories.tolist()
        assert joined.cat.ordered == expected.cat.ordered


@pytest.mark.parametrize(
    ("form", "target"), list(zip(LAYOUTS, ["h5ad", "zarr", "h5ad"], strict=True))
)
def test_matrices_and_tables_join_as_in_anndata(tmp_path, form, target):
    tags = pd.Categorical([*"xyx"])
    paths = [
        sample(
            tmp_path,
            "a",
            "abcd",
            np.asarray,
            "int16",
            adt={"CD4": 1.0, "CD8": 9, "tag": tags},
            cube=np.ones((3, 2, 2)),
            pca=np.eye(3, dtype="f"),
        ),
        sample(
            tmp_path,
            "b",
            "dbxa",
            form,
            adt={"tag": tags, "CD8": 8, "CD4": 2.0},
            cube=np.zeros((3, 2, 2)),
            pca=np.eye(3),
        ),
    ]
    found = passed_through(paths, tmp_path / f"out.{target}")
    assert found.obs.pop("input_file").tolist() == ["a.h5ad"] * 3 + ["b.h5ad"] * 3
    assert found.obs.pop("sample").tolist() == [*"aaabbb"]
    with quietly():
        expected = read(write(anndata.concat(list(map(read, paths))), tmp_path / "expected.h5ad"))
    found.obs = found.obs.set_axis(expected.obs.columns, axis=1)
    assert_same(found, expected)


def test_a_table_as_the_embedding_is_matched_by_its_columns_names(tmp_path):
    paths = [sample(tmp_path, "a", t={"x": 1, "y": 2}), sample(tmp_path, "b", t={"y": 2, "x": 1})]
    assert open_dataset(paths).matrix("obsm/t").read(slice(0, 6)).tolist() == [[1, 2]] * 6
    paths[1] = sample(tmp_path, "c", t={"x": 1, "z": 3})
    with pytest.raises(InputError, match="same columns"):
        open_dataset(paths).matrix("obsm/t")
    table = passed_through(paths, tmp_path / "out.h5ad").obsm["t"]
    assert table.count().to_dict() == {"x": 6, "y": 3, "z": 3}


def test_what_cannot_be_joined_is_named(tmp_path, caplog):
    paths = [
        sample(tmp_path, "a", own=np.eye(3), pca=np.eye(3)),
        sample(tmp_path, "b", pca=np.eye(3, 2)),
    ]
    assert not passed_through(paths, tmp_path / "out.h5ad").obsm
    assert "not every file has them: obsm/own" in caplog.text
    assert "obsm/pca is left out of the output" in caplog.text


@pytest.mark.parametrize(
    "pattern",
    [
        "/data/{}.h5ad",
        "/data/{}.zarr.zip",
        "/data/{}/cells.h5ad",
        "/data/{}/outs/filtered_feature_bc_matrix.h5",
        "/data/{}/outs/filtered_gene_bc_matrices/hg19/matrix.mtx",
        "/data/{}/count/sample_filtered_feature_bc_matrix/matrix.mtx.gz",
        "/data/{}_matrix.mtx.gz",
        "/data/{}_filtered_feature_bc_matrix.h5",
    ],
)
def test_a_sample_is_named_by_the_part_of_its_path_that_differs(pattern):
    names = ["GSM1_day.1", "GSM2_day.2"]
    assert sample_names([Path(pattern.format(name)) for name in names]) == names


# How each program names the genes of a table with the columns `id` and `symbol`.
NAMINGS = {
    "scanpy": lambda genes: genes.set_index("symbol").rename(columns={"id": "gene_ids"}),
    "CELLxGENE": lambda genes: genes.set_index("id").rename(columns={"symbol": "feature_name"}),
    "GENCODE": lambda genes: genes.set_index(genes["id"] + ".4").filter(["symbol"]),
    "Seurat": lambda genes: genes.set_index("symbol")[[]],
    "numbered": lambda genes: genes.set_axis(["gene_id", "gene"], axis=1).reset_index(drop=True),
}
GENES = pd.DataFrame({"id": [f"ENSG{n:011d}" for n in range(9)]})
GENES["symbol"] = GENES["id"].where(GENES.index % 3 == 0, [f"S{n}" for n in range(9)])


@given(
    st.lists(
        st.tuples(st.sampled_from(list(NAMINGS)), st.permutations(range(9)), st.integers(6, 9)),
        min_size=2,
        max_size=3,
    )
)
def test_a_join_holds_the_same_values_under_any_order_and_naming_of_the_genes(drawn):
    files, kept = [], [order[:size] for _, order, size in drawn]
    for number, ((naming, *_), genes) in enumerate(zip(drawn, kept, strict=True)):
        with quietly():
            var = NAMINGS[naming](GENES.iloc[genes]).rename_axis(None).rename(index=str)
            adata = anndata.AnnData(np.array([genes], float), var=var)
        files.append(HeldDataset(adata, Path(f"{number}.h5ad")))
    joined = StackedDataset(files)
    shared = [gene for gene in kept[0] if all(gene in genes for genes in kept)]
    assert joined.matrix("X").read(slice(0, len(files))).tolist() == [shared] * len(files)
    assert list(gene_names(joined.var())) == list(GENES["symbol"][shared])


def changed(path, change):
    with quietly():
        change(adata := read(path))
    return write(adata, path)


def test_antibodies_are_joined_by_their_ids_and_keep_their_names(tmp_path, caplog):
    panels = {"a": {"CD3": 3, "CD4": 4, "CD8": 8}, "b": {"CD8": 8, "CD19": 19, "CD3": 3}}
    paths = []
    for name, panel in panels.items():
        features = pd.DataFrame({"gene_ids": [*panel]}, [f"{tag}_{name}" for tag in panel])
        path = sample(tmp_path, name, adt=np.tile([*panel.values()], (3, 1)))
        paths.append(changed(path, lambda a, f=features: a.uns.update(adt_features=f)))
    found = passed_through(paths, tmp_path / "out.h5ad")
    assert found.obsm["adt"].tolist() == [[3, 8]] * 6
    assert found.uns["adt_features"].index.tolist() == ["CD3_a", "CD8_a"]
    assert "share 2 of up to 3 features in obsm/adt" in caplog.text
    paths[1] = sample(tmp_path, "c", adt=np.eye(3))
    assert not passed_through(paths, tmp_path / "out.h5ad").obsm
    assert "have names, but not in" in caplog.text


def test_genes_that_are_only_numbered_are_refused(cli, tmp_path):
    paths = [sample(tmp_path, name, "0123") for name in "abcd"]
    assert "a.h5ad are only numbered" in cli("run", *paths, "-o", tmp_path / "o.h5ad", code=1)


@pytest.mark.parametrize("given", [(), ("x", "y", "z")])
def test_every_cell_gets_a_sample(tmp_path, given):
    paths = [sample(tmp_path, name) for name in "abc"]
    for path, own in zip(paths, (pd.Categorical(["p", "q", None]), [1, 1, 2]), strict=False):
        changed(path, lambda adata, own=own: adata.obs.insert(0, "sample", own))
    first, _, last = given or "abc"
    found = passed_through(paths, tmp_path / "out.h5ad", samples=given).obs["sample"]
    assert found.tolist() == ["p", "q", first, "1", "1", "2", last, last, last]


@pytest.mark.parametrize("other", ["float16", "int8", "float64"])
def test_dense_float16_joins_a_sparse_matrix(tmp_path, other):
    form = np.asarray if other == "float16" else sp.csr_matrix
    paths = [sample(tmp_path, "a", form=np.asarray, dtype="float16")]
    paths.append(sample(tmp_path, "b", form=form, dtype=other))
    expected = np.vstack([dense(read(path).X) for path in paths])
    assert (dense(open_dataset(paths).matrix("X").read(slice(0, 6))) == expected).all()
    assert (dense(passed_through(paths, tmp_path / "out.zarr").X) == expected).all()


def test_seuratdisks_raw_without_an_encoding_is_joined(tmp_path):
    paths = [sample(tmp_path, "a"), sample(tmp_path, "b", "dcba")]
    expected = anndata.concat([read(path) for path in paths]).raw.X
    for path in paths:
        with h5py.File(path, "r+") as file:
            for key in ("encoding-type", "encoding-version", "column-order"):
                del file["raw/var"].attrs[key]
    assert_same(passed_through(paths, tmp_path / "out.h5ad").raw.X, expected)
    assert passed_through(paths[1:], tmp_path / "one.h5ad").raw.var_names.tolist() == [*"dcba"]
