"""Writing a matrix into an output: by this process or, in zarr, by the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import scipy.sparse as sp

from cellarbor._io.anndata.parallel_zarr import ParallelWriter
from cellarbor._io.anndata.writing import mapping_at, write_rows
from cellarbor._io.matrix import Matrix, rows_read_at_once, split_rows

# A sparse row is taken to be as long as this many values, in judging whether workers are worth it.
_SPARSE_ROW = 64


@dataclass(frozen=True)
class MatrixWriter:
    row_major: Callable[[Matrix], Matrix] = lambda matrix: matrix
    spreading: ParallelWriter | None = None

    def write(self, root: Any, element: str, matrix: Matrix, at_once: int | None = None) -> None:
        """`at_once` is the rows in a read; by default as few as a dense matrix would allow."""
        parents, _, name = element.rpartition("/")
        group, at_once = mapping_at(root, parents), at_once or rows_read_at_once(matrix.shape[1])
        if self.spreading and matrix.shape[0]:
            first = matrix.read(slice(0, 1))
            shape = (
                (matrix.shape[0], max(first.nnz, _SPARSE_ROW))
                if sp.issparse(first)
                else matrix.shape
            )
            if self.spreading.takes(group, shape, first.dtype):
                self.spreading.matrix(group, name, matrix, first, at_once)
                return
        blocks = split_rows(slice(0, matrix.shape[0]), at_once)
        write_rows(group, name, matrix.shape, map(matrix.read, blocks))
