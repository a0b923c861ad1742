"""Whether batches differ at all. If they do not, a correction could only add noise."""

import numpy as np

from cellarbor._numerics.batches.thresholds import LEAST_EXCESS, LEAST_VARIANCE_RATIO
from cellarbor._numerics.kmeans import indicator


def _is_excessive(chi_squared: float, freedom: int) -> bool:
    return freedom > 0 and chi_squared > freedom + LEAST_EXCESS * np.sqrt(2 * freedom)


def _means_differ(points: np.ndarray, batch: np.ndarray) -> bool:
    """Pillai's trace."""
    sizes, centred = np.bincount(batch), points - points.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred / (len(points) - 1))
    real = variances > 1e-10 * variances.max()
    sums = indicator(batch, len(sizes)).T @ centred @ axes[:, real]
    trace = (sums**2 / variances[real] / sizes[:, None]).sum()
    return _is_excessive(trace, (len(sizes) - 1) * int(real.sum()))


def _mixes_differ(cluster: np.ndarray, batch: np.ndarray) -> bool:
    """Pearson's test of the table of clusters by batches."""
    table = np.zeros((cluster.max() + 1, batch.max() + 1))
    np.add.at(table, (cluster, batch), 1)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(batch)
    pearson = ((table - expected) ** 2 / expected).sum()
    return _is_excessive(pearson, int(cluster.max()) * int(batch.max()))


def batches_differ(points: np.ndarray, cluster: np.ndarray, batch: np.ndarray) -> bool:
    """In their means, or in how their cells fall into clusters of the uncorrected points."""
    cluster, batch = (np.unique(codes, return_inverse=True)[1] for codes in (cluster, batch))
    return _means_differ(points, batch) or _mixes_differ(cluster, batch)


def gene_means_differ(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> bool:
    """From each batch's cells and sums by gene, and each gene's sum of squares over all cells."""
    of_mean = sums.sum(axis=0) ** 2 / counts.sum()
    between, total = (sums**2 / counts[:, None]).sum(axis=0) - of_mean, squares - of_mean
    shares = between[total > 0] / total[total > 0]
    by_chance = len(shares) * (len(counts) - 1) / (counts.sum() - 1)
    return len(counts) > 1 and bool(shares.sum() > LEAST_VARIANCE_RATIO * by_chance)
