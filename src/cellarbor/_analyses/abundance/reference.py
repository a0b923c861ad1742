"""The cells that clades are compared with, and whether that choice decides the result."""

from collections.abc import Iterator, Sequence

import numpy as np

from cellarbor._analyses.conditions.groups import Groups
from cellarbor._analyses.conditions.question import listing
from cellarbor._errors import InputError
from cellarbor._numerics.abundance.levels import broadest, summed_up, under
from cellarbor._numerics.abundance.search import Changes, can_serve, cost_of_account
from cellarbor._numerics.abundance.thresholds import (
    FEWEST_CELLS_TO_COMPARE_WITH,
    LEAST_STEADY_SHARE,
)
from cellarbor._numerics.linear_models import Design


def named_reference(
    groups: Groups, relative_to: str | Sequence[str], own: np.ndarray, designs: list[Design]
) -> np.ndarray:
    """The named groups and all that they hold."""
    if isinstance(relative_to, str):
        try:
            positions = [groups.position(relative_to)]
        except InputError:  # a name may have a comma in it, so that is tried first
            positions = [groups.position(name.strip()) for name in relative_to.split(",")]
    else:
        positions = [groups.position(str(name)) for name in relative_to]
    steady = under(groups.parent, np.isin(np.arange(len(groups.ids)), positions))
    named = listing(groups.ids[positions])
    if not own[~steady].any():
        raise InputError(f"{named} holds every cell; name a smaller clade to compare with")
    if not can_serve(counts := steady @ own, designs):
        least = min(np.median(counts[d.samples[side]]) for d in designs for side in d.sides)
        raise InputError(
            f"{named} cannot serve to compare with: under one condition, the median sample has "
            f"{least:g} of its cells, and at least {FEWEST_CELLS_TO_COMPARE_WITH} are needed. Name "
            "cells that are common under every condition, or leave --relative-to out"
        )
    return steady


def wholly_steady(groups: Groups, found: Changes) -> np.ndarray:
    return summed_up(groups.parent, (~found.steady).astype(int)) == 0


def _shares(own: np.ndarray, steady: np.ndarray, designs: list[Design]) -> list[float]:
    """Of the steady cells: in the control, and in each case."""
    shares = steady @ own / own.sum(axis=0)
    sides = [(designs[0], 0), *((design, 1) for design in designs)]
    return [shares[design.samples[design.sides[side]]].mean() for design, side in sides]


def reference_in_words(
    groups: Groups,
    own: np.ndarray,
    found: Changes,
    designs: list[Design],
    conditions: Sequence[str],
) -> str:
    if found.steady.all():
        return "all other cells"
    names = groups.ids[broadest(groups.parent, wholly_steady(groups, found))]
    where = conditions or ("the lower half of the condition", "the upper")
    shares = zip(_shares(own, found.steady, designs), where, strict=True)
    text = listing(names) or "the cells outside those that change"
    return f"{text} ({', '.join(f'{share:.0%} of the cells in {name}' for share, name in shares)})"


def depends_on_reference(found: Changes, plain: Changes, fdr: float) -> np.ndarray:
    """Where the test against all other cells, `plain`, gives another verdict."""
    same_way = found.log_ratio * found.of_clearest(plain.effects.log_ratio) > 0
    is_unconfirmed = found.selected & ~(same_way & (plain.p <= fdr))
    is_explained_away = (plain.q <= fdr) & ((found.q > fdr) | ~same_way)
    return is_unconfirmed | is_explained_away


def reference_warnings(
    groups: Groups,
    own: np.ndarray,
    designs: list[Design],
    found: Changes,
    searched: Changes,
    depends: np.ndarray,
) -> Iterator[str]:
    """`searched` is `found`, unless the user named the reference."""
    parent, ids, reasons = groups.parent, groups.ids, []
    if found is not searched:
        if (under(parent, found.selected) != under(parent, searched.selected))[
            own.any(axis=1)
        ].any():
            selected = listing(ids[searched.selected]) or "none"
            reasons.append(f"without --relative-to, the selected would be: {selected}")
    elif found.selected.any():
        steady = broadest(parent, wholly_steady(groups, found))
        costs = [cost_of_account(c, own, parent, designs[0]) for c in (steady, found.selected)]
        is_one_way = len(set(found.log_ratio[found.selected] > 0)) == 1
        if (share := min(_shares(own, found.steady, designs))) < LEAST_STEADY_SHARE:
            reasons.append(f"those taken as steady are only {share:.0%} under one condition")
        elif is_one_way and not found.steady.all() and costs[0] < costs[1] + 1:
            reasons.append(f"it fits as well that {listing(ids[steady])} changed the other way")
    if (unconfirmed := ids[depends & found.selected]).size:
        reasons.append(
            f"against all other cells, the change of {listing(unconfirmed)} does not show"
        )
    if reasons:
        yield (
            f"the choice of the cells to compare with decides this result: {'; '.join(reasons)}. "
            "Read the plain change of share too"
            + ", or name steady cells with --relative-to"
            * (found is searched)
        )
