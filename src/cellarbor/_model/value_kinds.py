"""The scale of expression values: counts, normalised, logged or scaled; the base and the total."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._io.dataset import Dataset
from cellarbor._numerics.diffusion.graph import with_values
from cellarbor._numerics.preprocessing import log_base

# The natural logarithm of a count stays far below this.
LARGEST_LOG_VALUE = 30
# Seurat's and scanpy's tutorials normalise to this.
USUAL_TOTAL = 1e4
# Fractions and percentages are so small that log(1 + x) would hardly bend them.
_LARGEST_TOTAL_OF_SHARES = 101
_CELLS_JUDGED = 100


@dataclass(frozen=True)
class Scale:
    kind: str
    unit: float = 0.0
    """The natural logarithm of the base; 0 for values that are not logged."""
    total: float = np.nan
    """The median of the cells' sums, without the logarithm."""
    has_one_total: bool = False
    is_guess: bool = False
    """Whether the values were taken for natural logarithms only because they are small."""
    lift: float = 1.0
    """The factor that brings fractions to the size of counts."""

    def __str__(self) -> str:
        total = f"{'a' if self.has_one_total else 'a median'} total of {self.total:,.6g}"
        if self.is_guess:
            return "logarithms of an unknown base"
        if self.kind == "log":
            base = "e" if self.unit == 1 else f"{np.exp(self.unit):.4g}"
            return f"logarithms to base {base} of {total}"
        return "scaled values" if self.kind == "scaled" else f"{self.kind} values with {total}"


def stated_unit(dataset: Dataset) -> float | None:
    """From the base that scanpy's `log1p` records."""
    if not dataset.has("uns/log1p"):
        return None
    base = dataset.uns("log1p/base") if dataset.has("uns/log1p/base") else None
    is_a_base = isinstance(base, int | float | np.number) and 1 < base < np.inf
    return float(np.log(base)) if is_a_base else 1.0  # type: ignore[arg-type]


def scale_of(
    cells: sp.csr_matrix, least: float, greatest: float, all_integers: bool, stated: float | None
) -> Scale:
    """From some cells of a matrix, and the extremes of all.

    The values count for more than a `stated` unit, which may be that of another layer.
    """
    if least < 0:
        return Scale("scaled")
    if all_integers:
        return Scale("counts")
    cells = cells[np.diff(cells.indptr) > 0]
    some = cells[:: max(cells.shape[0] // _CELLS_JUDGED, 1)]
    unit, is_guess = log_base.log_unit(some) if some.nnz else None, False
    is_shown_linear = unit == 0
    if unit is None:
        is_small = greatest * min(stated or 1, 1) <= LARGEST_LOG_VALUE
        unit, is_guess = (stated or 1.0) * is_small, is_small and stated is None
    if not some.nnz:
        return Scale("log" if unit else "counts", unit, is_guess=is_guess)
    total = float(np.median(log_base.totals(cells, unit)))
    has_one_total = log_base.have_one_total(cells, unit)
    if unit:
        return Scale("log", unit, total, has_one_total, is_guess)
    lift = 1.0
    if is_shown_linear and total < _LARGEST_TOTAL_OF_SHARES:
        lift = max((log_base.molecules(cells) or USUAL_TOTAL) / total, 1)
    return Scale("normalised" if has_one_total else "counts", 0, total, has_one_total, lift=lift)


@dataclass(frozen=True)
class Totals:
    """What the depth of a run's cells was counted over, and what it was brought to."""

    features: np.ndarray
    shares: np.ndarray
    """Each feature's mean share of a cell's total."""
    median: float
    """Of the normalised cells, without the logarithm."""
    are_equal: bool
    is_guess: bool
    """As in `Scale`."""

    @classmethod
    def of(
        cls, cells: sp.csr_matrix, features: pd.Index, unit: float, is_guess: bool = False
    ) -> Self:
        """From a sample of normalised cells, none of them empty."""
        linear = with_values(cells, log_base.unlogged(cells.data, unit))
        totals = log_base.totals(cells, unit)
        return cls(
            features.to_numpy(object),
            (linear.T @ (1 / totals) / len(totals)).astype(np.float32),
            float(np.median(totals)),
            log_base.have_one_total(cells, unit),
            is_guess,
        )
