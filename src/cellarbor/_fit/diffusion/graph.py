"""The symmetric graph that cells diffuse on, from kNN lists or from a user's own weights."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, pack_sparse, read_sparse, scatter
from cellarbor._engine.rows import WHOLE_ARRAY_ROWS, RowArray
from cellarbor._engine.shuffle import Bucket, shuffle
from cellarbor._engine.sparse_rows import SparseRows
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._fit.values import Graph, Neighbors, Nodes, Source
from cellarbor._io.blocks import block_rows_for, row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import canonical, rows_read_at_once, spans, stack
from cellarbor._model.selection import require_enough
from cellarbor._model.sizes import Work
from cellarbor._numerics.diffusion import graph

logger = logging.getLogger("cellarbor")

Outgoing = Callable[[], sp.csr_matrix]

_COMPONENTS_STORED = 100
_EDGES = ("source", "target", "weight")


GRAPH = Step(
    "graph",
    1,
    lambda size: 80 * size.block * size.edges + 12 * size.cells,
    time=lambda size: Work(0.7, 0.37 * size.millions * size.neighbors),
)


def _bandwidths(distance: RowArray, rows: slice) -> np.ndarray:
    return graph.bandwidths(distance.read(rows))


def _gaussian_rows(neighbors: Neighbors, widths: RowArray, rows: slice) -> sp.csr_matrix:
    lists = neighbors.index.read(rows), neighbors.distance.read(rows)
    return graph.gaussian_weights(rows, *lists, widths.read())


def knn_graph(context: Context, neighbors: Neighbors) -> Graph:
    def outgoing(stage: Stage) -> Callable[[slice], Outgoing]:
        tasks = [(neighbors.distance, rows) for rows in neighbors.distance.blocks]
        values = np.concatenate(context.map("bandwidths", _bandwidths, tasks))
        widths = stage.put("widths", values, WHOLE_ARRAY_ROWS)
        return lambda rows: partial(_gaussian_rows, neighbors, widths, rows)

    return _graph(context, {"neighbors": neighbors.key}, neighbors.index.shape[0], outgoing, 1.0)


def _given_rows(pieces: list[tuple[Callable, np.ndarray]], cells: RowArray | None) -> sp.csr_matrix:
    rows = stack([canonical(read()[offsets]) for read, offsets in pieces])
    return rows if cells is None else rows[:, cells.read()]


def given_graph(context: Context, source: Source) -> tuple[Nodes, Graph]:
    key, matrix, found, chosen = source.element, source.matrix, source.survey, source.chosen
    if found.least < 0:
        raise InputError(f"{key} holds negative weights, down to {found.least:g}")
    if found.greatest == 0:
        raise InputError(f"{key} has no edges")
    if key.endswith("distances"):
        logger.warning("%s is read as weights, where larger is closer: use connectivities", key)
    cells = np.flatnonzero(chosen).astype(np.int32)
    require_enough(len(cells), "nodes")

    def outgoing(stage: Stage) -> Callable[[slice], Outgoing]:
        stored = None if chosen.all() else stage.put("cells", cells, WHOLE_ARRAY_ROWS)
        is_dense = isinstance(matrix.read(slice(0, 1)), np.ndarray)
        size = rows_read_at_once(matrix.shape[1]) if is_dense else block_rows_for(len(chosen))
        return lambda rows: partial(
            _given_rows, [(matrix.defer(s), at) for s, at in spans(cells[rows], size)], stored
        )

    inputs = {"matrix": found.key, "cells": array_key(chosen)}
    built = _graph(context, inputs, len(cells), outgoing, None)
    counts = {"n_outside": int((~chosen).sum()), "n_empty": 0, "n_duplicates": 0}
    node_of_cell = np.where(chosen, np.cumsum(chosen) - 1, -1).astype(np.int32)
    return Nodes(built.key, node_of_cell, cells, {"input": key, "kind": "graph"} | counts), built


def _reverse(rows: slice, outgoing: Outgoing, block_rows: int) -> Arrays:
    edges = outgoing()
    source, target = graph.row_of_entry(edges) + rows.start, edges.indices.astype(np.int32)
    return scatter(target // block_rows, source=source, target=target, weight=edges.data)


def _symmetrise(
    rows: slice, outgoing: Outgoing, reversed_edges: Bucket, loop: float | None
) -> Arrays:
    own = outgoing()
    source, target, weight = reversed_edges.gather(_EDGES)
    incoming = sp.csr_matrix((weight, (target - rows.start, source)), own.shape)
    weights = graph.with_loops(graph.symmetric_rows(own, incoming), rows, loop)
    summaries = {"degree": graph.row_sums(weights), "links": graph.some_links(weights)}
    return pack_sparse(weights, "weights") | summaries


def _collected(parts: Parts, name: str) -> np.ndarray:
    return np.concatenate([parts.read(part, [name])[name] for part in range(len(parts))])


def _bridges(parts: Parts, block: int, rows: slice, fragment: RowArray) -> np.ndarray:
    return graph.bridges(read_sparse(parts, block, "weights"), rows, fragment.read())


def _graph(
    context: Context,
    inputs: dict[str, Any],
    n_nodes: int,
    prepare: Callable[[Stage], Callable[[slice], Outgoing]],
    loop: float | None,
) -> Graph:
    blocks = row_blocks(n_nodes)

    def build(stage: Stage) -> dict:
        outgoing = prepare(stage)
        reversing = [(rows, outgoing(rows), blocks[0].stop) for rows in blocks]
        reversed_edges = shuffle(stage, "reversing edges", _reverse, reversing, len(blocks), _EDGES)
        joining = [(r, outgoing(r), reversed_edges[i], loop) for i, r in enumerate(blocks)]
        parts = stage.compute_parts("weighing edges", _symmetrise, joining)
        stage.put("degree", _collected(parts, "degree").astype(np.float32), WHOLE_ARRAY_ROWS)

        fragment = graph.fragments(_collected(parts, "links"))
        stored = stage.put("fragment", fragment, WHOLE_ARRAY_ROWS)
        tasks = [(parts, block, rows, stored) for block, rows in enumerate(blocks)]
        joined = np.concatenate(context.map("components", _bridges, tasks))
        sizes = graph.component_sizes(fragment, joined)
        return {"n_components": len(sizes), "component_sizes": sizes[:_COMPONENTS_STORED]}

    stage = context.stage(GRAPH, inputs, build)
    if stage.summary["n_components"] > 1:
        logger.info(
            "the graph has %d components, the largest of %d cells; they are joined in one tree",
            *(stage.summary["n_components"], stage.summary["component_sizes"][0]),
        )
    weights = SparseRows(stage.parts("weighing edges"), "weights", (n_nodes, n_nodes))
    return Graph(stage.key, weights, stage.rows("degree"), stage.summary)
