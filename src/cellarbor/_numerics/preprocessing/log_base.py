"""The base of the logarithm that expression values were taken to, worked out from a few cells.

A `unit` is the natural logarithm of the base, and 0 stands for values that were never logged.
Under the right one, either a cell's lowest values are 1, 2, 3… molecules, which holds with any
size factors and on any subset of genes, or all cells have one total, which holds for TPM too.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize_scalar
from scipy.optimize.elementwise import find_root

from cellarbor._numerics.diffusion.graph import with_values

USUAL_UNITS = (1.0, float(np.log(2)), float(np.log(10)))
_LOWEST_VALUES = 5
# Values rounded to two decimals still come this near to whole molecules, and to one total.
_OFF_WHOLE, _OFF_EQUAL = 0.03, 2e-3
# With a few genes dropped the totals vary this much, and several times more under a wrong base.
_NEARLY_EQUAL, _CLEARLY_BETTER = 0.05, 4
# Fewer cells could be given one total by a base that is chosen for them.
_FEWEST_TOTALS = 5
_ROUNDING = 2e-6
_LARGEST_EXPONENT = 40


def unlogged(values: np.ndarray, unit: float) -> np.ndarray:
    values = values.astype(float)
    return np.expm1(np.minimum(unit * values, 2 * _LARGEST_EXPONENT)) if unit else values


def totals(cells: sp.csr_matrix, unit: float) -> np.ndarray:
    linear = sp.csr_matrix((unlogged(cells.data, unit), cells.indices, cells.indptr), cells.shape)
    return np.asarray(linear.sum(axis=1))[:, 0]


def _spread(cells: sp.csr_matrix, unit: float) -> float:
    logs = np.log(totals(cells, unit))
    return float(np.quantile(np.abs(logs - np.median(logs)), 0.9))


def have_one_total(cells: sp.csr_matrix, unit: float) -> bool:
    return _spread(cells, unit) < _OFF_EQUAL


def _lowest(cells: sp.csr_matrix) -> np.ndarray:
    """Each cell's lowest distinct values, and NaN where it has no more."""
    found = np.full((cells.shape[0], _LOWEST_VALUES), np.nan)
    for row, values in zip(found, np.split(cells.data, cells.indptr[1:-1]), strict=True):
        distinct = np.unique(values)[:_LOWEST_VALUES]
        row[: len(distinct)] = distinct
    return found


def _off_whole(lowest: np.ndarray, unit: float) -> float:
    """How far the usual cell's values lie from distinct multiples of its least."""
    linear = unlogged(lowest, unit)
    multiples = linear[:, 1:] / linear[:, :1]
    whole = np.clip(np.rint(multiples), np.arange(2, _LOWEST_VALUES + 1), 100)
    return float(np.median(np.nanmean(np.abs(multiples - whole), axis=1)))


def _simplest(misfit: Callable[[float], float], fitted: float) -> float:
    """A usual unit, unless the fitted one is better than rounding explains."""
    usual = min((*USUAL_UNITS, 0.0), key=misfit)
    return usual if misfit(usual) <= 2 * misfit(fitted) + _ROUNDING else fitted


def _by_molecules(cells: sp.csr_matrix) -> float | None:
    lowest = _lowest(cells)
    lowest = lowest[np.isfinite(lowest[:, 2])]  # two values fit some base, whatever they are
    if not len(lowest):
        return None
    one, two = lowest[:, :2].T
    exponents = find_root(
        lambda t, ratio: np.log1p(2 * np.expm1(t)) / t - ratio,
        (1e-9, _LARGEST_EXPONENT),
        args=(two / one,),
    ).x
    fitted = float(np.median(np.nan_to_num(exponents) / one))
    unit = _simplest(lambda unit: _off_whole(lowest, unit), fitted)
    return unit if _off_whole(lowest, unit) < _OFF_WHOLE else None


def _by_totals(cells: sp.csr_matrix) -> float | None:
    def spread(unit: float) -> float:
        return _spread(cells, unit)

    if len(np.unique(with_values(cells, cells.data**2).sum(axis=1).A1)) < _FEWEST_TOTALS:
        return None
    grid = np.linspace(0, _LARGEST_EXPONENT / float(cells.data.max()), 21)
    best = int(np.argmin([spread(unit) for unit in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    fitted = minimize_scalar(spread, bounds=bounds, options={"xatol": 1e-9 * grid[1]}).x
    if spread(unit := _simplest(spread, float(fitted))) < _OFF_EQUAL:
        return unit
    first, second = sorted(USUAL_UNITS, key=spread)[:2]
    return first if spread(first) < min(_NEARLY_EQUAL, spread(second) / _CLEARLY_BETTER) else None


def log_unit(cells: sp.csr_matrix) -> float | None:
    """Of cells with positive values, none of them empty. None if they do not show it."""
    unit = _by_molecules(cells)
    return _by_totals(cells) if unit is None else unit


def molecules(cells: sp.csr_matrix) -> float | None:
    """The median count of cells that are not logged, if their values are multiples of one."""
    if _by_molecules(cells) != 0:
        return None
    return float(np.median(totals(cells, 0) / _lowest(cells)[:, 0]))
