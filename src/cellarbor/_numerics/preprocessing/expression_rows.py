"""Compiled loops over sparse rows of expression: totals, normalising and choosing genes."""

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.compiling import compiled, for_a_loop
from cellarbor._numerics.diffusion.graph import with_values

CSR = "f4[::1], i4[::1], i8[::1]"
"""The signature of `arrays_of`."""
_COLUMNS_AT_ONCE = 64


def arrays_of(matrix: sp.csr_matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        for_a_loop(matrix.data, np.float32),
        for_a_loop(matrix.indices, np.int32),
        for_a_loop(matrix.indptr, np.int64),
    )


@compiled(f"{CSR}, f8[::1]", reorders_sums=True)
def _add_up(data: np.ndarray, _: np.ndarray, pointers: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(totals)):
        total = 0.0
        for at in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            total += abs(data[at])
        totals[row] = total


def row_totals(matrix: sp.csr_matrix) -> np.ndarray:
    """Each row's sum of absolute values."""
    _add_up(*arrays_of(matrix), totals := np.empty(matrix.shape[0]))
    return totals


def least_values(matrix: sp.csr_matrix) -> np.ndarray:
    """Each row's least stored value, or inf."""
    least, filled = np.full(matrix.shape[0], np.inf), np.flatnonzero(np.diff(matrix.indptr))
    least[filled] = np.minimum.reduceat(matrix.data[: matrix.nnz], matrix.indptr[filled])
    return least


@compiled(f"{CSR}, f4[::1], f4[::1]")
def _divide(
    data: np.ndarray, _: np.ndarray, pointers: np.ndarray, divisors: np.ndarray, found: np.ndarray
) -> None:
    for row in range(len(divisors)):
        divisor = divisors[row]
        for at in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            found[at] = data[at] / divisor


def divided(matrix: sp.csr_matrix, divisors: np.ndarray) -> sp.csr_matrix:
    """Each row by its own divisor."""
    values = np.empty(len(matrix.data), np.float32)
    _divide(*arrays_of(matrix), for_a_loop(divisors, np.float32), values)
    return with_values(matrix, values)


@compiled(f"{CSR}, i4[::1], {CSR}")
def _select(
    data: np.ndarray,
    genes: np.ndarray,
    pointers: np.ndarray,
    column_of_gene: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Every entry is written, and the next overwrites an unwanted one. That needs no branch."""
    count = np.uint64(0)
    for row in range(len(ends)):
        for at in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            column = column_of_gene[np.uint64(genes[at])]
            values[count], columns[count] = data[at], column
            count += np.uint64(column >= 0)
        ends[row] = count


def of_genes(matrix: sp.csr_matrix, genes: np.ndarray) -> sp.csr_matrix:
    """`matrix[:, genes]`, in one pass."""
    distinct, order = np.unique(genes, return_inverse=True)
    column_of_gene = np.full(matrix.shape[1], -1, np.int32)
    column_of_gene[distinct] = np.arange(len(distinct))
    values, columns = np.empty(matrix.nnz, np.float32), np.empty(matrix.nnz, np.int32)
    pointers = np.zeros(matrix.shape[0] + 1, np.int64)
    _select(*arrays_of(matrix), column_of_gene, values, columns, pointers[1:])
    content = values[: pointers[-1]], columns[: pointers[-1]], pointers
    found = sp.csr_matrix(content, (matrix.shape[0], len(distinct)), copy=True)
    return found if np.array_equal(distinct, genes) else found[:, order]


@compiled(f"{CSR}, f4[:, ::1], f4[:, ::1]")
def _multiply(
    data: np.ndarray, genes: np.ndarray, pointers: np.ndarray, axes: np.ndarray, found: np.ndarray
) -> None:
    """Of a width that is known when it is compiled, the sums stay in the processor's registers."""
    sums = np.empty(_COLUMNS_AT_ONCE, np.float32)
    for row in range(len(found)):
        for column in range(_COLUMNS_AT_ONCE):
            sums[column] = 0
        for at in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            gene, value = np.uint64(genes[at]), data[at]
            for column in range(_COLUMNS_AT_ONCE):
                sums[column] += value * axes[gene, column]
        for column in range(_COLUMNS_AT_ONCE):
            found[row, column] = sums[column]


def times(matrix: sp.csr_matrix, axes: np.ndarray) -> np.ndarray:
    """`matrix @ axes` in single precision, several times as fast as SciPy's."""
    assert matrix.shape[1] == len(axes)
    entries, found = arrays_of(matrix), np.empty((matrix.shape[0], axes.shape[1]), np.float32)
    some, sums = (np.zeros((n, _COLUMNS_AT_ONCE), np.float32) for n in matrix.shape[::-1])
    for start in range(0, axes.shape[1], _COLUMNS_AT_ONCE):
        width = min(_COLUMNS_AT_ONCE, axes.shape[1] - start)
        some[:, :width] = axes[:, start : start + width]
        _multiply(*entries, some, sums)
        found[:, start : start + width] = sums[:, :width]
    return found
