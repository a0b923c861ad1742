"""Sparse matrices in the work folder, read by rows."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.parts import Parts, read_sparse
from cellarbor._io.blocks import row_blocks
from cellarbor._io.matrix import ReadByWorkers, rows_read_at_once, stack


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
