"""Clades that are ambient RNA, or the sum of two others, from how often each gene is detected.

Minus the log of the share of cells that lack a gene is its Poisson rate. Rates add up in a
doublet, and those of ambient RNA are in proportion to the rates of all cells together.
"""

import numpy as np

from cellarbor._numerics.quality import thresholds

_FIRST_PARENTS_TRIED = 20
# Where a gene is in nearly every cell, its detection no longer tells its rate.
_SATURATED = 0.95
_MOST_VALUES = 2**23


def _rates(seen: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return -np.log1p(-np.minimum(seen / np.maximum(sizes, 1)[:, None], _SATURATED))


def _distance(seen: np.ndarray, size: float, rates: np.ndarray) -> float:
    """Nats a detection that a clade's own genes gain over these rates, each detection left out."""
    from scipy.optimize import brentq  # late: reading a result needs none of it

    def detected(log_scale: float) -> np.ndarray:
        return -size * np.expm1(-np.exp(log_scale) * rates)

    total, prior = min(seen.sum(), _SATURATED * size * len(seen)), thresholds.PRIOR_MOLECULES
    if total == 0:
        return 0.0
    expected = detected(brentq(lambda scale: detected(scale).sum() - total, -40, 40, xtol=1e-3))
    ratios = (np.maximum(seen - 1, 0) + prior) / (expected + prior)
    normaliser = expected @ ((seen + prior) / (expected + prior)) / expected.sum()
    return float(seen @ np.log(ratios / normaliser) / total)


def ambient_clades(seen: np.ndarray, sizes: np.ndarray, is_shallow: np.ndarray) -> np.ndarray:
    """Of the narrowest clades, the shallow ones that are like all deep cells together."""
    found, deep = np.zeros(len(sizes), bool), np.flatnonzero(~is_shallow & (sizes > 0))
    if not len(deep):
        return found
    of_deep = _rates(seen[deep], sizes[deep]) + 1e-6
    pooled = sizes[deep] @ of_deep / sizes[deep].sum()
    apart = [_distance(seen[clade], sizes[clade], pooled) for clade in deep]
    usual = np.quantile(apart, 0.5, weights=sizes[deep], method="inverted_cdf")
    for clade in np.flatnonzero(is_shallow):
        own = _distance(seen[clade], sizes[clade], pooled)
        found[clade] = own < max(thresholds.LEAST_DISTINCTNESS * usual, thresholds.ALIKE)
    return found


def _products(seen: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Between the clades' rates, with the noise of sampling cells taken off the diagonal."""
    genes = np.argsort(-seen[0], kind="stable")[: _MOST_VALUES // len(sizes)]
    rates = _rates(seen[:, genes].astype(float), sizes)
    weights = 1 / (rates.mean(axis=0) + 0.05)
    noise = np.expm1(rates) @ weights / np.maximum(sizes, 1)
    return (rates * weights) @ rates.T - np.diag(noise)


def _best_pair(products: np.ndarray, clade: int, others: np.ndarray) -> tuple:
    """For some clades × all `others`: the two weights, and what their sum leaves unexplained.

    That is as a share of what the best single clade leaves.
    """
    own, with_it = products[others, others], products[clade, others]
    alone = products[clade, clade] - with_it**2 / own
    first = np.argsort(alone, kind="stable")[:_FIRST_PARENTS_TRIED]
    between = products[np.ix_(others[first], others)]
    determinant = own[first, None] * own - between**2
    determinant[determinant <= 0] = np.nan
    a = (with_it[first, None] * own - with_it * between) / determinant
    b = (with_it * own[first, None] - with_it[first, None] * between) / determinant
    left = products[clade, clade] - a * with_it[first, None] - b * with_it
    least = thresholds.LEAST_RESIDUAL * products[clade, clade]
    return others[first], a, b, left / alone.min() if alone.min() > least else left * np.nan


def summed_clades(
    seen: np.ndarray,
    sizes: np.ndarray,
    molecules: np.ndarray,
    end: np.ndarray,
    is_sound: np.ndarray,
) -> dict[int, tuple[int, int]]:
    """Each narrowest clade that is the sum of two others, with those two.

    The arguments are of all clades, in preorder: each holds those before its `end`.
    """
    products, each, found = _products(seen, sizes), np.arange(len(sizes)), {}
    is_small = sizes <= thresholds.LARGEST_DOUBLET_CLADE * sizes[0]
    for clade in np.flatnonzero(is_sound & is_small & (end == each + 1) & (sizes > 0)):
        is_apart = (each > clade) | (end <= clade)
        is_fit = is_sound & is_apart & (sizes >= sizes[clade]) & (np.diag(products) > 0)
        if len(others := np.flatnonzero(is_fit)) < 2:
            continue
        first, a, b, left = _best_pair(products, int(clade), others)
        deeper = np.maximum(molecules[first, None], molecules[others])
        shallower = np.minimum(molecules[first, None], molecules[others])
        is_sum = (
            (np.minimum(a, b) >= thresholds.LEAST_PARENT)
            & (a + b >= thresholds.LEAST_OF_BOTH)
            & (molecules[clade] >= deeper + thresholds.DOUBLET_DEPTH * shallower)
            & ((end[first, None] <= others) | (end[others] <= first[:, None]))
            & (left <= thresholds.SUM_RESIDUAL)
        )
        if is_sum.any():
            row, column = np.unravel_index(np.where(is_sum, left, np.inf).argmin(), left.shape)
            pair = int(first[row]), int(others[column])
            found[int(clade)] = min(pair), max(pair)
    return found
