"""Clades that are ambient RNA, or the sum of two others, from their mean expression."""

import numpy as np

from cellarbor._numerics.quality import thresholds
from cellarbor._numerics.quality.droplets import is_mixture

_FIRST_PARENTS_TRIED = 20
_MOST_VALUES = 2**23
# Of a negative binomial. It only weighs genes and gauges noise, so a usual value serves.
_DISPERSION = 0.3


def gene_shares(log_sums: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Clades × genes, summing to one, from the markers' sums.

    That is how often a gene is seen, times its geometric mean where it is.
    """
    means = seen * np.expm1(log_sums / np.maximum(seen, 1), dtype=float)
    return means / np.maximum(means.sum(axis=1, keepdims=True), 1e-30)


def _distance(counts: np.ndarray, shares: np.ndarray) -> float:
    """Nats a molecule that counts gain by their own shares over these, each molecule left out."""
    prior, expected = thresholds.PRIOR_MOLECULES, counts.sum() * shares
    ratios = (np.maximum(counts - 1, 0) + prior) / (expected + prior)
    normaliser = shares @ ((counts + prior) / (expected + prior))
    return float(counts @ np.log(ratios / normaliser) / max(counts.sum(), 1))


def ambient_clades(counts: np.ndarray, sizes: np.ndarray, is_shallow: np.ndarray) -> np.ndarray:
    """Of the narrowest clades, the shallow ones that are like all deep cells together.

    `counts` are the mean cell's, as clades × genes.
    """
    found, deep = np.zeros(len(sizes), bool), np.flatnonzero(~is_shallow & (sizes > 0))
    if not counts[deep].any():
        return found
    pooled = sizes[deep] @ counts[deep] / (sizes[deep] @ counts[deep]).sum()
    apart = [_distance(sizes[clade] * counts[clade], pooled) for clade in deep]
    usual = np.quantile(apart, 0.5, weights=sizes[deep], method="inverted_cdf")
    for clade in np.flatnonzero(is_shallow):
        own = _distance(totals := sizes[clade] * counts[clade], pooled)
        if is_mixture(totals, sizes[deep, None] * counts[deep]):
            found[clade] = own < thresholds.MOST_DISTINCT_MIXTURE * usual
        found[clade] |= own < max(thresholds.LEAST_DISTINCTNESS * usual, thresholds.ALIKE)
    return found


def _products(counts: np.ndarray, sizes: np.ndarray, clade: int) -> tuple[np.ndarray, np.ndarray]:
    """The counts in units of that clade's noise; and the noise in each one's squared length."""
    variances = counts + _DISPERSION * counts**2
    weights = 1 / (variances[clade] + variances[0] + 0.01)
    return counts * np.sqrt(weights), variances @ weights / np.maximum(sizes, 1)


def _pairs(scaled: np.ndarray, noise: np.ndarray, clade: int, others: np.ndarray) -> tuple:
    """For the likest clades × all `others`: the two weights, and what their sum leaves over.

    That is as a share of what the best single clade leaves.
    """
    squared = np.einsum("ij,ij->i", scaled, scaled) - noise
    own, with_it = np.maximum(squared[others], 1e-9), (scaled @ scaled[clade])[others]
    alone = squared[clade] - with_it**2 / own
    first = np.argsort(alone, kind="stable")[:_FIRST_PARENTS_TRIED]
    between = (scaled[others[first]] @ scaled.T)[:, others]
    determinant = own[first, None] * own - between**2
    determinant[determinant <= 0] = np.nan
    a = (with_it[first, None] * own - with_it * between) / determinant
    b = (with_it * own[first, None] - with_it[first, None] * between) / determinant
    left = squared[clade] - a * with_it[first, None] - b * with_it
    is_apart = alone.min() > thresholds.ABOVE_NOISE * noise[clade]
    return others[first], a, b, left / (alone.min() if is_apart else np.nan)


def summed_clades(
    counts: np.ndarray, sizes: np.ndarray, end: np.ndarray
) -> dict[int, tuple[int, int]]:
    """Each narrowest clade that is the sum of two others, with those two.

    The arguments are of all clades, in preorder: each holds those before its `end`. One of
    size 0 takes no part.
    """
    molecules, each, found = counts.sum(axis=1), np.arange(len(sizes)), {}
    n_genes = min(thresholds.GENES_OF_A_SUM, _MOST_VALUES // len(sizes))
    counts = counts[:, np.argsort(-counts.max(axis=0), kind="stable")[:n_genes]]
    is_sound = sizes > 0
    is_small = sizes <= thresholds.LARGEST_DOUBLET_CLADE * sizes[0]
    for clade in map(int, np.flatnonzero(is_sound & is_small & (end == each + 1))):
        is_apart = (each > clade) | (end <= clade)
        is_fit = is_sound & is_apart & (sizes > sizes[clade]) & (molecules < molecules[clade])
        if len(others := np.flatnonzero(is_fit)) < 2:
            continue
        first, a, b, left = _pairs(*_products(counts, sizes, clade), clade, others)
        deeper = np.maximum(molecules[first, None], molecules[others])
        shallower = np.minimum(molecules[first, None], molecules[others])
        is_sum = (
            (np.minimum(a, b) >= thresholds.LEAST_PARENT)
            & (np.maximum(a, b) <= thresholds.MOST_OF_A_PARENT)
            & (a + b >= thresholds.LEAST_OF_BOTH)
            & (molecules[clade] >= deeper + thresholds.DOUBLET_DEPTH * shallower)
            & ((end[first, None] <= others) | (end[others] <= first[:, None]))
        )
        if is_sum.any():
            row, column = np.unravel_index(np.where(is_sum, left, np.inf).argmin(), left.shape)
            if left[row, column] <= thresholds.SUM_RESIDUAL:
                pair = int(first[row]), int(others[column])
                found[clade] = min(pair), max(pair)
    return found
