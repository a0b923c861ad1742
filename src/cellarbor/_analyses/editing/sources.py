"""What an edit reads beside the tree: the column of a split, and the run of a graft."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cellarbor._analyses.editing.edits import Graft
from cellarbor._errors import InputError
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.columns import as_stored, labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._model.result import Result

_REWRITTEN = (fields.CLADE, fields.LEAF, fields.CUT, fields.NAME, fields.LEVEL)


@dataclass(frozen=True)
class Branch:
    ids: pd.Categorical
    """For each cell of the edited data, its clade in the other run."""
    table: pd.DataFrame
    """That run's clades, in their order."""


def same_cells(dataset: Dataset, other: Dataset) -> np.ndarray:
    """For each cell, the position of the one of its name in the other data; else −1.

    A name that either repeats matches nothing, unless both list the same names in one order.
    """
    if dataset is other or (names := dataset.obs_names()).equals(theirs := other.obs_names()):
        return np.arange(dataset.n_obs)
    is_single = ~theirs.duplicated(keep=False)
    found = np.append(np.flatnonzero(is_single), -1)[theirs[is_single].get_indexer(names)]
    return np.where(names.duplicated(keep=False), -1, found)


@dataclass(frozen=True)
class Sources:
    result: Result
    edited: Result | None = None
    """The output whose edits are made again, and which may hold what they read."""
    branch_data: Dataset | None = None
    """In place of a graft's file."""

    def _aligned(self, values: pd.Categorical, other: Dataset) -> pd.Categorical:
        return values.take(same_cells(self.result.dataset, other), allow_fill=True)

    def column(self, name: str) -> pd.Categorical:
        dataset, key = self.result.dataset, self.result.key
        if any(re.fullmatch(field.name(key, r"\d+"), name) for field in _REWRITTEN):
            raise InputError(f"an edit writes {name!r} anew; copy it to another column first")
        if self.edited and not dataset.has(f"obs/{name}"):
            return self._aligned(labels_in(self.edited.dataset, name), self.edited.dataset)
        return labels_in(dataset, name)

    def branch(self, edit: Graft, number: int) -> Branch:
        """`number` is that of the edit in its list."""
        if self.edited:
            other, key = self.edited.dataset, self.edited.key
            ids = labels_in(other, fields.GRAFT.name(key, number))
            return Branch(
                self._aligned(ids, other), other.uns(fields.GRAFT_SPLITS.name(key, number))
            )
        data = self.branch_data or (FileDataset(Path(edit.file)) if edit.file else None)
        if data is None and edit.graft == self.result.key:
            raise InputError(
                f"{edit.graft!r} is the tree that is edited; give the key of the run with "
                "--within, or the `file` that holds it"
            )
        run = Result(data or self.result.dataset, edit.graft)
        clades = run.clades
        if run.queries:
            raise InputError(f"{run.dataset.name} holds mapped cells, and no run on them")
        table = {
            "clade": clades.ids,
            "height": run.tree.heights[clades.node],
            **{name: clades.text(name) for name in ("name", "term")},
            "stability": np.nan if clades.stability is None else clades.stability,
            **{name: getattr(clades, name) for name in ("split", "split_support", "split_effect")},
        }
        ids = self._aligned(clades.column(run.tips), run.dataset)
        return Branch(ids, as_stored(pd.DataFrame(table)))
