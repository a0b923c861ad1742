"""Blockwise PCA: principal axes from the scatter matrices of blocks of cells."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.linalg.blas import dsyrk, ssyrk

from cellarbor._numerics.compiling import compiled
from cellarbor._numerics.preprocessing.expression_rows import CSR, arrays_of, of_genes, times
from cellarbor._numerics.preprocessing.gene_sums import GeneSums

# For genes that fewer cells have, a sparse product beats BLAS.
_SHARE_OF_A_COMMON_GENE = 0.1


@compiled(f"{CSR}, f4[:, ::1]")
def _add_products(
    data: np.ndarray, genes: np.ndarray, pointers: np.ndarray, lower: np.ndarray
) -> None:
    """Of each gene with those before it. A row's genes must be sorted.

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
        totals = GeneSums(everyone := np.zeros(n_cells, int), 1, n_genes)
        totals.add_with_counts(values, everyone)
        sums, seen = (matrix.toarray()[0] for matrix in totals.matrices())
        mean, is_common = sums / n_cells, seen > _SHARE_OF_A_COMMON_GENE * n_cells
        common, rare = np.flatnonzero(is_common), np.flatnonzero(~is_common)
        centred = of_genes(values, common).toarray()
        centred -= mean[common].astype(np.float32)
        sparse = of_genes(values, rare).sorted_indices()
        among_rare = np.zeros((len(rare),) * 2, np.float32)
        _add_products(*arrays_of(sparse), among_rare)
        weighted_mean = np.sqrt(n_cells, dtype="f") * mean[rare].astype("f")
        among_rare -= np.outer(weighted_mean, weighted_mean)
        across = times(sparse.T.tocsr(), centred)
        whole = np.block([[centred.T @ centred, across.T], [across, among_rare]])
        place = np.argsort(np.concatenate([common, rare]))
        return cls(n_cells, mean, whole.take(place, axis=0).take(place, axis=1).T)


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
