"""A quick PCA of one sample's counts, and its kinds of cell by k-means."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import median_filter

from cellarbor._numerics.diffusion.graph import with_values
from cellarbor._numerics.kmeans import kmeans
from cellarbor._numerics.knn.brute_force import nearest_centre
from cellarbor._numerics.logarithms import log1p
from cellarbor._numerics.preprocessing.expression_rows import divided, of_genes, row_totals
from cellarbor._numerics.quality import thresholds

_CELLS_FITTED = 3000
_KMEANS_ROUNDS = 10


def gene_totals(counts: sp.csr_matrix) -> np.ndarray:
    return (counts.T @ np.ones(counts.shape[0], np.float32)).astype(float)


def some_of(n_rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(n_rows)[:most])


def _logged(counts: sp.csr_matrix, molecules: np.ndarray, depth: float) -> sp.csr_matrix:
    values = divided(counts, np.maximum(molecules, 1e-9) / depth)
    return with_values(values, log1p(values.data))


def _telling_genes(logged: sp.csr_matrix) -> np.ndarray:
    """Those that vary more than genes of like mean do, and the most abundant."""
    mean = gene_totals(logged) / logged.shape[0]
    variance = gene_totals(with_values(logged, logged.data**2)) / logged.shape[0] - mean**2
    seen = np.flatnonzero(mean)
    seen = seen[np.argsort(mean[seen], kind="stable")]
    trend = median_filter(variance[seen], max(51, len(seen) // 25), mode="nearest")
    excess = (variance[seen] - trend) / np.sqrt(np.abs(trend) + 1e-9)
    variable = seen[np.argsort(-excess, kind="stable")[: thresholds.VARIABLE_GENES]]
    return np.union1d(variable, seen[-thresholds.ABUNDANT_GENES :])


@dataclass(frozen=True)
class SamplePCA:
    genes: np.ndarray
    depth: float
    means: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, counts: sp.csr_matrix, rng: np.random.Generator) -> "SamplePCA":
        from sklearn.utils.extmath import randomized_svd  # late: reading a result needs none

        counts = counts[some_of(counts.shape[0], _CELLS_FITTED, rng)]
        molecules = row_totals(counts)
        logged = _logged(counts, molecules, depth := float(np.median(molecules)))
        values = of_genes(logged, genes := _telling_genes(logged)).toarray()
        values -= (means := values.mean(axis=0))
        weights = (np.einsum("ij,ij->j", values, values) / len(values) + 1e-6) ** -0.25
        values *= weights
        width, seed = min(thresholds.COMPONENTS, *values.shape), int(rng.integers(2**31))
        axes = randomized_svd(values, width, n_iter=2, random_state=seed)[2]
        return cls(genes, depth, means, np.ascontiguousarray((axes * weights).T, np.float32))

    def embed(self, chosen: sp.csr_matrix, molecules: np.ndarray) -> np.ndarray:
        """From the counts of `genes`, and each cell's molecules of all genes."""
        return _logged(chosen, molecules, self.depth) @ self.axes - self.means @ self.axes


def find_kinds(counts: sp.csr_matrix, n_kinds: int, rng: np.random.Generator) -> np.ndarray:
    """A number for each cell, without gaps. One type may be several kinds, which does no harm."""
    if n_kinds < 2:
        return np.zeros(counts.shape[0], int)
    pca = SamplePCA.fit(counts, rng)
    points = pca.embed(of_genes(counts, pca.genes), row_totals(counts))
    centres = kmeans(points, n_kinds, int(rng.integers(2**31)), _KMEANS_ROUNDS)
    return np.unique(nearest_centre(points, centres)[0], return_inverse=True)[1]
