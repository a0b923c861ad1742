"""Sparse matrices in the work folder, read and shuffled by rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.parts import Arrays, Parts, read_sparse
from cellarbor._engine.shuffle import Bucket
from cellarbor._io.blocks import row_blocks
from cellarbor._io.matrix import (
    Block,
    ReadByWorkers,
    Readers,
    rows_read_at_once,
    stack,
    with_labels,
)

ROWS = ("data", "indices", "lengths")
"""The names that `scatter_rows` gives to a shuffle."""


@dataclass(frozen=True)
class SparseRows(ReadByWorkers):
    """A sparse matrix in the work folder, one part for each block of rows."""

    parts: Parts
    name: str
    shape: tuple[int, ...]

    @property
    def block_rows(self) -> int:
        return row_blocks(self.shape[0])[0].stop

    def columns(self, block: int) -> np.ndarray:
        """Of each entry in a block."""
        return self.parts.read(block, [name := f"{self.name}_indices"])[name]

    def read(self, rows: slice) -> sp.csr_matrix:
        size, pieces = self.block_rows, []
        for part in range(rows.start // size, (rows.stop - 1) // size + 1):
            block = read_sparse(self.parts, part, self.name)
            low, high = max(rows.start - part * size, 0), min(rows.stop - part * size, size)
            pieces.append(block if high - low == block.shape[0] else block[low:high])
        return stack(pieces)


@dataclass(frozen=True)
class TransposedRows(ReadByWorkers):
    """A CSC matrix regrouped in the work folder: a part holds some columns, by blocks of rows."""

    parts: Parts
    shape: tuple[int, ...]

    def read(self, rows: slice) -> sp.csr_matrix:
        size = rows_read_at_once(self.shape[1])
        numbers = range(rows.start // size, (rows.stop - 1) // size + 1)
        blocks = [
            sp.hstack([read_sparse(self.parts, p, str(n)) for p in range(len(self.parts))], "csr")
            for n in numbers
        ]
        return stack(blocks)[rows.start - numbers[0] * size : rows.stop - numbers[0] * size]


def scatter_rows(
    pieces: Readers, bucket_of_row: np.ndarray, convert: Callable[[Block], sp.csr_matrix]
) -> Arrays:
    """`scatter` for the converted rows of a matrix. Those of bucket −1 are left out."""
    by_bucket: dict[object, list[sp.csr_matrix]] = {}
    for piece, own in with_labels(pieces, bucket_of_row):
        order = np.argsort(own, kind="stable")[np.count_nonzero(own < 0) :]
        rows = convert(piece[order])
        by_bucket.setdefault("empty", [rows[:0]])
        buckets, starts = np.unique(own[order], return_index=True)
        for bucket, ends in zip(buckets.tolist(), pairwise([*starts, len(order)]), strict=True):
            by_bucket.setdefault(bucket, []).append(rows[slice(*ends)])
    found: Arrays = {}
    for name in list(by_bucket):
        rows = stack(by_bucket.pop(name))
        columns = rows.indices.astype(np.min_scalar_type(rows.shape[1]))
        arrays = rows.data, columns, np.diff(rows.indptr)
        found |= {f"{part}_{name}": values for part, values in zip(ROWS, arrays, strict=True)}
    return found


def gather_rows(bucket: Bucket, n_columns: int) -> sp.csr_matrix:
    """In the order that they had in the matrix."""
    data, columns, lengths = bucket.gather(ROWS)
    return sp.csr_matrix((data, columns, np.append(0, lengths.cumsum())), (len(lengths), n_columns))
