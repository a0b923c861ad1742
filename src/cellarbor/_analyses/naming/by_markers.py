"""Naming clades by the marker genes that a user lists for each type."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.embeddings import summed_tasks
from cellarbor._analyses.expression import expression_in
from cellarbor._analyses.naming.pipeline import MARKER_TABLE, cells_by_label, names_by_majority
from cellarbor._engine.context import Context
from cellarbor._engine.moments import sums_by_group
from cellarbor._errors import InputError
from cellarbor._fit.values import Expression
from cellarbor._io.blocks import row_blocks
from cellarbor._io.features import find_names, gene_names
from cellarbor._io.matrix import dense, readers
from cellarbor._io.tables.marker_genes import MarkerGenes
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._model.transform import Normalisation
from cellarbor._numerics.counting import recoded, sizes_of
from cellarbor._numerics.naming.marker_scores import above_background, type_scores
from cellarbor._numerics.naming.thresholds import (
    AS_GOOD,
    LEAST_SCORE,
    MARKERS_OF_A_TYPE,
    SHARED_BY_RANKINGS,
)

logger = logging.getLogger("cellarbor")

MOST_GENES = 5000
_LISTED = 10


def gene_table(result: Result) -> pd.DataFrame:
    """Every gene that a list of markers could name."""
    tables = [result.dataset.var(element) for element in result.dataset.keys("")]
    return max(tables, key=len) if tables else result.dataset.var()


@dataclass(frozen=True)
class _Lists:
    types: list[str]
    columns: np.ndarray
    """In the table of genes."""
    has: np.ndarray
    """Columns × types."""
    lacks: np.ndarray


def _are_rankings(markers: MarkerGenes) -> bool:
    """Whether each type lists nearly all the genes, so that only their order tells anything."""
    n_genes = len({gene for own in markers.values() for gene in own})
    n_each = sum(map(len, markers.values())) / len(markers)
    return len(markers) > 1 and n_each > max(SHARED_BY_RANKINGS * n_genes, 2 * MARKERS_OF_A_TYPE)


def _matched(markers: MarkerGenes, var: pd.DataFrame) -> _Lists:
    if _are_rankings(markers):
        markers = {name: own[:MARKERS_OF_A_TYPE] for name, own in markers.items()}
    listed = list(dict.fromkeys(gene for own in markers.values() for gene in own))
    as_typed = find_names(listed, var)
    unsigned = find_names([gene.removesuffix("-") for gene in listed], var)
    column = dict(zip(listed, np.where(as_typed >= 0, as_typed, unsigned), strict=True))
    lacked = {gene for gene, at in zip(listed, as_typed, strict=True) if at < 0}
    absent = [gene for gene, at in column.items() if at < 0]
    if absent and len(absent) < len(column):
        logger.warning(
            "%d of the %d marker genes are not in the data: %s",
            *(len(absent), len(column), ", ".join(absent[:_LISTED])),
        )
    types = [name for name, own in markers.items() if not lacked.issuperset(own)]
    if not types:
        raise InputError(
            f"none of the marker genes, such as {', '.join(listed[:3])}, is positive and in the "
            f"data, whose genes begin with {', '.join(map(str, gene_names(var)[:3]))}"
        )
    if lost := [name for name in markers if name not in types]:
        logger.warning("no positive marker is left for %s", ", ".join(lost[:_LISTED]))
    columns = np.setdiff1d([column[gene] for name in types for gene in markers[name]], [-1])
    if len(columns) > MOST_GENES:
        raise InputError(
            f"the table lists {len(columns):,} of the data's genes, and the limit is "
            f"{MOST_GENES:,}; keep each type's best markers, or rank them in a column 'score'"
        )

    def members(are_lacked: bool) -> np.ndarray:
        each = ([column[g] for g in markers[n] if (g in lacked) == are_lacked] for n in types)
        return np.column_stack([np.isin(columns, own) for own in each])

    return _Lists(types, columns, has := members(False), members(True) & ~has)


def _by_expression(
    context: Context, result: Result, expression: Expression, columns: np.ndarray
) -> np.ndarray:
    """Tips × genes, each from 0 to 1."""
    is_tip, matrix = result.clades.is_tip, expression.source.matrix
    tips = recoded(result.tips, np.where(is_tip, np.cumsum(is_tip) - 1, -1)).astype(np.int32)
    tips[~expression.keep] = -1
    logged = Normalisation(expression.normalisation.kind, expression.normalisation.depth, columns)
    tasks = [(readers(matrix, r), tips[r], is_tip.sum(), logged) for r in row_blocks(len(tips))]
    sizes = sizes_of(tips, is_tip.sum())
    sums = dense(summed_tasks(context, "summing markers", sums_by_group, tasks))
    means = sums / np.maximum(sizes, 1)[:, None]
    return above_background(means, sizes > 0)


def _by_stored_markers(result: Result, genes: np.ndarray) -> np.ndarray:
    """Tips × genes: whether the gene is a marker of the clade, or of one that holds it."""
    clades, stored = result.clades, result.stored(fields.MARKERS)
    stored = stored[stored["against"] == "rest"].astype({"clade": object, "gene": object})
    marks = pd.crosstab(stored["clade"], stored["gene"].where(stored["gene"].isin(genes)))
    marks = marks.reindex(index=clades.index, columns=genes, fill_value=0).to_numpy(
        float, copy=True
    )
    for clade in range(1, len(clades)):
        marks[clade] = np.maximum(marks[clade], marks[clades.parent[clade]] / 2)
    return marks[clades.is_tip]


def names_by_markers(context: Context, result: Result, markers: MarkerGenes) -> pd.DataFrame:
    """A narrowest clade takes the type whose markers it expresses most; broader ones follow."""
    clades, var = result.clades, gene_table(result)
    lists = _matched(markers, var)
    if expression := expression_in(context, result):
        lists = (
            lists if expression.var.index.equals(var.index) else _matched(markers, expression.var)
        )
        by_gene = _by_expression(context, result, expression, lists.columns)
    elif result.has(fields.MARKERS):
        logger.info("the data hold no expression, so the clades' stored markers are compared")
        by_gene = _by_stored_markers(result, gene_names(var)[lists.columns])
    else:
        raise InputError(f"{result.dataset.name} holds neither expression nor markers to compare")
    scores = type_scores(by_gene, lists.has, lists.lacks)
    best, types = scores.max(axis=1), np.array(lists.types, object)
    names = [
        " or ".join(types[order[own[order] >= AS_GOOD * own.max()]])
        if own.max() >= LEAST_SCORE
        else None
        for own, order in zip(
            scores, np.argsort(-scores, axis=1, kind="stable")[:, :2], strict=True
        )
    ]
    of_clade = np.full(len(clades), -1)
    of_clade[clades.is_tip], distinct = pd.factorize(np.array(names, object))
    counts = cells_by_label(clades, result.tips, recoded(result.tips, of_clade), len(distinct))
    found = names_by_majority(
        clades, counts[:, :-1], counts.sum(axis=1), list(distinct), MARKER_TABLE
    )
    at_tips = pd.Series(best, clades.index[clades.is_tip]).reindex(found.index)
    return found.assign(evidence=at_tips.fillna(found["evidence"].astype(float)))
