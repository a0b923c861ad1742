"""The obs columns that a user may let into the analysis: the batch, and a choice of cells."""

import numpy as np
import pandas as pd
import xxhash

from cellarbor.config import Config
from cellarbor.errors import InputError
from cellarbor.store.dataset import Dataset, StackedDataset

FEWEST_CELLS = 10
MOST_BATCHES = 10_000


def array_key(values: np.ndarray | None) -> str | None:
    if values is None:
        return None
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(values).view(np.uint8).data)


def as_categories(column: pd.Series) -> pd.Categorical:
    """The values that occur, as text. A whole number reads the same from a float column."""
    values = pd.Categorical(column).remove_unused_categories()
    names = [
        str(int(v)) if isinstance(v, float) and v.is_integer() else str(v).strip()
        for v in values.categories
    ]
    position, distinct = pd.factorize(np.array(names, object))
    return pd.Categorical.from_codes(np.append(position, -1)[values.codes], distinct)


def batch_column(dataset: Dataset, config: Config) -> str | None:
    return config.batch or (dataset.file_column if isinstance(dataset, StackedDataset) else None)


def batch_codes(dataset: Dataset, column: str | None) -> np.ndarray | None:
    """A number from 0 for each cell; cells without a batch form one of their own."""
    if column is None:
        return None
    codes = as_categories(dataset.column(column)).codes.astype(np.int32) + 1
    if codes.max() > MOST_BATCHES:
        raise InputError(f"{column!r} has {codes.max():,} batches; the limit is {MOST_BATCHES:,}")
    return codes if codes.min() < codes.max() else None


def chosen_cells(dataset: Dataset, within: str | None) -> np.ndarray:
    if within is None:
        return np.ones(dataset.n_obs, bool)
    name, text = within.split("=", 1)
    values = as_categories(dataset.column(name.strip()))
    wanted = [text] if text in values.categories else [value.strip() for value in text.split(",")]
    for value in wanted:
        if value not in values.categories:
            known = ", ".join(values.categories[:40])
            raise InputError(f"no cell has {name}={value}; the values are {known}")
    return np.asarray(values.isin(wanted))


def require_enough(count: int, what: str) -> None:
    if count < FEWEST_CELLS:
        raise InputError(f"a hierarchy needs at least {FEWEST_CELLS} {what}, and there are {count}")
