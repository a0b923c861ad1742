"""Reading the type, shape and value of an AnnData element, whichever program wrote it."""

import warnings
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import read_elem

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import attribute, attribute_list, is_group, place_of, reading
from cellarbor._io.anndata.lost_chunks import check_sparse_chunks
from cellarbor._numerics.counting import stretches

SPARSE = ("csr_matrix", "csc_matrix")
_CATEGORIES = "__categories"


def encoding_of(element: Any) -> str:
    """Empty for what anndata 0.7 and SeuratDisk wrote as plain arrays and groups."""
    if old_sparse := attribute(element, "h5sparse_format"):
        return f"{old_sparse}_matrix"
    # SeuratDisk marks a table without columns only by the name of its index.
    return attribute(element, "encoding-type", "dataframe" if "_index" in element.attrs else "")


def is_table(element: Any) -> bool:
    """Whether it is a data frame whose columns are stored under their names."""
    return encoding_of(element) == "dataframe" and "_index" in element.attrs


def is_old_table(element: Any) -> bool:
    """Such a table keeps the names of its categories apart from their codes."""
    return is_table(element) and attribute(element, "encoding-version", "0.1.0") == "0.1.0"


def is_numeric(element: Any) -> bool:
    return not is_group(element) and element.dtype.kind in "biuf"


def column_names(table: Any) -> list[str]:
    return attribute_list(table, "column-order")


def index_of(table: Any) -> Any:
    return table[attribute(table, "_index")]


def shape_of(element: Any) -> tuple[int, ...] | None:
    """None for a mapping, and for an encoding that is not known here."""
    if not is_group(element):
        return element.shape
    if encoding_of(element) in SPARSE:
        return tuple(map(int, element.attrs.get("shape", element.attrs.get("h5sparse_shape"))))
    if is_table(element):
        return *(shape_of(index_of(element)) or ()), len(column_names(element))
    if encoding_of(element).startswith(("categorical", "nullable")):
        return element["codes" if "codes" in element else "values"].shape
    return None


def check_sparse(element: Any, n_major: int, width: int) -> None:
    """Refuse a compressed matrix that has lost a part."""
    for name in ("data", "indices", "indptr"):
        if name not in element:
            raise InputError(f"{place_of(element)} is damaged: it has lost its {name}")

    def pointers(rows: slice) -> np.ndarray:
        with reading(element["indptr"]):
            return element["indptr"][rows].astype(np.int64)

    n_values = element["data"].shape[0]
    if element["indptr"].shape[0] == n_major + 1:
        check_sparse_chunks(element, lambda: pointers(slice(None)), width)
        ends = *pointers(slice(1)), *pointers(slice(n_major, None))
        steps = (np.diff(pointers(slice(r.start, r.stop + 1))) for r in stretches(n_major))
        ends_fit = ends == (0, n_values) and n_values == element["indices"].shape[0]
        if ends_fit and all(own.min() >= 0 for own in steps):
            return
    raise InputError(
        f"{place_of(element)} is damaged: its indptr does not run from 0 to its "
        f"{n_values:,} values. A 32-bit indptr overflows past 2³¹ non-zeros; "
        "write the file again with 64-bit indices"
    )


def read_element(element: Any) -> Any:
    if is_old_table(element):
        index = pd.Index(read_element(index_of(element)))
        name = attribute(element, "_index")
        columns = {column: read_column(element, column) for column in column_names(element)}
        return pd.DataFrame(columns, index.rename(None if name == "_index" else name))
    with reading(element), warnings.catch_warnings(action="ignore"):  # about old formats
        return read_elem(element)


def read_texts(element: Any, rows: slice) -> Any:
    """Some rows of a column. One that is not stored as text is read whole to get them."""
    if encoding_of(element) == "nullable-string-array":
        element = element["values"]
    if encoding_of(element) != "string-array":
        return read_element(element)[rows]
    with reading(element):
        return (element.asstr() if isinstance(element, h5py.Dataset) else element)[rows]


def has_categories_apart(table: Any, name: str) -> bool:
    return is_old_table(table) and _CATEGORIES in table and name in table[_CATEGORIES]


def read_column(table: Any, name: str) -> Any:
    """anndata 0.7 links codes to their names. SeuratDisk does not, so anndata reads bare codes."""
    values = read_element(table[name])
    if not has_categories_apart(table, name):
        return values
    stored = table[_CATEGORIES][name]
    with reading(table[name]):
        # R's missing value is the least integer.
        codes = np.maximum(np.nan_to_num(values, nan=-1).astype(np.int64), -1)
        is_ordered = bool(stored.attrs.get("ordered", False))
        return pd.Categorical.from_codes(codes, np.ravel(read_element(stored)), is_ordered)
