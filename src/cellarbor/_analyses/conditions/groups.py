"""The groups of cells that are compared between conditions: the clades, or a user's labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.clades import clade_table
from cellarbor._analyses.mapping.results import unknown_groups
from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._numerics.abundance.thresholds import FEWEST_CELLS

ALL_CELLS = "all cells"
UNPLACED = "unplaced"
MOST_LABELS = 10_000


@dataclass(frozen=True)
class Groups:
    """A tree in preorder. Labels are the parts of a root that holds them all."""

    ids: np.ndarray
    parent: np.ndarray
    of_cell: np.ndarray
    """Each cell's narrowest group; −1 if it has none."""
    result: Result | None
    """None for labels."""

    @property
    def listed(self) -> slice:
        """The groups that get a row: users expect their labels, and nothing else."""
        return slice(0 if self.result else 1, None)

    def position(self, text: str) -> int:
        if (is_it := self.ids == text).any():
            return int(np.flatnonzero(is_it)[-1])
        if self.result is None:
            raise InputError(f"there is no label {text!r}; there are {', '.join(self.ids[1:41])}")
        return self.result.position(text)


def _unknown(result: Result) -> pd.Categorical:
    if result.has(fields.UNKNOWN):
        return unknown_groups(result)
    return pd.Categorical.from_codes(np.full(result.dataset.n_obs, -1, np.int8), [])


def _of_clades(result: Result) -> Groups:
    """Cells that `map` could not place hang from the root, so that no known clade holds them."""
    clades, unknown = result.clades, _unknown(result)
    added = list(unknown.categories)
    is_unknown = (unknown.codes >= 0) & (result.tips >= 0)
    of_cell = np.where(is_unknown, len(clades) + unknown.codes.astype(np.int32), result.tips)
    if len(clades) > 1 and np.count_nonzero(of_cell == 0) >= FEWEST_CELLS:
        of_cell[of_cell == 0] = len(clades) + len(added)
        added.append(UNPLACED)
    ids = np.array([*clades.ids, *added], object)
    return Groups(ids, np.append(clades.parent, np.zeros(len(added), int)), of_cell, result)


def groups_of(dataset: Dataset, key: str, groupby: str | None) -> Groups:
    """Labels need no run."""
    if groupby is None:
        return _of_clades(Result(dataset, key))
    labels = labels_in(dataset, groupby)
    if not 0 < len(labels.categories) <= MOST_LABELS:
        raise InputError(
            f"{groupby!r} has {len(labels.categories):,} labels, and must have from 1 to "
            f"{MOST_LABELS:,}; name a column of cell types or clusters"
        )
    ids = np.array([ALL_CELLS, *labels.categories], object)
    of_cell = np.where(labels.codes >= 0, labels.codes.astype(np.int32) + 1, np.int32(-1))
    return Groups(ids, np.append(-1, np.zeros(len(ids) - 1, int)), of_cell, None)


def group_names(result: Result, ids: pd.Index) -> pd.Series | None:
    """Today's names of clades, or none if the run has none. Other groups go by their IDs."""
    names = clade_table(result).get("name")
    return None if names is None else names.reindex(ids)
