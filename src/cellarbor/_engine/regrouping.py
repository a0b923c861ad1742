"""Rows out of a matrix that is stored by columns, or as Matrix Market text."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import xxhash

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, pack_sparse
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.sparse_rows import TransposedRows
from cellarbor._engine.stage import Stage, Step
from cellarbor._io.anndata.file_matrix import FileMatrix
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import fingerprint
from cellarbor._io.formats import matrix_market
from cellarbor._io.formats.matrix_market import MarketMatrix, rows_of_entries
from cellarbor._io.matrix import Densified, Matrix, ReadByWorkers, StackedMatrix, rows_read_at_once

ROWS = Step("rows", 1, lambda size: size.reading_bytes)
ENTRIES = Step("entries", 1, lambda size: size.reading_bytes)
_COLUMNS = {"cells": np.int32, "genes": np.int32, "values": np.float32}
_BYTES_HASHED_AT_ONCE = 2**24


@dataclass(frozen=True)
class EntryRows(ReadByWorkers):
    """Cell Ranger sorts the entries by cell, so that a range of rows needs few of the blocks."""

    columns: tuple[RowArray, RowArray, RowArray]
    cell_ranges: np.ndarray
    """The first and the last cell in each block."""
    shape: tuple[int, ...]

    def read(self, rows: slice) -> sp.csr_matrix:
        (first, last), (cells, genes, values) = self.cell_ranges.T, self.columns
        needed = np.flatnonzero((first < rows.stop) & (last >= rows.start)).tolist()
        blocks = ((cells.read_block(b), genes.read_block(b), values.read_block(b)) for b in needed)
        return rows_of_entries(blocks, rows, self.shape[1])


def _content_key(matrix: MarketMatrix) -> str:
    digest = xxhash.xxh3_128()
    with matrix.path.open("rb") as file:
        while piece := file.read(_BYTES_HASHED_AT_ONCE):
            digest.update(piece)
    return digest.hexdigest()


def _store(matrix: MarketMatrix, arrays: list[RowArray]) -> Arrays:
    ranges = []
    for block, entries in enumerate(matrix.entries()):
        for array, values in zip(arrays, entries, strict=True):
            array.write_block(block, values)
        ranges.append((entries[0].min(), entries[0].max()))
    return {"cell_ranges": np.array(ranges, np.int64).reshape(-1, 2)}


def parsed(context: Context, matrix: MarketMatrix) -> Matrix:
    size = matrix_market.ENTRIES_AT_ONCE

    def build(stage: Stage) -> dict:
        layouts = {name: RowLayout((matrix.non_zeros,), t, size) for name, t in _COLUMNS.items()}
        arrays = [stage.create(name, layout) for name, layout in layouts.items()]
        stage.compute_whole("parsing", _store, matrix, arrays)
        return {}

    [content] = context.map("reading the matrix", _content_key, [(matrix,)])
    reading = [*matrix.shape, matrix.has_cells_in_rows]
    stage = context.stage(ENTRIES, {"matrix": content, "as": reading, "block": size}, build)
    cells, genes, values = map(stage.rows, _COLUMNS)
    ranges = stage.parts("parsing").read(0)["cell_ranges"]
    return EntryRows((cells, genes, values), ranges, matrix.shape)


def _columns_key(matrix: FileMatrix, columns: slice) -> str:
    block, digest = matrix.read_columns(columns), xxhash.xxh3_128()
    for array in (block.data, block.indices, block.indptr):
        digest.update(array.data)
    return digest.hexdigest()


def _regroup(matrix: FileMatrix, columns: slice) -> Arrays:
    block = matrix.read_columns(columns)
    arrays: Arrays = {}
    for number, rows in enumerate(row_blocks(block.shape[0], rows_read_at_once(matrix.shape[1]))):
        arrays |= pack_sparse(block[rows], str(number))
    return arrays


def row_major(context: Context, matrix: Matrix) -> Matrix:
    """A CSC matrix on disk has no cheap rows, so a large one is regrouped once."""
    if isinstance(matrix, StackedMatrix):
        return StackedMatrix(tuple(row_major(context, p) for p in matrix.pieces), matrix.columns)
    if isinstance(matrix, Densified):
        return Densified(row_major(context, matrix.matrix))
    if isinstance(matrix, MarketMatrix):
        return parsed(context, matrix)
    if not isinstance(matrix, FileMatrix) or matrix.layout != "csc_matrix":
        return matrix
    tasks = [(matrix, columns) for columns in matrix.column_blocks()]
    if len(tasks) == 1 and matrix.shape[0] <= 8 * rows_read_at_once(matrix.shape[1]):
        return matrix

    def build(stage: Stage) -> dict:
        stage.compute_parts("regrouping", _regroup, tasks)
        return {}

    content = context.map("reading columns", _columns_key, tasks)
    stage = context.stage(ROWS, {"matrix": fingerprint([matrix.shape, content])}, build)
    return TransposedRows(stage.parts("regrouping"), matrix.shape)
