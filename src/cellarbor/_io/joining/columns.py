"""Concatenating an obs column of several files, as `anndata.concat` does."""

import warnings
from collections.abc import Sequence
from typing import Any

import anndata
import numpy as np
import pandas as pd

_LARGEST_EXACT_IN_A_FLOAT = 2**53


def join_column(pieces: Sequence[pd.Series | int]) -> pd.Series:
    """A file that lacks the column gives its number of cells.

    It differs from anndata only where that would round a number, or could not be stored.
    """
    with warnings.catch_warnings(action="ignore"):  # about the cells' names, which play no part
        joined = anndata.concat(list(map(_as_anndata, pieces)), join="outer").obs["values"]
    joined = joined.reset_index(drop=True)
    present = [piece for piece in pieces if isinstance(piece, pd.Series)]
    if joined.dtype.kind == "f" and any(map(_has_long_integers, present)):
        return _unrounded(pieces)
    if isinstance(joined.dtype, pd.CategoricalDtype):
        kind = pd.api.types.infer_dtype(joined.cat.categories)
        return as_text(joined) if kind.startswith("mixed") else joined
    if isinstance(joined.dtype, pd.Float32Dtype | pd.Float64Dtype):
        return joined.astype(joined.dtype.numpy_dtype)
    if joined.dtype == object and pd.api.types.infer_dtype(joined, skipna=False) != "string":
        return as_text(joined, _shared_order(present))
    return joined


def _as_anndata(piece: pd.Series | int) -> anndata.AnnData:
    columns = {} if isinstance(piece, int) else {"values": piece.array}
    names = np.full(piece if isinstance(piece, int) else len(piece), "", object)
    return anndata.AnnData(obs=pd.DataFrame(columns, pd.Index(names, dtype=object)))


def _has_long_integers(piece: pd.Series) -> bool:
    values = piece.dropna()
    if piece.dtype.kind not in "iu" or values.empty:
        return False
    return max(int(values.max()), -int(values.min())) > _LARGEST_EXACT_IN_A_FLOAT


def _unrounded(pieces: Sequence[pd.Series | int]) -> pd.Series:
    each = [pd.Series([None] * p) if isinstance(p, int) else p.astype(object) for p in pieces]
    values = pd.Series(np.concatenate([piece.to_numpy(object) for piece in each]), dtype=object)
    known = values.dropna()
    if all(float(value).is_integer() for value in known):
        for dtype in (pd.Int64Dtype(), pd.UInt64Dtype()):
            limits = np.iinfo(dtype.numpy_dtype)
            if limits.min <= known.min() and known.max() <= limits.max:
                whole = np.array([0 if pd.isna(v) else int(v) for v in values], dtype.numpy_dtype)
                return pd.Series(pd.arrays.IntegerArray(whole, values.isna().to_numpy()))
    return as_text(values)


def _shared_order(pieces: list[pd.Series]) -> list[Any]:
    """The categories that the files name, which include those that no cell has."""
    categorical = [piece for piece in pieces if isinstance(piece.dtype, pd.CategoricalDtype)]
    return [name for piece in categorical for name in piece.cat.categories]


def _text(value: Any) -> str:
    """A whole number reads the same from a column of floats."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_text(values: pd.Series, order: Sequence[Any] = ()) -> pd.Series:
    text = values.astype(object).map(_text, na_action="ignore")
    names = dict.fromkeys([*map(_text, order), *sorted(text.dropna().unique())])
    return pd.Series(pd.Categorical(text, pd.Index(list(names), dtype=object)))
