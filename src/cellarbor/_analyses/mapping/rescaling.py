"""Normalises a query's expression as the reference's was: the same total, over the same genes."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq

from cellarbor._errors import InputError
from cellarbor._io.matrix import Block, canonical, rows_read_at_once, take
from cellarbor._model.result import Result
from cellarbor._model.transform import Transform
from cellarbor._model.value_kinds import Scale, Totals, scale_of, stated_unit
from cellarbor._numerics.diffusion.graph import with_values
from cellarbor._numerics.logarithms import log1p
from cellarbor._numerics.mapping.thresholds import ALIKE_TOTALS, SHARE_FOR_A_TOTAL
from cellarbor._numerics.preprocessing.expression_rows import (
    divided,
    least_values,
    of_genes,
    row_totals,
)

_CELLS_SAMPLED = 500


@dataclass(frozen=True)
class Rescaling:
    """From the query's values, linear or in natural logarithms, to the reference's log values."""

    is_logged: bool
    factor: float = 1.0
    counted: np.ndarray | None = None
    """The columns that make up a cell's total. With them, `factor` is what each total becomes."""
    unit: float = 1.0
    """The natural logarithm of the reference's base. Before format 3, any base was kept."""

    def __call__(self, block: Block, columns: np.ndarray) -> sp.csr_matrix:
        block = canonical(block)
        values = of_genes(block, columns)
        if not self.is_logged or self.counted is not None or self.factor != 1:
            totals = np.ones(block.shape[0]) if self.counted is None else self.totals(block)
            divisors = totals.astype(np.float32) / np.float32(self.factor)
            values = divided(self._linear(values), divisors)
            values = with_values(values, log1p(values.data))
        return values if self.unit == 1 else values / np.float32(self.unit)

    def of_the_tree(self, block: Block, transform: Transform, at: np.ndarray) -> sp.csr_matrix:
        """The values of the tree's genes, which the query has `at`, as its axes take them."""
        values, scaling = self(block, at[at >= 0]), transform.scaling(at >= 0)
        return scaling(values) if scaling else values

    def _linear(self, values: sp.csr_matrix) -> sp.csr_matrix:
        return values.expm1() if self.is_logged else values

    def totals(self, block: sp.csr_matrix) -> np.ndarray:
        assert self.counted is not None
        is_whole = len(self.counted) == block.shape[1]
        counted = block if is_whole else of_genes(block, self.counted)
        return row_totals(self._linear(counted))


@dataclass(frozen=True)
class ReferenceScale:
    transform: Transform
    variances: np.ndarray
    """Of the landmarks along its axes, in any unit."""
    totals: Totals | None
    """None for scaled values, and if a reference of format 2 has lost its expression."""
    unit: float | None = 1.0
    """Of the logarithms that its axes were fitted to; None if that cannot be known any more."""


