"""What an edit reads beside the tree: the column of a split, and the run of a graft."""

import re
from collections.abc import Iterator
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
from cellarbor._numerics.counting import is_first, recoded

_REWRITTEN = (fields.CLADE, fields.LEAF, fields.CUT, fields.NAME, fields.LEVEL)


@dataclass(frozen=True)
class Branch:
    ids: pd.Categorical
    """For each cell of the edited data, its clade in the other run."""
    table: pd.DataFrame
    """That run's clades, in their order."""


def _have_equal_names(dataset: Dataset, other: Dataset) -> bool:
    pairs = zip(dataset.names_by_stretch(), other.names_by_stretch(), strict=True)
    return dataset.n_obs == other.n_obs and all(a.equals(b) for (_, a), (_, b) in pairs)


def _hashed_names(dataset: Dataset) -> Iterator[tuple[slice, np.ndarray]]:
    """In 64 bits. Of 100 million names, two share a hash once in 3,000 atlases."""
    for rows, names in dataset.names_by_stretch():
        yield rows, pd.util.hash_array(names.to_numpy(object), categorize=False)


def same_cells(dataset: Dataset, other: Dataset) -> np.ndarray:
    """For each cell, the position of the one of its name in the other data; else −1.

    A name that either repeats matches nothing, unless both list the same names in one order.
    """
    if dataset is other or _have_equal_names(dataset, other):
        return np.arange(dataset.n_obs, dtype=np.int32)
    theirs, found = np.empty(other.n_obs, np.uint64), np.full(dataset.n_obs, -1, np.int32)
    for rows, hashes in _hashed_names(other):
        theirs[rows] = hashes
    order = np.argsort(theirs).astype(np.int32)
    theirs.sort()
    for rows, hashes in _hashed_names(dataset):
        first, end = (theirs.searchsorted(hashes, side) for side in ("left", "right"))
        found[rows][end - first == 1] = order[first[end - first == 1]]
    is_repeated = np.zeros(other.n_obs + 1, bool)
    is_repeated[found[~is_first(found)]] = True
    found[is_repeated[found]] = -1
    return found


@dataclass(frozen=True)
class Sources:
    result: Result
    edited: Result | None = None
    """The output whose edits are made again, and which may hold what they read."""
    branch_data: Dataset | None = None
    """In place of a graft's file."""

    def _aligned(self, values: pd.Categorical, other: Dataset) -> pd.Categorical:
        codes = recoded(same_cells(self.result.dataset, other), values.codes)
        return pd.Categorical.from_codes(codes, values.categories)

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
