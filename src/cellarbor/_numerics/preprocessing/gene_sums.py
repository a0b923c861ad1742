"""Sums of sparse expression over groups of cells, and the marker scores that follow."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.compiling import compiled
from cellarbor._numerics.preprocessing.expression_rows import CSR, arrays_of
from cellarbor._numerics.preprocessing.thresholds import LEAST_EXPRESSION


def marker_scores(mean: np.ndarray, other: np.ndarray, is_scaled: bool) -> np.ndarray:
    """The difference in mean log expression, times the square of its share of their sum.

    By the difference alone, or by a t-test, genes that every cell expresses come first.
    """
    difference = mean - other
    return difference if is_scaled else difference**3 / np.maximum(mean + other, 1e-12) ** 2


def log2_fold_change(mean: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.log2((np.expm1(mean) + LEAST_EXPRESSION) / (np.expm1(other) + LEAST_EXPRESSION))


@compiled(f"{CSR}, i8[::1], b1, f8[:, :, ::1]")
def _add(
    data: np.ndarray,
    genes: np.ndarray,
    pointers: np.ndarray,
    groups: np.ndarray,
    squares: bool,
    sums: np.ndarray,
) -> None:
    """Group by group, so that one's sums stay in the processor's cache."""
    for row in np.argsort(groups, kind="mergesort"):
        group = np.uint64(groups[row])
        for at in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
            gene, value = np.uint64(genes[at]), np.float64(data[at])
            sums[group, gene, 0] += value
            sums[group, gene, 1] += value * value if squares else value > 0


class GeneSums:
    """Groups × genes of the sums of values, and of their squares or of how many there are."""

    def __init__(self, groups: np.ndarray, n_groups: int, n_genes: int) -> None:
        """Only the `groups` of the cells to come get room. Cells of group −1 are left out."""
        self._present, self._n_groups = np.unique(np.append(groups, -1)), n_groups
        self._sums = np.zeros((len(self._present), n_genes, 2))

    def add_with_squares(self, values: sp.csr_matrix, groups: np.ndarray) -> None:
        _add(*arrays_of(values), np.searchsorted(self._present, groups), True, self._sums)

    def add_with_counts(self, values: sp.csr_matrix, groups: np.ndarray) -> None:
        _add(*arrays_of(values), np.searchsorted(self._present, groups), False, self._sums)

    def matrices(self) -> Iterator[sp.csr_matrix]:
        rows = np.searchsorted(self._present[1:], np.arange(self._n_groups + 1))
        for sums in np.moveaxis(self._sums[1:], 2, 0):
            found = sp.csr_matrix(sums)
            content = found.data, found.indices, found.indptr[rows]
            yield sp.csr_matrix(content, (self._n_groups, sums.shape[1]))
