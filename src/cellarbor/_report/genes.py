"""Each gene's mean in each clade, and the share of the clade's cells that have it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd

from cellarbor._analyses.editing.markers import homes_of_groups
from cellarbor._analyses.expression import expression_elements, expression_in
from cellarbor._engine.context import Context
from cellarbor._errors import InputError
from cellarbor._fit.values import Expression
from cellarbor._io.blocks import row_blocks
from cellarbor._io.features import find_names, gene_names
from cellarbor._io.matrix import Readers, readers, with_labels
from cellarbor._model import fields
from cellarbor._model.profiles import MOST_VALUES, Profiles
from cellarbor._model.result import Result
from cellarbor._model.transform import Normalisation
from cellarbor._numerics.counting import recoded, sizes_of
from cellarbor._numerics.preprocessing.gene_sums import GeneSums
from cellarbor._report.shown_tree import ShownTree

logger = logging.getLogger("cellarbor")

_BLOCKS_AT_ONCE = 8


@dataclass(frozen=True)
class GeneTable:
    """Sums over groups of cells, each of which lies within one branch of the shown tree."""

    genes: np.ndarray
    sums: np.ndarray
    """Groups × genes, as is `seen`: the cells that have the gene."""
    seen: np.ndarray
    n_cells: np.ndarray
    home: np.ndarray
    """Each group's branch, or −1."""
    is_lost: np.ndarray
    """By branch: an edit has cut its sums, and the cells are not at hand."""
    is_scaled: bool
    n_genes: int
    """In the data, of which `genes` may be a part."""

    @property
    def measure(self) -> str:
        return "mean scaled value" if self.is_scaled else "mean log expression"

    def by_branch(self, shown: ShownTree) -> tuple[np.ndarray, np.ndarray]:
        """Branches × genes of means, and of shares. NaN where nothing is known."""

        def totals(by_group: np.ndarray) -> np.ndarray:
            own = np.zeros((len(shown.ids), *by_group.shape[1:]))
            np.add.at(own, self.home[self.home >= 0], by_group[self.home >= 0])
            return shown.shape.summed_up(own)

        sizes = totals(self.n_cells)
        sizes = np.where((sizes > 0) & ~self.is_lost, sizes, np.nan)[:, None]
        shares = totals(self.seen) / sizes
        return totals(self.sums) / sizes, shares * np.nan if self.is_scaled else shares


def _columns(wanted: Sequence[str], genes: np.ndarray, var: pd.DataFrame | None) -> np.ndarray:
    """A name may be in any letter case, or be an ID that `var` gives for the gene."""
    at = find_names(wanted, pd.DataFrame(index=pd.Index(genes, dtype=object)))
    if var is not None and (at < 0).any():
        in_var, first = find_names(wanted, var), {g: n for n, g in list(enumerate(genes))[::-1]}
        symbols = gene_names(var)
        at = np.where(at < 0, [first.get(symbols[n], -1) if n >= 0 else -1 for n in in_var], at)
    if (at < 0).any():
        name = wanted[int(at.argmin())]
        near = get_close_matches(name, list(map(str, genes)), n=3)
        hint = f"; did you mean {' or '.join(near)}?" if near else ""
        raise InputError(f"there is no gene {name!r}{hint}")
    return at


def _stored(result: Result, wanted: Sequence[str] | None) -> GeneTable:
    profiles = Profiles(**result.stored(fields.PROFILES))
    genes = np.asarray(profiles.genes, object)
    var = result.dataset.var() if wanted and "X" in result.dataset.keys("") else None
    at = slice(None) if wanted is None else _columns(wanted, genes, var)
    return GeneTable(
        genes[at],
        *(profiles.sums[:, at], profiles.seen[:, at], profiles.n_summed),
        *homes_of_groups(profiles, result.stored(fields.PROFILE_OF_LEAF), result.clades),
        bool(profiles.is_scaled),
        len(genes),
    )


def _sums(
    pieces: Readers, groups: np.ndarray, n_groups: int, logged: Normalisation, columns: np.ndarray
) -> list:
    totals = GeneSums(groups, n_groups, len(columns))
    for piece, own in with_labels(pieces, groups):
        totals.add_with_counts(logged(piece)[:, columns], own)
    return [matrix.astype(np.float32) for matrix in totals.matrices()]


def _most_telling(result: Result, genes: np.ndarray, most: int) -> np.ndarray:
    """Where there is no room for all genes, those that mark most clades."""
    markers = result.stored(fields.MARKERS)
    marks = pd.Series() if markers is None else markers["gene"].astype(object).value_counts()
    return np.sort(np.argsort(-marks.reindex(genes, fill_value=0).to_numpy(), kind="stable")[:most])


def _from_the_cells(
    context: Context, shown: ShownTree, expression: Expression, wanted: Sequence[str] | None
) -> GeneTable:
    genes, matrix = gene_names(expression.var).astype(str).astype(object), expression.source.matrix
    groups = np.where(expression.keep, shown.tips, np.int32(-1))
    home = np.flatnonzero(sizes := sizes_of(groups))
    groups = recoded(groups, np.cumsum(sizes > 0) - 1).astype(np.int32)
    if wanted is None:
        columns = _most_telling(shown.result, genes, MOST_VALUES // max(len(home), 1))
    else:
        columns = _columns(wanted, genes, expression.var)
    totals, blocks = np.zeros((2, len(home), len(columns)), np.float32), row_blocks(len(groups))
    for some in row_blocks(len(blocks), _BLOCKS_AT_ONCE):
        shared = len(home), expression.normalisation, columns
        tasks = [(readers(matrix, rows), groups[rows], *shared) for rows in blocks[some]]
        for pair in context.map("summing genes", _sums, tasks):
            totals += [part.toarray() for part in pair]
    return GeneTable(
        genes[columns],
        *(totals[0], totals[1], sizes[home], home),
        np.zeros(len(shown.ids), bool),
        expression.normalisation.kind == "scaled",
        len(genes),
    )


def _readable(context: Context, result: Result) -> Expression | None:
    """The values may have been changed since the run, which is no reason to have no report."""
    try:
        return expression_in(context, result)
    except InputError as error:
        logger.warning("the genes of these cells cannot be read: %s", error)
        return None


def gene_table(
    shown: ShownTree,
    workers: Callable[[], AbstractContextManager[Context]],
    wanted: Sequence[str] | None = None,
) -> GeneTable | None:
    """From the run's sums if they are those of the cells at hand; else from the cells, if any."""
    result = shown.result
    has_sums = result.has(fields.PROFILES) and not result.queries
    stored = _stored(result, wanted) if has_sums else None
    if stored and not stored.is_lost.any() and (shown.n_cells == shown.shape.n_cells).all():
        return stored
    if expression_elements(result):
        with workers() as context:
            if expression := _readable(context, result):
                return _from_the_cells(context, shown, expression, wanted)
    return stored
