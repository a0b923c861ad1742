"""Writing AnnData elements: small ones through anndata, and matrices in blocks of rows."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
import zarr
from anndata.io import write_elem

from cellarbor._io.anndata.full_disk import raise_if_full
from cellarbor._io.matrix import dense, split_rows

_BYTES_IN_A_ZARR_CHUNK = 2**25
_BYTES_IN_AN_HDF5_CHUNK = 2**20
_BYTES_OF_A_NAME = 128
_LARGEST_SHORT_INDEX = 2**31 - 1


def set_encoding(element: Any, kind: str, version: str, **more: Any) -> None:
    element.attrs.update({"encoding-type": kind, "encoding-version": version, **more})


def mapping_at(group: Any, path: str) -> Any:
    """The mapping at a path such as uns/hdd, made if it is not there."""
    for name in filter(None, path.split("/")):
        if name not in group:
            set_encoding(group.create_group(name), "dict", "0.1.0")
        group = group[name]
    return group


def write_small(group: Any, name: str, value: Any) -> None:
    """Write an element that fits in memory, in a form that R's readers take too."""
    # anndata reads a column such as CD4/CD8 from nested groups, but no longer writes one.
    parents, _, name = name.rpartition("/")
    group = mapping_at(group, parents)
    if isinstance(value, pd.DataFrame):
        _write_table(group, name, value)
    elif isinstance(value, Mapping):
        _write(group, name, {})
        for key, inner in value.items():
            write_small(group[name], str(key), inner)
    else:
        _write(group, name, _with_plain_text(value))


def _write(group: Any, name: str, value: Any) -> None:
    with (
        anndata.settings.override(allow_write_nullable_strings=False),
        warnings.catch_warnings(action="ignore"),  # of changes planned in anndata and zarr
    ):
        write_elem(group, name, value)
    raise_if_full()


def _with_plain_text(value: Any) -> Any:
    """In pandas 3 all text is nullable, on which R's readers fail."""
    if isinstance(value, pd.Series):
        value = value.to_numpy() if isinstance(value.dtype, np.dtype) else value.array
    if isinstance(getattr(value, "dtype", None), pd.StringDtype):
        if not value.isna().any():
            return value.to_numpy(object)
        value = pd.Categorical(value)
    if isinstance(value, pd.Categorical):
        return pd.Categorical.from_codes(value.codes, _plain_index(value.categories), value.ordered)
    return value


def _plain_index(index: pd.Index) -> pd.Index:
    return index.astype(object) if isinstance(index.dtype, pd.StringDtype) else index


def _write_table(group: Any, name: str, table: pd.DataFrame) -> None:
    index = _plain_index(table.index)
    if index.name in table.columns and not (table[index.name].to_numpy() == index).all():
        index = index.rename(None)
    _write(group, name, pd.DataFrame(index=index))
    # SeuratDisk can write a column with the name that anndata keeps for the index.
    names = [f"{column}_" if column == "_index" else str(column) for column in table.columns]
    add_columns(group[name], zip(names, (column for _, column in table.items()), strict=True))


def add_columns(table: Any, columns: Iterable[tuple[str, Any]]) -> None:
    """Append to a stored table, holding one column at a time."""
    names = list(map(str, table.attrs["column-order"]))
    for name, values in columns:
        write_small(table, name, values)
        names.append(name)
    table.attrs["column-order"] = names


def begin_table(group: Any, name: str, n_rows: int, row_names: Iterable[np.ndarray]) -> Any:
    """A stored table without columns, from its row names in blocks."""
    table = group.create_group(name)
    set_encoding(table, "dataframe", "0.2.0", **{"_index": "_index", "column-order": []})
    write_rows(table, "_index", (n_rows,), row_names)
    return table


def begin_raw(root: Any, var: pd.DataFrame) -> None:
    set_encoding(root.create_group("raw"), "raw", "0.1.0")
    write_small(root["raw"], "var", var)


