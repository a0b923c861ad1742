"""The first pass over a matrix: refuse what is broken, and fingerprint what is there.

It runs every time, as only the content can tell whether stored work still belongs to the input.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
import xxhash

from cellarbor.diffusion.graph import row_of_entry
from cellarbor.errors import InputError
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage, fingerprint
from cellarbor.store.dataset import Dataset
from cellarbor.store.matrix import (
    Block,
    FileMatrix,
    Matrix,
    StackedMatrix,
    TransposedRows,
    rows_read_at_once,
    split_rows,
)
from cellarbor.store.parts import Arrays, pack_sparse
from cellarbor.store.rows import row_blocks

Readers = list[Callable[[], Block]]

# Squares of larger values, summed over a row, would overflow float32.
LARGEST_VALUE = 1e15


@dataclass(frozen=True)
class Survey:
    key: str
    depth: np.ndarray
    """Each row's sum of absolute values."""
    least: float
    greatest: float
    all_integers: bool


def readers(matrix: Matrix, rows: slice) -> Readers:
    """A block of rows in pieces that are small enough to read at once."""
    return [matrix.defer(piece) for piece in split_rows(rows, rows_read_at_once(matrix.shape[1]))]


def canonical(block: Block) -> sp.csr_matrix:
    """One form for CSR, CSC, dense, integer and float64 input, so that all give one result."""
    with np.errstate(over="ignore"):
        matrix = sp.csr_matrix(block.astype(np.float32))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _survey_block(pieces: Readers, keep_dense: bool) -> dict[str, Any]:
    digest, depths, bad_rows = xxhash.xxh3_128(), [], []
    least, greatest, all_integers, n_bad = 0.0, 0.0, True, 0
    for read in pieces:
        block = read()
        with np.errstate(over="ignore", invalid="ignore"):
            if keep_dense and isinstance(block, np.ndarray):
                values = np.ascontiguousarray(block, np.float32)
                depth = np.abs(values).sum(axis=1, dtype=float)
            else:
                block = canonical(block)
                values = block.data
                depth = np.bincount(row_of_entry(block), np.abs(values), block.shape[0])
                digest.update(np.diff(block.indptr).astype(np.int32).data)
                digest.update(block.indices.astype(np.int32, copy=False).data)
            n_bad += int(values.size - np.count_nonzero(np.isfinite(values)))
            all_integers = all_integers and bool((values == np.rint(values)).all())
        digest.update(values.data)
        least = min(least, float(values.min(initial=0)))
        greatest = max(greatest, float(values.max(initial=0)))
        bad_rows.append(~np.isfinite(depth))
        depths.append(depth.astype(np.float32))
    bad = np.flatnonzero(np.concatenate(bad_rows))
    return {
        "key": digest.hexdigest(),
        "depth": np.concatenate(depths),
        "range": (least, greatest),
        "all_integers": all_integers,
        "bad": (n_bad, len(bad), bad[:1]),
    }


def survey(context: Context, dataset: Dataset, key: str, matrix: Matrix) -> Survey:
    blocks = row_blocks(matrix.shape[0])
    tasks = [(readers(matrix, rows), key.startswith("obsm/")) for rows in blocks]
    with context.timed("input"):
        found = context.map(f"reading {key}", _survey_block, tasks)
    broken = [(rows, f["bad"]) for rows, f in zip(blocks, found, strict=True) if f["bad"][0]]
    if broken:
        first = broken[0][0].start + int(broken[0][1][2][0])
        raise InputError(
            f"{key} holds {sum(bad[0] for _, bad in broken):,} NaN or infinite values in "
            f"{sum(bad[1] for _, bad in broken):,} cells; the first is cell {first} "
            f"({dataset.obs_names()[first]!r}). Remove or impute them"
        )
    least, greatest = min(f["range"][0] for f in found), max(f["range"][1] for f in found)
    if max(-least, greatest) > LARGEST_VALUE:
        raise InputError(f"{key} holds values beyond ±{LARGEST_VALUE:g}; rescale it")
    return Survey(
        key=fingerprint([matrix.shape, *(f["key"] for f in found)]),
        depth=np.concatenate([f["depth"] for f in found]),
        least=least,
        greatest=greatest,
        all_integers=all(f["all_integers"] for f in found),
    )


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
    if not isinstance(matrix, FileMatrix) or matrix.layout != "csc_matrix":
        return matrix
    tasks = [(matrix, columns) for columns in matrix.column_blocks()]
    if len(tasks) == 1 and matrix.shape[0] <= 8 * rows_read_at_once(matrix.shape[1]):
        return matrix

    def build(stage: Stage) -> dict:
        stage.compute_parts("regrouping", _regroup, tasks)
        return {}

    content = context.map("reading columns", _columns_key, tasks)
    stage = context.stage("rows", {"matrix": fingerprint([matrix.shape, content])}, build)
    return TransposedRows(stage.parts("regrouping"), matrix.shape)
