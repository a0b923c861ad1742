"""The graph's nodes: the distinct, usable cells, with the coordinates that are searched."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cellarbor.config import Config
from cellarbor.errors import InputError
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage
from cellarbor.stages.selection import (
    array_key,
    batch_codes,
    batch_column,
    chosen_cells,
    require_enough,
)
from cellarbor.stages.survey import Readers, readers, row_major, survey
from cellarbor.store.dataset import Dataset
from cellarbor.store.matrix import Block, Matrix, dense, rows_read_at_once, spans
from cellarbor.store.rows import RowArray, RowLayout, row_blocks

logger = logging.getLogger("cellarbor")

# In fewer dimensions an angle says little, and the embedding is usually a map such as UMAP.
FEWEST_COLUMNS_FOR_COSINE = 5


@dataclass(frozen=True)
class Nodes:
    key: str
    node_of_cell: np.ndarray
    """−1 for an excluded cell."""
    first_cell: np.ndarray
    summary: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.first_cell)


@dataclass(frozen=True)
class Points:
    nodes: Nodes
    array: RowArray
    """Of unit length under the cosine metric, so that the search is always Euclidean."""
    metric: str
    source: str
    """Where the plain embedding is in the output."""
    plain: Matrix
    """That embedding, with a row for every cell."""


def source_key(dataset: Dataset, config: Config) -> str:
    """The element that the run starts from."""
    if config.graph:
        return f"obsp/{config.graph}"
    if config.rep:
        return "X" if config.rep == "X" else f"obsm/{config.rep}"
    if config.layer:
        is_raw = config.layer == "raw" and "raw" not in dataset.keys("layers")
        return "raw/X" if is_raw else "X" if config.layer == "X" else f"layers/{config.layer}"
    if not dataset.keys(""):
        raise InputError(
            f"{dataset.name} has no X; name an embedding with --rep (there are: "
            f"{', '.join(dataset.keys('obsm')) or 'none'}) or a layer with --layer"
        )
    return dataset.keys("")[0]


def settle_metric(asked: str, n_columns: int) -> str:
    if asked != "auto":
        return asked
    return "cosine" if n_columns >= FEWEST_COLUMNS_FOR_COSINE else "euclidean"


def searchable(block: Block, metric: str) -> np.ndarray:
    """Adding zero turns −0 into 0, which would otherwise tell identical rows apart."""
    values = dense(block).astype(np.float32)
    if metric == "cosine":
        length = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=float))[:, None]
        values = (values / np.where(length > 0, length, 1)).astype(np.float32)
    return values + np.float32(0)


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


def _distinct(hashes: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct kept rows by first appearance."""
    cells = np.flatnonzero(keep).astype(np.int32)
    node_of_cell = np.full(len(keep), -1, np.int32)
    ordered = np.sort(hashes[cells])
    if not (ordered[1:] == ordered[:-1]).any():
        node_of_cell[cells] = np.arange(len(cells))
        return node_of_cell, cells
    _, first, inverse = np.unique(hashes[cells], return_index=True, return_inverse=True)
    node_of_cell[cells] = np.argsort(np.argsort(first))[inverse]
    return node_of_cell, cells[np.sort(first)]


def _node_rows(
    rows: slice, pieces: list[tuple[Callable[[], Block], np.ndarray]], metric: str
) -> dict:
    return {"points": np.vstack([searchable(read()[at], metric) for read, at in pieces])}


def prepare_points(context: Context, dataset: Dataset, config: Config) -> Points:
    key = source_key(dataset, config)
    matrix = row_major(context, dataset.matrix(key))
    found = survey(context, dataset, key, matrix)
    chosen = chosen_cells(dataset, config.within)
    keep, content = chosen, found.key
    summary: dict[str, Any] = {"input": key, "kind": "embedding"}
    if not config.rep:
        from cellarbor.stages.preprocess import principal_components, settle_kind

        keep = chosen & (found.depth > 0)
        require_enough(int(keep.sum()), "cells with any expression")
        summary["kind"] = kind = settle_kind(found, config.kind, key)
        batches = batch_codes(dataset, batch_column(dataset, config))
        stage = principal_components(
            context, matrix, dataset.var(key), found, kind, keep, batches, config
        )
        matrix = stage.rows("pca")
        summary |= stage.summary
        content, key = stage.key, f"obsm/{config.key}_pca"
    elif config.rep == "X" or settle_metric(config.metric, matrix.shape[1]) == "cosine":
        keep = chosen & (found.depth > 0)
    metric = settle_metric(config.metric, matrix.shape[1])
    stage = _node_stage(context, matrix, content, keep, metric)
    node_of_cell, first_cell = stage.rows("node_of_cell").read(), stage.rows("first_cell").read()
    counts = {
        "n_outside": int((~chosen).sum()),
        "n_empty": int((chosen & ~keep).sum()),
        "n_duplicates": int(keep.sum()) - len(first_cell),
    }
    if counts["n_empty"]:
        logger.warning("%d all-zero cells are excluded; their leaf is -1", counts["n_empty"])
    if counts["n_duplicates"]:
        logger.info("%d cells repeat another cell, and share its place", counts["n_duplicates"])
    nodes = Nodes(stage.key, node_of_cell, first_cell, summary | counts)
    return Points(nodes, stage.rows("points"), metric, key, matrix)


def _node_stage(
    context: Context, matrix: Matrix, content: str, keep: np.ndarray, metric: str
) -> Stage:
    def build(stage: Stage) -> dict:
        tasks = [(readers(matrix, rows), metric) for rows in row_blocks(len(keep))]
        hashes = np.concatenate(context.map("finding duplicates", _row_hashes, tasks))
        node_of_cell, first_cell = _distinct(hashes, keep)
        require_enough(len(first_cell), "distinct cells that are not all zero")
        stage.put("node_of_cell", node_of_cell, block_rows=2**22)
        stage.put("first_cell", first_cell, block_rows=2**22)
        size = matrix.block_rows if isinstance(matrix, RowArray) else rows_read_at_once(width)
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
    return context.stage("points", inputs, build)
