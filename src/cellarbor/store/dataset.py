"""One view of the input, whether it is a file, several files or an AnnData in memory."""

import logging
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata.io import read_elem

from cellarbor.errors import InputError
from cellarbor.store.containers import is_group, opened
from cellarbor.store.matrix import FileMatrix, HeldMatrix, Matrix, StackedMatrix

logger = logging.getLogger("cellarbor")

MOST_CELLS = 2**31 - 1
FILE_COLUMN = "input_file"
_NAMES_LISTED = 40


def _listing(wanted: str, names: Iterable[str]) -> str:
    names = list(map(str, names))
    if not names:
        return "there are none"
    nearest = get_close_matches(wanted, names, n=3)
    shown = list(dict.fromkeys(nearest + names))[:_NAMES_LISTED]
    return "there are " + ", ".join(shown) + (", …" if len(names) > len(shown) else "")


class Dataset:
    """Cells by position. Nothing large is read until it is asked for."""

    name: str
    n_obs: int
    paths: tuple[Path, ...] = ()

    def keys(self, group: str) -> list[str]:
        """The names in obs, obsm, obsp, layers or uns; or in "", those of X and raw/X."""
        raise NotImplementedError

    def obs_names(self) -> pd.Index:
        raise NotImplementedError

    def var_names(self, matrix: str = "X") -> pd.Index:
        return self.var(matrix).index

    def var(self, matrix: str = "X") -> pd.DataFrame:
        """The genes of X and the layers, or of raw/X."""
        raise NotImplementedError

    def column(self, name: str) -> pd.Series:
        self.require("obs", name)
        return pd.Series(self._column(name), name=name)

    def matrix(self, key: str) -> Matrix:
        """X, raw/X, or an element such as obsm/X_pca."""
        self.require(*(("", key) if key in ("X", "raw/X") else key.split("/", 1)))
        matrix = self._matrix(key)
        if matrix.shape[0] != self.n_obs:
            raise InputError(
                f"{key} in {self.name} has {matrix.shape[0]:,} rows for {self.n_obs:,} cells"
            )
        return matrix

    def uns(self, key: str) -> Any:
        self.require("uns", key)
        return self._uns(key)

    def require(self, group: str, name: str) -> None:
        if name not in self.keys(group):
            what = {"": "matrix", "obs": "obs column", "layers": "layer"}.get(group, f"{group} key")
            raise InputError(
                f"{self.name} has no {what} {name!r}; {_listing(name, self.keys(group))}"
            )

    def _column(self, name: str) -> Any:
        raise NotImplementedError

    def _matrix(self, key: str) -> Matrix:
        raise NotImplementedError

    def _uns(self, key: str) -> Any:
        raise NotImplementedError


class HeldDataset(Dataset):
    def __init__(self, adata: anndata.AnnData, source: Path | None = None) -> None:
        self.adata, self.n_obs = adata, adata.n_obs
        self.name, self.paths = (str(source), (source,)) if source else ("the AnnData", ())

    def keys(self, group: str) -> list[str]:
        if group:
            return [key for key in getattr(self.adata, group) if key is not None]
        has = {"X": self.adata.X is not None, "raw/X": self.adata.raw is not None}
        return [key for key, present in has.items() if present]

    def obs_names(self) -> pd.Index:
        return self.adata.obs_names

    def var(self, matrix: str = "X") -> pd.DataFrame:
        return self.adata.raw.var if matrix == "raw/X" else self.adata.var

    def _column(self, name: str) -> Any:
        return self.adata.obs[name].array

    def _matrix(self, key: str) -> Matrix:
        if key in ("X", "raw/X"):
            return HeldMatrix((self.adata if key == "X" else self.adata.raw).X)
        group, name = key.split("/", 1)
        return HeldMatrix(getattr(self.adata, group)[name])

    def _uns(self, key: str) -> Any:
        return self.adata.uns[key]


