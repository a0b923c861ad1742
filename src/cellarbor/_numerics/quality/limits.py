"""Limits on mitochondrial share and on molecules, from medians and their absolute deviations."""

import numpy as np

from cellarbor._numerics.quality import thresholds

_MAD_TO_DEVIATION = 1.4826


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights + 1e-9, method="inverted_cdf"))


def mito_limit(share: np.ndarray, others: np.ndarray) -> float:
    """Cells weigh by their other molecules, so that even a majority of dying ones moves little."""
    median = _median(share, others)
    spread = _MAD_TO_DEVIATION * _median(np.abs(share - median), others)
    limit = max(median + thresholds.DEVIATIONS * spread, thresholds.MITO_FOLD * median)
    return float(np.clip(limit, thresholds.LOWEST_MITO_LIMIT, thresholds.HIGHEST_MITO_LIMIT))


def mito_limit_of_kind(
    share: np.ndarray, others: np.ndarray, usual: float, of_sample: float
) -> float:
    """A healthy kind may be allowed more than its sample. A kind of dying cells is not."""
    if len(share) < thresholds.FEWEST_CELLS_FOR_A_LIMIT:
        return of_sample
    median = _median(share, others)
    is_intact = np.median(others) >= thresholds.INTACT * usual
    if median < (thresholds.DYING_MITO_SHARE if is_intact else thresholds.HEALTHY_MITO_SHARE):
        return min(max(thresholds.MITO_FOLD * median, of_sample), thresholds.HIGHEST_MITO_LIMIT)
    return min(of_sample, thresholds.DYING_MITO_SHARE)


def is_above(share: np.ndarray, molecules: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    """By more than the chance of drawing so few molecules explains."""
    error = np.sqrt(limit * (1 - limit) / np.maximum(molecules, 1))
    return share > limit + thresholds.STANDARD_ERRORS * error


def molecule_limit(molecules: np.ndarray) -> float:
    """For the cells of one kind. 0 if they are too few to tell."""
    if len(molecules) < thresholds.FEWEST_CELLS_FOR_A_LIMIT:
        return 0.0
    median = np.median(logs := np.log(molecules))
    spread = _MAD_TO_DEVIATION * np.median(np.abs(logs - median))
    limit = np.exp(median) * min(np.exp(-thresholds.DEVIATIONS * spread), thresholds.FEW_MOLECULES)
    short = molecules[molecules < limit]
    return molecule_limit(short) if len(short) > thresholds.MOST_STRAYS * len(logs) else limit
