"""Matrices that are read by rows, wherever they lie: in a file, in memory, in the work folder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor.errors import InputError
from cellarbor.store.containers import check_chunks, is_group, opened
from cellarbor.store.parts import Parts, read_sparse
from cellarbor.store.rows import block_rows_for, row_blocks

Block: TypeAlias = np.ndarray | sp.csr_matrix

_VALUES_READ_AT_ONCE = 100_000_000
_NON_ZEROS_SCANNED_AT_ONCE = 2**24


class Matrix(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def read(self, rows: slice) -> Any:
        """These rows, as an array or in CSR form."""

    def defer(self, rows: slice) -> Callable[[], Any]:
        """A reader of these rows that a task can carry."""


class _ReadByWorkers:
    def read(self, rows: slice) -> Any:
        raise NotImplementedError

    def defer(self, rows: slice) -> Callable[[], Any]:
        return partial(self.read, rows)


def rows_read_at_once(n_columns: int) -> int:
    """Bounds a block even if it is dense. It does not depend on how the matrix is stored."""
    return int(np.clip(_VALUES_READ_AT_ONCE // max(n_columns, 1), 256, 16_384))


def split_rows(rows: slice, size: int) -> list[slice]:
    return [slice(at, min(at + size, rows.stop)) for at in range(rows.start, rows.stop, size)]


def stack(blocks: Sequence[Block]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if any(sp.issparse(block) for block in blocks):
        return sp.vstack([sp.csr_matrix(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def dense(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def spans(positions: np.ndarray, size: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Cover sorted positions by short ranges; gives each with the offsets of its positions."""
    for group in np.split(positions, np.flatnonzero(np.diff(positions // size)) + 1):
        if len(group):
            yield slice(int(group[0]), int(group[-1]) + 1), group - group[0]


def take(matrix: Matrix, positions: np.ndarray, size: int = 16_384) -> Any:
    """Rows at any positions, in the order asked for, in bounded memory."""
    if len(positions) == 0:
        return matrix.read(slice(0, 1))[:0]
    distinct, inverse = np.unique(positions, return_inverse=True)
    rows = stack([matrix.read(span)[offsets] for span, offsets in spans(distinct, size)])
    return rows if np.array_equal(distinct, positions) else rows[inverse]


@dataclass(frozen=True)
class FileMatrix(_ReadByWorkers):
    """An element of an h5ad file or a zarr store. Each read opens the file anew."""

    path: Path
    key: str
    shape: tuple[int, ...]
    layout: str
    non_zeros: int

    @classmethod
    def open(cls, path: Path, key: str) -> "FileMatrix":
        with opened(path) as root:
            element = root[key]
            layout = element.attrs.get("encoding-type", "array")
            if not is_group(element):
                if element.ndim != 2 or element.dtype.kind not in "biuf":
                    raise InputError(f"{key} in {path} is not a matrix of real numbers")
                return cls(path, key, tuple(element.shape), "array", int(element.size))
            if layout == "dataframe":
                n_rows = element[element.attrs["_index"]].shape[0]
                return cls(path, key, (n_rows, len(element.attrs["column-order"])), layout, 0)
            if layout not in ("csr_matrix", "csc_matrix"):
                raise InputError(f"{key} in {path} is not a matrix, but {layout}")
            shape = tuple(int(size) for size in element.attrs["shape"])
            matrix = cls(path, key, shape, layout, int(element["data"].shape[0]))
            matrix._check_pointers(element["indptr"][:], element["indices"].shape[0])
            return matrix

    def read(self, rows: slice) -> Any:
        if self.layout == "csc_matrix":
            pieces = [self.read_columns(columns)[rows] for columns in self.column_blocks()]
            return sp.hstack(pieces, format="csr")
        with opened(self.path) as root:
            element = root[self.key]
            if self.layout == "array":
                return np.asarray(element[rows])
            if self.layout == "dataframe":
                return np.column_stack([element[c][rows] for c in element.attrs["column-order"]])
            return self._compressed(element, rows, self.shape[1])

    def read_columns(self, columns: slice) -> sp.csr_matrix:
        with opened(self.path) as root:
            return self._compressed(root[self.key], columns, self.shape[0]).T.tocsr()

    def column_blocks(self) -> list[slice]:
        with opened(self.path) as root:
            bucket = root[self.key]["indptr"][:-1] // _NON_ZEROS_SCANNED_AT_ONCE
        edges = [0, *(np.flatnonzero(np.diff(bucket)) + 1).tolist(), self.shape[1]]
        return [slice(*edges[i : i + 2]) for i in range(len(edges) - 1)]

    def _compressed(self, element: Any, major: slice, width: int) -> sp.csr_matrix:
        pointers = element["indptr"][major.start : major.stop + 1].astype(np.int64)
        entries = slice(int(pointers[0]), int(pointers[-1]))
        check_chunks(element["data"], entries)
        indices = element["indices"][entries]
        if len(indices) and not 0 <= indices.min() <= indices.max() < width:
            raise InputError(f"{self.key} in {self.path} is damaged: an index is out of range")
        data = element["data"][entries]
        data = data.astype(np.float32) if data.dtype == np.float16 else data
        return sp.csr_matrix((data, indices, pointers - pointers[0]), (len(pointers) - 1, width))

    def _check_pointers(self, pointers: np.ndarray, n_indices: int) -> None:
        n_major = self.shape[self.layout == "csc_matrix"]
        ends_fit = pointers[0] == 0 and int(pointers[-1]) == self.non_zeros == n_indices
        if len(pointers) != n_major + 1 or not ends_fit or (pointers[1:] < pointers[:-1]).any():
            raise InputError(
                f"{self.key} in {self.path} is damaged: its indptr does not run from 0 to its "
                f"{self.non_zeros:,} values. A 32-bit indptr overflows past 2³¹ non-zeros; "
                "write the file again with 64-bit indices"
            )


class HeldMatrix:
    """A matrix of an AnnData in this process. A task is sent only its own rows."""

    def __init__(self, values: Any) -> None:
        if isinstance(values, pd.DataFrame):
            values = values.to_numpy()
        if len(values.shape) != 2 or values.dtype.kind not in "biuf":
            raise InputError(
                f"expected a matrix of real numbers, not {values.dtype} {values.shape}"
            )
        self.values = sp.csr_matrix(values) if sp.issparse(values) else values
        self.shape = tuple(int(size) for size in values.shape)

    def read(self, rows: slice) -> Any:
        block = self.values[rows]
        if hasattr(block, "compute"):
            block = block.compute(scheduler="synchronous")
        return sp.csr_matrix(block) if sp.issparse(block) else np.asarray(block)

    def defer(self, rows: slice) -> Callable[[], Any]:
        return _HeldRows(self, rows)


@dataclass(frozen=True)
class _HeldRows:
    matrix: HeldMatrix
    rows: slice

    def __call__(self) -> Any:
        return self.matrix.read(self.rows)

    def __reduce__(self) -> tuple:
        # Sliced only as the task leaves, so that the driver never holds a second whole copy.
        return partial, (stack, [self()])

    def __dask_tokenize__(self) -> tuple:
        return id(self.matrix), self.rows.start, self.rows.stop


@dataclass(frozen=True)
class SparseRows(_ReadByWorkers):
    """A sparse matrix in the work folder, one part for each block of rows."""

    parts: Parts
    name: str
    shape: tuple[int, ...]

    @property
    def block_rows(self) -> int:
        return row_blocks(self.shape[0])[0].stop

    def read(self, rows: slice) -> sp.csr_matrix:
        size, pieces = self.block_rows, []
        for part in range(rows.start // size, (rows.stop - 1) // size + 1):
            block = read_sparse(self.parts, part, self.name)
            low, high = max(rows.start - part * size, 0), min(rows.stop - part * size, size)
            pieces.append(block if high - low == block.shape[0] else block[low:high])
        return stack(pieces)


@dataclass(frozen=True)
class TransposedRows(_ReadByWorkers):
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


@dataclass(frozen=True)
class StackedMatrix(_ReadByWorkers):
    """The matrices of several files one below the other, each reduced to the shared columns."""

    pieces: tuple[Matrix, ...]
    columns: tuple[np.ndarray | None, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        width = self.pieces[0].shape[1] if self.columns[0] is None else len(self.columns[0])
        return sum(piece.shape[0] for piece in self.pieces), width

    def read(self, rows: slice) -> Any:
        return self.defer(rows)()

    def defer(self, rows: slice) -> Callable[[], Any]:
        readers, start = [], 0
        for piece, columns in zip(self.pieces, self.columns, strict=True):
            low, high = max(rows.start - start, 0), min(rows.stop - start, piece.shape[0])
            if low < high:
                readers.append((piece.defer(slice(low, high)), columns))
            start += piece.shape[0]
        return partial(_read_stacked, readers)


def _read_stacked(readers: list[tuple[Callable[[], Any], np.ndarray | None]]) -> Any:
    return stack([read() if columns is None else read()[:, columns] for read, columns in readers])


@dataclass(frozen=True)
class CellRows:
    """Rows stored for each node of the graph, seen for each cell; node −1 gives NaN or nothing."""

    by_node: Any
    node_of_cell: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.node_of_cell), self.by_node.shape[1]

    def read(self, rows: slice) -> Any:
        return self.defer(rows)()

    def defer(self, rows: slice) -> Callable[[], Any]:
        return partial(_rows_of_nodes, self.by_node, self.node_of_cell[rows])


def _rows_of_nodes(by_node: Any, nodes: np.ndarray) -> Any:
    included = nodes >= 0
    rows = take(by_node, nodes[included], block_rows_for(by_node.shape[0]))
    if included.all():
        return rows
    if sp.issparse(rows):
        pointers = rows.indptr[np.concatenate([[0], np.cumsum(included)])]
        return sp.csr_matrix((rows.data, rows.indices, pointers), (len(nodes), rows.shape[1]))
    filled = np.full((len(nodes), rows.shape[1]), np.nan, rows.dtype)
    filled[included] = rows
    return filled
