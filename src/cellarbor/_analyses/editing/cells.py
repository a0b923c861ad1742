"""The cells of a tree that is edited: their leaves, their coordinates, and tests on them."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.editing.draft import Node, Verdict
from cellarbor._analyses.embeddings import plain_embedding
from cellarbor._errors import InputError
from cellarbor._io.matrix import Matrix, dense, rows_read_at_once, take
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._numerics.clustering.split_test import VERDICTS, SplitTest
from cellarbor._numerics.taxonomy.forced_splits import verdict_by_edges, verdict_on
from cellarbor._numerics.taxonomy.thresholds import (
    CELLS_TESTED,
    CELLS_TESTED_OF_A_SIDE,
    MOST_CELLS_TESTED,
)

_MOST_VALUES_READ = 2**26


def coordinates_of(result: Result) -> Matrix:
    """The run's embedding or, without one, the ball."""
    if embedding := plain_embedding(result):
        return embedding.matrix
    if not result.has(fields.BALL):
        raise InputError(f"{result.dataset.name} has lost the coordinates of its cells")
    return result.matrix(fields.BALL)


def points_at(coordinates: Matrix, cells: np.ndarray) -> np.ndarray:
    points = dense(take(coordinates, cells, rows_read_at_once(coordinates.shape[1])))
    if not np.isfinite(points).all():
        raise InputError("the run's embedding now holds NaN or infinite values; restore it")
    return points.astype(np.float32)


class Cells:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.leaf = result.leaves.copy()
        """As the draft numbers them."""
        self.steps = [result.model.diffusion.leaf_step]
        """Together, a row for each leaf and for each later piece of one."""
        self.step_of_leaf = list(range(self.steps[0].shape[0]))

    def rng(self) -> np.random.Generator:
        """Anew each time, so that an edit does the same alone as in a list."""
        return np.random.default_rng([self.result.model.params.seed, 31])

    def of(self, node: Node) -> np.ndarray:
        is_held = np.zeros(len(self.step_of_leaf) + 1, bool)
        is_held[node.leaves] = True
        return np.flatnonzero(is_held[self.leaf])

    def some(self, cells: np.ndarray, most: int) -> np.ndarray:
        """In random order."""
        return self.rng().choice(cells, min(most, len(cells)), replace=False)

    def points(self, cells: np.ndarray) -> np.ndarray:
        return points_at(coordinates_of(self.result), cells)

    def test(self, splits: list[Node]) -> None:
        """Gives each its verdict. Where the data lack what the run used, it stays untested."""
        graph = self.result.model.params.graph
        if not graph and (embedding := plain_embedding(self.result)):
            most = _MOST_VALUES_READ // embedding.matrix.shape[1]
            waiting: list[tuple[Node, np.ndarray, np.ndarray]] = []
            for node in splits:
                waiting.append((node, *self._sample(node, min(most, MOST_CELLS_TESTED))))
                if node is splits[-1] or sum(len(cells) for _, cells, _ in waiting) > most:
                    self._test_together(waiting)
                    waiting = []
        elif graph and self.result.dataset.has(f"obsp/{graph}"):
            for node in splits:
                node.verdict = _with(node.verdict, self._by_edges(node, f"obsp/{graph}"))

    def _sample(self, node: Node, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Cells in random order, and the side of each."""
        sides = [self.of(part) for part in node.parts]
        sizes = np.maximum([len(side) for side in sides], 1)
        rate = max(CELLS_TESTED / sizes.sum(), CELLS_TESTED_OF_A_SIDE / sizes.min())
        drawn = [self.some(side, min(int(rate * len(side)), most)) for side in sides]
        order = self.rng().permutation(sum(map(len, drawn)))
        return np.concatenate(drawn)[order], order >= len(drawn[0])

    def _test_together(self, waiting: list[tuple[Node, np.ndarray, np.ndarray]]) -> None:
        """So that the embedding is read once."""
        cells = np.unique(np.concatenate([own for _, own, _ in waiting]))
        points = self.points(cells)
        for node, own, side in waiting:
            if side.any() and not side.all():
                found = verdict_on(points[np.searchsorted(cells, own)], side)
                node.verdict = _with(node.verdict, found)

    def _by_edges(self, node: Node, element: str) -> SplitTest:
        cells, side = self._sample(node, MOST_CELLS_TESTED)
        rows = sp.csr_matrix(take(self.result.dataset.matrix(element), cells))
        members = np.zeros((len(self.leaf), 2), np.float32)
        for number, part in enumerate(node.parts):
            members[self.of(part), number] = 1
        to_sides = rows @ members
        means = [to_sides[own].sum(axis=0) / max(own.sum(), 1) for own in (~side, side)]
        return verdict_by_edges(np.array(means) * members.sum(axis=0)[:, None])


def _with(verdict: Verdict, found: SplitTest) -> Verdict:
    return replace(
        verdict,
        split=VERDICTS[found.verdict],
        split_support=found.support,
        split_effect=found.effect,
    )
