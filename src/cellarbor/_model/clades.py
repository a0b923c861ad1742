"""The nodes of the tree that tests support or the user made, and their accessions."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.fingerprints import array_key, fingerprint
from cellarbor._numerics.counting import recoded, sizes_of

ROOT = "C"
"""A clade's two parts add a digit to its ID: 1 for the larger, 2 for the smaller."""
ID = re.compile(rf"{ROOT}[12]*")
NOT_TESTED = "not tested"
USER = "user"

# Crockford's base 32, which has no letters that pass for digits.
_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_N_DIGITS = 10
ACCESSION = re.compile(rf"CA-[{_DIGITS}]{{{_N_DIGITS}}}", re.IGNORECASE)


def new_accession(*origin: Any) -> str:
    """A hash of where a clade comes from, so that no list of those in use need be kept."""
    number = int(fingerprint(origin), 16)
    return "CA-" + "".join(_DIGITS[number >> 5 * place & 31] for place in range(_N_DIGITS))


@dataclass(frozen=True)
class Clades:
    """In preorder, so that a clade is followed by all that it holds."""

    ids: np.ndarray
    node: np.ndarray
    """In the linkage."""
    split: np.ndarray
    """The verdict on dividing the clade, with its support and effect."""
    split_support: np.ndarray
    split_effect: np.ndarray
    of_leaf: np.ndarray
    """Each leaf's narrowest clade."""
    leaf_sizes: np.ndarray
    accession: Any = None
    """Lasts through edits and later runs. A `Model` sees to it that its clades have them."""
    name: np.ndarray | None = None
    """As the user gave it. This and the next are text, empty for a clade that has none."""
    term: np.ndarray | None = None
    colour: np.ndarray | None = None
    edit: np.ndarray | None = None
    """How the user made or moved the clade."""
    split_by: np.ndarray | None = None
    """`USER` if the user put its two parts together."""
    stability: np.ndarray | None = None
    """From 0 to 1: how well the clade parts from its sister again, on cells drawn anew."""
    group_of_leaf: np.ndarray | None = None
    """Each leaf's group, as the run found them and its `GeneRules` number them."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self.ids, dtype=object)

    @cached_property
    def parent(self) -> np.ndarray:
        """−1 for the root."""
        return self.index.get_indexer([name[:-1] for name in self.ids])

    @cached_property
    def sister(self) -> np.ndarray:
        other = {"1": "2", "2": "1"}
        return self.index.get_indexer([name[:-1] + other.get(name[-1], "") for name in self.ids])

    @cached_property
    def is_tip(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self)), self.parent)

    @cached_property
    def depth(self) -> np.ndarray:
        return np.array([len(name) - len(ROOT) for name in self.ids])

    @cached_property
    def end(self) -> np.ndarray:
        """A clade holds the positions from its own up to, but without, this one."""
        return np.arange(len(self)) + self.summed_up(np.ones(len(self), int))

    @property
    def verdict(self) -> np.ndarray:
        """On the split that sets each clade apart from its sister; None for the root."""
        return np.append(self.split.astype(object), [None])[self.parent]  # type: ignore[arg-type]

    @property
    def support(self) -> np.ndarray:
        return np.append(self.split_support, np.nan)[self.parent]

    @property
    def effect(self) -> np.ndarray:
        return np.append(self.split_effect, np.nan)[self.parent]

    @cached_property
    def n_cells(self) -> np.ndarray:
        """In the run, whatever part of its cells is at hand."""
        return self.summed_up(np.bincount(self.of_leaf, self.leaf_sizes, len(self)).astype(int))

    def summed_up(self, by_clade: np.ndarray) -> np.ndarray:
        """Each clade's row, with those of all that it holds added."""
        totals = by_clade.copy()
        for clade in range(len(self) - 1, 0, -1):
            totals[self.parent[clade]] += totals[clade]
        return totals

    def text(self, attribute: str) -> np.ndarray:
        """One of the arrays that a tree lacks until it is edited."""
        found = getattr(self, attribute)
        return np.full(len(self), "", object) if found is None else found

    def with_accessions(self, *origin: Any) -> "Clades":
        """The same on every machine, as format 2 gets them each time that it is read."""
        shape = [array_key(np.asarray(a, np.int64)) for a in (self.of_leaf, self.leaf_sizes)]
        tree = fingerprint([origin, shape])
        return replace(self, accession=np.array([new_accession(tree, i) for i in self.ids], object))

    def holds(self, position: int, tips: np.ndarray) -> np.ndarray:
        """Which of the cells with these narrowest clades are in this one."""
        return (tips >= position) & (tips < self.end[position])

    def column(self, tips: np.ndarray) -> pd.Categorical:
        """Its categories are the narrowest clades, and any broader ones that cells stop at."""
        is_used = self.is_tip | (sizes_of(tips, len(self)) > 0)
        return pd.Categorical.from_codes(recoded(tips, np.cumsum(is_used) - 1), self.index[is_used])


def one_named(clade: str, names: np.ndarray, ids: np.ndarray) -> int | None:
    """The position of the only clade of this name, in any letter case; None if none has it."""
    for spelling in str, lambda text: " ".join(text.split()).casefold():
        found = np.flatnonzero([bool(n) and spelling(n) == spelling(clade) for n in names])
        if len(found) > 1:
            raise InputError(
                f"{len(found):,} clades are named {clade!r}: {', '.join(ids[found[:10]])}; "
                "give the ID or the accession of one"
            )
        if len(found):
            return int(found[0])
    return None
