"""The graph's nodes: the distinct, usable cells, with the coordinates that are searched."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, scatter
from cellarbor._engine.rows import RowLayout
from cellarbor._engine.shuffle import Bucket, shuffle
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Components, Integrated, Nodes, Points, Source
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Block, Matrix, Readers, long_readers, rows_of_a_long_read, spans
from cellarbor._model import fields
from cellarbor._model.config import Config
from cellarbor._model.metric import searchable, settle_metric
from cellarbor._model.selection import require_enough
from cellarbor._model.sizes import Work
from cellarbor._numerics.counting import numbered

logger = logging.getLogger("cellarbor")

_HASHED = ("hash", "cell")

POINTS = Step(
    "points",
    1,
    lambda size: 32 * size.block * size.width,
    time=lambda size: Work(0.1 * size.millions, 0.03 * size.millions * size.width),
)


def _row_hashes(pieces: Readers, metric: str) -> np.ndarray:
    """64 bits for each row; 0 for a row of zeros."""
    hashes = []
    for read in pieces:
        words = searchable(read(), metric).view(np.uint32).astype(np.uint64)
        odd: Any = (
            np.random.default_rng(0).integers(2**63, size=words.shape[1], dtype=np.uint64) * 2 + 1
        )
        words *= odd
        words ^= words >> np.uint64(29)
        hashes.append(np.dot(words, odd[::-1]))
    return np.concatenate(hashes)


def _hashed(pieces: Readers, start: int, keep: np.ndarray, metric: str, n_buckets: int) -> Arrays:
    hashes, cells = _row_hashes(pieces, metric)[keep], np.flatnonzero(keep) + start
    bucket = (hashes >> np.uint64(32)).astype(np.int64) % n_buckets
    return scatter(bucket, hash=hashes, cell=cells.astype(np.int32))


def _repeats(hashed: Bucket) -> Arrays:
    """The cells that repeat an earlier one, and the first of each."""
    hashes, cells = hashed.gather(_HASHED)
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    is_repeat = cells[first][inverse] != cells
    return {"cell": cells[is_repeat], "first": cells[first][inverse][is_repeat]}


def _distinct(
    stage: Stage, matrix: Matrix, keep: np.ndarray, metric: str
) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct kept rows by first appearance."""
    blocks = row_blocks(len(keep))
    tasks = [(long_readers(matrix, r), r.start, keep[r], metric, len(blocks)) for r in blocks]
    hashed = shuffle(stage, "hashing cells", _hashed, tasks, len(blocks), _HASHED)
    repeats = stage.compute_parts("finding duplicates", _repeats, [(own,) for own in hashed])
    stage.drop_when_committed("finding duplicates")
    is_first = keep.copy()
    for found in repeats:
        is_first[found["cell"]] = False
    first_cell, node_of_cell = numbered(is_first)
    for found in repeats:
        node_of_cell[found["cell"]] = node_of_cell[found["first"]]
    return node_of_cell, first_cell


def _node_rows(
    rows: slice, pieces: list[tuple[Callable[[], Block], np.ndarray]], metric: str
) -> dict:
    return {"points": np.vstack([searchable(read()[at], metric) for read, at in pieces])}


def usable_cells(source: Source, config: Config) -> np.ndarray:
    """The chosen cells, less those of all zeros where such a row stands for no cell."""
    is_cosine = settle_metric(config.metric, source.matrix.shape[1]) == "cosine"
    zero_is_nothing = config.rep in (None, "", "X") or is_cosine
    return source.chosen & (source.survey.depth > 0) if zero_is_nothing else source.chosen


def prepare_points(
    context: Context,
    source: Source,
    components: Components | None,
    config: Config,
    integrated: Integrated | None = None,
) -> Points:
    key, matrix, content, chosen = source.element, source.matrix, source.survey.key, source.chosen
    summary: dict[str, Any] = {"input": key, "kind": "embedding"}
    if components:
        summary |= {"kind": components.transform.kind, "n_genes": len(components.transform.genes)}
        key, matrix, content = fields.PCA.element(config.key), components.array, components.key
    if integrated:
        key = fields.INTEGRATED.element(config.key)
        matrix, content = integrated.array, integrated.key
    metric, keep = settle_metric(config.metric, matrix.shape[1]), usable_cells(source, config)
    stage = _node_stage(context, matrix, content, keep, metric)
    first_cell, stored = stage.rows("first_cell").read(), stage.rows("node_of_cell")
    node_of_cell = first_cell if len(first_cell) == len(keep) else stored.read()
    counts = {
        "n_outside": int((~chosen).sum()),
        "n_empty": int((chosen & ~keep).sum()),
        "n_duplicates": int(keep.sum()) - len(first_cell),
    }
    if counts["n_empty"]:
        logger.warning("%d all-zero cells are excluded; their leaf is -1", counts["n_empty"])
    if counts["n_duplicates"]:
        logger.info("%d cells repeat another cell, and share its place", counts["n_duplicates"])
    nodes = Nodes(stage.key, node_of_cell, first_cell, summary | counts, stored)
    return Points(nodes, stage.rows("points"), metric, key, matrix)


def _node_stage(
    context: Context, matrix: Matrix, content: str, keep: np.ndarray, metric: str
) -> Stage:
    def build(stage: Stage) -> dict:
        node_of_cell, first_cell = _distinct(stage, matrix, keep, metric)
        require_enough(len(first_cell), "distinct cells that are not all zero")
        stage.put("node_of_cell", node_of_cell)
        stage.put("first_cell", first_cell)
        size = rows_of_a_long_read(width)
        stage.fill(
            "storing points",
            _node_rows,
            {"points": RowLayout((len(first_cell), width), np.float32)},
            metric,
            per_block=lambda rows: (
                [(matrix.defer(span), at) for span, at in spans(first_cell[rows], size)],
            ),
        )
        return {}

    width = matrix.shape[1]
    inputs = {"matrix": content, "cells": array_key(keep), "metric": metric}
    return context.stage(POINTS, inputs, build)
