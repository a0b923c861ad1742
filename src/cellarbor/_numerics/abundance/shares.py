"""The plain change in each clade's share of a sample's cells, and clades that trade cells."""

import numpy as np
from scipy import stats

from cellarbor._numerics.abundance.levels import broadest, summed_up
from cellarbor._numerics.abundance.search import Changes
from cellarbor._numerics.abundance.thresholds import CONFIDENCE, LEAST_TRADED
from cellarbor._numerics.linear_models import Design, satterthwaite, weighted_fit


def change_of_shares(shares: np.ndarray, design: Design) -> np.ndarray:
    """From clades × samples: the difference of the mean shares, and its interval's two ends.

    It is Welch's interval, or the paired one. Nothing is adjusted for, so that it always agrees
    with the means that stand beside it.
    """
    means = np.bincount(design.block, design.condition) / np.bincount(design.block)
    block = design.block * np.allclose(means, means[0])
    plain = Design(design.samples, design.condition, design.covariates[:, :0], block)
    values = shares[:, design.samples]
    fit = weighted_fit(values, np.ones_like(values), plain)
    terms = np.maximum(fit.influence * fit.variance, 1e-30)
    reach = stats.t.isf((1 - CONFIDENCE) / 2, satterthwaite(terms, fit.freedom))
    return (fit.slope + np.outer([0, -1, 1], reach * np.sqrt(terms.sum(axis=1)))).round(12) + 0.0


def trades(
    parent: np.ndarray, own: np.ndarray, found: Changes, designs: list[Design], fdr: float
) -> dict[int, np.ndarray]:
    """Clades that keep their size while their parts grow and shrink; for each, those parts."""
    shares = own / own.sum(axis=0)
    traded: dict[int, np.ndarray] = {}
    is_done, n_held = np.zeros(len(parent), bool), summed_up(parent, np.ones(len(parent), int))
    for clade in np.flatnonzero(found.selected):
        number, above = found.clearest[clade], parent[clade]
        design, sign = designs[number], np.sign(found.effects.log_ratio[number])
        means = np.column_stack([shares[:, design.samples[s]].mean(axis=1) for s in design.sides])
        totals = summed_up(parent, means)
        # Its sister may have been taken for steady, and so need not be selected.
        is_sister = (parent == above) & (found.effects.p[number] <= fdr) & (sign != sign[clade])
        moving = broadest(parent, found.selected | is_sister)
        while above > 0 and not is_done[clade]:
            inside = np.isin(np.arange(len(parent)), above + np.arange(n_held[above]))
            parts = np.flatnonzero(moving & inside)
            if totals[parts].sum() < LEAST_TRADED * totals[above].sum():
                break
            others = found.steady & ~inside
            scale = means[others if means[others].sum(axis=0).all() else ~inside].sum(axis=0)
            gains = np.diff(totals[parts] / np.maximum(scale, 1e-12))[:, 0]
            less, more = np.sort([gains.clip(0).sum(), -gains.clip(max=0).sum()])
            if len(set(sign[parts])) > 1 and less >= LEAST_TRADED * more:
                traded = {c: p for c, p in traded.items() if not inside[c]} | {int(above): parts}
                is_done[parts] = True
            above = parent[above]
    return traded