def reference_scale(reference: Result, transform: Transform) -> ReferenceScale:
    """Format 2 stored no totals, so they are taken from its expression if that is as it was."""
    centres, width = reference.model.centres, transform.axes.shape[1]
    variances = np.ones(width) if centres is None else (centres**2).mean(axis=0) + 1e-12
    known = ReferenceScale(transform, variances, reference.model.totals)
    if known.totals or transform.kind == "scaled":
        return known
    dataset, element = reference.dataset, reference.model.health.input
    is_log, stated = transform.kind == "log", stated_unit(dataset)
    lost = replace(known, unit=stated if is_log else 1.0)
    if not (element in dataset.keys("") or dataset.has(element)):
        return lost
    names, matrix = dataset.var_names(element), dataset.matrix(element)
    if transform.columns.max() >= len(names) or (names[transform.columns] != transform.genes).any():
        return lost
    rows = np.flatnonzero(reference.nodes >= 0)
    rows = rows[:: max(len(rows) // _CELLS_SAMPLED, 1)]
    cells = canonical(take(matrix, rows, rows_read_at_once(len(names))))
    cells, values = cells[np.diff(cells.indptr) > 0], cells.data
    extremes = values.min(initial=0), values.max(initial=0), bool((values % 1 == 0).all())
    found = scale_of(cells, *extremes, stated)
    if not cells.nnz or found.kind == "scaled" or (found.kind == "log") != is_log:
        return lost
    totals = Totals.of(cells, names, found.unit, found.is_guess)
    if transform.kind == "counts":
        totals = replace(totals, median=transform.depth, are_equal=True)
    return replace(known, totals=totals, unit=found.unit or 1.0)


@dataclass(frozen=True)
class QueryValues:
    sample: sp.csr_matrix
    """Of cells that are not empty; linear, or in natural logarithms."""
    scale: Scale
    """As the query came."""


def _level(rescaling: Rescaling, query: QueryValues, transform: Transform, at: np.ndarray) -> float:
    """The mean value of the tree's genes in the query, over that in the reference."""
    values = rescaling.of_the_tree(query.sample, transform, at)
    wanted = transform.means[at >= 0].sum(dtype=float) * values.shape[0]
    return values.data.sum(dtype=float) / max(wanted, 1e-30)


def _at_the_same_level(
    by_cell: Rescaling, query: QueryValues, transform: Transform, at: np.ndarray
) -> Rescaling:
    def excess(log_total: float) -> float:
        return _level(replace(by_cell, factor=np.exp(log_total)), query, transform, at) - 1

    if not excess(-10) < 0 < excess(60):
        raise InputError(
            "the query's cells hardly express any of the genes that the reference uses"
        )
    return replace(by_cell, factor=float(np.exp(brentq(excess, -10, 60, xtol=1e-4))))


def _are_alike(ratio: float) -> bool:
    return 1 / ALIKE_TOTALS < ratio < ALIKE_TOTALS


def _one_factor(by_cell: Rescaling, query: QueryValues) -> Rescaling:
    """For a reference with size factors of its own, or that lost genes after its normalisation.

    The medians differ with the cells' types too, so a total near a power of ten is taken to be it.
    """
    factor = by_cell.factor / max(float(np.median(by_cell.totals(query.sample))), 1e-30)
    own = query.scale.total if query.scale.has_one_total else 1
    rounded = 10 ** np.rint(np.log10(own * factor)) / own
    factor = rounded if _are_alike(rounded / factor) else factor
    return replace(by_cell, factor=float(factor), counted=None)


def rescaling_for(
    reference: ReferenceScale, query: QueryValues, of_features: np.ndarray, at: np.ndarray
) -> tuple[Rescaling, str | None]:
    """With a warning, if the scale is in doubt.

    The query has the reference's features at `of_features`, and the tree's genes `at`; or −1.
    """
    transform, totals, scale = reference.transform, reference.totals, query.scale
    if scale.kind == "scaled":
        return Rescaling(True), None
    is_logged, is_shared = scale.kind == "log", of_features >= 0
    counted, unit = np.unique(of_features[is_shared]), reference.unit or 1.0
    by_cell = Rescaling(is_logged, transform.depth, counted, unit)
    if totals is None and transform.kind != "log":
        is_whole = is_shared.mean() >= SHARE_FOR_A_TOTAL
        return by_cell if is_whole else _at_the_same_level(by_cell, query, transform, at), None
    doubt = (
        f"the query holds {scale}, and the scale of the reference's logarithms is not known, so "
        "they may not be alike; build the reference from counts, or normalise both in one way"
    )
    if totals is None or totals.is_guess:
        as_it_came = Rescaling(True, unit=reference.unit or scale.unit or 1.0)
        if is_logged and _are_alike(_level(as_it_came, query, transform, at)):
            return as_it_came, None
        if totals is None:
            return _at_the_same_level(by_cell, query, transform, at), doubt
        if scale.is_guess:
            return as_it_came, doubt
    shares = totals.shares.astype(float)
    by_cell = replace(by_cell, factor=totals.median * (shares[is_shared].sum() / shares.sum()))
    # Where one molecule has the same value in most cells, they were never normalised.
    least = least_values(query.sample)
    is_raw = scale.kind == "counts" or (len(least) > 2 and np.median(least) == least.min())
    found = by_cell if totals.are_equal or is_raw else _one_factor(by_cell, query)
    return found, doubt if totals.is_guess else None
