"""How well the other cells bear out each cell's label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.cell_index import (
    CellIndex,
    cells_to_index,
    chosen_points,
    content_of,
    index_cells,
)
from cellarbor._analyses.embeddings import Embedding
from cellarbor._analyses.labelling import VOTERS, Labelling, folds_of, learn_labels
from cellarbor._analyses.naming.pipeline import cells_by_label
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, concatenated
from cellarbor._engine.sampling import balanced_sample
from cellarbor._engine.stage import Stage, Step
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Readers, readers
from cellarbor._model.result import Result
from cellarbor._numerics.counting import cross_counts

_MOST_KEPT = 40_000
_MOST_VALUES_KEPT = 20_000_000
_ROWS_AT_ONCE = 4096
DOUBT = Step("doubt", 2, lambda size: 40 * size.block * (size.width + VOTERS))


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


def _labelled_blocks(codes: np.ndarray, size: int | None = None) -> list[slice]:
    return [rows for rows in row_blocks(len(codes), size) if (codes[rows] >= 0).any()]


def _judge_block(pieces: Readers, cells: Arrays, index: CellIndex, labelling: Labelling) -> Arrays:
    points = chosen_points(pieces, cells["label"] >= 0, index.metric)
    cells = {name: values[cells["label"] >= 0] for name, values in cells.items()}
    found = index.read().search(points, VOTERS + 1)
    each = labelling.read().probabilities(points, found, cells["own"], cells["fold"])
    return concatenated(
        [_judged(p, cells["label"][rows], cells["is_kept"][rows]) for rows, p in each]
    )


def _places_in_the_index(nodes: np.ndarray, indexed: np.ndarray) -> np.ndarray:
    place_of_node = np.full(nodes.max() + 1, -1, np.int32)
    place_of_node[nodes[indexed]] = np.arange(len(indexed))
    return place_of_node[nodes]


def _by_neighbors(
    context: Context,
    result: Result,
    plain: Embedding,
    labels: pd.Categorical,
    is_kept: np.ndarray,
    seed: int,
) -> Iterator[tuple[slice, Arrays]]:
    nodes, codes, blocks = result.nodes, labels.codes, _labelled_blocks(labels.codes)
    indexed = cells_to_index(result, codes >= 0, plain.matrix.shape[1], seed)
    index, folds = index_cells(context, plain, indexed, seed), folds_of(nodes, seed)
    labelling = learn_labels(
        context, index, codes[indexed], len(labels.categories), folds[indexed], seed
    )
    own = _places_in_the_index(nodes, indexed)
    by_cell = {"own": own, "fold": folds, "label": codes, "is_kept": is_kept}

    def build(stage: Stage) -> dict:
        tasks = [
            (
                readers(plain.matrix, rows),
                {k: v[rows] for k, v in by_cell.items()},
                index,
                labelling,
            )
            for rows in blocks
        ]
        stage.compute_parts("judging labels", _judge_block, tasks)
        return {}

    inputs = {"labeller": labelling.key, "cells": list(map(array_key, by_cell.values()))}
    is_a_part = len(indexed) < np.count_nonzero(codes >= 0)
    content = is_a_part and content_of(context, plain, codes >= 0)
    stage = context.stage(DOUBT, inputs | {"points": content}, build)
    return zip(blocks, stage.parts("judging labels"), strict=True)


def _by_leaves(
    result: Result, labels: pd.Categorical, is_kept: np.ndarray
) -> Iterator[tuple[slice, Arrays]]:
    """Without coordinates: by the other cells of a cell's leaf, and a little by its clade's."""
    leaves, tips, codes, n_labels = result.leaves, result.tips, labels.codes, len(labels.categories)
    in_leaf = cross_counts(leaves, codes, (result.tree.n_leaves, n_labels)).toarray().astype("f4")
    in_clade = cells_by_label(result.clades, tips, codes, n_labels)[:, :-1]
    for rows in _labelled_blocks(codes, _ROWS_AT_ONCE):
        cells = np.flatnonzero(codes[rows] >= 0) + rows.start
        own = codes[cells, None] == np.arange(n_labels)
        wider = in_clade[tips[cells]] - own + 1 / n_labels
        found = in_leaf[leaves[cells]] - own + wider / wider.sum(axis=1, keepdims=True)
        yield rows, _judged(found / found.sum(axis=1, keepdims=True), codes[cells], is_kept[cells])


def doubt_labels(
    context: Context, result: Result, plain: Embedding | None, labels: pd.Categorical, seed: int
) -> Doubts:
    size = min(_MOST_KEPT, _MOST_VALUES_KEPT // len(labels.categories))
    codes, is_kept = labels.codes, np.zeros(len(labels), bool)
    is_kept[balanced_sample(codes, size, np.random.default_rng(seed))] = True
    if plain:
        blocks = _by_neighbors(context, result, plain, labels, is_kept, seed)
    else:
        blocks = _by_leaves(result, labels, is_kept)
    doubt, suggestion, kept = np.full(len(codes), np.nan, np.float32), codes.copy(), []
    for rows, found in blocks:
        is_labelled = codes[rows] >= 0
        doubt[rows][is_labelled], suggestion[rows][is_labelled] = (
            found["doubt"],
            found["suggestion"],
        )
        kept.append(found["probabilities"])
    return Doubts(doubt, suggestion, np.flatnonzero(is_kept), np.concatenate(kept))