class FileDataset(Dataset):
    def __init__(self, path: Path) -> None:
        self.name, self.path = str(path), path.absolute()
        self.paths = (self.path,)
        with opened(self.path) as root:
            if "obs" not in root or not is_group(root["obs"]) or "_index" not in root["obs"].attrs:
                raise InputError(
                    f"{path} is not AnnData in the format of anndata 0.7 or later; "
                    "read it with scanpy and write it again"
                )
            obs = root["obs"]
            index = obs[obs.attrs["_index"]]
            if is_group(index):
                index = index["codes" if "codes" in index else "values"]
            self.n_obs = int(index.shape[0])
            groups = ("obsm", "obsp", "layers", "uns")
            self._keys = {group: sorted(root[group]) if group in root else [] for group in groups}
            self._keys["obs"] = list(map(str, obs.attrs["column-order"]))
            self._keys[""] = [
                key
                for key in ("X", "raw/X")
                if key in root and root[key].attrs.get("encoding-type") != "null"
            ]

    def keys(self, group: str) -> list[str]:
        return self._keys[group]

    def obs_names(self) -> pd.Index:
        with opened(self.path) as root:
            return pd.Index(_read(root["obs"][root["obs"].attrs["_index"]]), dtype=object)

    def var(self, matrix: str = "X") -> pd.DataFrame:
        with opened(self.path) as root:
            return _read(root["raw/var" if matrix == "raw/X" else "var"])

    def _column(self, name: str) -> Any:
        with opened(self.path) as root:
            obs = root["obs"]
            if obs.attrs.get("encoding-version") == "0.1.0":  # categories lie apart from codes
                return _read(obs)[name].array
            return _read(obs[name])

    def _matrix(self, key: str) -> Matrix:
        return FileMatrix.open(self.path, key)

    def _uns(self, key: str) -> Any:
        with opened(self.path) as root:
            return _read(root["uns"][key])


def _read(element: Any) -> Any:
    with warnings.catch_warnings(action="ignore", category=anndata.OldFormatWarning):
        return read_elem(element)


class StackedDataset(Dataset):
    """Several files as one atlas: every obs column, and the genes and matrices that all share."""

    def __init__(self, files: Sequence[FileDataset]) -> None:
        self.files = files
        self.name = f"the atlas of {len(files)} files"
        self.n_obs = sum(file.n_obs for file in files)
        self.paths = tuple(file.path for file in files)

    def keys(self, group: str) -> list[str]:
        each = [file.keys(group) for file in self.files]
        if group == "obs":
            return list(dict.fromkeys([*(key for keys in each for key in keys), self.file_column]))
        shared = [key for key in each[0] if all(key in keys for keys in each)]
        return [] if group in ("obsp", "uns") else shared

    @cached_property
    def file_column(self) -> str:
        name = FILE_COLUMN
        while any(name in file.keys("obs") for file in self.files):
            name += "_"
        return name

    def require(self, group: str, name: str) -> None:
        if group in ("", "obsm", "layers"):
            for file in self.files:
                file.require(group, name)
        super().require(group, name)

    def obs_names(self) -> pd.Index:
        return pd.Index(np.concatenate([file.obs_names() for file in self.files]), dtype=object)

    def var(self, matrix: str = "X") -> pd.DataFrame:
        tables = [file.var(matrix) for file in self.files]
        if all(table.index.equals(tables[0].index) for table in tables):
            return tables[0]
        for file, table in zip(self.files, tables, strict=True):
            if table.index.has_duplicates:
                repeated = table.index[table.index.duplicated()][0]
                raise InputError(
                    f"genes cannot be matched by name: {file.name} has {repeated!r} twice; "
                    "use var_names_make_unique()"
                )
        shared = reduce(lambda a, b: a.intersection(b, sort=False), (t.index for t in tables))
        return tables[0].loc[shared]

    def _column(self, name: str) -> Any:
        if name == self.file_column:
            names = [path.name for path in self.paths]
            names = names if len(set(names)) == len(names) else list(map(str, self.paths))
            codes = np.repeat(np.arange(len(names)), [file.n_obs for file in self.files])
            return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))
        pieces = [file.column(name) if name in file.keys("obs") else None for file in self.files]
        present = [piece for piece in pieces if piece is not None]
        numeric = all(pd.api.types.is_numeric_dtype(piece) for piece in present)
        if numeric and len(present) == len(pieces) and len({p.dtype for p in present}) == 1:
            return pd.concat(present).array
        joined = pd.concat(
            pd.Series(np.nan, range(file.n_obs), float if numeric else object)
            if piece is None
            else piece.astype(float if numeric else object)
            for file, piece in zip(self.files, pieces, strict=True)
        )
        return joined.to_numpy() if numeric else pd.Categorical(joined.map(str, "ignore"))

    def _matrix(self, key: str) -> Matrix:
        pieces = tuple(file.matrix(key) for file in self.files)
        if key.startswith("obsm/"):
            if len({piece.shape[1] for piece in pieces}) > 1:
                raise InputError(f"{key} has different numbers of columns in the input files")
            return StackedMatrix(pieces, (None,) * len(pieces))
        shared = self.var_names(key)
        each = [file.var_names(key) for file in self.files]
        columns = (None if names.equals(shared) else names.get_indexer(shared) for names in each)
        return StackedMatrix(pieces, tuple(columns))


