"""The record of which group was divided into which, and how firmly its parts differ."""

from dataclasses import astuple, dataclass, field

import numpy as np

from cellarbor._numerics.clustering.split_test import UNTESTED, SplitTest
from cellarbor._numerics.clustering.subclustering import Cells, Pair, divide


@dataclass
class Genealogy:
    """Group 0 holds all cells, and a group comes after its parent."""

    parent: list[int] = field(default_factory=lambda: [-1])
    refused: list[SplitTest] = field(default_factory=lambda: [UNTESTED])
    """For a group that stayed whole, the split that was tried."""
    boundaries: dict[Pair, SplitTest] = field(default_factory=dict)
    """Between every two groups of one parent."""

    def __len__(self) -> int:
        return len(self.parent)

    def split(self, group: int, n_parts: int, boundaries: dict[Pair, SplitTest]) -> int:
        """Gives the number of the first part; the others follow it."""
        first = len(self)
        self.parent += [group] * n_parts
        self.refused += [UNTESTED] * n_parts
        self.boundaries |= {(first + a, first + b): found for (a, b), found in boundaries.items()}
        return first

    def graft(self, group: int, other: "Genealogy") -> np.ndarray:
        """Put another record in this group's place. Gives the new numbers of its groups."""
        number = np.concatenate([[group], len(self) + np.arange(len(other) - 1)])
        self.parent += number[other.parent[1:]].tolist()
        self.refused[group] = other.refused[0]
        self.refused += other.refused[1:]
        self.boundaries |= {
            (int(number[a]), int(number[b])): found for (a, b), found in other.boundaries.items()
        }
        return number

    def within_limit(self, most_ends: int) -> np.ndarray:
        """Each group, or the ancestor that stands for it once the latest divisions are undone."""
        n_parts = np.bincount(self.parent[1:], minlength=len(self))
        standing, is_divided, n_ends = np.arange(len(self)), np.zeros(len(self), bool), 1
        for group, parent in enumerate(self.parent):
            if parent >= 0 and not is_divided[parent]:
                standing[group] = standing[parent]
            elif n_parts[group] and n_ends + n_parts[group] - 1 <= most_ends:
                is_divided[group], n_ends = True, n_ends + n_parts[group] - 1
        return standing

    def weakest_first(self, ends: np.ndarray) -> tuple[list[SplitTest], np.ndarray]:
        """The boundaries, and for each two of these groups the position of the one between them."""
        below: list[list[int]] = [[] for _ in self.parent]
        for position, group in enumerate(ends):
            while group >= 0:
                below[group].append(position)
                group = self.parent[group]
        pairs = sorted(self.boundaries.items(), key=lambda p: (p[1].verdict, p[1].effect))
        between = np.zeros((len(ends),) * 2, np.int32)
        for position, ((a, b), _) in enumerate(pairs):
            between[np.ix_(below[a], below[b])] = between[np.ix_(below[b], below[a])] = position
        return [boundary for _, boundary in pairs], between

    def packed(self) -> dict[str, np.ndarray]:
        return {
            "parent": np.array(self.parent),
            "refused": np.array([astuple(found) for found in self.refused]),
            "boundaries": np.array([(*p, *astuple(b)) for p, b in self.boundaries.items()]),
        }

    @classmethod
    def unpacked(cls, arrays: dict[str, np.ndarray]) -> "Genealogy":
        def boundary(verdict: float, support: float, effect: float) -> SplitTest:
            return SplitTest(int(verdict), support, effect)

        return cls(
            arrays["parent"].tolist(),
            [boundary(*row) for row in arrays["refused"].tolist()],
            {(int(a), int(b)): boundary(*row) for a, b, *row in arrays["boundaries"].tolist()},
        )


def divide_to_the_end(
    cells: Cells, is_first: bool, rng: np.random.Generator
) -> tuple[Genealogy, np.ndarray]:
    """The record, and each cell's last group."""
    record, ends = Genealogy(), np.zeros(len(cells), np.int32)
    group = 0
    while group < len(record):
        rows = np.flatnonzero(ends == group)
        found = divide(cells.take(rows), is_first and group == 0, rng)
        if found.n_groups > 1:
            ends[rows] = record.split(group, found.n_groups, found.boundaries) + found.groups
        else:
            record.refused[group] = found.refused
        group += 1
    return record, ends
