"""Writing several files as one."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.anndata.matrix_writing import MatrixWriter
from cellarbor._io.anndata.writing import add_columns, begin_raw, begin_table, write_small
from cellarbor._io.dataset import Dataset, features_key
from cellarbor._io.features import has_names
from cellarbor._io.joining.columns import join_column
from cellarbor._io.joining.stacked_dataset import StackedDataset
from cellarbor._io.matrix import Converted, Matrix, StackedMatrix, sparse

logger = logging.getLogger("cellarbor")

_NAMES_LISTED = 20


def write_joined(
    dataset: StackedDataset,
    root: Any,
    is_kept: Callable[[str], bool],
    writer: MatrixWriter,
) -> None:
    obs = begin_table(root, "obs", dataset.n_obs, dataset.names_by_file())
    columns = (name for name in dataset.keys("obs") if is_kept(f"obs/{name}"))
    add_columns(obs, ((name, dataset.column(name)) for name in columns))
    write_small(root, "var", dataset.var())
    if is_kept("X") and dataset.has("X") and not all(has_names(f.var()) for f in dataset.files):
        logger.warning("the genes are only numbered; X is joined as if they were in one order")
    shared = _elements(dataset, "", "layers", "obsm")
    for element in list(filter(is_kept, shared)):
        try:
            value = _joined(dataset, element)
        except InputError as error:
            logger.warning("%s is left out of the output: %s", element, error)
            continue
        if element == "raw/X":
            begin_raw(root, dataset.var(element))
        if isinstance(value, StackedMatrix):
            writer.write(root, element, _in_one_form(writer.row_major(value)))
            shared += _write_features(dataset, root, element)
        else:
            write_small(root, element, value)
    _tell_what_is_left_out(dataset, shared, is_kept)


def _write_features(dataset: StackedDataset, root: Any, element: str) -> list[str]:
    """Name the columns of an entry of obsm such as antibodies; gives the elements written."""
    group, _, name = element.partition("/")
    if group != "obsm" or (features := dataset.features(element)) is None:
        return []
    if len(features) < (most := max(file.matrix(element).shape[1] for file in dataset.files)):
        message = "the files share %d of up to %d features in %s; only those are kept"
        logger.warning(message, len(features), most, element)
    write_small(root, f"uns/{features_key(name)}", features)
    return [f"uns/{features_key(name)}"]


def _elements(dataset: Dataset, *groups: str) -> list[str]:
    return [f"{group}/{name}".lstrip("/") for group in groups for name in dataset.keys(group)]


def _tell_what_is_left_out(
    dataset: StackedDataset, shared: list[str], is_kept: Callable[[str], bool]
) -> None:
    for groups, level, reason in (
        (("", "layers", "obsm"), logging.WARNING, "not every file has them"),
        (("obsp", "varm", "varp", "uns"), logging.INFO, "they describe one file"),
    ):
        found = dict.fromkeys(name for file in dataset.files for name in _elements(file, *groups))
        if left := [name for name in found if name not in shared and is_kept(name)]:
            names = ", ".join(left[:_NAMES_LISTED]) + ", …" * (len(left) > _NAMES_LISTED)
            logger.log(level, "left out of the output, as %s: %s", reason, names)


def _joined(dataset: StackedDataset, element: str) -> Any:
    """A matrix that is still to be read or, for the other entries of obsm, the value itself."""
    if not element.startswith("obsm/"):
        return dataset.matrix(element)
    if all(file.table_columns(element) is not None for file in dataset.files):
        return _joined_table(dataset, [file.element(element) for file in dataset.files])
    try:
        return dataset.matrix(element)
    except InputError:
        values = [file.element(element) for file in dataset.files]
        kinds = {
            (value.shape[1:], value.dtype.kind in "biufc") if type(value) is np.ndarray else None
            for value in values
        }
        is_named = any(file.features(element) is not None for file in dataset.files)
        if len(kinds) > 1 or None in kinds or is_named:
            raise
        return np.concatenate(values)


def _joined_table(dataset: StackedDataset, tables: list[pd.DataFrame]) -> pd.DataFrame:
    names = dict.fromkeys(name for table in tables for name in table.columns)
    columns = {
        name: join_column([table.get(name, len(table)) for table in tables]) for name in names
    }
    return pd.DataFrame(columns, pd.RangeIndex(dataset.n_obs)).set_axis(dataset.obs_names())


def _in_one_form(matrix: Matrix) -> Matrix:
    """Sparse if any file's is, and in a type that holds the values of all."""
    assert isinstance(matrix, StackedMatrix)
    rows = [piece.read(slice(0, 1)) for piece in matrix.pieces if piece.shape[0]]
    is_sparse = any(map(sp.issparse, rows))
    dtype = np.result_type(*((sparse(row) if is_sparse else row).dtype for row in rows))
    form = sparse if is_sparse else np.asarray
    return Converted(matrix, lambda block: form(block).astype(dtype, copy=False))
