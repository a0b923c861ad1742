"""The cells of a tree that is edited: their leaves, their coordinates, and tests on them."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.editing.draft import Node, Verdict
from cellarbor._analyses.embeddings import plain_embedding
from cellarbor._errors import InputError
from cellarbor._io.blocks import row_blocks
from cellarbor._io.matrix import Matrix, dense, rows_read_at_once, take
from cellarbor._model import fields
from cellarbor._model.clades import NOT_TESTED
from cellarbor._model.metric import searchable
from cellarbor._model.quality import samples_of
from cellarbor._model.result import Result
from cellarbor._numerics.clustering.split_test import GRADED, UNTESTED, VERDICTS, SplitTest
from cellarbor._numerics.clustering.stability import stability
from cellarbor._numerics.clustering.thresholds import FEWEST_CELLS, FEWEST_SAMPLES_REDRAWN
from cellarbor._numerics.counting import positions_of
from cellarbor._numerics.taxonomy.forced_splits import verdict_by_edges, verdict_on
from cellarbor._numerics.taxonomy.thresholds import CELLS_TESTED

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
        clades = result.clades
        groups = clades.of_leaf * (clades.split[0] != NOT_TESTED)
        self.group_of_leaf = list(groups if clades.group_of_leaf is None else clades.group_of_leaf)
        """Of the groups that the run's own tests told apart."""

    @cached_property
    def samples(self) -> np.ndarray | None:
        """Each cell's, as the run took them, if there are enough to draw anew."""
        params, health = self.result.model.params, self.result.model.health
        # Joined files are batches, which only the health records.
        config = params.model_copy(update={"batch": params.batch or health.batch})
        samples = samples_of(self.result.dataset, config)
        return samples.codes if len(samples.categories) >= FEWEST_SAMPLES_REDRAWN else None

    def rng(self) -> np.random.Generator:
        """Anew each time, so that an edit does the same alone as in a list."""
        return np.random.default_rng([self.result.model.params.seed, 31])

    def of(self, node: Node) -> np.ndarray:
        is_held = np.zeros(len(self.step_of_leaf) + 1, bool)
        is_held[node.leaves] = True
        return positions_of(is_held[self.leaf])

    def some(self, cells: np.ndarray, most: int) -> np.ndarray:
        """In random order."""
        return self.rng().choice(cells, min(most, len(cells)), replace=False)

    def points(self, cells: np.ndarray) -> np.ndarray:
        return points_at(coordinates_of(self.result), cells)

    def test(self, splits: list[Node]) -> None:
        """Gives each its verdict. Where the data lack what the run used, it stays untested."""
        graph = self.result.model.params.graph
        if not graph and (embedding := plain_embedding(self.result)):
            at_once = max(_MOST_VALUES_READ // (2 * CELLS_TESTED * embedding.matrix.shape[1]), 1)
            for some in row_blocks(len(splits), at_once):
                self._test_together(splits[some], embedding.metric)
        elif graph and self.result.dataset.has(f"obsp/{graph}"):
            for node in splits:
                node.verdict = self._verdict(node, self._by_edges(node, f"obsp/{graph}"))

    def _sample(self, node: Node) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cells in random order, the side of each, and the sizes of the sides."""
        sides = [self.of(part) for part in node.parts]
        drawn = [self.some(side, CELLS_TESTED) for side in sides]
        order = self.rng().permutation(sum(map(len, drawn)))
        return np.concatenate(drawn)[order], order >= len(drawn[0]), np.array(list(map(len, sides)))

    def _test_together(self, splits: list[Node], metric: str) -> None:
        """So that the embedding is read once."""
        samples = [self._sample(node) for node in splits]
        cells = np.unique(np.concatenate([own for own, _, _ in samples]))
        points = self.points(cells)
        for node, (own, side, sizes) in zip(splits, samples, strict=True):
            if sizes.all():
                values = points[np.searchsorted(cells, own)]
                node.verdict = self._verdict(node, verdict_on(values, side, sizes))
                sample = None if self.samples is None else self.samples[own]
                returns = stability(searchable(values, metric), side, sample, self.rng())
                for part, value in zip(node.parts, returns, strict=True):
                    part.identity = replace(part.identity, stability=float(value))

    def _by_edges(self, node: Node, element: str) -> SplitTest:
        cells, side, sizes = self._sample(node)
        if sizes.min() < FEWEST_CELLS:
            return UNTESTED
        rows = sp.csr_matrix(take(self.result.dataset.matrix(element), cells))
        members = np.zeros((len(self.leaf), 2), np.float32)
        for number, part in enumerate(node.parts):
            members[self.of(part), number] = 1
        to_sides = rows @ members
        means = [to_sides[own].sum(axis=0) / max(own.sum(), 1) for own in (~side, side)]
        return verdict_by_edges(np.array(means) * sizes[:, None])

    def _verdict(self, node: Node, found: SplitTest) -> Verdict:
        """As in a run, sides that hold different groups are graded at least.

        Each pair of those was told apart, perhaps in genes that the embedding does not show.
        """
        first, second = ({self.group_of_leaf[leaf] for leaf in part.leaves} for part in node.parts)
        verdict = max(found.verdict, GRADED) if first.isdisjoint(second) else found.verdict
        return Verdict(VERDICTS[verdict], found.support, found.effect, node.verdict.split_by)
