"""The `Dataset` interface to cells in a file or in memory, and its form for an AnnData."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import anndata
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.matrix import HeldMatrix, Matrix
from cellarbor._numerics.counting import stretches

_NAMES_LISTED = 40


def _listing(wanted: str, names: Iterable[str]) -> str:
    names = list(map(str, names))
    if not names:
        return "there are none"
    nearest = get_close_matches(wanted, names, n=3)
    shown = list(dict.fromkeys(nearest + names))[:_NAMES_LISTED]
    return "there are " + ", ".join(shown) + (", …" if len(names) > len(shown) else "")


def entry(nested: Any, path: str) -> Any:
    """The value at a path such as hdd/linkage in nested mappings; None if there is none."""
    for name in path.split("/"):
        nested = nested.get(name) if isinstance(nested, Mapping) else None
    return nested


def entry_names(nested: Any, path: str) -> list[str]:
    found = entry(nested, path)
    return list(found) if isinstance(found, Mapping) else []


def features_key(name: str) -> str:
    """The entry of uns that names the columns of this entry of obsm, such as antibodies."""
    return f"{name}_features"


class Dataset:
    """Cells by position. Nothing large is read until it is asked for."""

    name: str
    n_obs: int
    paths: tuple[Path, ...] = ()
    has_bare_barcodes = False
    """Whether the cells' names are those that Cell Ranger gives in every sample."""

    def keys(self, group: str) -> list[str]:
        """The names in obs, obsm, obsp, layers, uns or a part such as uns/hdd; in "", X, raw/X."""
        raise NotImplementedError

    def has(self, element: str) -> bool:
        group, _, name = element.rpartition("/")
        return name in self.keys(group)

    def obs_names(self) -> pd.Index:
        raise NotImplementedError

    def names_by_stretch(self) -> Iterator[tuple[slice, pd.Index]]:
        """The cells' names, of which each takes about 100 bytes, some at a time."""
        names = self.obs_names()
        return ((rows, names[rows]) for rows in stretches(self.n_obs))

    def var_names(self, matrix: str = "X") -> pd.Index:
        return self.var(matrix).index

    def var(self, matrix: str = "X") -> pd.DataFrame:
        """The genes of X and the layers, or of raw/X."""
        raise NotImplementedError

    def features(self, element: str) -> pd.DataFrame | None:
        """What the columns of a matrix measure; None if they have no names, as in an embedding."""
        group, _, name = element.partition("/")
        if group != "obsm":
            return self.var(element)
        if (columns := self.table_columns(element)) is not None:
            return pd.DataFrame(index=pd.Index(columns, dtype=object))
        table = self.uns(features_key(name)) if self.has(f"uns/{features_key(name)}") else None
        if isinstance(table, pd.DataFrame) and len(table) == self.matrix(element).shape[1]:
            return table
        return None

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
        """An entry, or a part of one such as hdd/linkage."""
        self.require(*f"uns/{key}".rsplit("/", 1))
        return self._uns(key)

    def uns_matrix(self, key: str) -> Matrix:
        """A large entry of uns, to be read by rows."""
        return HeldMatrix(self.uns(key))

    def element(self, key: str) -> Any:
        """An element such as obsm/adt, whole and of whatever type."""
        raise NotImplementedError

    def table_columns(self, key: str) -> list[str] | None:
        """None unless this element of obsm is a table."""
        raise NotImplementedError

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
        if group.startswith("uns/"):
            return entry_names(self.adata.uns, group.removeprefix("uns/"))
        if group:
            return [key for key in getattr(self.adata, group) if key is not None]
        has = {"X": self.adata.X is not None, "raw/X": self.adata.raw is not None}
        return [key for key, present in has.items() if present]

    def obs_names(self) -> pd.Index:
        return self.adata.obs_names

    def var(self, matrix: str = "X") -> pd.DataFrame:
        return self.adata.raw.var if matrix == "raw/X" else self.adata.var

    def element(self, key: str) -> Any:
        group, name = key.split("/", 1)
        return getattr(self.adata, group)[name]

    def table_columns(self, key: str) -> list[str] | None:
        value = self.element(key)
        return list(value.columns) if isinstance(value, pd.DataFrame) else None

    def _column(self, name: str) -> Any:
        return self.adata.obs[name].array

    def _matrix(self, key: str) -> Matrix:
        if key in ("X", "raw/X"):
            return HeldMatrix((self.adata if key == "X" else self.adata.raw).X)
        return HeldMatrix(self.element(key))

    def _uns(self, key: str) -> Any:
        return entry(self.adata.uns, key)
