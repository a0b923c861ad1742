"""Local PCA: some cells in their own principal axes, and which of those stand above noise."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from cellarbor._numerics.clustering.thresholds import EDGE_MARGIN


@dataclass(frozen=True)
class LocalPCA:
    coordinates: np.ndarray
    """The widest axis first."""
    noise: float
    """The variance along an axis that holds nothing."""
    n_above_noise: int

    def has_outliers(self, count: int) -> bool:
        """Whether this many cells lie farther out than noise alone would put one."""
        n_cells, width = self.coordinates.shape
        squared = (self.coordinates**2).sum(axis=1) / self.noise
        return bool(np.count_nonzero(squared > chdtri(width, 1 / n_cells)) >= count)


def local_pca(points: np.ndarray) -> LocalPCA:
    """Most axes are taken to be noise, whose variances end at the Marchenko–Pastur edge."""
    centred = points - points.mean(axis=0, dtype=float)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(points))
    ratio = points.shape[1] / len(points)
    middle = np.median(variances[-min(points.shape[1], len(points) - 1) :])
    # The median of that law lies below its mean, by about a third of the ratio.
    noise = max(middle / (1 - min(ratio, 1 / ratio) / 3) / max(ratio, 1), 1e-30)
    edge = EDGE_MARGIN * noise * (1 + np.sqrt(ratio)) ** 2
    return LocalPCA(centred @ axes[:, ::-1], noise, int(np.count_nonzero(variances > edge)))
