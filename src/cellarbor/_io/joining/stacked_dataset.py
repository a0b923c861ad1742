"""Concatenating several files into one `Dataset`, with matched genes and named samples."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._io.features import shared_features
from cellarbor._io.joining.columns import as_text, join_column
from cellarbor._io.matrix import Matrix, StackedMatrix

FILE_COLUMN = "input_file"
SAMPLE_COLUMN = "sample"


_SUFFIXES = re.compile(r"(\.(h5ad|h5mu|h5|loom|zarr|zip|mtx|gz))+$", re.IGNORECASE)
# Cell Ranger and its peers give the files and folders of every sample these names.
_OF_EVERY_SAMPLE = re.compile(
    r"^(outs|count|filtered|raw|Gene(Full\w*)?|(DGE|counts)_(un)?filtered|DGE|alevin|af_quant"
    r"|quants_mat|cells_x_genes.*|(binned|segmented)_outputs|square_\d+um|all-sample|all-well)$"
    r"|[._-]?Solo\.out$|(^|[._-])(sample_)?((filtered|raw)_)?"
    r"((feature|gene)_(bc|cell)_|cell_feature_|count_)?matri(x|ces)(_h5)?$"
)


def file_names(paths: Sequence[Path]) -> list[str]:
    paths = [path.parent if path.name.startswith("matrix.mtx") else path for path in paths]
    names = [path.name for path in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))


def sample_names(paths: Sequence[Path]) -> list[str]:
    """The last part of each path that tells it from the others."""
    for names in zip(*map(_telling_parts, paths), strict=False):
        if len(set(names)) == len(paths):
            return list(names)
    return file_names(paths)


def _telling_parts(path: Path) -> list[str]:
    parts = (_OF_EVERY_SAMPLE.sub("", _SUFFIXES.sub("", part)) for part in reversed(path.parts))
    return list(filter(None, parts))


class _Matched(NamedTuple):
    features: pd.DataFrame
    columns: tuple[np.ndarray | None, ...]
    """Where each file has them; None if it has just these, in this order."""


class StackedDataset(Dataset):
    """Several files as one atlas: every obs column, and the genes and matrices that all share."""

    def __init__(self, files: Sequence[Dataset], samples: Sequence[str] = ()) -> None:
        self.files = files
        self.name = f"the atlas of {len(files)} files"
        self.n_obs = sum(file.n_obs for file in files)
        self.paths = tuple(file.paths[0] for file in files)
        self.samples = list(samples) or sample_names(self.paths)
        self.file_column = self._free_name(FILE_COLUMN)
        self._by_file = {self.file_column: file_names(self.paths)}
        if samples or self._free_name(SAMPLE_COLUMN) == SAMPLE_COLUMN:
            self._by_file[self._free_name(SAMPLE_COLUMN)] = self.samples
        self._matched: dict[str, _Matched | None] = {}

    def _free_name(self, name: str) -> str:
        while any(name in file.keys("obs") for file in self.files):
            name += "_"
        return name

    def keys(self, group: str) -> list[str]:
        if group.startswith(("obsp", "uns")):
            return []
        each = [file.keys(group) for file in self.files]
        if group == "obs":
            return list(dict.fromkeys([*(key for keys in each for key in keys), *self._by_file]))
        return [key for key in each[0] if all(key in keys for keys in each)]

    def require(self, group: str, name: str) -> None:
        if group in ("", "obsm", "layers"):
            for file in self.files:
                file.require(group, name)
        super().require(group, name)

    def obs_names(self) -> pd.Index:
        return pd.Index(np.concatenate(list(self.names_by_file())), dtype=object)

    def names_by_file(self) -> Iterator[np.ndarray]:
        """A barcode recurs from one Cell Ranger run to the next, so it gets its sample's name."""
        for file, sample in zip(self.files, self.samples, strict=True):
            names = file.obs_names().to_numpy(object)
            yield names + f"_{sample}" if file.has_bare_barcodes and self._names_recur else names

    @cached_property
    def _names_recur(self) -> bool:
        names = [file.obs_names() for file in self.files if file.has_bare_barcodes]
        return names[0].append(names[1:]).has_duplicates

    def var(self, matrix: str = "X") -> pd.DataFrame:
        return self.features(matrix)

    def features(self, element: str) -> pd.DataFrame | None:
        matched = self._match(element)
        return None if matched is None else matched.features

    def _match(self, element: str) -> _Matched | None:
        key = "X" if element.startswith("layers/") else element
        if key not in self._matched:
            tables = [file.features(key) for file in self.files]
            is_named = [table is not None for table in tables]
            if any(is_named) and not all(is_named):
                lacking = self.files[is_named.index(False)].name
                raise InputError(f"the columns of {key} have names, but not in {lacking}")
            self._matched[key] = self._shared(key, tables) if all(is_named) else None
        return self._matched[key]

    def _shared(self, key: str, tables: list[pd.DataFrame]) -> _Matched:
        each = shared_features(tables)
        repeating = [
            f"{file.name} has {left[0]!r} twice"
            for file, table, at in zip(self.files, tables, each, strict=True)
            for unmatched in [table.index.delete(at)]
            if len(left := unmatched[unmatched.duplicated()])
            and all(left[0] in other.index for other in tables)
        ]
        if repeating:
            what = {"X": "genes", "raw/X": "genes of raw"}.get(key, f"columns of {key}")
            raise InputError(
                f"the {what} cannot be matched by name: {', '.join(repeating[:10])}; put their "
                "IDs in var['gene_ids'], or use var_names_make_unique()"
            )
        columns = (
            None if np.array_equal(at, np.arange(len(table))) else at
            for table, at in zip(tables, each, strict=True)
        )
        return _Matched(tables[0].iloc[each[0]], tuple(columns))

    def _column(self, name: str) -> Any:
        if name in self._by_file:
            codes, names = pd.factorize(np.array(self._by_file[name], object))
            return pd.Categorical.from_codes(codes.repeat([f.n_obs for f in self.files]), names)
        pieces = [f.column(name) if name in f.keys("obs") else f.n_obs for f in self.files]
        if name == SAMPLE_COLUMN:
            pieces = list(map(_with_sample, pieces, self.samples))
        return join_column(pieces).array

    def _matrix(self, key: str) -> Matrix:
        pieces, matched = tuple(file.matrix(key) for file in self.files), self._match(key)
        if matched is None:  # the dimensions of an embedding
            if len({piece.shape[1] for piece in pieces}) > 1:
                raise InputError(f"{key} has different numbers of columns in the input files")
            return StackedMatrix(pieces, (None,) * len(pieces))
        n_shared, most = len(matched.features), max(piece.shape[1] for piece in pieces)
        is_table = key.startswith("obsm/") and any(f.table_columns(key) for f in self.files)
        if n_shared < most and (is_table or (key.startswith("obsm/") and not n_shared)):
            raise InputError(f"{key} does not have the same columns in every input file")
        return StackedMatrix(pieces, matched.columns)


def _with_sample(own: pd.Series | int, sample: str) -> pd.Series:
    """A cell that has no sample of its own gets that of its file."""
    if isinstance(own, int):
        return pd.Series(pd.Categorical.from_codes(np.zeros(own, int), [sample]))
    is_missing = own.isna() | (own.astype(object) == "")
    return as_text(own.astype(object).mask(is_missing, sample)) if is_missing.any() else own
