"""Columns of obs as text, and tables in the form that AnnData stores."""

import numpy as np
import pandas as pd

from cellarbor._io.dataset import Dataset
from cellarbor._numerics.counting import (
    code_type,
    recoded,
    sizes_of,
    stretches,
)

_NO_LABEL = ("", "nan", "NaN", "NA", "N/A", "<NA>")


def _categorical(column: pd.Series) -> pd.Categorical:
    """As `pd.Categorical`, which takes over 20 bytes a cell for whole numbers."""
    if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "iu" or column.empty:
        return pd.Categorical(column)
    numbers, parts = column.to_numpy(), stretches(len(column))
    distinct = np.unique(np.concatenate([pd.unique(numbers[rows]) for rows in parts]))
    kind = code_type(len(distinct))
    codes = np.concatenate([distinct.searchsorted(numbers[rows]).astype(kind) for rows in parts])
    return pd.Categorical.from_codes(codes, distinct)


def _with_only(values: pd.Categorical, is_kept: np.ndarray) -> pd.Categorical:
    """Values of the other categories become missing."""
    codes = recoded(values.codes, np.where(is_kept, np.cumsum(is_kept) - 1, -1))
    return pd.Categorical.from_codes(codes, values.categories[is_kept], values.ordered)


def without_unused(values: pd.Categorical) -> pd.Categorical:
    """As pandas' `remove_unused_categories`, which takes 25 bytes a cell."""
    return _with_only(values, sizes_of(values.codes, len(values.categories)) > 0)


def codes_of(column: pd.Series) -> np.ndarray:
    """Equal for equal values of any type, and −1 for a missing one."""
    is_coded = isinstance(column.dtype, pd.CategoricalDtype)
    return column.array.codes if is_coded else pd.factorize(column)[0]


def as_categories(column: pd.Series) -> pd.Categorical:
    """The values that occur, as text. A whole number reads the same from a float column."""
    values = without_unused(_categorical(column))
    names = [
        str(int(v)) if isinstance(v, float) and v.is_integer() else str(v).strip()
        for v in values.categories
    ]
    position, distinct = pd.factorize(np.array(names, object))
    return pd.Categorical.from_codes(recoded(values.codes, position), distinct)


def labels_in(dataset: Dataset, column: str) -> pd.Categorical:
    labels = as_categories(dataset.column(column))
    # A copy, as pandas 3 may give codes that cannot be written to.
    return _with_only(labels, ~labels.categories.isin(_NO_LABEL)).copy()


def as_stored(table: pd.DataFrame) -> pd.DataFrame:
    """With a text index and plain text columns, as every reader of AnnData expects."""
    text = {c: object for c in table if pd.api.types.is_string_dtype(table[c].dtype)}
    return table.astype(text).set_axis(pd.Index(map(str, range(len(table))), dtype=object))
