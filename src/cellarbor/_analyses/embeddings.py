"""The embeddings that analyses read beside the distance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.moments import sums_by_group
from cellarbor._engine.sampling import fetch
from cellarbor._errors import InputError
from cellarbor._io.blocks import row_blocks
from cellarbor._io.dataset import Dataset
from cellarbor._io.matrix import Block, Matrix, Readers, dense, readers
from cellarbor._model import fields
from cellarbor._model.metric import searchable, settle_metric
from cellarbor._model.result import Result
from cellarbor._numerics.counting import sizes_of

_SUMS_HELD = 128


@dataclass(frozen=True)
class Embedding:
    name: str
    matrix: Matrix
    metric: str


def finite_rows(context: Context, embedding: Embedding, cells: np.ndarray) -> np.ndarray:
    points = dense(fetch(context, embedding.matrix, cells, wide=embedding.matrix.shape[1] > 1000))
    if not np.isfinite(points).all():
        first = cells[~np.isfinite(points).all(axis=1)].min()
        raise InputError(f"{embedding.name} holds NaN or infinite values, as for cell {first}")
    return points


def named_embeddings(dataset: Dataset, names: Sequence[str], metric: str) -> list[Embedding]:
    if metric not in ("auto", "cosine", "euclidean"):
        raise InputError(f"metric must be auto, cosine or euclidean, not {metric!r}")
    matrices = {name: dataset.matrix("X" if name == "X" else f"obsm/{name}") for name in names}
    return [Embedding(name, m, settle_metric(metric, m.shape[1])) for name, m in matrices.items()]


def plain_embedding(result: Result) -> Embedding | None:
    """The coordinates that the run started from, if the data still hold them."""
    source = result.model.health.embedding
    if result.queries and result.has(fields.INTEGRATED):
        source = fields.INTEGRATED.element(result.key)
    if source is None or not result.dataset.has(source):
        return None
    return Embedding("embedding", result.dataset.matrix(source), str(result.model.health.metric))


def summed_tasks(context: Context, label: str, func: Callable, tasks: list[tuple]) -> Any:
    """The sum of the tasks' results, of which the driver holds a bounded number."""
    total = 0
    for some in row_blocks(len(tasks), _SUMS_HELD):
        total = sum(context.map(label, func, tasks[some]), total)
    return total


def _leaf_sums(pieces: Readers, leaves: np.ndarray, n_leaves: int, metric: str) -> np.ndarray:
    def finite_points(piece: Block) -> np.ndarray:
        return np.nan_to_num(searchable(piece, metric), posinf=0, neginf=0)

    return np.asarray(sums_by_group(pieces, leaves, n_leaves, finite_points), float)


def leaf_means(context: Context, embedding: Embedding, result: Result) -> np.ndarray:
    """So that an embedding's tree has the same leaves as the run's, and compares fairly."""
    leaves, n_leaves = result.leaves, result.tree.n_leaves
    tasks = [
        (readers(embedding.matrix, rows), leaves[rows], n_leaves, embedding.metric)
        for rows in row_blocks(len(leaves))
    ]
    sizes = sizes_of(leaves, n_leaves)[:, None]
    return summed_tasks(context, "averaging leaves", _leaf_sums, tasks) / np.maximum(sizes, 1)
