"""Blockwise PCA: principal axes from the scatter matrices of blocks of cells."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.linalg.blas import dsyrk, ssyr, ssyrk

from cellarbor._numerics.compiling import compiled
from cellarbor._numerics.preprocessing.expression_rows import CSR, arrays_of

# For genes that fewer cells have, a sparse product beats BLAS.
_SHARE_OF_A_COMMON_GENE = 0.1


@compiled(f"{CSR}, f4[:, ::1], f4[:, ::1], f4[:, ::1]")
def _add_products(
    data: np.ndarray,
    genes: np.ndarray,
    pointers: np.ndarray,
    common: np.ndarray,
    lower: np.ndarray,
    with_common: np.ndarray,
) -> None:
    """Of the sparse genes with themselves and with the dense ones. A row's genes must be sorted.

    It goes gene by gene, so that the row of sums stays in the processor's nearest cache.
    """
    starts = np.zeros(len(lower) + 1, np.int64)
    for gene in genes:
        starts[gene + 1] += 1
    starts = np.cumsum(starts)
    free, entries, rows = (
        starts.copy(),
        np.empty(len(data), np.uint32),
        np.empty(len(data), np.uint32),
    )
    for row in range(len(pointers) - 1):
        for at in range(pointers[row], pointers[row + 1]):
            entries[free[genes[at]]], rows[free[genes[at]]] = at, row
            free[genes[at]] += 1
    for gene in range(len(lower)):
        for at in range(starts[gene], starts[gene + 1]):
            row, value = rows[at], data[entries[at]]
            for other in range(np.uint64(pointers[row]), np.uint64(entries[at] + 1)):
                lower[gene, np.uint64(genes[other])] += value * data[other]
            for column in range(common.shape[1]):
                with_common[gene, column] += value * common[row, column]


@dataclass(frozen=True)
class Scatter:
    """Of some cells, around their own mean."""

    count: int
    mean: np.ndarray
    upper: np.ndarray
    """The upper triangle of genes × genes, in Fortran order."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Scatter":
        """The values are overwritten. Centred, they need no more than single precision."""
        mean = values.mean(axis=0, dtype=float)
        values -= mean.astype(np.float32)
        return cls(len(values), mean, ssyrk(1, values.T))

    @classmethod
    def of_sparse(cls, values: sp.csr_matrix) -> "Scatter":
        """Only the common genes are made dense and centred: a rare one's mean is near zero."""
        n_cells, n_genes = values.shape
        mean = np.bincount(values.indices, values.data, n_genes) / n_cells
        is_common = values.getnnz(axis=0) > _SHARE_OF_A_COMMON_GENE * n_cells
        common, rare = values[:, is_common].toarray(), values.copy()
        common -= mean[is_common].astype(np.float32)
        rare.data[is_common[rare.indices]] = 0
        rare.eliminate_zeros()
        rare.sort_indices()
        whole = np.zeros((n_genes, n_genes), np.float32)
        with_common = np.zeros((n_genes, common.shape[1]), np.float32)
        _add_products(*arrays_of(rare), common, whole, with_common)
        with_common[is_common] = common.T @ common
        whole[:, is_common], whole[is_common] = with_common, with_common.T
        rare_mean = np.where(is_common, 0, mean)
        return cls(n_cells, mean, ssyr(-n_cells, rare_mean, a=whole.T, overwrite_a=True))


def pooled(scatters: Iterable[Scatter], n_genes: int) -> Scatter:
    """What lies within the parts, and what lies between their means."""
    upper, counts, means = np.zeros((n_genes, n_genes), order="F"), [], []
    for scatter in scatters:
        upper += scatter.upper
        counts.append(scatter.count)
        means.append(scatter.mean)
    mean = np.average(means, axis=0, weights=counts)
    between = (means - mean) * np.sqrt(counts)[:, None]
    return Scatter(sum(counts), mean, dsyrk(1, between.T, 1, upper, overwrite_c=True))


def principal_axes(scatter: Scatter, n_axes: int) -> np.ndarray:
    """Genes × axes, the widest first. The largest weight of each is positive."""
    wanted = len(scatter.mean) - n_axes, len(scatter.mean) - 1
    axes = scipy.linalg.eigh(scatter.upper, lower=False, subset_by_index=wanted)[1][:, ::-1]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(n_axes)])
