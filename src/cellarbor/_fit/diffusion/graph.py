"""The symmetric graph that cells diffuse on, from kNN lists or from a user's own weights."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._engine import shuffle as shuffling
from cellarbor._engine.context import Context
from cellarbor._engine.lookup import Lookup, lookups
from cellarbor._engine.parts import Arrays, Parts, pack_sparse, scatter
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.shuffle import Bucket, shuffle
from cellarbor._engine.sparse_rows import SparseRows
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._fit.values import Graph, Neighbors, Nodes, Source
from cellarbor._io.blocks import block_rows_for, row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import read_spans, rows_read_at_once, spans
from cellarbor._model.selection import require_enough
from cellarbor._model.sizes import Work
from cellarbor._numerics.counting import numbered
from cellarbor._numerics.diffusion import graph
from cellarbor._numerics.diffusion.components import component_sizes

logger = logging.getLogger("cellarbor")

Outgoing = Callable[[], sp.csr_matrix]

_COMPONENTS_STORED = 100
_EDGES = ("source", "target", "weight")


GRAPH = Step(
    "graph",
    1,
    lambda size: 80 * size.block * size.edges,
    time=lambda size: Work(0.7, 0.37 * size.millions * size.neighbors),
)


def _bandwidths(rows: slice, distance: RowArray) -> Arrays:
    return {"widths": graph.bandwidths(distance.read(rows))}


def _gaussian_rows(neighbors: Neighbors, widths: Lookup, rows: slice) -> sp.csr_matrix:
    index, distance = neighbors.index.read(rows), neighbors.distance.read(rows)
    return graph.gaussian_weights(index, distance, widths(index)[0], neighbors.index.shape[0])


def knn_graph(context: Context, neighbors: Neighbors) -> Graph:
    n_nodes, blocks = neighbors.index.shape[0], neighbors.index.blocks

    def outgoing(stage: Stage) -> list[Outgoing]:
        layouts = {"widths": RowLayout((n_nodes,), np.float32)}
        stage.fill("bandwidths", _bandwidths, layouts, neighbors.distance)
        wanted = [neighbors.index.defer(rows) for rows in blocks]
        widths = lookups(stage, "bandwidths", [stage.rows("widths")], wanted)
        return [
            partial(_gaussian_rows, neighbors, *own) for own in zip(widths, blocks, strict=True)
        ]

    return _graph(context, {"neighbors": neighbors.key}, n_nodes, outgoing, 1.0)


def _columns(given: Outgoing) -> np.ndarray:
    return given().indices


def _among_the_chosen(given: Outgoing, node_of_cell: Lookup, n_nodes: int) -> sp.csr_matrix:
    edges = given()
    [nodes] = node_of_cell(edges.indices)
    pointers = np.append(0, np.cumsum(nodes >= 0))[edges.indptr]
    content = edges.data[nodes >= 0], nodes[nodes >= 0], pointers
    return sp.csr_matrix(content, (edges.shape[0], n_nodes))


def given_graph(context: Context, source: Source) -> tuple[Nodes, Graph]:
    key, matrix, found, chosen = source.element, source.matrix, source.survey, source.chosen
    if found.least < 0:
        raise InputError(f"{key} holds negative weights, down to {found.least:g}")
    if found.greatest == 0:
        raise InputError(f"{key} has no edges")
    if key.endswith("distances"):
        logger.warning("%s is read as weights, where larger is closer: use connectivities", key)
    cells, node_of_cell = numbered(chosen)
    require_enough(len(cells), "nodes")

    def outgoing(stage: Stage) -> list[Outgoing]:
        is_dense = isinstance(matrix.read(slice(0, 1)), np.ndarray)
        size = rows_read_at_once(matrix.shape[1]) if is_dense else block_rows_for(len(chosen))
        given: list[Outgoing] = [
            partial(read_spans, [(matrix.defer(s), at) for s, at in spans(cells[rows], size)])
            for rows in row_blocks(len(cells))
        ]
        if chosen.all():
            return given
        stored = stage.put("node_of_cell", node_of_cell)
        nodes = lookups(stage, "nodes", [stored], [partial(_columns, own) for own in given])
        return [
            partial(_among_the_chosen, *own, len(cells)) for own in zip(given, nodes, strict=True)
        ]

    inputs = {"matrix": found.key, "cells": array_key(chosen)}
    built = _graph(context, inputs, len(cells), outgoing, None)
    counts = {"n_outside": int((~chosen).sum()), "n_empty": 0, "n_duplicates": 0}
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
    return pack_sparse(weights, "weights") | {"degree": graph.row_sums(weights)}


def _degree(rows: slice, block: int, parts: Parts) -> Arrays:
    return parts.read(block, ["degree"])


def _component_sizes(parts: Parts, n_nodes: int) -> np.ndarray:
    names = ["weights_indices", "weights_indptr"]
    return component_sizes(n_nodes, (parts.read(n, names).values() for n in range(len(parts))))


def _graph(
    context: Context,
    inputs: dict[str, Any],
    n_nodes: int,
    prepare: Callable[[Stage], list[Outgoing]],
    loop: float | None,
) -> Graph:
    blocks = row_blocks(n_nodes)

    def build(stage: Stage) -> dict:
        outgoing = prepare(stage)
        reversing = [(rows, outgoing[i], blocks[0].stop) for i, rows in enumerate(blocks)]
        reversed_edges = shuffle(stage, "reversing edges", _reverse, reversing, len(blocks), _EDGES)
        joining = [(r, outgoing[i], reversed_edges[i], loop) for i, r in enumerate(blocks)]
        parts = stage.compute_parts("weighing edges", _symmetrise, joining)
        layouts, size = {"degree": RowLayout((n_nodes,), np.float32)}, blocks[0].stop
        stage.fill("degrees", _degree, layouts, parts, per_block=lambda rows: (rows.start // size,))
        if len(blocks) > shuffling.MOST_FILES_GATHERED:  # no task may hold a number for each node
            sizes = _component_sizes(parts, n_nodes)
        else:
            [sizes] = context.map("components", _component_sizes, [(parts, n_nodes)])
        return {"n_components": len(sizes), "component_sizes": sizes[:_COMPONENTS_STORED]}

    stage = context.stage(GRAPH, inputs, build)
    if stage.summary["n_components"] > 1:
        logger.info(
            "the graph has %d components, the largest of %d cells; they are joined in one tree",
            *(stage.summary["n_components"], stage.summary["component_sizes"][0]),
        )
    weights = SparseRows(stage.parts("weighing edges"), "weights", (n_nodes, n_nodes))
    return Graph(stage.key, weights, stage.rows("degree"), stage.summary)
