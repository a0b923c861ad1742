"""Naming clades by the marker genes that a user lists for each type."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd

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

logger = logging.getLogger("cellarbor")

MOST_GENES = 5000
# In mean log-normalised values. A gene that varies less among the clades marks none of them.
_FAINT = 0.3
_BACKGROUND = 0.25
_LEAST_SCORE = 0.3
_AS_GOOD = 0.9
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
    members: np.ndarray
    """Columns × types."""


def _matched(markers: MarkerGenes, var: pd.DataFrame) -> _Lists:
    listed = list(dict.fromkeys(gene for own in markers.values() for gene in own))
    column = dict(zip(listed, find_names(listed, var), strict=True))
    absent = [gene for gene, at in column.items() if at < 0]
    if len(absent) == len(column):
        raise InputError(
            f"none of the marker genes, such as {', '.join(absent[:3])}, is in the data, whose "
            f"genes begin with {', '.join(map(str, gene_names(var)[:3]))}"
        )
    if absent:
        logger.warning(
            "%d of the %d marker genes are not in the data: %s",
            *(len(absent), len(column), ", ".join(absent[:_LISTED])),
        )
    found = {name: [column[g] for g in own if column[g] >= 0] for name, own in markers.items()}
    if lost := [name for name, own in found.items() if not own]:
        logger.warning("no marker is left for %s", ", ".join(lost[:_LISTED]))
    types = [name for name, own in found.items() if own]
    columns = np.unique(np.concatenate([found[name] for name in types]))
    if len(columns) > MOST_GENES:
        raise InputError(
            f"the table lists {len(columns):,} of the data's genes, and the limit is "
            f"{MOST_GENES:,}; keep each type's best markers"
        )
    return _Lists(
        types, columns, np.column_stack([np.isin(columns, found[name]) for name in types])
    )


def _by_expression(
    context: Context, result: Result, expression: Expression, columns: np.ndarray
) -> np.ndarray:
    """Tips × genes, from 0 at a gene's background towards 1 in the clade that has the most."""
    is_tip, matrix = result.clades.is_tip, expression.source.matrix
    tips = np.append(np.where(is_tip, np.cumsum(is_tip) - 1, -1), -1)[result.tips]
    tips = np.where(expression.keep, tips, -1)
    logged = Normalisation(expression.normalisation.kind, expression.normalisation.depth, columns)
    tasks = [(readers(matrix, r), tips[r], is_tip.sum(), logged) for r in row_blocks(len(tips))]
    sizes = np.bincount(tips + 1, minlength=is_tip.sum() + 1)[1:]
    means = (
        dense(sum(context.map("summing markers", sums_by_group, tasks)))
        / np.maximum(sizes, 1)[:, None]
    )
    if not sizes.any():
        return means
    low = np.quantile(means[sizes > 0], _BACKGROUND, axis=0, method="lower")
    above = np.maximum(means - low, 0) * (sizes > 0)[:, None]
    return above / (above.max(axis=0) + _FAINT)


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
    scores = by_gene @ lists.members / lists.members.sum(axis=0)
    best, types = scores.max(axis=1), np.array(lists.types, object)
    names = [
        " or ".join(types[order[own[order] >= _AS_GOOD * own.max()]])
        if own.max() >= _LEAST_SCORE
        else None
        for own, order in zip(
            scores, np.argsort(-scores, axis=1, kind="stable")[:, :2], strict=True
        )
    ]
    of_clade = np.full(len(clades) + 1, -1)
    of_clade[:-1][clades.is_tip], distinct = pd.factorize(np.array(names, object))
    counts = cells_by_label(clades, result.tips, of_clade[result.tips], len(distinct))
    found = names_by_majority(
        clades, counts[:, :-1], counts.sum(axis=1), list(distinct), MARKER_TABLE
    )
    at_tips = pd.Series(best, clades.index[clades.is_tip]).reindex(found.index)
    return found.assign(evidence=at_tips.fillna(found["evidence"].astype(float)))
