"""Which cells two results share. Equal names are not enough: barcodes recur in every study."""

import numpy as np
import pandas as pd

from cellarbor._analyses.editing.cells import coordinates_of, points_at
from cellarbor._analyses.editing.sources import same_cells
from cellarbor._model.result import Result
from cellarbor._numerics.counting import positions_of, stretches
from cellarbor._numerics.kmeans import group_means
from cellarbor._numerics.taxonomy.thresholds import (
    CELLS_RECOGNISED,
    FEWEST_ALIKE,
    MOST_ALIKE,
    RECOGNISED,
)


def namesakes(old: Result, new: Result) -> tuple[np.ndarray, np.ndarray]:
    """The positions in each of the cells that have one name, and a clade in both."""
    in_old = same_cells(new.dataset, old.dataset)
    in_new = positions_of(np.append(old.tips >= 0, False)[in_old] & (new.tips >= 0))
    return in_old[in_new], in_new


def _unit_rows(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-30)


def _likeness(points: np.ndarray, group: np.ndarray) -> np.ndarray:
    """How each cell resembles the others, beyond its group. It is the same in any axes."""
    own = _unit_rows(points - group_means(points, group, group.max() + 1)[group])
    cosines = own @ own.T
    np.fill_diagonal(cosines, 0)
    return _unit_rows(cosines)


def are_the_same(old: Result, new: Result, in_old: np.ndarray, in_new: np.ndarray) -> bool:
    if old.model.run == new.model.run and all(
        np.array_equal(old.nodes[in_old[at]], new.nodes[in_new[at]])
        for at in stretches(len(in_new))
    ):
        return True
    if len(in_new) < FEWEST_ALIKE:
        return False
    some = np.random.default_rng(0).choice(len(in_new), min(len(in_new), 2**20), replace=False)
    pair = old.tips[in_old[some]].astype(np.int64) * len(new.clades) + new.tips[in_new[some]]
    group = pd.factorize(pair)[0]
    is_large = np.bincount(group)[group] >= FEWEST_ALIKE
    group = np.where(is_large, group, -1) if is_large.any() else np.zeros_like(group)
    turn = pd.Series(group).groupby(group).cumcount().to_numpy()
    taken = np.flatnonzero((group >= 0) & (turn < MOST_ALIKE))
    taken = taken[np.argsort(group[taken], kind="stable")][:CELLS_RECOGNISED]
    first, second = (
        _likeness(points_at(coordinates_of(own), at[some[taken]]), pd.factorize(group[taken])[0])
        for own, at in ((old, in_old), (new, in_new))
    )
    return bool(np.mean((first @ second.T).argmax(axis=1) == np.arange(len(taken))) >= RECOGNISED)
