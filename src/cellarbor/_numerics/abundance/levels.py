"""At which level of the tree a change happens, and the false discovery rate of that choice.

Clades are in preorder, with −1 as the root's parent.
"""

import numpy as np

from cellarbor._numerics.abundance.thresholds import COST_OF_A_CLADE


def summed_up(parent: np.ndarray, own: np.ndarray) -> np.ndarray:
    totals = own.copy()
    for clade in range(len(parent) - 1, 0, -1):
        totals[parent[clade]] += totals[clade]
    return totals


def under(parent: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """The marked clades and all that they hold."""
    inside = marked.copy()
    for clade in range(1, len(parent)):
        inside[clade] |= inside[parent[clade]]
    return inside


def broadest(parent: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """The marked clades that lie in no other marked one."""
    found = marked.copy()
    found[1:] &= ~under(parent, marked)[parent[1:]]
    return found


def shared_change(parent: np.ndarray, effect: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """For each clade, how much of its tips' χ² one change common to all of them explains."""
    total, weight = summed_up(parent, np.column_stack([effect * precision, precision])).T
    return total**2 / np.maximum(weight, 1e-300)


class Cover:
    """Among the clades admitted so far, the disjoint ones that explain the most."""

    def __init__(self, parent: np.ndarray, explained: np.ndarray) -> None:
        self._parent: list[int] = parent.tolist()
        # An admitted clade is always worth more than nothing.
        self._worth = np.maximum(explained - COST_OF_A_CLADE, 1e-6 * (1 + explained)).tolist()
        self._admitted = [False] * len(parent)
        self._below = [(0.0, 0)] * len(parent)

    def _is_taken(self, clade: int) -> bool:
        return self._admitted[clade] and self._worth[clade] >= self._below[clade][0]

    def _best(self, clade: int) -> tuple[float, int]:
        return (self._worth[clade], 1) if self._is_taken(clade) else self._below[clade]

    def admit(self, clade: int) -> None:
        before = self._best(clade)
        self._admitted[clade] = True
        while (above := self._parent[clade]) >= 0:
            after, (worth, count) = self._best(clade), self._below[above]
            change = (worth + after[0] - before[0], count + after[1] - before[1])
            before, self._below[above], clade = self._best(above), change, above

    def __len__(self) -> int:
        return self._best(0)[1]

    def clades(self) -> np.ndarray:
        parent = np.array(self._parent)
        taken = np.array([self._is_taken(clade) for clade in range(len(parent))])
        return broadest(parent, taken)


def select(
    parent: np.ndarray, p: np.ndarray, weight: np.ndarray, explained: np.ndarray, fdr: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each clade's q, and the selected clades: the cover of those with q ≤ `fdr`.

    This is weighted Focused BH (Katsevich et al. 2023). The expected false calls among
    all clades are divided by the number that would be reported, not by the number that pass, as
    one real change makes its ancestors and descendants pass too. Weight 0 means not tested.
    """
    tested = np.flatnonzero(weight > 0)
    false_calls = p[tested] * weight.sum() / weight[tested]
    order, cover = np.argsort(false_calls, kind="stable"), Cover(parent, explained)
    rates = np.empty(len(order))
    for rank, at in enumerate(order):
        cover.admit(tested[at])
        rates[rank] = false_calls[at] / len(cover)
    q = np.ones(len(parent))
    q[tested[order]] = np.minimum.accumulate(rates[::-1])[::-1].clip(max=1)
    cover = Cover(parent, explained)
    for clade in tested[q[tested] <= fdr]:
        cover.admit(clade)
    return q, cover.clades()