@dataclass
class Additions:
    """What a run adds to the data. Matrices stay in the work folder until they are written."""

    obs: dict[str, Any] = field(default_factory=dict)
    obsm: dict[str, Matrix] = field(default_factory=dict)
    obsp: dict[str, Matrix] = field(default_factory=dict)
    uns: dict[str, Any] = field(default_factory=dict)
    stale: list[str] = field(default_factory=list)
    """Elements of an earlier run, such as obs/hdd_cut_8, that must not outlive it."""

    def replaces(self, element: str) -> bool:
        group, _, name = element.partition("/")
        added = group in ("obs", "obsm", "obsp", "uns") and name in getattr(self, group)
        return added or element in self.stale

    def attach(self, adata: anndata.AnnData) -> None:
        every_row = slice(0, adata.n_obs)
        matrices = [
            (group, name, matrix.read(every_row))
            for group in ("obsm", "obsp")
            for name, matrix in getattr(self, group).items()
        ]
        for element in self.stale:
            group, name = element.split("/", 1)
            del getattr(adata, group)[name]
        for name, values in self.obs.items():
            adata.obs[name] = values
        for group, name, values in matrices:
            getattr(adata, group)[name] = values
        adata.uns.update(self.uns)


class ExtendedDataset(Dataset):
    """A data set as it will be once the additions are written."""

    def __init__(self, base: Dataset, additions: Additions) -> None:
        self.base, self.additions = base, additions
        self.name, self.n_obs, self.paths = base.name, base.n_obs, base.paths

    def keys(self, group: str) -> list[str]:
        kept = [k for k in self.base.keys(group) if not self.additions.replaces(f"{group}/{k}")]
        return [*kept, *getattr(self.additions, group, ())]

    def obs_names(self) -> pd.Index:
        return self.base.obs_names()

    def var(self, matrix: str = "X") -> pd.DataFrame:
        return self.base.var(matrix)

    def _column(self, name: str) -> Any:
        return self.additions.obs[name] if name in self.additions.obs else self.base._column(name)

    def _matrix(self, key: str) -> Matrix:
        group, _, name = key.partition("/")
        added = getattr(self.additions, group, {})
        return added[name] if name in added else self.base._matrix(key)

    def _uns(self, key: str) -> Any:
        return self.additions.uns[key] if key in self.additions.uns else self.base._uns(key)


def open_dataset(paths: Sequence[Path]) -> Dataset:
    files = [FileDataset(Path(path)) for path in paths]
    if len({file.path.resolve() for file in files}) < len(files):
        raise InputError("an input file is named twice")
    dataset = files[0] if len(files) == 1 else StackedDataset(files)
    if dataset.n_obs > MOST_CELLS:
        raise InputError(f"{dataset.n_obs:,} cells are more than the limit of {MOST_CELLS:,}")
    return dataset
