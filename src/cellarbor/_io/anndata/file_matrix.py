"""A matrix in an HDF5 file or a zarr store, read by rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import is_group, opened, reading
from cellarbor._io.anndata.elements import (
    SPARSE,
    check_sparse,
    column_names,
    encoding_of,
    has_categories_apart,
    is_numeric,
    is_table,
    shape_of,
)
from cellarbor._io.matrix import ReadByWorkers

_NON_ZEROS_SCANNED_AT_ONCE = 2**24


def is_matrix(element: Any) -> bool:
    """Whether it is a plain or a sparse matrix of real numbers."""
    return encoding_of(element) in SPARSE or (is_numeric(element) and element.ndim == 2)


@dataclass(frozen=True)
class FileMatrix(ReadByWorkers):
    """An element of an HDF5 file or a zarr store. Each read opens the file anew."""

    path: Path
    key: str
    shape: tuple[int, ...]
    layout: str
    non_zeros: int

    @classmethod
    def open(cls, path: Path, key: str) -> "FileMatrix":
        with opened(path) as root:
            element = root[key]
            shape, layout = shape_of(element) or (), encoding_of(element)
            if is_table(element):
                for name in column_names(element):
                    if not is_numeric(element[name]) or has_categories_apart(element, name):
                        raise InputError(f"the column {name!r} of {key} in {path} is not numeric")
                return cls(path, key, shape, layout, 0)
            if not is_matrix(element):
                raise InputError(f"{key} in {path} is not a matrix of real numbers")
            if not is_group(element):
                return cls(path, key, shape, "array", int(element.size))
            check_sparse(element, *(shape if layout == "csr_matrix" else shape[::-1]))
            return cls(path, key, shape, layout, int(element["data"].shape[0]))

    def read(self, rows: slice) -> Any:
        if self.layout == "csc_matrix":
            pieces = [self.read_columns(columns)[rows] for columns in self.column_blocks()]
            return sp.hstack(pieces, format="csr")
        with opened(self.path) as root:
            element = root[self.key]
            if self.layout == "array":
                return _part(element, rows)
            if self.layout == "dataframe":
                return np.column_stack([_part(element[c], rows) for c in column_names(element)])
            return self._compressed(element, rows, self.shape[1])

    def read_columns(self, columns: slice) -> sp.csr_matrix:
        with opened(self.path) as root:
            return self._compressed(root[self.key], columns, self.shape[0]).T.tocsr()

    def column_blocks(self) -> list[slice]:
        with opened(self.path) as root:
            pointers = root[self.key]["indptr"][:-1].astype(np.int64)
        bucket = pointers // _NON_ZEROS_SCANNED_AT_ONCE
        edges = [0, *(np.flatnonzero(np.diff(bucket)) + 1).tolist(), self.shape[1]]
        return [slice(*edges[i : i + 2]) for i in range(len(edges) - 1)]

    def _compressed(self, element: Any, major: slice, width: int) -> sp.csr_matrix:
        pointers = element["indptr"][major.start : major.stop + 1].astype(np.int64)
        entries = slice(int(pointers[0]), int(pointers[-1]))
        indices, data = _part(element["indices"], entries), _part(element["data"], entries)
        if len(indices) and not 0 <= indices.min() <= indices.max() < width:
            raise InputError(f"{self.key} in {self.path} is damaged: an index is out of range")
        data = data.astype(np.float32) if data.dtype == np.float16 else data
        return sp.csr_matrix((data, indices, pointers - pointers[0]), (len(pointers) - 1, width))


def _part(array: Any, rows: slice) -> np.ndarray:
    with reading(array):
        return np.asarray(array[rows], array.dtype.newbyteorder("="))
