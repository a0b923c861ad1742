"""The genes that mark each clade, against its sister and against the rest, from all cells."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, added, pack_sparse, read_sparse
from cellarbor._engine.shuffle import reduced
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Expression
from cellarbor._io.blocks import row_blocks
from cellarbor._io.columns import as_stored
from cellarbor._io.features import gene_names
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Readers, dense, readers, with_labels
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.profiles import MOST_VALUES, Profiles
from cellarbor._model.sizes import Sizes, Work
from cellarbor._model.transform import Normalisation
from cellarbor._numerics.counting import sizes_of
from cellarbor._numerics.preprocessing.gene_sums import GeneSums, log2_fold_change, marker_scores

_TOTALS = ("sums", "seen")
_AGAINST = ("sister", "rest")
_VALUES_IN_A_STRIPE = 2**22
# Beyond this, the cells are read once more for the next genes.
_STRIPES_IN_A_PASS = 8


def _memory(size: Sizes) -> int:
    values = min(
        2 * size.leaves * size.expression.columns, _STRIPES_IN_A_PASS * _VALUES_IN_A_STRIPE
    )
    return size.expression.reading_bytes + 16 * values if size.config.n_markers else 0


MARKERS = Step(
    "markers",
    3,
    _memory,
    "--n-markers 0",
    time=lambda size: Work(1, 21 * size.expression.billion_values),
)


def _sums(
    pieces: Readers, tips: np.ndarray, n_clades: int, logged: Normalisation, stripes: list[slice]
) -> Arrays:
    """For each stripe of genes: clades × genes of summed values, and of cells that have any."""
    first, last = stripes[0].start, stripes[-1].stop
    totals = GeneSums(tips, n_clades, last - first)
    for piece, own in with_labels(pieces, tips):
        values = logged(piece)
        totals.add_with_counts(
            values if last - first == piece.shape[1] else values[:, first:last], own
        )
    found: Arrays = {}
    for name, matrix in zip(_TOTALS, totals.matrices(), strict=True):
        matrix = matrix.astype(np.float32)
        for genes in stripes:
            found |= pack_sparse(
                matrix[:, genes.start - first : genes.stop - first], f"{name}{genes.start}"
            )
    return found


def _best(
    parts: Parts, genes: slice, clades: Clades, sizes: np.ndarray, n: int, scaled: bool, keeps: bool
) -> Arrays:
    def total(name: str) -> np.ndarray:
        blocks = (read_sparse(parts, part, f"{name}{genes.start}") for part in range(len(parts)))
        return clades.summed_up(dense(sum(block.astype(float) for block in blocks)))

    totals = {name: total(name) for name in _TOTALS}
    kept = {name: own[clades.is_tip].astype(np.float32) for name, own in totals.items() if keeps}
    return kept | {"rows": ranked(totals["sums"], totals["seen"], sizes, clades, n, scaled, genes)}


def ranked(
    sums: np.ndarray,
    seen: np.ndarray,
    sizes: np.ndarray,
    clades: Clades,
    n: int,
    scaled: bool,
    genes: slice,
) -> np.ndarray:
    """The best of these genes for each clade, from its totals, as rows for `as_table`."""
    rows = []
    for clade in range(1, len(clades)):
        sister = clades.sister[clade]
        own, *others = (
            (sums[clade], seen[clade], sizes[clade]),
            (sums[sister], seen[sister], sizes[sister]),
            (sums[0] - sums[clade], seen[0] - seen[clade], sizes[0] - sizes[clade]),
        )
        for against, other in enumerate(others):
            mean, other_mean = (side[0] / max(side[2], 1) for side in (own, other))
            score = marker_scores(mean, other_mean, scaled)
            best = np.argsort(-score, kind="stable")[:n]
            best = best[score[best] > 0]
            shares = [side[1][best] / max(side[2], 1) for side in (own, other)]
            measures = [
                log2_fold_change(mean[best], other_mean[best]) if not scaled else 0,
                *shares,
            ]
            columns = [clade, against, genes.start + best, score[best], *measures]
            rows.append(np.column_stack(np.broadcast_arrays(*columns)))
    return np.vstack(rows)


def stripes_of(n_genes: int, clades: Clades) -> list[slice]:
    return row_blocks(n_genes, max(_VALUES_IN_A_STRIPE // len(clades), 1))


def as_table(
    stripes: Iterable[np.ndarray], clades: Clades, genes: np.ndarray, n: int, is_scaled: bool
) -> pd.DataFrame:
    names = ["clade", "against", "gene", "score", "log2_fold_change", "share", "share_other"]
    table = pd.DataFrame(np.empty((0, len(names))), columns=names)
    for rows in stripes:
        table = pd.concat([table, pd.DataFrame(rows, columns=names)])
        table = table.sort_values(
            [*names[:2], "score", "gene"], ascending=[True, True, False, True]
        )
        table = table.groupby(names[:2]).head(n)
    labels = clades.ids, np.array(_AGAINST, object), genes
    text = {
        name: pd.Categorical(values[table[name].astype(int)].astype(str).astype(object))
        for name, values in zip(names, labels, strict=False)
    }
    if is_scaled:  # values relative to a gene's mean give no fold change, and no zeros
        table[names[4:]] = np.nan
    return as_stored(table.astype(np.float32).assign(**text))


def find_markers(
    context: Context, expression: Expression, clades: Clades, tips: np.ndarray, n_markers: int
) -> pd.DataFrame:
    return marker_fields(context, expression, clades, tips, n_markers)[fields.MARKERS]


def marker_fields(
    context: Context, expression: Expression, clades: Clades, tips: np.ndarray, n_markers: int
) -> dict[fields.Field, Any]:
    """The markers and, unless they are too many, the sums behind them."""
    matrix, tips = expression.source.matrix, np.where(expression.keep, tips, -1)
    stripes = stripes_of(matrix.shape[1], clades)
    sizes = clades.summed_up(sizes_of(tips, len(clades)))
    keeps = clades.is_tip.sum() * matrix.shape[1] <= MOST_VALUES
    is_scaled = expression.normalisation.kind == "scaled"

    def build(stage: Stage) -> dict:
        ranking = []
        for number, some in enumerate(row_blocks(len(stripes), _STRIPES_IN_A_PASS), start=1):
            shared = len(clades), expression.normalisation, stripes[some]
            tasks = [(readers(matrix, rows), tips[rows], *shared) for rows in row_blocks(len(tips))]
            parts = stage.compute_parts(label := f"summing genes, pass {number}", _sums, tasks)
            stage.drop_when_committed(label)
            names = [f"{name}{genes.start}" for name in _TOTALS for genes in stripes[some]]
            parts = reduced(stage, parts, added, (), names)
            ranking += [
                (parts, genes, clades, sizes, n_markers, is_scaled, keeps)
                for genes in stripes[some]
            ]
        stage.compute_parts("ranking genes", _best, ranking)
        return {}

    inputs = expression.inputs | {
        "tips": array_key(tips, np.int32),
        "ids": clades.ids,
        "n": n_markers,
    }
    parts, genes = (
        context.stage(MARKERS, inputs, build).parts("ranking genes"),
        gene_names(expression.var),
    )
    rows, kept = [], []
    for part in parts:
        rows.append(part["rows"])
        kept += [(part["sums"], part["seen"])] if "sums" in part else []
    found: dict[fields.Field, Any] = {
        fields.MARKERS: as_table(rows, clades, genes, n_markers, is_scaled)
    }
    if kept:
        sums, seen = map(np.hstack, zip(*kept, strict=True))
        counts = sizes[clades.is_tip], clades.n_cells[clades.is_tip]
        found[fields.PROFILES] = Profiles(
            genes.astype(str).astype(object), sums, seen, *counts, is_scaled
        )
        found[fields.PROFILE_OF_LEAF] = (np.cumsum(clades.is_tip) - 1)[clades.of_leaf]
    return found
