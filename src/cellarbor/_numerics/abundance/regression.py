"""One weighted regression for each clade, of its log odds in each sample on the condition."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq

from cellarbor._numerics.abundance.thresholds import FEWEST_CLADES_FOR_A_PRIOR, MOST_PRIOR_FREEDOM
from cellarbor._numerics.kmeans import indicator

_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Design:
    condition: np.ndarray
    """By sample: 0 or 1, or any number."""
    covariates: np.ndarray
    """Samples × columns, independent of one another and of the blocks."""
    block: np.ndarray
    """Numbers from 0. Each block, such as a pair, has a level of its own."""

    @property
    def freedom(self) -> int:
        return len(self.block) - int(self.block.max()) - self.covariates.shape[1] - 2


@dataclass(frozen=True)
class Effects:
    log_ratio: np.ndarray
    """The natural log of the change in odds for a unit of the condition."""
    error: np.ndarray
    p: np.ndarray


def within_blocks(values: np.ndarray, weights: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Rows of values by sample, less the weighted mean of each block."""
    members = indicator(block, block.max() + 1)
    return values - ((values * weights) @ members / (weights @ members))[:, block]


def weighted_fit(
    values: np.ndarray, weights: np.ndarray, design: Design
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row: the condition's coefficient, its unscaled variance, the residual variance."""
    columns = [design.condition, *design.covariates.T]
    step, found = max(_VALUES_AT_ONCE // (len(columns) * values.shape[1]), 1), []
    for start in range(0, len(values), step):
        w = weights[start : start + step]
        centred = [within_blocks(c, w, design.block) for c in (values[start:][:step], *columns)]
        scaled = np.stack(centred, axis=1) * np.sqrt(w)[:, None]
        products = scaled @ scaled.transpose(0, 2, 1)
        inverse = np.linalg.inv(products[:, 1:, 1:])
        slopes = np.einsum("cij,cj->ci", inverse, products[:, 0, 1:])
        squares = products[:, 0, 0] - np.einsum("ci,ci->c", slopes, products[:, 0, 1:])
        found.append([slopes[:, 0], inverse[:, 0, 0], squares.clip(0) / design.freedom])
    slope, unscaled, variance = np.concatenate(found, axis=1)
    return slope, unscaled, variance


def _log_odds(inside: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, ...]:
    """Log odds that stay finite at zero, their sampling variance, and their slope in the true.

    Adding half a cell, as is usual, would make a rare clade look larger in small samples. Here
    all samples get the same share added, and the half only as far as it removes the log's bias.
    """
    totals = np.maximum(inside + outside, 1)
    added = 1 / np.quantile(totals, 0.25, axis=1, keepdims=True)
    share = (inside.sum(axis=1, keepdims=True) + 0.5) / (totals.sum(axis=1, keepdims=True) + 1)

    def log_share(counts: np.ndarray, usual: np.ndarray) -> np.ndarray:
        return np.log((counts + 0.5 * usual / (usual + added)) / totals + added)

    steepness = 1 / (share + added) + 1 / (1 - share + added)
    slope = share * (1 - share) * steepness
    values = log_share(inside, share) - log_share(outside, 1 - share)
    return values, slope * steepness / totals, slope[:, 0]


def _prior(log_ratios: np.ndarray, freedom: int) -> tuple[float, float]:
    """Smyth's (2004) moment estimates of the prior on variances: its freedom and its scale."""
    if len(log_ratios) < FEWEST_CLADES_FOR_A_PRIOR:
        return 0.0, 1.0

    def bias(degrees: float) -> float:
        return special.digamma(degrees / 2) - np.log(degrees / 2)

    def excess(degrees: float) -> float:
        by_chance = special.polygamma(1, [freedom / 2, degrees / 2]).sum()
        return log_ratios.var(ddof=1) - by_chance

    most = MOST_PRIOR_FREEDOM
    degrees = most if excess(most) <= 0 else brentq(excess, 1e-3, most)
    return degrees, float(np.exp(log_ratios.mean() - bias(freedom) + bias(degrees)))


def estimate_effects(inside: np.ndarray, outside: np.ndarray, design: Design) -> Effects:
    """From clades × samples counts of each clade's cells, and of those it is compared with."""
    values, sampling, slope = _log_odds(inside, outside)
    # The spread between samples is found without the condition, so the weights cannot favour it.
    spread = within_blocks(values, 1 / sampling, design.block) ** 2 / sampling
    free = len(design.block) - design.block.max() - 1
    between = np.maximum(spread.sum(axis=1) / free - 1, 0) / (1 / sampling).mean(axis=1)
    weights = 1 / (sampling + between[:, None])
    weights /= weights.mean(axis=1, keepdims=True)
    coefficient, unscaled, variance = weighted_fit(values, weights, design)
    by_sampling = (weights * sampling).mean(axis=1)
    usual = by_sampling + np.median(np.maximum(variance - by_sampling, 0) / slope**2) * slope**2
    variance = np.maximum(variance, by_sampling / 4)
    prior, scale = _prior(np.log(variance / usual), design.freedom)
    moderated = (prior * scale * usual + design.freedom * variance) / (prior + design.freedom)
    error = np.sqrt(unscaled * np.maximum(moderated, by_sampling))
    p = 2 * stats.t.sf(np.abs(coefficient) / error, prior + design.freedom)
    return Effects(coefficient / slope, error / slope, p)