def _rows_in(n_bytes: int, shape: tuple[int, ...], dtype: Any) -> int:
    item = _BYTES_OF_A_NAME if dtype is str else np.dtype(dtype).itemsize
    return max(n_bytes // (item * max(int(np.prod(shape[1:])), 1)), 1)


def copied_blocks(shape: tuple[int, ...], dtype: Any) -> list[slice]:
    """The rows of an array in pieces that fill whole chunks."""
    n_rows = shape[0] if np.prod(shape) else 0
    return split_rows(slice(0, n_rows), _rows_in(_BYTES_IN_A_ZARR_CHUNK, shape, dtype))


def create_array(group: Any, name: str, shape: tuple[int, ...], dtype: Any, grows: bool) -> Any:
    in_zarr = isinstance(group, zarr.Group)
    rows = _rows_in(_BYTES_IN_A_ZARR_CHUNK if in_zarr else _BYTES_IN_AN_HDF5_CHUNK, shape, dtype)
    chunks = tuple(max(size, 1) for size in (min(rows, shape[0]), *shape[1:]))
    if in_zarr:
        chunks = (rows // 8 if grows else chunks[0], *chunks[1:])
        config: Any = {"write_empty_chunks": True}
        return group.create_array(name, shape=shape, dtype=dtype, chunks=chunks, config=config)
    dtype = h5py.string_dtype() if dtype is str else dtype
    if grows:
        chunks = (max(chunks[0], 4096),)
        return group.create_dataset(name, shape, dtype, chunks=chunks, maxshape=(None,))
    return group.create_dataset(name, shape, dtype)


def index_type(*sizes: int) -> type:
    """One type for indices and indptr: anndata keeps both as stored, and SciPy needs them equal."""
    return np.int32 if max(sizes) <= _LARGEST_SHORT_INDEX else np.int64


def write_rows(group: Any, name: str, shape: tuple[int, ...], blocks: Iterable[Any]) -> None:
    """Write a matrix, or a column of text, from its blocks of rows. The first sets the form."""
    write: Callable[[slice, Any], None] | None = None
    start = 0
    for block in blocks:
        if write is None:
            begin = _SparseWriter if sp.issparse(block) else _begin_dense
            write = begin(group, name, shape, block)
        write(slice(start, start + block.shape[0]), block)
        start += block.shape[0]
        raise_if_full()


def _begin_dense(group: Any, name: str, shape: tuple[int, ...], first: np.ndarray) -> Callable:
    is_text = first.dtype == object
    array = create_array(group, name, shape, str if is_text else first.dtype, grows=False)
    set_encoding(array, "string-array" if is_text else "array", "0.2.0")

    def write(rows: slice, block: Any) -> None:
        if block.shape[0] and array.size:
            array[rows] = dense(block)

    return write


def row_lengths(block: sp.csr_matrix) -> np.ndarray:
    """In the smallest type, as those of all rows are held until the last is written."""
    lengths = np.diff(block.indptr)
    return lengths.astype(np.min_scalar_type(lengths.max(initial=0)))


def write_pointers(element: Any, lengths: list[np.ndarray], dtype: Any) -> None:
    """A sparse matrix's indptr, from the lengths of its rows in blocks."""
    each, total = np.concatenate([np.zeros(1, np.uint8), *lengths]), 0
    pointers = create_array(element, "indptr", each.shape, dtype, grows=False)
    for rows in copied_blocks(each.shape, dtype):
        pointers[rows] = block = total + np.cumsum(each[rows], dtype=dtype)
        total = int(block[-1])
        raise_if_full()


class _SparseWriter:
    def __init__(self, group: Any, name: str, shape: tuple[int, ...], first: Any) -> None:
        self.element, self.shape = group.create_group(name), shape
        set_encoding(self.element, "csr_matrix", "0.1.0", shape=[int(size) for size in shape])
        self.data = create_array(self.element, "data", (first.nnz,), first.dtype, grows=True)
        dtype = index_type(*shape)
        self.indices = create_array(self.element, "indices", (first.nnz,), dtype, grows=True)
        self.lengths: list[np.ndarray] = []

    def __call__(self, rows: slice, block: Any) -> None:
        block = sp.csr_matrix(block)
        start = self.data.shape[0] if self.lengths else 0
        self.lengths.append(row_lengths(block))
        if self.indices.dtype != index_type(*self.shape, start + block.nnz):
            self._widen_indices()
        for array, values in (self.data, block.data), (self.indices, block.indices):
            array.resize((start + block.nnz,))
            array[start:] = values
        if rows.stop == self.shape[0]:
            write_pointers(self.element, self.lengths, self.indices.dtype)

    def _widen_indices(self) -> None:
        """Zarr cannot rename an array, so the indices go aside and come back."""
        for old, new, dtype in ("indices", "aside", np.int32), ("aside", "indices", np.int64):
            source = self.indices
            self.indices = create_array(self.element, new, source.shape, dtype, grows=True)
            for entries in copied_blocks(source.shape, dtype):
                self.indices[entries] = source[entries]
                raise_if_full()
            del self.element[old]
