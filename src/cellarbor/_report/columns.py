"""The user's own columns of obs, as ways to colour the cells."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex
from pandas.api.types import is_hashable

from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._numerics.counting import combinations, recoded, stretches
from cellarbor._report.colourings import Colouring, Colourings
from cellarbor._report.names import MOST_VALUES, users_columns

MOST_COLUMNS = 60
_MOST_COUNTS = 500_000
"""Of a label in a clade, over all these columns: about 3 MB of the page."""
_FEW_NUMBERS = 40
"""Whole numbers with no more values than this are taken as labels, such as clusters or days."""
_RANGES = 8
_OUR_MEASURES = (
    *(fields.MOLECULES, fields.GENES, fields.MITO_SHARE, fields.DOUBLET_SCORE),
    *(fields.NOVELTY, fields.LABEL_PROBABILITY),
)


def _numbers(dataset: Dataset, name: str) -> np.ndarray:
    """NaN for all that is not finite; in four bytes where that loses nothing."""
    column = dataset.column(name)
    is_count = column.dtype.kind in "iu" and column.notna().any()
    is_count = is_count and -(2**24) <= int(column.min()) <= int(column.max()) <= 2**24
    kind = np.float32 if is_count or column.dtype == np.float32 else float
    values = column.to_numpy(kind, copy=True, na_value=np.nan)
    values[~np.isfinite(values)] = np.nan
    return values


def measured(dataset: Dataset, name: str) -> np.ndarray | None:
    """The values of a column of measurements; None for one of labels."""
    if dataset.column(name).dtype.kind not in "iuf":
        return None
    values, distinct = _numbers(dataset, name), np.empty(0)
    for some in (values[rows] for rows in stretches(len(values))):
        distinct = np.union1d(distinct, some[~np.isnan(some)])
        if len(distinct) > _FEW_NUMBERS or (distinct % 1).any():
            return values
    return None


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _in_ranges(title: str, values: np.ndarray, read: Callable[[], np.ndarray]) -> Colouring:
    """Ranges of about equal numbers of cells."""
    shares = np.arange(1, _RANGES) / _RANGES
    edges = np.quantile(values[~np.isnan(values)], shares, method="lower", overwrite_input=True)
    codes, found = np.empty(len(values), np.int8), []
    for rows in stretches(len(values)):
        codes[rows] = np.where(np.isnan(values[rows]), -1, np.searchsorted(edges, values[rows]))
        found.append(pd.Series(values[rows], dtype=float).groupby(codes[rows]).agg(["min", "max"]))
    ends = pd.concat(found).dropna().groupby(level=0).agg({"min": "min", "max": "max"})
    for form in figure, str:
        names = [" to ".join(dict.fromkeys(map(form, pair))) for pair in ends.to_numpy()]
        if len(set(names)) == len(names):
            break
    labels = pd.Categorical.from_codes(
        recoded(codes, ends.index.get_indexer(range(_RANGES))), names
    )
    shades = colormaps["viridis"](np.linspace(0.92, 0, len(names)))
    return Colouring(title, "measure", labels, list(map(to_hex, shades)), "no value", read)


def other_columns(
    colourings: Colourings, taken: set[str]
) -> tuple[list[Colouring], dict[str, str]]:
    """A colouring for each column that can give one; and for each that cannot, the reason."""
    found: list[Colouring] = []
    result, left_out, n_counts = colourings.result, {}, 0
    ours = [field.name(result.key) for field in _OUR_MEASURES if result.has(field)]
    for name in (name for name in (*users_columns(result), *ours) if name not in taken):
        if len(found) == MOST_COLUMNS:
            left_out[name] = f"the page holds {MOST_COLUMNS} columns"
            continue
        column = result.dataset.column(name)
        if column.dtype == object and not all(map(is_hashable, column)):
            left_out[name] = "its values are neither labels nor numbers"
            continue
        if (values := measured(result.dataset, name)) is not None:
            found.append(_in_ranges(name, values, partial(_numbers, result.dataset, name)))
        elif (n := column.nunique()) == 0:
            left_out[name] = "it is empty"
        elif n > MOST_VALUES:
            left_out[name] = f"it has {n:,} values, and the limit is {MOST_VALUES:,}"
        else:
            labels = labels_in(result.dataset, name)
            n_own = len(combinations([result.tips, labels.codes])[1])
            if n_counts + n_own > _MOST_COUNTS:
                left_out[name] = "the page has no room for its counts"
            else:
                n_counts += n_own
                found.append(colourings.of_labels(name, labels, "column"))
    return found, left_out
