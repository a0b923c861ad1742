"""Genes that a query did not measure: telling padded zeros from true ones, and imputing them."""

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.mapping.thresholds import (
    FILLING_ROUNDS,
    LEAST_PADDED_SHARE,
    PREDICTED_SHARE,
    PREDICTION_RIDGE,
    SURE_DETECTIONS,
)


def filling(lost_axes: np.ndarray) -> np.ndarray:
    """Components × components: adds what the lost genes would have given, as in iterative PCA."""
    lost = lost_axes.astype(float)
    powers = (np.linalg.matrix_power(lost.T @ lost, n) for n in range(FILLING_ROUNDS + 1))
    return np.sum(list(powers), axis=0)


def expected_detections(
    values: sp.csr_matrix,
    means: np.ndarray,
    axes: np.ndarray,
    variances: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """In how many of these cells each gene should show, and whether that is to be relied on.

    A sorted sample truly lacks the markers of other types. So the reference's mean of a gene counts
    only as far as the genes that the cells do have predict it, through the reference's axes
    and the `variances` along them. All are of values that were scaled by `weights`.
    """
    own = np.asarray(values.mean(axis=0, dtype=float))[0]
    seen = axes[own > 0]
    normal = seen.T @ seen + PREDICTION_RIDGE * np.diag(variances.max() / variances)
    place = np.linalg.solve(normal, seen.T @ (own - means)[own > 0])
    predicted = np.clip(means + axes @ place, 0, means)
    expected = (
        values.shape[0] * predicted / weights / (values.data / weights[values.indices]).mean()
    )
    return expected, (expected > SURE_DETECTIONS) & (predicted > PREDICTED_SHARE * means)


def padded(
    is_silent: np.ndarray, expected: np.ndarray, is_telling: np.ndarray, least_share: float
) -> np.ndarray:
    """Which silent genes are more probably padded than not; none unless `least_share` are.

    The telling genes show what share is padded. With that as the prior, Poisson's law judges the
    weak ones.
    """
    share = (is_silent & is_telling).sum() / (is_telling.sum() + 1)
    if share <= least_share:
        return np.zeros_like(is_silent)
    is_likely = (share > LEAST_PADDED_SHARE) & (expected >= np.log((1 - share) / share))
    return is_silent & (is_telling | is_likely)
