"""Finding the clades that change, each measured against the cells that do not.

Shares add up to one, so when a clade grows all others seem to shrink. The clearest change is
therefore taken out of the comparison and the rest are tested again, until nothing new appears.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cellarbor._numerics.abundance.levels import select, shared_change, summed_up, under
from cellarbor._numerics.abundance.regression import Design, estimate_effects
from cellarbor._numerics.abundance.thresholds import COST_OF_ALL_CELLS, FEWEST_CELLS, MOST_ROUNDS


@dataclass(frozen=True)
class Changes:
    """By clade. One that cannot be tested, such as the root, has no change, and p and q of 1."""

    log_ratio: np.ndarray
    error: np.ndarray
    p: np.ndarray
    q: np.ndarray
    selected: np.ndarray


def _against(
    parent: np.ndarray, own: np.ndarray, steady: np.ndarray, design: Design, fdr: float
) -> Changes:
    """Every clade against the own cells of the `steady` clades outside it."""
    inside, steady_inside = summed_up(parent, own), summed_up(parent, own * steady[:, None])
    outside, sizes = steady_inside[0] - steady_inside, inside.sum(axis=1)
    tested = np.minimum(sizes, outside.sum(axis=1)) >= FEWEST_CELLS
    # Cells may stop at an inner clade. They then count as one more tip of it.
    remainders = np.flatnonzero(tested & own.any(axis=1) & (own.sum(axis=1) < sizes))
    log_ratio, p = np.zeros(len(parent)), np.ones(len(parent))
    error = np.full(len(parent), np.inf)
    if not tested.any():
        return Changes(log_ratio, error, p, p, tested)
    rows, count = np.concatenate([np.flatnonzero(tested), remainders]), int(tested.sum())
    found = estimate_effects(np.vstack([inside[tested], own[remainders]]), outside[rows], design)
    log_ratio[tested], error[tested] = found.log_ratio[:count], found.error[:count]
    p[tested] = found.p[:count]
    is_lowest = ~np.isin(np.arange(len(parent)), parent[tested])
    effect, precision = log_ratio.copy(), is_lowest / error**2
    effect[remainders], precision[remainders] = found.log_ratio[count:], found.error[count:] ** -2
    # Large clades are few, so they get more of the error that is allowed than the many tips do.
    weight = tested * np.sqrt(np.minimum(sizes, sizes[0] - sizes))
    # Where samples differ in which tips they fill, a clade is far clearer than any of its tips.
    explained = np.maximum(shared_change(parent, effect, precision), (log_ratio / error) ** 2 / 2)
    q, selected = select(parent, p, weight, explained, fdr)
    return Changes(log_ratio, error, p, q, selected)


def _search(
    parent: np.ndarray,
    own: np.ndarray,
    sizes: np.ndarray,
    test: Callable[[np.ndarray], Changes],
    spared: np.ndarray,
) -> Changes:
    """`sizes` are those in the controls. The `spared` clades are never set aside."""
    changed = np.zeros(len(parent), bool)
    for _ in range(MOST_ROUNDS):
        aside = under(parent, changed)
        found = test(~aside)
        new = np.flatnonzero(found.selected & ~aside & ~spared)
        # Two sisters at the root share one test; the smaller is said to change.
        new = new[np.lexsort((sizes[new], np.log(found.p[new] + 1e-300).round(6)))]
        kept = changed & under(parent, found.selected)
        kept[new[: max(int(changed.sum()) // 2, 1)]] = True
        if (kept == changed).all() or own[~under(parent, kept)].sum() < FEWEST_CELLS:
            break
        changed = kept
    return found


def find_changes(
    parent: np.ndarray, own: np.ndarray, design: Design, fdr: float, steady: int | None = None
) -> Changes:
    """`own` counts, by clade and sample, the cells whose narrowest clade it is.

    `steady` is a clade that is known not to change; by default such clades are searched for.
    """
    own = own.astype(float)
    if steady is not None:
        return _against(parent, own, under(parent, np.arange(len(parent)) == steady), design, fdr)
    sizes = summed_up(parent, own[:, design.condition < design.condition.mean()].sum(axis=1))
    test = partial(_against, parent, own, design=design, fdr=fdr)
    first = _search(parent, own, sizes, test, np.zeros(len(parent), bool))
    if not first.selected.any():
        return first
    # A large clade that is set aside too early stays there, so try once more with it kept in.
    largest = np.arange(len(parent)) == np.argmax((1 + sizes) * first.selected)
    spared = under(parent, largest) | (summed_up(parent, largest.astype(int)) > 0)
    return min(
        first,
        _search(parent, own, sizes, test, spared),
        key=lambda found: (1 + COST_OF_ALL_CELLS * sizes / sizes[0])[found.selected].sum(),
    )
