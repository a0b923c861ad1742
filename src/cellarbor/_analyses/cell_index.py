"""A result's cells in the work folder, where any task can search among them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cellarbor._analyses.embeddings import Embedding
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.sampling import balanced_sample
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Block, rows_read_at_once, spans
from cellarbor._model.metric import searchable
from cellarbor._model.result import Result
from cellarbor._numerics.knn.brute_force import Lists
from cellarbor._numerics.knn.query_search import Regions

logger = logging.getLogger("cellarbor")

MOST_VALUES = 2**26
"""Each worker holds them: 1.3 million cells in 50 dimensions."""
INDEX = Step("index", 1, lambda size: 6 * MOST_VALUES)

Pieces = list[tuple[Callable[[], Block], np.ndarray]]


@dataclass(frozen=True)
class CellIndex:
    key: str
    points: RowArray
    regions: Parts
    metric: str

    def search(self, queries: np.ndarray, k: int, points: np.ndarray | None = None) -> Lists:
        """`points` spares a task that has read them a second reading."""
        points = self.points.read() if points is None else points
        return Regions(**self.regions.read(0)).search(queries, points, k)


def cells_to_index(result: Result, usable: np.ndarray, width: int, seed: int) -> np.ndarray:
    """One cell for each node. Of too many, the leaves keep equal numbers."""
    cells = np.flatnonzero(usable)
    cells = np.sort(cells[np.unique(result.nodes[cells], return_index=True)[1]])
    if len(cells) > (most := MOST_VALUES // width):
        logger.info("neighbours are sought among %d of the %d cells", most, len(cells))
        rng = np.random.default_rng(seed)
        cells = np.sort(cells[balanced_sample(result.leaves[cells], most, rng)])
    return cells


def pieces_of(embedding: Embedding, cells: np.ndarray) -> Pieces:
    size = rows_read_at_once(embedding.matrix.shape[1])
    return [(embedding.matrix.defer(span), at) for span, at in spans(cells, size)]


def read_points(pieces: Pieces, metric: str) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.vstack([searchable(read()[at], metric) for read, at in pieces])


def _content(pieces: Pieces, metric: str) -> str | None:
    points = read_points(pieces, metric)
    return array_key(points) if np.isfinite(points).all() else None


def content_of(context: Context, embedding: Embedding, cells: np.ndarray) -> list[str]:
    """Fingerprints, as an embedding can be computed again and stored work must then not serve."""
    tasks = [(pieces_of(embedding, cells[r]), embedding.metric) for r in row_blocks(len(cells))]
    content = context.map("reading the embedding", _content, tasks)
    if None in content:
        raise InputError("the run's embedding now holds NaN or infinite values; restore it")
    return content


def _points(rows: slice, pieces: Pieces, metric: str) -> Arrays:
    return {"points": read_points(pieces, metric)}


def _regions(points: RowArray, seed: int) -> Arrays:
    return vars(Regions.of(points.read(), seed))


def index_cells(context: Context, embedding: Embedding, cells: np.ndarray, seed: int) -> CellIndex:
    def build(stage: Stage) -> dict:
        stage.fill(
            "storing points",
            _points,
            {"points": RowLayout((len(cells), embedding.matrix.shape[1]), np.float32)},
            embedding.metric,
            per_block=lambda rows: (pieces_of(embedding, cells[rows]),),
        )
        stage.compute_parts("regions", _regions, [(stage.rows("points"), seed)])
        return {}

    inputs = {"points": content_of(context, embedding, cells), "seed": seed}
    stage = context.stage(INDEX, inputs, build)
    return CellIndex(stage.key, stage.rows("points"), stage.parts("regions"), embedding.metric)
