"""The kNN graph: a blocked exact search, or an approximate one in overlapping partitions."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from distributed import Future

from cellarbor._engine.context import Context
from cellarbor._engine.lookup import Lookup, lookups
from cellarbor._engine.parts import Arrays
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.sampling import fetch, sample_positions
from cellarbor._engine.shuffle import Bucket
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.diffusion.partitioned_search import LISTS, search_partitions
from cellarbor._fit.values import Neighbors, Nodes, Points
from cellarbor._io.matrix import CellRows
from cellarbor._model.config import Config
from cellarbor._model.model import is_low_recall
from cellarbor._model.sizes import Sizes, Work, partition_cap, settle_search
from cellarbor._numerics.knn.brute_force import (
    Lists,
    empty_lists,
    merge,
    merge_into,
    nearest,
    without_self,
)
from cellarbor._numerics.knn.thresholds import POINTS_FOR_THE_BINS, PROBES

logger = logging.getLogger("cellarbor")

_CELLS_FOR_RECALL = 300


def _memory(size: Sizes) -> int:
    if size.config.graph:
        return 0
    searched = size.partition if size.is_partitioned else min(size.cells, 2**23 // size.width)
    lists = 16 * (size.block + searched) * (size.width + 6 * size.neighbors)
    return lists + 1024 * min(searched, 2**17)


def _time(size: Sizes) -> Work:
    columns = 0.5 + size.width / 100
    if not size.is_partitioned:
        return Work(0.3, 3000 * size.millions**2 * columns)
    larger_bins = max(size.partition / POINTS_FOR_THE_BINS, 1) ** 0.7
    shared = 44 * size.millions * columns * size.config.search_effort * larger_bins
    loading = 0 if size.config.search == "ivf" else 11
    return Work(4 + loading, shared, -(-2 * size.cells // size.partition))


NEIGHBORS = Step("neighbors", 2, _memory, "a lower --partition-size", time=_time)
# Only where cells are left out or repeated, and with less memory than the graph.
NEIGHBOR_CELLS = Step("neighbor cells", 1, lambda size: 0)


def find_neighbors(
    context: Context, points: Points, config: Config, loading: Sequence[Future] = ()
) -> Neighbors:
    n_points = len(points.nodes)
    k, search = min(config.n_neighbors, n_points - 1), settle_search(config.search, n_points)
    if k < config.n_neighbors:
        logger.info("with %d distinct cells, the number of neighbours shrinks to %d", n_points, k)
    inputs: dict[str, Any] = {"points": points.nodes.key, "k": k, "search": search}
    layouts = {
        "index": RowLayout((n_points, k), np.int32),
        "distance": RowLayout((n_points, k), np.float32),
    }

    def build(stage: Stage) -> dict:
        if search == "exact":
            stage.fill("exact search", _search_block, layouts, points.array, k)
            return {"recall": 1.0, "distance_ratio": 1.0, "n_partitions": 1}
        found, count = search_partitions(context, stage, points.array, k, search, config, loading)
        stage.fill(
            "merging lists",
            _merge_block,
            layouts,
            *(points.array, k),
            per_block=lambda rows: (found[rows.start // points.array.block_rows],),
        )
        return _measure_recall(context, stage, points.array, config.seed) | {"n_partitions": count}

    if search != "exact":
        inputs |= {"seed": config.seed, "effort": config.search_effort}
        inputs |= {
            "partition_size": partition_cap(config, n_points),
            "probes": list(PROBES.items()),
        }
    stage = context.stage(NEIGHBORS, inputs, build)
    if search != "exact":
        _report_recall(stage.summary)
    summary = {"k": k, "search": search} | stage.summary
    return Neighbors(stage.key, stage.rows("index"), stage.rows("distance"), summary)


def _report_recall(summary: dict[str, Any]) -> None:
    recall, ratio = summary["recall"], summary["distance_ratio"]
    text = f"kNN recall {recall:.2f}; found neighbours are {ratio - 1:.1%} farther than true ones"
    if is_low_recall(recall, ratio):
        logger.warning("%s. That is low: raise --search-effort", text)
    else:
        logger.info(text)


def _nearest_in_blocks(queries: np.ndarray, points: RowArray, blocks: list[slice], k: int) -> Lists:
    lists = empty_lists(len(queries), k)
    for rows in blocks:
        index, distance = nearest(queries, points.read(rows), k)
        lists = merge(lists, (index + rows.start, distance))
    return lists


def _exact_lists(nodes: np.ndarray, points: RowArray, k: int) -> Lists:
    # Few long stretches, as picking the best of each costs more than its product.
    size = max(points.block_rows, 2**23 // points.shape[1])
    blocks = [slice(at, at + size) for at in range(0, points.shape[0], size)]
    return without_self(_nearest_in_blocks(points.read(nodes), points, blocks, k + 1), nodes)


def _search_block(rows: slice, points: RowArray, k: int) -> Arrays:
    index, distance = _exact_lists(np.arange(rows.start, rows.stop), points, k)
    return {"index": index, "distance": distance}


def _merge_block(rows: slice, found: Bucket, points: RowArray, k: int) -> Arrays:
    nodes, index, distance = found.gather(LISTS)
    _, first = np.unique(nodes, return_index=True)
    lists = index[first], distance[first]
    again = np.delete(np.arange(len(nodes)), first)
    merge_into(lists, nodes[again] - rows.start, (index[again], distance[again]))
    short = np.flatnonzero(lists[0][:, -1] < 0)  # from a partition of fewer than k cells
    if len(short):
        merge_into(lists, short, _exact_lists(short + rows.start, points, k))
    return {"index": lists[0], "distance": lists[1]}


def _measure_recall(context: Context, stage: Stage, points: RowArray, seed: int) -> dict:
    nodes = sample_positions(points.shape[0], _CELLS_FOR_RECALL, seed + 1)
    found, distance = (fetch(context, stage.rows(name), nodes) for name in ("index", "distance"))
    queries, k = fetch(context, points, nodes), found.shape[1]
    tasks = [(queries, points, [rows], k + 1) for rows in points.blocks]
    true = empty_lists(len(nodes), k + 1)
    for lists in context.map("measuring recall", _nearest_in_blocks, tasks):
        true = merge(true, lists)
    true = without_self(true, nodes)
    return {
        "recall": float((found[:, :, None] == true[0][:, None]).any(axis=2).mean()),
        "distance_ratio": float(distance.sum() / max(true[1].sum(), 1e-30)),
    }


@dataclass(frozen=True)
class _NeighborRows:
    """The kNN lists as rows of a sparse matrix over cells."""

    cells: RowArray
    distance: RowArray
    n_cells: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape[0], self.n_cells

    def read(self, rows: slice) -> sp.csr_matrix:
        cells, distance = self.cells.read(rows), self.distance.read(rows)
        pointers = np.arange(len(cells) + 1) * cells.shape[1]
        return sp.csr_matrix(
            (distance.ravel(), cells.ravel(), pointers), (len(cells), self.n_cells)
        )


def _as_cells(rows: slice, first_cell: Lookup, index: RowArray) -> Arrays:
    return {"cells": first_cell(index.read(rows))[0]}


def neighbor_matrix(context: Context, neighbors: Neighbors, nodes: Nodes) -> CellRows:
    """A node stands for its first cell."""
    index = neighbors.index

    def build(stage: Stage) -> dict:
        stored, wanted = stage.put("first_cell", nodes.first_cell), map(index.defer, index.blocks)
        found = lookups(stage, "cells", [stored], list(wanted))
        stage.fill(
            "naming neighbors",
            _as_cells,
            {"cells": RowLayout(index.shape, np.int32)},
            index,
            per_block=lambda rows: (found[rows.start // index.block_rows],),
        )
        return {}

    cells = index
    if not nodes.are_the_cells:
        cells = context.stage(NEIGHBOR_CELLS, {"neighbors": neighbors.key}, build).rows("cells")
    by_node = _NeighborRows(cells, neighbors.distance, len(nodes.node_of_cell))
    return nodes.cell_rows(by_node)
