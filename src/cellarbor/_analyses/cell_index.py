"""A result's cells in the work folder, where any task can search among them."""

import logging
from dataclasses import dataclass

import numpy as np

from cellarbor._analyses.embeddings import Embedding
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, scatter
from cellarbor._engine.rows import RowArray, RowLayout, write_whole
from cellarbor._engine.sampling import balanced_sample
from cellarbor._engine.shuffle import Bucket, shuffle
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Readers, readers, with_labels
from cellarbor._model.metric import searchable
from cellarbor._model.result import Result
from cellarbor._numerics.knn.ivf import InvertedFile
from cellarbor._numerics.mapping.neighbors import Searchable

logger = logging.getLogger("cellarbor")

MOST_VALUES = 2**26
"""Each worker holds them: 1.3 million cells in 50 dimensions."""
INDEX = Step("index", 2, lambda size: 10 * MOST_VALUES)


@dataclass(frozen=True)
class CellIndex:
    key: str
    points: RowArray
    bins: Parts
    metric: str

    def read(self) -> Searchable:
        return Searchable(self.points.read(), InvertedFile(**self.bins.read(0)))


def cells_to_index(result: Result, usable: np.ndarray, width: int, seed: int) -> np.ndarray:
    """One cell for each node. Of too many, the leaves keep equal numbers."""
    is_one = result.one_of_each_node(usable)
    if (n_cells := np.count_nonzero(is_one)) <= (most := MOST_VALUES // width):
        return np.flatnonzero(is_one)
    logger.info("neighbours are sought among %d of the %d cells", most, n_cells)
    leaves = np.where(is_one, result.leaves, np.int32(-1))
    return np.sort(balanced_sample(leaves, most, np.random.default_rng(seed)))


def chosen_points(pieces: Readers, is_chosen: np.ndarray, metric: str) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.vstack([searchable(p[own], metric) for p, own in with_labels(pieces, is_chosen)])


def _block_tasks(embedding: Embedding, is_chosen: np.ndarray) -> list[tuple]:
    blocks = (rows for rows in row_blocks(len(is_chosen)) if is_chosen[rows].any())
    return [(readers(embedding.matrix, r), is_chosen[r], embedding.metric) for r in blocks]


def _content(pieces: Readers, is_chosen: np.ndarray, metric: str) -> str | None:
    points = chosen_points(pieces, is_chosen, metric)
    return array_key(points) if np.isfinite(points).all() else None


def content_of(context: Context, embedding: Embedding, is_chosen: np.ndarray) -> list[str]:
    """Fingerprints, as an embedding can be computed again and stored work must then not serve."""
    content = context.map("reading the embedding", _content, _block_tasks(embedding, is_chosen))
    if None in content:
        raise InputError("the run's embedding now holds NaN or infinite values; restore it")
    return content


def _points(pieces: Readers, is_chosen: np.ndarray, metric: str) -> Arrays:
    points = chosen_points(pieces, is_chosen, metric)
    return scatter(np.zeros(len(points), int), points=points)


def _bins(gathered: Bucket, stored: RowArray, seed: int) -> Arrays:
    [points] = gathered.gather(["points"])
    write_whole(stored, points)
    return vars(InvertedFile.of(points, seed))


def index_cells(context: Context, embedding: Embedding, cells: np.ndarray, seed: int) -> CellIndex:
    is_chosen, width = np.zeros(embedding.matrix.shape[0], bool), embedding.matrix.shape[1]
    is_chosen[cells] = True

    def build(stage: Stage) -> dict:
        tasks = _block_tasks(embedding, is_chosen)
        [gathered] = shuffle(stage, "storing points", _points, tasks, 1, ["points"])
        points = stage.create("points", RowLayout((len(cells), width), np.float32))
        stage.compute_whole("bins", _bins, gathered, points, seed)
        return {}

    inputs = {"points": content_of(context, embedding, is_chosen), "seed": seed}
    stage = context.stage(INDEX, inputs, build)
    return CellIndex(stage.key, stage.rows("points"), stage.parts("bins"), embedding.metric)
