"""Which clades' tests count as evidence of where a gene responds.

Only narrow clades do, as a broader clade's sum also changes when its parts change their shares.
Clades are in preorder; arrays are clades × genes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from cellarbor._numerics.abundance.levels import broadest, summed_up
from cellarbor._numerics.abundance.thresholds import LEAST_TRADED
from cellarbor._numerics.de import thresholds
from cellarbor._numerics.linear_models import Design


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


def lowest_clades(parent: np.ndarray, sizes: np.ndarray, is_fair: np.ndarray) -> np.ndarray:
    """The narrowest clades with a fair test, or their parent where those hold little of it."""
    covered, is_whole = np.zeros(sizes.shape), np.zeros(sizes.shape, bool)
    for clade in range(len(parent) - 1, -1, -1):
        is_whole[clade] = is_fair[clade] & (
            covered[clade] < thresholds.LEAST_COVERED * sizes[clade]
        )
        covered[clade] = np.where(is_whole[clade], sizes[clade], covered[clade])
        if clade:
            covered[parent[clade]] += covered[clade]
    return broadest(parent, is_whole)


def q_in_clades(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's rule, over the genes that were tested in each."""
    q = np.full(p.shape, np.nan)
    for own, found in zip(p, q, strict=True):
        found[np.isfinite(own)] = false_discovery_control(own[np.isfinite(own)])
    return q


def q_of_genes(p: np.ndarray) -> np.ndarray:
    """Of changing anywhere: Simes's p over the clades, then Benjamini and Hochberg's rule.

    Each clade adds false genes of its own to the same true ones, which their own q do not count.
    """
    n_tests, q = np.isfinite(p).sum(axis=0), np.full(p.shape[1], np.nan)
    if len(genes := np.flatnonzero(n_tests)):
        ranked = np.sort(p[:, genes], axis=0) * n_tests[genes] / np.arange(1, len(p) + 1)[:, None]
        q[genes] = false_discovery_control(np.nanmin(ranked, axis=0))
    return q


@dataclass(frozen=True)
class Evidence:
    parent: np.ndarray
    n_cells: np.ndarray
    is_lowest: np.ndarray
    change: np.ndarray
    """In log2; NaN where the gene was not tested."""
    error: np.ndarray
    p: np.ndarray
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
    def is_witness(self) -> np.ndarray:
        """The disjoint clades whose tests are a gene's evidence: the lowest, or a broader one where
        most of the gene's counts are spread too thinly over those to be tested."""
        in_lowest = summed_up(self.parent, self.counts * self.is_lowest[:, None])
        may_be = np.isfinite(self.change) & (in_lowest > thresholds.LEAST_COVERED * self.counts)
        return lowest_clades(self.parent, in_lowest, may_be)

    @cached_property
    def sums(self) -> np.ndarray:
        """Clades × 2 × genes, over the witnesses: precisions, and those times the changes."""
        variance = self.error**2 + thresholds.SPREAD_OF_NO_RESPONSE**2
        weight = np.nan_to_num(self.is_witness / variance)
        return summed_up(self.parent, np.stack([weight, weight * np.nan_to_num(self.change)], 1))

    def mean(self, clades: object, genes: object, without: object = None) -> tuple[np.ndarray, ...]:
        """The mean change of the witnesses, perhaps without those of a part; and its error."""
        sums = self.sums[clades, :, genes]  # type: ignore[index]
        if without is not None:
            sums = sums - self.sums[without, :, genes]  # type: ignore[index]
        weight = np.maximum(sums[..., 0], 1e-9)
        return np.where(weight > 1e-9, sums[..., 1] / weight, 0), weight**-0.5

    @cached_property
    def is_mixture(self) -> np.ndarray:
        """Where the parts, each weighed by its counts, do not show the change of their sum."""
        weight = self.counts * self.is_witness
        terms = np.nan_to_num([weight, weight * self.change, (weight * self.error) ** 2])
        total, shown, variance = (summed_up(self.parent, values) for values in terms)
        most = np.sign(self.change) * shown + np.sqrt(variance)
        return most < thresholds.LEAST_SHOWN_BY_PARTS * np.abs(self.change) * total

    @property
    def p_of_parts(self) -> np.ndarray:
        """Of the witnesses' mean change, in the clade's direction; 0 below them.

        A change of shares can make a clade's own p as small as it likes, but not this.
        """
        weight = np.nan_to_num(self.is_witness / self.error**2)
        terms = weight, weight * np.nan_to_num(self.change)
        precision, total = (summed_up(self.parent, values) for values in terms)
        z = np.sign(self.change) * total / np.sqrt(np.maximum(precision, 1e-9))
        return np.where(precision > 0, np.minimum(2 * ndtr(-z), 1), 0)

    def is_silent(self, counts: np.ndarray, library: np.ndarray, level: np.ndarray) -> np.ndarray:
        # Three more is the upper 95% limit of a count of none.
        return counts + 3 < thresholds.SILENT * level * library
