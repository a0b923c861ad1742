"""Finding the clades that change, each measured against the cells that do not.

Shares add up to one, so when a clade grows all others seem to shrink. The clearest change is
therefore taken out of the comparison and the rest are tested again, until nothing new appears.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cellarbor._numerics.abundance.levels import broadest, select, shared_change, summed_up, under
from cellarbor._numerics.abundance.regression import Effects, estimate_effects
from cellarbor._numerics.abundance.thresholds import (
    COST_OF_ALL_CELLS,
    FEWEST_CELLS,
    FEWEST_CELLS_TO_COMPARE_WITH,
    MOST_ROUNDS,
)
from cellarbor._numerics.linear_models import Design


@dataclass(frozen=True)
class Changes:
    """By clade. One that cannot be tested, such as the root, has no change, and p and q of 1."""

    effects: Effects
    """Comparisons × clades."""
    p: np.ndarray
    """Of any comparison showing a change, by Bonferroni."""
    q: np.ndarray
    selected: np.ndarray
    steady: np.ndarray
    """The clades whose own cells the others were compared with."""

    @property
    def clearest(self) -> np.ndarray:
        return self.effects.p.argmin(axis=0)

    def of_clearest(self, values: np.ndarray) -> np.ndarray:
        """From comparisons × clades."""
        return values[self.clearest, np.arange(len(self.p))]

    @property
    def log_ratio(self) -> np.ndarray:
        return self.of_clearest(self.effects.log_ratio)


def can_serve(counts: np.ndarray, designs: Sequence[Design]) -> bool:
    """Whether cells with these counts by sample are enough to compare others with."""
    medians = [np.median(counts[d.samples[side]]) for d in designs for side in d.sides]
    return bool(min(medians) >= FEWEST_CELLS_TO_COMPARE_WITH)


def changes_against(
    parent: np.ndarray, own: np.ndarray, steady: np.ndarray, designs: Sequence[Design], fdr: float
) -> Changes:
    """Every clade against the own cells of the `steady` clades outside it.

    `own` counts, by clade and sample, the cells whose narrowest clade it is.
    """
    inside, steady_inside = summed_up(parent, own), summed_up(parent, own * steady[:, None])
    outside, sizes = steady_inside[0] - steady_inside, inside.sum(axis=1)
    tested = np.minimum(sizes, outside.sum(axis=1)) >= FEWEST_CELLS
    # Cells may stop at an inner clade. They then count as one more tip of it.
    remainders = np.flatnonzero(tested & own.any(axis=1) & (own.sum(axis=1) < sizes))
    shape, explained = (len(designs), len(parent)), np.zeros(len(parent))
    effects = Effects(*(np.full(shape, value) for value in (0.0, np.inf, np.nan, np.nan, 1.0)))
    if not tested.any():
        return Changes(effects, effects.p[0], effects.p[0], tested, steady)
    rows, count = np.concatenate([np.flatnonzero(tested), remainders]), int(tested.sum())
    is_lowest = ~np.isin(np.arange(len(parent)), parent[tested])
    for number, design in enumerate(designs):
        found = estimate_effects(
            np.vstack([inside[tested], own[remainders]]), outside[rows], design
        )
        for name, values in vars(found).items():
            getattr(effects, name)[number, tested] = values[:count]
        log_ratio, error = effects.log_ratio[number], effects.error[number]
        effect, precision = log_ratio.copy(), is_lowest / error**2
        effect[remainders] = found.log_ratio[count:]
        precision[remainders] = found.error[count:] ** -2
        # Where samples differ in which tips they fill, a clade is far clearer than any of its tips.
        clearness = np.maximum(
            shared_change(parent, effect, precision), (log_ratio / error) ** 2 / 2
        )
        explained = np.maximum(explained, clearness)
    # Large clades are few, so they get more of the error that is allowed than the many tips do.
    weight = tested * np.sqrt(np.minimum(sizes, sizes[0] - sizes))
    p = np.minimum(len(designs) * effects.p.min(axis=0), 1)
    return Changes(effects, p, *select(parent, p, weight, explained, fdr), steady)


def _search(
    parent: np.ndarray,
    sizes: np.ndarray,
    test: Callable[[np.ndarray], Changes],
    serves: Callable[[np.ndarray], bool],
    changed: np.ndarray,
    spared: np.ndarray,
) -> Changes:
    """`sizes` are those in the controls. It starts with `changed` set aside, and never adds the
    `spared`."""
    tried: dict[bytes, Changes] = {}
    for _ in range(MOST_ROUNDS):
        aside = under(parent, changed)
        found = tried[changed.tobytes()] = test(~aside)
        new = np.flatnonzero(found.selected & ~aside & ~spared)
        # Two sisters at the root share one test; the smaller is said to change.
        new = new[np.lexsort((sizes[new], np.log(found.p[new] + 1e-300).round(6)))]
        kept = changed & under(parent, found.selected)
        kept[new[: max(int(changed.sum()) // 2, 1)]] = True
        if kept.tobytes() in tried:
            # A clade on the brink may go in and out. It is then not left among the steady.
            circle = list(tried.values())[list(tried).index(kept.tobytes()) :]
            return min(circle, key=lambda f: (f.selected & f.steady).sum())
        if not serves(~under(parent, kept)):
            break
        changed = kept
    return found


def cost_of_account(
    changed: np.ndarray, own: np.ndarray, parent: np.ndarray, design: Design
) -> float:
    """How much is assumed by saying that these disjoint clades changed and no others."""
    sizes = _in_controls(parent, own, design)
    return float((1 + COST_OF_ALL_CELLS * sizes / sizes[0])[changed].sum())


def _in_controls(parent: np.ndarray, own: np.ndarray, design: Design) -> np.ndarray:
    return summed_up(parent, own[:, design.samples[design.sides[0]]].sum(axis=1))


def find_changes(
    parent: np.ndarray, own: np.ndarray, designs: Sequence[Design], fdr: float
) -> Changes:
    """As `changes_against`, with the steady clades searched for."""
    sizes = _in_controls(parent, own, designs[0])
    test = partial(changes_against, parent, own, designs=designs, fdr=fdr)
    search = partial(_search, parent, sizes, test, lambda steady: can_serve(steady @ own, designs))
    none = np.zeros(len(parent), bool)
    first = search(none, none)
    if not first.selected.any():
        return first
    # A large clade that is set aside too early stays there, so try once more with it kept in.
    largest = np.arange(len(parent)) == np.argmax((1 + sizes) * first.selected)
    second = search(none, under(parent, largest) | (summed_up(parent, largest.astype(int)) > 0))
    best = min(first, second, key=lambda f: cost_of_account(f.selected, own, parent, designs[0]))
    # A spared clade that changes all the same must not stay among the steady.
    is_settled = best is first or not (best.selected & best.steady).any()
    return best if is_settled else search(broadest(parent, ~best.steady), none)
