"""Rows out of a matrix that is stored by columns, or as text."""

import xxhash

from cellarbor._engine.context import Context
from cellarbor._engine.market_rows import parsed
from cellarbor._engine.parts import Arrays, pack_sparse
from cellarbor._engine.sparse_rows import TransposedRows
from cellarbor._engine.stage import Stage, Step
from cellarbor._io.anndata.file_matrix import FileMatrix
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import fingerprint
from cellarbor._io.formats.matrix_market import MarketMatrix
from cellarbor._io.matrix import Densified, Matrix, StackedMatrix, rows_read_at_once

ROWS = Step("rows", 1, lambda size: size.reading_bytes)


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
