"""The `Matrix` interface for reading blocks of rows, with stacked and converted matrices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.blocks import block_rows_for

Block: TypeAlias = np.ndarray | sp.csr_matrix
Readers = list[Callable[[], Block]]

_VALUES_READ_AT_ONCE = 100_000_000
_VALUES_IN_A_LONG_READ = 2**23


class Matrix(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def read(self, rows: slice) -> Any:
        """These rows, as an array or in CSR form."""

    def defer(self, rows: slice) -> Callable[[], Any]:
        """A reader of these rows that a task can carry."""


class ReadByWorkers:
    def read(self, rows: slice) -> Any:
        raise NotImplementedError

    def defer(self, rows: slice) -> Callable[[], Any]:
        return partial(self.read, rows)


def rows_read_at_once(n_columns: int) -> int:
    """Bounds a block even if it is dense. It does not depend on how the matrix is stored."""
    return int(np.clip(_VALUES_READ_AT_ONCE // max(n_columns, 1), 256, 16_384))


def rows_of_a_long_read(n_columns: int) -> int:
    """For light work on a narrow matrix. Its chunks are long, and each read decodes whole ones."""
    return max(rows_read_at_once(n_columns), _VALUES_IN_A_LONG_READ // max(n_columns, 1))


def split_rows(rows: slice, size: int) -> list[slice]:
    return [slice(at, min(at + size, rows.stop)) for at in range(rows.start, rows.stop, size)]


def stack(blocks: Sequence[Block]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if any(sp.issparse(block) for block in blocks):
        return sp.vstack(list(map(sparse, blocks)), format="csr")
    return np.concatenate(blocks)


def sparse(block: Block) -> sp.csr_matrix:
    """SciPy has no sparse float16."""
    return sp.csr_matrix(block.astype(np.float32) if block.dtype == np.float16 else block)


def dense(block: Block) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.toarray()


def spans(positions: np.ndarray, size: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Cover sorted positions by short ranges; gives each with the offsets of its positions."""
    for group in np.split(positions, np.flatnonzero(np.diff(positions // size)) + 1):
        if len(group):
            yield slice(int(group[0]), int(group[-1]) + 1), group - group[0]


def read_spans(pieces: list[tuple[Callable, np.ndarray]]) -> sp.csr_matrix:
    """The rows that `spans` covered, from a reader of each span and the offsets in it."""
    return stack([canonical(read()[offsets]) for read, offsets in pieces])


def take(matrix: Matrix, positions: np.ndarray, size: int = 16_384) -> Any:
    """Rows at any positions, in the order asked for, in bounded memory."""
    if len(positions) == 0:
        return matrix.read(slice(0, 1))[:0]
    distinct, inverse = np.unique(positions, return_inverse=True)
    rows = stack([matrix.read(span)[offsets] for span, offsets in spans(distinct, size)])
    return rows if np.array_equal(distinct, positions) else rows[inverse]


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
    matrix: Matrix
    rows: slice

    def __call__(self) -> Any:
        return self.matrix.read(self.rows)

    def __reduce__(self) -> tuple:
        # Sliced only as the task leaves, so that the driver never holds a second whole copy.
        return partial, (stack, [self()])

    def __dask_tokenize__(self) -> tuple:
        return id(self.matrix), self.rows.start, self.rows.stop


@dataclass(frozen=True)
class StackedMatrix(ReadByWorkers):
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
    node_of_cell: Any
    """An array, or a handle on a stored one, which a task then reads for itself."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node_of_cell.shape[0], self.by_node.shape[1]

    def read(self, rows: slice | np.ndarray) -> Any:
        return _rows_of_nodes(self.by_node, self.node_of_cell[rows])

    def defer(self, rows: slice) -> Callable[[], Any]:
        if isinstance(self.by_node, HeldMatrix):
            return _HeldRows(self, rows)
        if not isinstance(self.node_of_cell, np.ndarray):
            return partial(self.read, rows)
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


def readers(matrix: Matrix, rows: slice) -> Readers:
    """A block of rows in pieces that are small enough to read at once."""
    return [matrix.defer(piece) for piece in split_rows(rows, rows_read_at_once(matrix.shape[1]))]


def long_readers(matrix: Matrix, rows: slice) -> Readers:
    return [matrix.defer(piece) for piece in split_rows(rows, rows_of_a_long_read(matrix.shape[1]))]


def with_labels(pieces: Readers, labels: np.ndarray) -> Iterator[tuple[Block, np.ndarray]]:
    """Each piece of a block, with the labels of its rows."""
    for read in pieces:
        piece = read()
        yield piece, labels[: piece.shape[0]]
        labels = labels[piece.shape[0] :]


def canonical(block: Block) -> sp.csr_matrix:
    """One form for CSR, CSC, dense, integer and float64 input, so that all give one result.

    It may be the block itself, and is not to be changed.
    """
    is_in_form = isinstance(block, sp.csr_matrix) and block.dtype == np.float32
    if is_in_form and block.has_canonical_format and (block.data != 0).all():  # type: ignore[union-attr]
        return block
    with np.errstate(over="ignore"):
        matrix = sp.csr_matrix(block.astype(np.float32))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True)
class Converted:
    matrix: Matrix
    convert: Callable[[Block], Block]
    n_columns: int | None = None
    """If the conversion changes them."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape[0], self.n_columns or self.matrix.shape[1]

    def read(self, rows: slice) -> Any:
        return self.convert(self.matrix.read(rows))

    def defer(self, rows: slice) -> Callable[[], Any]:
        return partial(_read_converted, self.matrix.defer(rows), self.convert)


@dataclass(frozen=True)
class Densified(Converted):
    convert: Callable[[Block], Block] = dense


def _read_converted(read: Callable[[], Block], convert: Callable[[Block], Block]) -> Block:
    return convert(read())
