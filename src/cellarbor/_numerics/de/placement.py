"""Placing each gene's response on the tree, by empirical Bayes over the clades.

A response in a clade is a change of one sign and of about one size in all its parts, and no change
elsewhere. Clades are in preorder; arrays are clades × genes.
"""

import numpy as np
from scipy.special import softmax

from cellarbor._numerics.abundance.levels import broadest, summed_up, under
from cellarbor._numerics.de import thresholds
from cellarbor._numerics.de.evidence import Evidence

_SIZES_TRIED = 16


def _log_bayes_factors(evidence: Evidence) -> np.ndarray:
    """Of a response in the clade, in the direction of the clade's own change, against none."""
    witness = np.nonzero(evidence.is_witness)
    change = evidence.change[witness]
    noise = evidence.error[witness] ** 2 + thresholds.SPREAD_OF_NO_RESPONSE**2
    sides = []
    for sign in (1, -1):
        total, own = np.full(evidence.change.shape, -np.inf), np.zeros(evidence.change.shape)
        for size in sign * np.geomspace(*thresholds.EFFECT_SIZES, _SIZES_TRIED):
            spread = noise + (thresholds.SPREAD_OF_A_RESPONSE * size) ** 2
            gain = change**2 / noise - (change - size) ** 2 / spread - np.log(spread / noise)
            own[witness] = gain / 2
            total = np.logaddexp(total, summed_up(evidence.parent, own))
        sides.append(total - np.log(2 * _SIZES_TRIED))
    return np.where(evidence.change > 0, *sides)


def _shows_in_most_cells(evidence: Evidence, clade: int, is_piece: np.ndarray) -> np.ndarray:
    """By gene: whether the half of the cells that express it least lean the clade's way too."""
    parts = clade + np.flatnonzero(evidence.is_open[clade : evidence.end[clade]])
    order = parts[np.argsort(evidence.counts[parts] / evidence.library[parts, None], axis=0)]
    genes = np.arange(order.shape[1])
    sizes = evidence.n_cells[order] * is_piece[order, genes]
    is_low = (2 * (sizes.cumsum(axis=0) - sizes) < sizes.sum(axis=0)) & (sizes > 0)
    weight, total = (evidence.sums[order, k, genes] * is_low for k in (0, 1))
    along = np.sign(evidence.change[clade]) * total.sum(axis=0)
    return along > thresholds.LEAST_LEANING * np.sqrt(weight.sum(axis=0))


def _may_be_shared(evidence: Evidence) -> np.ndarray:
    """Where the clade's own test shows a change that passes in, above or below it, and no large
    part of the clade lacks the response or the gene."""
    is_real = ~evidence.is_mixture & evidence.is_open[:, None]
    found = evidence.passes & is_real
    is_near = under(evidence.parent, found) | summed_up(evidence.parent, found)
    allowed = found | (is_real & is_near & (evidence.p <= thresholds.LEAST_EVIDENCE))
    is_piece = broadest(evidence.parent, evidence.is_witness | evidence.is_lowest[:, None])
    for clade in np.flatnonzero(evidence.is_open & ~evidence.is_lowest).tolist():
        parts = np.arange(clade + 1, evidence.end[clade])
        is_large = evidence.n_cells[parts] >= thresholds.LARGE_PART * evidence.n_cells[clade]
        parts, whole = parts[is_large & evidence.is_open[parts]], evidence.change[clade]
        along = np.sign(whole) * evidence.change[parts]
        lacks = along + 2 * evidence.error[parts] < thresholds.LACKING * np.abs(whole)
        level = evidence.counts[clade] / evidence.library[clade]
        silent = evidence.is_silent(evidence.counts[parts], evidence.library[parts, None], level)
        lacks = (lacks | silent) & ~(evidence.passes[parts] & (along > 0))
        allowed[clade] &= ~lacks.any(axis=0) & _shows_in_most_cells(evidence, clade, is_piece)
    return allowed


def _log_prior(factors: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """How common responses are in each clade. Clear genes so decide for those that fit several."""
    factors, shares = factors[:, np.isfinite(factors).any(axis=0)], np.ones(len(factors))
    for _ in range(thresholds.EM_ROUNDS):
        shares = 1 + softmax(factors + np.log(shares)[:, None], axis=0).sum(axis=1)
    return np.log(shares / max(shares[is_open].sum(), 1))


def place_responses(evidence: Evidence) -> np.ndarray:
    """For each gene, the disjoint clades that explain its changes best."""
    parent, sign = evidence.parent, np.sign(evidence.change)
    factors = np.where(_may_be_shared(evidence), _log_bayes_factors(evidence), -np.inf)
    worth = factors + _log_prior(factors, evidence.is_open)[:, None]
    # The tests have shown that the gene responds, so its best clade is always worth naming.
    is_best = np.isfinite(worth) & (worth == worth.max(axis=0))
    worth[~is_best & ~evidence.passes] = -np.inf
    worth[is_best] = np.maximum(worth[is_best], 1e-6)
    below, taken = np.zeros(worth.shape), np.zeros(worth.shape, bool)
    n_agreeing = np.zeros(worth.shape, np.int16)
    n_parts = np.bincount(parent[1:][evidence.is_open[1:]], minlength=len(parent))
    for clade in np.flatnonzero(evidence.is_open)[::-1]:
        # Parts that all respond in one direction share the response, however their sizes differ.
        is_in_all = (n_agreeing[clade] == n_parts[clade]) & (n_parts[clade] > 1)
        taken[clade] = (worth[clade] > below[clade]) | (is_in_all & np.isfinite(worth[clade]))
        if clade:
            below[parent[clade]] += np.maximum(worth[clade], below[clade])
            n_agreeing[parent[clade]] += taken[clade] & (sign[clade] == sign[parent[clade]])
    return broadest(parent, taken)


def is_particular(evidence: Evidence, clades: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """For each response: whether the other cells surely lack it, or lack the gene."""
    change, counts, library = evidence.change[clades, genes], evidence.counts, evidence.library
    outside, error = evidence.mean(0, genes, without=clades)
    lacks = np.sign(change) * outside + 2 * error < thresholds.LEAST_SHOWN_BY_PARTS * np.abs(change)
    own = counts[clades, genes]
    silent = evidence.is_silent(
        counts[0, genes] - own, library[0] - library[clades], own / library[clades]
    )
    _, way, n_alike = np.unique(2 * genes + (change > 0), return_inverse=True, return_counts=True)
    return (
        (lacks | (silent & (np.sign(change) * outside < 2 * error)))
        & (n_alike[way] == 1)
        & (clades > 0)
    )


def strongest_parts(evidence: Evidence, clades: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """For each response: the part in which it is clearly stronger than in the rest, or −1."""
    found = np.full(len(clades), -1)
    for clade in np.unique(clades[~evidence.is_lowest[clades]]):
        parts, own = np.arange(clade + 1, evidence.end[clade])[:, None], genes[clades == clade]
        inside, rest = evidence.mean(parts, own), evidence.mean(clade, own, without=parts)
        more = np.sign(evidence.change[clade, own]) * (inside[0] - rest[0])
        z = (more >= thresholds.STRONGER_BY) * more / np.hypot(inside[1], rest[1])
        is_clear = z.max(axis=0) >= thresholds.STRONGER_Z
        found[clades == clade] = np.where(is_clear, parts[z.argmax(axis=0), 0], -1)
    return found
