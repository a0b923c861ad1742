"""The tree as it is drawn: the clades, with a branch for each group of unknown cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.mapping.results import stored_mapping, unknown_groups
from cellarbor._model import fields
from cellarbor._model.clades import NOT_TESTED, ROOT, Clades
from cellarbor._model.result import Result
from cellarbor._numerics.counting import is_first, recoded, sizes_of


@dataclass(frozen=True)
class ShownTree:
    result: Result
    shape: Clades
    """Its own IDs say only where a branch lies."""
    ids: pd.Index
    """Of the clades and unknown groups. The fork of C12 and U1 is C12+U1."""
    tips: np.ndarray
    """Each cell's position, or −1."""

    @property
    def in_result(self) -> np.ndarray:
        """Each position among the result's clades; −1 for an unknown group and its fork."""
        return self.result.clades.index.get_indexer(self.ids)

    @property
    def is_unknown(self) -> np.ndarray:
        return self.shape.is_tip & (self.shape.node < 0)

    @property
    def n_cells(self) -> np.ndarray:
        """In the data at hand."""
        return self.shape.summed_up(sizes_of(self.tips, len(self.ids)))

    def position(self, name: str) -> int:
        known = name if name in self.ids else self.result.clades.ids[self.result.position(name)]
        return int(self.ids.get_loc(known))


def _sisters(result: Result, groups: pd.Categorical, beside: pd.Series) -> dict[str, str]:
    """A group forks off inside the clade that its cells are filed under, so no count changes."""
    clades, found = result.clades, {}
    first = is_first(groups.codes)
    homes = pd.Series(result.tips[first], np.asarray(groups[first], object)).sort_index()
    for group, home in homes.items():
        own = clades.ids[home]
        parts = [own] if clades.is_tip[home] else [f"{own}1", f"{own}2"]
        found[group] = beside.get(group) if beside.get(group) in parts else parts[-1]
    return found


def shown_tree(result: Result) -> ShownTree:
    clades, mapping = result.clades, stored_mapping(result)
    if mapping is None or not mapping.n_unknown or not result.has(fields.UNKNOWN):
        return ShownTree(result, clades, clades.index, result.tips)
    groups = unknown_groups(result).copy()
    groups[result.tips < 0] = None
    sisters = _sisters(result, groups, mapping.groups.set_index("group")["beside"])
    paths = dict(zip(clades.ids, clades.ids, strict=True))
    for group, sister in sisters.items():
        fork = paths[sister]
        paths = {
            n: f"{fork}1{p[len(fork) :]}" if p.startswith(fork) else p for n, p in paths.items()
        }
        paths |= {f"{sister}+{group}": fork, group: f"{fork}2"}
    by_path = pd.Series(paths).sort_values()
    ids = by_path.index
    tips = recoded(result.tips, ids.get_indexer(clades.ids))
    of_group = recoded(groups.codes, ids.get_indexer(groups.categories))
    tips, former = np.where(of_group >= 0, of_group, tips), clades.index.get_indexer(ids)
    # A group's wedge is that of a clade with the same share of the reference's cells.
    shares = sizes_of(tips, len(ids)) / max((tips >= 0).sum(), 1)
    sizes = np.where(former >= 0, clades.n_cells[former], np.ceil(shares * clades.n_cells[0]))
    ends = np.flatnonzero(np.where(former >= 0, clades.is_tip[former], ids.isin(sisters)))
    untested = np.full(len(ids), np.nan)
    shape = Clades(
        by_path.to_numpy(object),
        np.append(clades.node, -1)[former],
        np.append(clades.split.astype(object), NOT_TESTED)[former],
        *(untested, untested, ends, sizes[ends]),
    )
    if ids[0] != ROOT:  # the reference is one clade, whose ID stands for all cells
        ids = pd.Index([ROOT, *(f"{n} known" if n == ROOT else n for n in ids[1:])])
    return ShownTree(result, shape, ids.astype(object), tips.astype(np.int32))
