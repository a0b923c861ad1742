"""Settles what kind of values a matrix of expression holds, and brings its files to one scale."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._fit.values import Expression, Source, Survey
from cellarbor._io.fingerprints import fingerprint
from cellarbor._io.matrix import Block, Matrix, canonical
from cellarbor._model.selection import require_enough
from cellarbor._model.transform import Normalisation
from cellarbor._model.value_kinds import LARGEST_LOG_VALUE, USUAL_TOTAL, Scale, Totals
from cellarbor._numerics.diffusion.graph import with_values

logger = logging.getLogger("cellarbor")

_KINDS = {
    "counts": "raw counts, to be depth-normalised and logged",
    "normalised": "depth-normalised values, to be logged",
    "log": "log-normalised values",
    "scaled": "scaled values, ready for PCA",
}
# Where cells have totals of their own, the medians of two samples differ this much by their types.
_MEDIANS_APART = 3
_FILES_LISTED = 5


def settle_kind(found: Survey, asked: str, key: str, aside: bool = False) -> str:
    """With `aside`, the values give markers, and have no part in the tree."""
    kinds = {scale.kind for scale in found.scales}
    guess = next((kind for kind in ("scaled", *_KINDS) if kind in kinds), "counts")
    kind = guess if asked == "auto" else asked
    if kind != "scaled" and found.least < 0:
        raise InputError(f"{key} holds negative values, so it is not {kind}; give --kind scaled")
    if kind == "log" != guess and found.greatest > 2 * LARGEST_LOG_VALUE:
        raise InputError(
            f"{key} holds values up to {found.greatest:g}, too large for logarithms; "
            f"give --kind {guess}"
        )
    scales = {str(scale) for scale in found.scales}
    detail = f": {scales.pop()}" if kind == guess == "log" and len(scales) == 1 else ""
    override = " (--kind overrides this)" if asked == "auto" else ""
    if aside:
        logger.info("%s gives only the markers, as %s%s", key, _KINDS[kind].split(",")[0], detail)
    else:
        logger.info("%s is taken as %s%s%s", key, _KINDS[kind], detail, override)
    if asked == "auto" and any(scale.is_guess for scale in found.scales):
        logger.warning(
            "the values of %s show no base of a logarithm, and are taken as natural ones. If their "
            "scale is another, set uns['log1p'] = {'base': 2}, say, or give --kind",
            key,
        )
    return kind


def _rescaled(block: Block, units: np.ndarray, factors: np.ndarray) -> sp.csr_matrix:
    """Each row has its unit and its factor. Logarithms come out as natural ones."""
    block = canonical(block)
    unit, factor = (np.repeat(v.astype("f"), np.diff(block.indptr)) for v in (units, factors))
    if not units.any():
        values = block.data * factor
    elif (factors == 1).all():
        values = block.data * unit
    else:
        values = np.log1p(np.expm1(block.data * unit) * factor)
    return with_values(block, values)


def _read_rescaled(read: Callable[[], Block], *by_row: np.ndarray) -> sp.csr_matrix:
    return _rescaled(read(), *by_row)


@dataclass(frozen=True)
class _Rescaled:
    """A matrix whose files, which part at `edges`, each have a unit and a factor."""

    matrix: Matrix
    edges: np.ndarray
    units: np.ndarray
    factors: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def of_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        file = np.searchsorted(self.edges, rows, side="right") - 1
        return self.units[file], self.factors[file]

    def read(self, rows: slice) -> sp.csr_matrix:
        return self.defer(rows)()

    def defer(self, rows: slice) -> Callable[[], sp.csr_matrix]:
        by_row = self.of_rows(np.arange(*rows.indices(self.shape[0])))
        return partial(_read_rescaled, self.matrix.defer(rows), *by_row)


def _factors(scales: list[Scale], kind: str) -> np.ndarray:
    """Files of different totals all get the one that is nearest to the usual."""
    lifts = np.array([scale.lift for scale in scales])
    totals = lifts * [np.nan if scale.is_guess else scale.total for scale in scales]
    if kind == "counts" or np.isnan(totals).all():
        return lifts
    ratios = totals[np.nanargmin(np.abs(np.log(totals / USUAL_TOTAL)))] / totals
    are_exact = all(scale.has_one_total for scale in scales)
    return lifts * np.where(
        np.abs(np.log(ratios)) > np.log(1.001 if are_exact else _MEDIANS_APART), ratios, 1
    )


def on_one_scale(source: Source, kind: str) -> Source:
    """With natural logarithms for any others, one total in all files, and fractions enlarged."""
    found = source.survey
    as_it_is = Scale(kind, float(kind == "log"), is_guess=kind == "log")
    scales = [
        scale if (scale.kind == "log") == (kind == "log") and kind != "scaled" else as_it_is
        for scale in found.scales
    ]
    units, factors = np.array([scale.unit for scale in scales]), _factors(scales, kind)
    is_changed = (factors != 1).any() or not np.isin(units, (0, 1)).all()
    files = {str(scale): name for scale, name in zip(scales, found.files, strict=True)}
    if len(files) > 1 and (is_changed or any(scale.is_guess for scale in scales)):
        is_sure = all(scale.has_one_total and not scale.is_guess for scale in scales)
        logger.log(
            logging.INFO if is_sure else logging.WARNING,
            "the files differ in the scale of %s (%s), and are brought to one%s",
            source.element,
            "; ".join([f"{scale} in {name}" for scale, name in files.items()][:_FILES_LISTED]),
            "" if is_sure else " as far as it can be worked out; counts would be safer",
        )
    scales = [
        replace(scale, unit=float(kind == "log"), total=scale.total * factor, lift=1.0)
        for scale, factor in zip(scales, factors, strict=True)
    ]
    found = replace(found, scales=scales)
    if not is_changed:
        return replace(source, survey=found)
    matrix = _Rescaled(source.matrix, found.edges, units, factors)
    found = replace(
        found,
        key=fingerprint([found.key, units.tolist(), factors.tolist()]),
        depth=found.depth * np.repeat(factors.astype(np.float32), np.diff(found.edges)),
        sample=_rescaled(found.sample, *matrix.of_rows(found.sampled)),
    )
    return replace(source, matrix=matrix, survey=found)


def expression_of(source: Source, var: pd.DataFrame, asked: str, aside: bool = False) -> Expression:
    keep = source.chosen & (source.survey.depth > 0)
    require_enough(int(keep.sum()), "cells with any expression")
    kind = settle_kind(source.survey, asked, source.element, aside)
    source = on_one_scale(source, kind)
    depth = float(np.median(source.survey.depth[keep]))
    return Expression(source, var, keep, Normalisation(kind, depth))


def totals_of(expression: Expression | None) -> Totals | None:
    """What a query needs to be normalised as these cells were."""
    if expression is None or expression.normalisation.kind == "scaled":
        return None
    survey, normalisation = expression.source.survey, expression.normalisation
    cells = survey.sample[expression.keep[survey.sampled]]
    if not cells.nnz:
        return None
    is_guess = any(scale.is_guess for scale in survey.scales)
    found = Totals.of(normalisation(cells), expression.var.index, 1.0, is_guess)
    return replace(found, median=normalisation.depth) if normalisation.kind == "counts" else found
