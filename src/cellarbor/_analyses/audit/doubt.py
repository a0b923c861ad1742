"""How well the other cells bear out each cell's label."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.cell_index import (
    CellIndex,
    Pieces,
    cells_to_index,
    content_of,
    index_cells,
    pieces_of,
    read_points,
)
from cellarbor._analyses.embeddings import Embedding
from cellarbor._analyses.labelling import VOTERS, Labelling, folds_of, learn_labels
from cellarbor._analyses.naming.pipeline import cells_by_label
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays
from cellarbor._engine.sampling import balanced_sample
from cellarbor._engine.stage import Stage, Step
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._model.result import Result

_MOST_KEPT = 40_000
_MOST_VALUES_KEPT = 20_000_000
_ROWS_AT_ONCE = 4096
DOUBT = Step("doubt", 1, lambda size: 40 * size.block * (size.width + VOTERS))


@dataclass(frozen=True)
class Doubts:
    doubt: np.ndarray
    """NaN for a cell without a label."""
    suggestion: np.ndarray
    """The likeliest label; −1 for a cell without one."""
    sample: np.ndarray
    """Some cells of every label."""
    probabilities: np.ndarray
    """Those cells × labels."""


def _doubts(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The best rival's share of its own and the label's probability: above a half, it wins."""
    each, others = np.arange(len(labels)), probabilities.copy()
    others[each, labels] = 0
    rival = others.max(axis=1)
    return rival / (rival + probabilities[each, labels] + 1e-12)


def _judged(found: np.ndarray, labels: np.ndarray, is_kept: np.ndarray) -> Arrays:
    return {
        "doubt": _doubts(found, labels).astype(np.float32),
        "suggestion": found.argmax(axis=1).astype(np.int32),
        "probabilities": found[is_kept].astype(np.float32),
    }


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _judge_block(pieces: Pieces, cells: Arrays, index: CellIndex, labelling: Labelling) -> Arrays:
    points = read_points(pieces, index.metric)
    found = index.search(points, VOTERS + 1)
    each = labelling.probabilities(points, found, cells["own"], cells["fold"])
    return _joined([_judged(p, cells["label"][rows], cells["is_kept"][rows]) for rows, p in each])


def _by_neighbors(
    context: Context,
    result: Result,
    plain: Embedding,
    labels: pd.Categorical,
    is_kept: np.ndarray,
    seed: int,
) -> Arrays:
    nodes, codes, cells = result.nodes, labels.codes, np.flatnonzero(labels.codes >= 0)
    indexed = cells_to_index(result, codes >= 0, plain.matrix.shape[1], seed)
    index, folds = index_cells(context, plain, indexed, seed), folds_of(nodes, seed)
    labelling = learn_labels(
        context, index, codes[indexed], len(labels.categories), folds[indexed], seed
    )
    place_of_node = np.full(nodes.max() + 1, -1, np.int32)
    place_of_node[nodes[indexed]] = np.arange(len(indexed))
    by_cell = {"own": place_of_node[nodes], "fold": folds, "label": codes, "is_kept": is_kept}

    def build(stage: Stage) -> dict:
        tasks = [
            (pieces_of(plain, some), {k: v[some] for k, v in by_cell.items()}, index, labelling)
            for some in (cells[rows] for rows in row_blocks(len(cells)))
        ]
        stage.compute_parts("judging labels", _judge_block, tasks)
        return {}

    inputs = {"labeller": labelling.key, "cells": list(map(array_key, by_cell.values()))}
    content = len(indexed) < len(cells) and content_of(context, plain, cells)
    return _joined(
        list(context.stage(DOUBT, inputs | {"points": content}, build).parts("judging labels"))
    )


def _by_leaves(result: Result, labels: pd.Categorical, is_kept: np.ndarray) -> Arrays:
    """Without coordinates: by the other cells of a cell's leaf, and a little by its clade's."""
    cells, n_labels = np.flatnonzero(labels.codes >= 0), len(labels.categories)
    leaves, tips, codes = result.leaves[cells], result.tips[cells], labels.codes[cells]
    in_leaf = np.zeros((result.tree.n_leaves, n_labels), np.float32)
    np.add.at(in_leaf, (leaves, codes), 1)
    in_clade, parts = cells_by_label(result.clades, tips, codes, n_labels)[:, :-1], []
    for rows in row_blocks(len(cells), _ROWS_AT_ONCE):
        own = codes[rows, None] == np.arange(n_labels)
        wider = in_clade[tips[rows]] - own + 1 / n_labels
        found = in_leaf[leaves[rows]] - own + wider / wider.sum(axis=1, keepdims=True)
        parts.append(
            _judged(found / found.sum(axis=1, keepdims=True), codes[rows], is_kept[cells[rows]])
        )
    return _joined(parts)


def doubt_labels(
    context: Context, result: Result, plain: Embedding | None, labels: pd.Categorical, seed: int
) -> Doubts:
    cells, n_cells = np.flatnonzero(labels.codes >= 0), len(labels)
    size = min(_MOST_KEPT, _MOST_VALUES_KEPT // len(labels.categories))
    is_kept = np.zeros(n_cells, bool)
    is_kept[cells[balanced_sample(labels.codes[cells], size, np.random.default_rng(seed))]] = True
    if plain:
        found = _by_neighbors(context, result, plain, labels, is_kept, seed)
    else:
        found = _by_leaves(result, labels, is_kept)
    doubt, suggestion = np.full(n_cells, np.nan, np.float32), np.full(n_cells, -1, np.int32)
    doubt[cells], suggestion[cells] = found["doubt"], found["suggestion"]
    return Doubts(doubt, suggestion, np.flatnonzero(is_kept), found["probabilities"])
