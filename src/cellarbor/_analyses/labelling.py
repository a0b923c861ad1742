"""Learning a column of labels from a result's cells. `map` and `audit` both judge cells by it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._analyses.cell_index import CellIndex
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.rows import WHOLE_ARRAY_ROWS, RowArray
from cellarbor._engine.sampling import balanced_sample
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._io.blocks import row_blocks
from cellarbor._io.columns import labels_in, without_unused
from cellarbor._io.fingerprints import array_key
from cellarbor._model.result import Result
from cellarbor._numerics.knn.brute_force import Lists
from cellarbor._numerics.mapping.labels import N_FOLDS, Labeller
from cellarbor._numerics.mapping.votes import as_rows, vote_weights

MOST_LABELS = 1000
VOTERS = 15
_MOST_CELLS = 20_000
_MOST_VALUES = 10_000_000
_ROWS_AT_ONCE = 4096
LABELLER = Step("labeller", 1, lambda size: 40 * _MOST_VALUES)


def labels_of(result: Result, column: str) -> pd.Categorical:
    """Missing for the cells that the run excluded."""
    labels = labels_in(result.dataset, column)
    labels[result.nodes < 0] = np.nan
    labels = without_unused(labels)
    if len(labels.categories) == 0:
        raise InputError(f"{column!r} in {result.dataset.name} has no labels")
    if len(labels.categories) > MOST_LABELS:
        raise InputError(
            f"{column!r} has {len(labels.categories):,} different values, and the limit is "
            f"{MOST_LABELS:,}; name a column of cell types"
        )
    return labels


def folds_of(nodes: np.ndarray, seed: int) -> np.ndarray:
    """Identical cells share a fold, so that none vouches for its copy."""
    return np.random.default_rng([seed, 21]).integers(N_FOLDS, size=nodes.max() + 1, dtype="i1")[
        nodes
    ]


def votes_of(
    found: Lists, labels: np.ndarray, n_labels: int, own: np.ndarray | None
) -> sp.csr_matrix:
    """`labels` are those of the index, in which `own` is each cell's place. That has no vote."""
    index, distance = found
    if own is not None:
        distance = np.where(index == own[:, None], np.inf, distance)
    return as_rows(labels[index], vote_weights(distance), n_labels)


@dataclass(frozen=True)
class HeldLabelling:
    n_labels: int
    labels: np.ndarray
    labeller: Labeller

    def probabilities(
        self,
        points: np.ndarray,
        found: Lists,
        own: np.ndarray | None = None,
        folds: np.ndarray | None = None,
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows at a time. With `own` and `folds`, no cell's own label has any say."""
        votes = votes_of(found, self.labels, self.n_labels, own)
        for rows in row_blocks(len(points), _ROWS_AT_ONCE):
            held_out = None if folds is None else folds[rows]
            yield rows, self.labeller.probabilities(points[rows], votes[rows], held_out)


@dataclass(frozen=True)
class Labelling:
    key: str
    n_labels: int
    labels: RowArray
    """Of the cells in the index; −1 for none."""
    fitted: Parts

    @property
    def accuracy(self) -> float:
        return float(self.fitted.read(0, ["accuracy"])["accuracy"])

    def read(self) -> HeldLabelling:
        return HeldLabelling(self.n_labels, self.labels.read(), Labeller(**self.fitted.read(0)))


def _fit(
    index: CellIndex, stored: RowArray, n_labels: int, some: np.ndarray, folds: np.ndarray
) -> Arrays:
    held, labels = index.read(), stored.read()
    votes = votes_of(held.search(points := held.points[some], VOTERS + 1), labels, n_labels, some)
    drawn = np.bincount(labels[some], minlength=n_labels)
    weights = (np.bincount(labels[labels >= 0], minlength=n_labels) / np.maximum(drawn, 1))[
        labels[some]
    ]
    return vars(Labeller.fit(points, labels[some], votes, folds, weights))


def learn_labels(
    context: Context,
    index: CellIndex,
    labels: np.ndarray,
    n_labels: int,
    folds: np.ndarray,
    seed: int,
) -> Labelling:
    """`labels` and `folds` are those of the cells in the index."""

    def build(stage: Stage) -> dict:
        most = min(_MOST_CELLS, _MOST_VALUES // max(n_labels, index.points.shape[1]))
        some = np.sort(balanced_sample(labels, most, np.random.default_rng(seed)))
        stored = stage.put("labels", labels.astype(np.int16), WHOLE_ARRAY_ROWS)
        stage.compute_parts("learning labels", _fit, [(index, stored, n_labels, some, folds[some])])
        return {}

    inputs = {"index": index.key, "labels": [array_key(labels), n_labels, array_key(folds)]}
    stage = context.stage(LABELLER, inputs, build)
    return Labelling(stage.key, n_labels, stage.rows("labels"), stage.parts("learning labels"))
