"""A moderated Welch test for each clade, of its log odds in each sample on the condition."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq

from cellarbor._numerics.abundance import thresholds
from cellarbor._numerics.abundance.thresholds import FEWEST_CLADES_FOR_A_PRIOR, MOST_PRIOR_FREEDOM
from cellarbor._numerics.linear_models import (
    Design,
    Fit,
    satterthwaite,
    weighted_fit,
    within_blocks,
)


@dataclass(frozen=True)
class Effects:
    log_ratio: np.ndarray
    """The natural log of the change in odds for a unit of the condition."""
    error: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The ends of its confidence interval."""
    p: np.ndarray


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


def _prior(log_ratios: np.ndarray, freedom: float) -> tuple[float, float]:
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


def _moderated(
    fit: Fit, by_sampling: np.ndarray, slope: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each side's variances drawn towards those of all clades on that side; and their freedom."""
    between = np.median(np.maximum(fit.variance - by_sampling, 0) / slope**2, axis=0)
    usual, own = by_sampling + between * slope**2, np.maximum(fit.variance, by_sampling / 4)
    priors = map(_prior, np.log(own / usual).T, fit.freedom.mean(axis=0))
    prior, scale = np.transpose(list(priors))
    moderated = (prior * scale * usual + fit.freedom * own) / (prior + fit.freedom)
    # A few samples against many decide the error alone, so they get the larger of the two.
    caution = np.minimum(fit.dominance / thresholds.FULL_DOMINANCE, 1)
    moderated += caution * (np.maximum(own, scale * usual) - moderated)
    return np.maximum(moderated, by_sampling), prior + fit.freedom


def _gap_in_spread(
    values: np.ndarray, sampling: np.ndarray, between: np.ndarray, design: Design
) -> np.ndarray:
    """Half of what the variance between samples gains for a unit of the condition."""
    sides = design.sides
    if (freedom := min(side.sum() for side in sides) - 1) == 0:
        return np.zeros(len(values))
    low, high = (values[:, s].var(axis=1, ddof=1) - sampling[:, s].mean(axis=1) for s in sides)
    imbalance = np.clip((high - low) / np.maximum(2 * between, 1e-9), -1, 1)
    own = freedom / (freedom + thresholds.PRIOR_FREEDOM_OF_A_GAP)
    distance = design.condition[sides[1]].mean() - design.condition[sides[0]].mean()
    return (own * imbalance + (1 - own) * np.median(imbalance)) * between / distance


def estimate_effects(inside: np.ndarray, outside: np.ndarray, design: Design) -> Effects:
    """From clades × samples counts of each clade's cells, and of those it is compared with."""
    inside, outside = inside[:, design.samples], outside[:, design.samples]
    values, sampling, slope = _log_odds(inside, outside)
    # The spread between samples is found without the condition, so the weights cannot favour it.
    spread = within_blocks(values, 1 / sampling, design.block) ** 2 / sampling
    free = len(design.block) - design.block.max() - 1
    between = np.maximum(spread.sum(axis=1) / free - 1, 0) / (1 / sampling).mean(axis=1)
    weights = 1 / (sampling + between[:, None])
    weights /= weights.mean(axis=1, keepdims=True)
    fit = weighted_fit(values, weights, design)
    by_sampling = (weights * sampling) @ fit.sides / fit.sides.sum(axis=0)
    variance, freedom = _moderated(fit, by_sampling, slope[:, None])
    terms = fit.influence * variance
    change, error = fit.slope / slope, np.sqrt(terms.sum(axis=1)) / slope
    # The sides' priors rest on the same clades, so they count once.
    most_freedom = design.freedom + (freedom - fit.freedom).mean(axis=1)
    freedom = np.minimum(satterthwaite(terms, freedom), most_freedom)
    # At one mean share, samples that vary more have lower mean log odds. A change must show
    # both as it is and with that taken out, or a difference in spread would pass for one.
    gap = _gap_in_spread(values, sampling, (variance - by_sampling).mean(axis=1), design)
    share = inside.sum(axis=1) / np.maximum((inside + outside).sum(axis=1), 1)
    of_means = change + thresholds.ALLOWANCE_FOR_SPREAD * (1 - 2 * share) * gap / slope**2
    least, most = np.minimum(change, of_means), np.maximum(change, of_means)
    reach = error * stats.t.isf((1 - thresholds.CONFIDENCE) / 2, freedom)
    p = 2 * stats.t.sf(np.abs(np.clip(0, least, most)) / error, freedom)
    return Effects(change, error, least - reach, most + reach, p)
