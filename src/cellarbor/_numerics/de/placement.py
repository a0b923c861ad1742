"""Placing each gene's response on the tree, by empirical Bayes over the clades.

A response in a clade is a change of one sign and of about one size in all its lowest parts, and no
change elsewhere. Only those parts count as evidence, as a broader clade's sum also changes when
its parts change their shares. Clades are in preorder; arrays are clades × genes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax
from scipy.stats import false_discovery_control

from cellarbor._numerics.abundance.levels import broadest, summed_up, under
from cellarbor._numerics.abundance.thresholds import LEAST_TRADED
from cellarbor._numerics.de import thresholds
from cellarbor._numerics.linear_models import Design

_SIZES_TRIED = 16


def fair_clades(
    parent: np.ndarray, n_cells: np.ndarray, design: Design
) -> tuple[np.ndarray, np.ndarray]:
    """From clades × samples: which clades compare like cells with like; and which are mostly made
    of parts that lean to one condition."""
    shares, sizes = n_cells / n_cells[0], n_cells[:, design.samples].sum(axis=1)
    less, more = np.sort([shares[:, design.samples[s]].mean(axis=1) for s in design.sides], axis=0)
    is_lopsided, leaning = more > thresholds.MOST_LOPSIDED * less, np.zeros(len(parent))
    for clade in range(len(parent) - 1, 0, -1):
        leaning[parent[clade]] += sizes[clade] if is_lopsided[clade] else leaning[clade]
    of_lopsided_parts = leaning > thresholds.LEAST_COVERED * sizes
    # Such parts are states of one type only if they make up for one another.
    is_traded = less >= LEAST_TRADED * more
    return ~is_lopsided & (is_traded | ~of_lopsided_parts), of_lopsided_parts


def lowest_clades(parent: np.ndarray, n_cells: np.ndarray, is_fair: np.ndarray) -> np.ndarray:
    """The narrowest clades with a fair test, or their parent where those hold few of its cells."""
    covered, is_whole = np.zeros(len(parent)), np.zeros(len(parent), bool)
    for clade in range(len(parent) - 1, -1, -1):
        if is_fair[clade] and covered[clade] < thresholds.LEAST_COVERED * n_cells[clade]:
            is_whole[clade], covered[clade] = True, n_cells[clade]
        if clade:
            covered[parent[clade]] += covered[clade]
    return broadest(parent, is_whole)


def responding_genes(p: np.ndarray, fdr: float) -> np.ndarray:
    """Those that change anywhere: Simes's p over the clades, then Benjamini and Hochberg's rule.

    Without this, every clade would add false genes of its own to the same true ones.
    """
    n_tests = np.isfinite(p).sum(axis=0)
    genes = np.flatnonzero(n_tests)
    ranked = np.sort(p[:, genes], axis=0) * n_tests[genes] / np.arange(1, len(p) + 1)[:, None]
    return genes[false_discovery_control(np.nanmin(ranked, axis=0)) <= fdr] if len(genes) else genes


@dataclass(frozen=True)
class Evidence:
    parent: np.ndarray
    n_cells: np.ndarray
    is_lowest: np.ndarray
    change: np.ndarray
    """In log2; NaN where the gene was not tested."""
    error: np.ndarray
    passes: np.ndarray
    counts: np.ndarray
    library: np.ndarray
    """Each clade's counts of all genes."""

    @cached_property
    def end(self) -> np.ndarray:
        return np.arange(len(self.parent)) + summed_up(self.parent, np.ones(len(self.parent), int))

    @cached_property
    def is_open(self) -> np.ndarray:
        """The lowest clades, and those that hold any."""
        return summed_up(self.parent, self.is_lowest.astype(int)) > 0

    @cached_property
    def sums(self) -> np.ndarray:
        """Clades × 2 × genes, over the lowest parts: precisions, and those times the changes."""
        variance = self.error**2 + thresholds.SPREAD_OF_NO_RESPONSE**2
        weight = np.nan_to_num(self.is_lowest[:, None] / variance)
        return summed_up(self.parent, np.stack([weight, weight * np.nan_to_num(self.change)], 1))

    def mean(self, clades: object, genes: object, without: object = None) -> tuple[np.ndarray, ...]:
        """The mean change of the lowest parts, perhaps without those of a part; and its error."""
        sums = self.sums[clades, :, genes]  # type: ignore[index]
        if without is not None:
            sums = sums - self.sums[without, :, genes]  # type: ignore[index]
        weight = np.maximum(sums[..., 0], 1e-9)
        return np.where(weight > 1e-9, sums[..., 1] / weight, 0), weight**-0.5

    @cached_property
    def is_mixture(self) -> np.ndarray:
        """Where the parts do not show the change of their sum."""
        shown, error = self.mean(*np.indices(self.change.shape))
        shown = np.sign(self.change) * shown
        return (shown + error < thresholds.LEAST_SHOWN_BY_PARTS * np.abs(self.change)) & self.passes

    def is_silent(self, counts: np.ndarray, library: np.ndarray, level: np.ndarray) -> np.ndarray:
        # Three more is the upper 95% limit of a count of none.
        return counts + 3 < thresholds.SILENT * level * library


