"""The labels whose cells lie in several clades with gaps between them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.embeddings import Embedding, finite_rows
from cellarbor._analyses.naming.pipeline import cells_by_label
from cellarbor._engine.context import Context
from cellarbor._io.columns import as_stored
from cellarbor._model.clades import Clades
from cellarbor._model.result import Result
from cellarbor._numerics.clustering.split_test import DISTINCT, Side, judge
from cellarbor._numerics.clustering.subclustering import Cells, narrowed
from cellarbor._numerics.clustering.thresholds import FEWEST_CELLS, LEAST_EFFECT
from cellarbor._numerics.counting import by_code, sizes_of

_LEAST_SHARE = 0.02
_SPLITS_TRIED = 6
_CELLS_OF_A_SIDE = 300
_MOST_VALUES = 2**25
_COLUMNS = {
    "label": object,
    "n_cells": int,
    "n_clades": int,
    "clades": object,
    "n_in_clades": object,
    "split": object,
    "smaller_share": float,
    "effect": float,
    "score": float,
}


@dataclass(frozen=True)
class _Split:
    label: int
    clade: int
    smaller_share: float
    score: float


def _parts(clades: Clades, clade: int) -> tuple[int, int]:
    return clade + 1, int(clades.end[clade + 1])


def _candidates(result: Result, counts: np.ndarray) -> list[_Split]:
    """For each label, the splits that part its cells most evenly and highest in the tree."""
    clades, inner = result.clades, np.flatnonzero(~result.clades.is_tip)
    heights = result.tree.heights[clades.node]
    smaller = np.minimum(counts[inner + 1], counts[clades.end[inner + 1]])
    shares = smaller / np.maximum(counts[0], 1)
    scores = (2 * shares) ** 0.25 * (heights[inner] / max(heights[0], 1e-30))[:, None]
    scores[(smaller < FEWEST_CELLS) | (shares < _LEAST_SHARE)] = -1
    return [
        _Split(label, int(inner[at]), shares[at, label], scores[at, label])
        for label in range(counts.shape[1])
        for at in np.argsort(-scores[:, label], kind="stable")[:_SPLITS_TRIED]
        if scores[at, label] >= 0
    ]


def _gaps(points: np.ndarray, sides: list[tuple[np.ndarray, np.ndarray]]) -> list[float]:
    """The effect of each split, or NaN where there is no gap."""
    values = narrowed(Cells(points, points))[0].values.astype(float)
    found = [judge(Side(values[one]), Side(values[other]), LEAST_EFFECT) for one, other in sides]
    return [boundary.effect if boundary.verdict == DISTINCT else np.nan for boundary in found]


def _tested(
    context: Context,
    result: Result,
    plain: Embedding,
    codes: np.ndarray,
    splits: list[_Split],
    seed: int,
) -> list[float]:
    """On the label's own cells, as other cells may bridge the two sides in the tree."""
    clades, (order, starts) = result.clades, by_code(codes, rng=np.random.default_rng(seed))
    room = _MOST_VALUES // (2 * len(splits) * plain.matrix.shape[1])
    most, sides = int(np.clip(room, 4 * FEWEST_CELLS, _CELLS_OF_A_SIDE)), []
    for split in splits:
        own = order[starts[split.label] : starts[split.label + 1]]
        tips = result.tips[own]
        sides.append(
            [own[clades.holds(p, tips)][:most].copy() for p in _parts(clades, split.clade)]
        )
    cells = np.unique(np.concatenate([side for pair in sides for side in pair]))
    rows = [tuple(np.searchsorted(cells, side) for side in pair) for pair in sides]
    return context.map("testing gaps", _gaps, [(finite_rows(context, plain, cells), rows)])[0]


def _pieces(clades: Clades, counts: np.ndarray, splits: list[int]) -> list[int]:
    """The clades into which these splits cut a label.

    None is left out that holds enough of the label to count as a side of a split.
    """
    least, pieces, pending = _LEAST_SHARE * counts[0], [], [0]
    while pending:
        clade = pending.pop()
        if any(clade <= split < clades.end[clade] for split in splits):
            pending += _parts(clades, clade)
        elif counts[clade] >= least:
            inside = np.arange(clade, clades.end[clade])
            pieces.append(
                inside[counts[inside] > max(counts[clade] - least, counts[clade] / 2)][-1]
            )
    return pieces


def labels_covering(
    context: Context,
    result: Result,
    plain: Embedding | None,
    labels: pd.Categorical,
    is_trusted: np.ndarray,
    seed: int,
) -> pd.DataFrame:
    """Only trusted cells count, so that a few wrong labels do not make a label look divided."""
    clades, codes = result.clades, np.where(is_trusted, labels.codes, -1)
    counts = cells_by_label(clades, result.tips, codes, len(labels.categories))[:, :-1]
    splits, sizes = _candidates(result, counts), sizes_of(labels.codes)
    if plain and splits:
        effects = _tested(context, result, plain, codes, splits, seed)
        is_gap = list(np.isfinite(effects))
    else:
        effects = [clades.split_effect[split.clade] for split in splits]
        is_gap = [clades.split[split.clade] == "distinct" for split in splits]
    by_label: dict[int, list[tuple[_Split, float]]] = {}
    for split, effect, has_gap in zip(splits, effects, is_gap, strict=True):
        if has_gap:
            by_label.setdefault(split.label, []).append((split, effect))
    rows, held = [], cells_by_label(clades, result.tips, labels.codes, len(labels.categories))
    for label, found in by_label.items():
        pieces = _pieces(clades, counts[:, label], [split.clade for split, _ in found])
        pieces.sort(key=lambda piece: -held[piece, label])
        listed = ", ".join(clades.ids[pieces]), ", ".join(map(str, held[pieces, label]))
        split, effect = found[0]
        where = [len(pieces), *listed, clades.ids[split.clade], split.smaller_share]
        rows.append([labels.categories[label], sizes[label], *where, effect, split.score])
    table = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
    return as_stored(table.sort_values("score", ascending=False, kind="stable"))
