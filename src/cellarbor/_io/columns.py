"""Columns of obs as text, and tables in the form that AnnData stores."""

import numpy as np
import pandas as pd

from cellarbor._io.dataset import Dataset

_NO_LABEL = ("", "nan", "NaN", "NA", "N/A", "<NA>")


def as_categories(column: pd.Series) -> pd.Categorical:
    """The values that occur, as text. A whole number reads the same from a float column."""
    values = pd.Categorical(column).remove_unused_categories()
    names = [
        str(int(v)) if isinstance(v, float) and v.is_integer() else str(v).strip()
        for v in values.categories
    ]
    position, distinct = pd.factorize(np.array(names, object))
    return pd.Categorical.from_codes(np.append(position, -1)[values.codes], distinct)


def labels_in(dataset: Dataset, column: str) -> pd.Categorical:
    labels = as_categories(dataset.column(column))
    labels = labels.remove_categories([name for name in _NO_LABEL if name in labels.categories])
    return labels.copy()  # pandas 3 may give codes that cannot be written to


def as_stored(table: pd.DataFrame) -> pd.DataFrame:
    """With a text index and plain text columns, as every reader of AnnData expects."""
    text = {c: object for c in table if pd.api.types.is_string_dtype(table[c].dtype)}
    return table.astype(text).set_axis(pd.Index(map(str, range(len(table))), dtype=object))
