"""The groups of cells that are compared between conditions: the clades, or a user's labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.clades import clade_table
from cellarbor._analyses.mapping.results import unknown_groups
from cellarbor._analyses.naming.pipeline import cells_by_label
from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in, without_unused
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._numerics.abundance.thresholds import FEWEST_CELLS
from cellarbor._numerics.counting import code_type, recoded

ALL_CELLS = "all cells"
UNPLACED = "unplaced"
MOST_LABELS = 10_000


@dataclass(frozen=True)
class Groups:
    """A tree in preorder. Labels are the tips of one whose root holds them all."""

    ids: np.ndarray
    parent: np.ndarray
    of_cell: np.ndarray
    """Each cell's narrowest group; −1 if it has none."""
    result: Result | None
    """None for labels."""

    @property
    def listed(self) -> np.ndarray:
        """Which groups get a row: users expect their labels, and nothing else."""
        return ~np.isin(np.arange(len(self.ids)), [] if self.result else self.parent)

    def position(self, text: str) -> int:
        if (is_it := self.ids == text).any():
            return int(np.flatnonzero(is_it)[-1])
        if self.result is None:
            raise InputError(f"there is no label {text!r}; there are {', '.join(self.ids[1:41])}")
        return self.result.position(text)


def _unknown(result: Result) -> pd.Categorical:
    if result.has(fields.UNKNOWN):
        return without_unused(unknown_groups(result))
    return pd.Categorical.from_codes(np.full(result.dataset.n_obs, -1, np.int8), [])


def _of_clades(result: Result) -> Groups:
    """Cells that `map` could not place hang from the root, so that no known clade holds them."""
    clades, unknown = result.clades, _unknown(result)
    added = list(unknown.categories)
    is_unknown = (unknown.codes >= 0) & (result.tips >= 0)
    of_cell = result.tips.astype(code_type(len(clades) + len(added)))
    of_cell[is_unknown] = len(clades) + unknown.codes[is_unknown].astype(np.int32)
    if len(clades) > 1 and np.count_nonzero(of_cell == 0) >= FEWEST_CELLS:
        of_cell[of_cell == 0] = len(clades) + len(added)
        added.append(UNPLACED)
    ids = np.array([*clades.ids, *added], object)
    return Groups(ids, np.append(clades.parent, np.zeros(len(added), int)), of_cell, result)


def groups_of(dataset: Dataset, key: str, groupby: str | None) -> Groups:
    """Labels need no run. Cells that quality control has set aside are in no group."""
    if groupby is None:
        return _of_clades(Result(dataset, key))
    labels = labels_in(dataset, groupby)
    if not 0 < len(labels.categories) <= MOST_LABELS:
        raise InputError(
            f"{groupby!r} has {len(labels.categories):,} labels, and must have from 1 to "
            f"{MOST_LABELS:,}; name a column of cell types or clusters"
        )
    root = ALL_CELLS + " together" * (ALL_CELLS in labels.categories)
    ids = np.array([root, *labels.categories], object)
    is_included = labels.codes >= 0
    if dataset.has(fields.QC.element(key)):
        verdicts = labels_in(dataset, fields.QC.name(key))
        is_included &= verdicts.isna() | (verdicts == "pass")
    of_cell = np.where(is_included, recoded(labels.codes, np.arange(1, len(ids))), -1)
    return Groups(ids, np.append(-1, np.zeros(len(ids) - 1, int)), of_cell, None)


def _joined_name(labels: np.ndarray) -> str:
    more = [f"{len(labels) - 2} more"] if len(labels) > 3 else labels[2:]
    return " + ".join([*labels[:2], *more])


def nested_by_clades(labels: Groups, result: Result) -> Groups:
    """The labels as a tree: those that have most of their cells in one clade lie together."""
    clades, n_labels = result.clades, len(labels.ids)
    counts = cells_by_label(clades, result.tips, labels.of_cell, n_labels)[:, 1:-1]
    holds, sizes = 2 * counts > counts[0], counts[0]
    holds[0] = True
    n_held = holds.sum(axis=1)
    narrowest = len(clades) - 1 - holds[::-1].argmax(axis=0)
    ids, parent, node = [labels.ids[0]], [-1], np.zeros(len(clades), int)
    position = np.full(n_labels, -1)
    for clade, above in enumerate(clades.parent):
        node[clade] = node[max(above, 0)]
        if clade and 1 < n_held[clade] < n_held[above]:
            own = np.flatnonzero(holds[clade])
            ids.append(_joined_name(labels.ids[1 + own[np.argsort(-sizes[own], kind="stable")]]))
            parent.append(node[clade])
            node[clade] = len(ids) - 1
        for label in 1 + np.flatnonzero(narrowest == clade):
            position[label] = len(ids)
            ids.append(labels.ids[label])
            parent.append(node[clade])
    return Groups(np.array(ids, object), np.array(parent), recoded(labels.of_cell, position), None)


def group_names(result: Result, ids: pd.Index) -> pd.Series | None:
    """Today's names of clades, or none if the run has none. Other groups go by their IDs."""
    names = clade_table(result)["name"]
    return None if names.isna().all() else names.reindex(ids)
