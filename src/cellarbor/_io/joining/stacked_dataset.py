"""Several files as one atlas."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._io.joining.columns import join_column
from cellarbor._io.joining.sample_names import file_names, sample_names
from cellarbor._io.matrix import Matrix, StackedMatrix

FILE_COLUMN = "input_file"
SAMPLE_COLUMN = "sample"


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
        tables = [file.var(matrix) for file in self.files]
        if all(table.index.equals(tables[0].index) for table in tables):
            return tables[0]
        repeating = [
            (file.name, table.index[table.index.duplicated()][0])
            for file, table in zip(self.files, tables, strict=True)
            if table.index.has_duplicates
        ]
        if repeating:
            which = ", ".join(f"{name} has {gene!r} twice" for name, gene in repeating[:10])
            where = " of raw" if matrix == "raw/X" else ""
            raise InputError(
                f"the genes{where} cannot be matched by name: {which}; use var_names_make_unique()"
            )
        shared = reduce(lambda a, b: a.intersection(b, sort=False), (t.index for t in tables))
        return tables[0].loc[shared]

    def _column(self, name: str) -> Any:
        if name in self._by_file:
            codes, names = pd.factorize(np.array(self._by_file[name], object))
            return pd.Categorical.from_codes(codes.repeat([f.n_obs for f in self.files]), names)
        pieces = [f.column(name) if name in f.keys("obs") else f.n_obs for f in self.files]
        return join_column(pieces).array

    def _matrix(self, key: str) -> Matrix:
        pieces = tuple(file.matrix(key) for file in self.files)
        if key.startswith("obsm/"):
            return StackedMatrix(pieces, self._embedding_columns(key, pieces))
        shared = self.var_names(key)
        each = [file.var_names(key) for file in self.files]
        columns = (None if names.equals(shared) else names.get_indexer(shared) for names in each)
        return StackedMatrix(pieces, tuple(columns))

    def _embedding_columns(self, key: str, pieces: Sequence[Matrix]) -> tuple:
        """Tables are matched by their columns' names, and plain arrays by position."""
        if len({piece.shape[1] for piece in pieces}) > 1:
            raise InputError(f"{key} has different numbers of columns in the input files")
        each = [file.table_columns(key) for file in self.files]
        if all(names is None for names in each):
            return (None,) * len(pieces)
        if len({frozenset(names or ()) for names in each}) > 1:
            raise InputError(f"{key} is not a table with the same columns in every input file")
        return tuple(pd.Index(names).get_indexer(each[0]) for names in each)