def _log_bayes_factors(evidence: Evidence) -> np.ndarray:
    """Of a response in the clade, in the direction of the clade's own change, against none."""
    lowest = np.flatnonzero(evidence.is_lowest)
    change = evidence.change[lowest]
    noise = evidence.error[lowest] ** 2 + thresholds.SPREAD_OF_NO_RESPONSE**2
    sides = []
    for sign in (1, -1):
        total, own = np.full(evidence.change.shape, -np.inf), np.zeros(evidence.change.shape)
        for size in sign * np.geomspace(*thresholds.EFFECT_SIZES, _SIZES_TRIED):
            spread = noise + (thresholds.SPREAD_OF_A_RESPONSE * size) ** 2
            gain = change**2 / noise - (change - size) ** 2 / spread - np.log(spread / noise)
            own[lowest] = np.nan_to_num(gain / 2)
            total = np.logaddexp(total, summed_up(evidence.parent, own))
        sides.append(total - np.log(2 * _SIZES_TRIED))
    return np.where(evidence.change > 0, *sides)


def _shows_in_most_cells(evidence: Evidence, clade: int) -> np.ndarray:
    """By gene: whether the half of the cells that express it least lean the clade's way too."""
    parts = clade + np.flatnonzero(evidence.is_lowest[clade : evidence.end[clade]])
    order = parts[np.argsort(evidence.counts[parts] / evidence.library[parts, None], axis=0)]
    sizes = evidence.n_cells[order]
    is_low = 2 * (sizes.cumsum(axis=0) - sizes) < sizes.sum(axis=0)
    weight, total = (evidence.sums[order, k, np.arange(order.shape[1])] * is_low for k in (0, 1))
    along = np.sign(evidence.change[clade]) * total.sum(axis=0)
    return along > thresholds.LEAST_LEANING * np.sqrt(weight.sum(axis=0))


def _may_be_shared(evidence: Evidence) -> np.ndarray:
    """Where the clade's own test passes, and no large part of it lacks the response or the gene."""
    allowed = evidence.passes & ~evidence.is_mixture & evidence.is_open[:, None]
    for clade in np.flatnonzero(evidence.is_open & ~evidence.is_lowest).tolist():
        parts = np.arange(clade + 1, evidence.end[clade])
        is_large = evidence.n_cells[parts] >= thresholds.LARGE_PART * evidence.n_cells[clade]
        parts, whole = parts[is_large & evidence.is_open[parts]], evidence.change[clade]
        along = np.sign(whole) * evidence.change[parts]
        lacks = along + 2 * evidence.error[parts] < thresholds.LACKING * np.abs(whole)
        level = evidence.counts[clade] / evidence.library[clade]
        silent = evidence.is_silent(evidence.counts[parts], evidence.library[parts, None], level)
        lacks = (lacks | silent) & ~(evidence.passes[parts] & (along > 0))
        allowed[clade] &= ~lacks.any(axis=0) & _shows_in_most_cells(evidence, clade)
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
    taken[1:] &= ~under(parent, taken)[parent[1:]]
    return taken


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
