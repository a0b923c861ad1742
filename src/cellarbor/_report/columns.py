"""The user's own columns of obs, as ways to colour the cells."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex
from pandas.api.types import is_hashable

from cellarbor._io.columns import labels_in
from cellarbor._model import fields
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


def measured(column: pd.Series) -> np.ndarray | None:
    """The values of a column of measurements; None for one of labels."""
    if column.dtype.kind not in "iuf":
        return None
    values = column.to_numpy(float, na_value=np.nan)
    values = np.where(np.isfinite(values), values, np.nan)
    distinct = pd.unique(values[~np.isnan(values)])
    return None if len(distinct) <= _FEW_NUMBERS and (distinct % 1 == 0).all() else values


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _in_ranges(title: str, values: np.ndarray) -> Colouring:
    """Ranges of about equal numbers of cells."""
    edges = np.nanquantile(values, np.arange(1, _RANGES) / _RANGES, method="lower")
    codes = np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))
    ends = pd.Series(values).groupby(codes).agg(["min", "max"])
    for form in figure, str:
        names = [" to ".join(dict.fromkeys(map(form, pair))) for pair in ends.to_numpy()]
        if len(set(names)) == len(names):
            break
    labels = pd.Categorical.from_codes(ends.index.get_indexer(codes), names)
    shades = colormaps["viridis"](np.linspace(0.92, 0, len(names)))
    return Colouring(title, "measure", labels, list(map(to_hex, shades)), "no value", values)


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
        values, n = measured(column), column.nunique()
        if n == 0 or (values is not None and np.isnan(values).all()):
            left_out[name] = "it is empty"
        elif values is not None:
            found.append(_in_ranges(name, values))
        elif n > MOST_VALUES:
            left_out[name] = f"it has {n:,} values, and the limit is {MOST_VALUES:,}"
        else:
            labels = labels_in(result.dataset, name)
            n_own = len(pd.unique(result.tips.astype(np.int64) * (n + 1) + labels.codes))
            if n_counts + n_own > _MOST_COUNTS:
                left_out[name] = "the page has no room for its counts"
            else:
                n_counts += n_own
                found.append(colourings.of_labels(name, labels, "column"))
    return found, left_out
