"""An h5ad file or a zarr store, read element by element."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import attribute, is_group, opened
from cellarbor._io.anndata.elements import (
    column_names,
    encoding_of,
    index_of,
    is_table,
    read_column,
    read_element,
    read_texts,
    shape_of,
)
from cellarbor._io.anndata.file_matrix import FileMatrix, is_matrix
from cellarbor._io.dataset import Dataset
from cellarbor._io.matrix import Matrix
from cellarbor._numerics.counting import stretches

_MAPPINGS = ("obsm", "obsp", "layers", "uns")
# Where graphs lay before there was an obsp. SeuratDisk still puts them there.
_OLD_GRAPHS = {f"obsp/{name}": f"uns/neighbors/{name}" for name in ("distances", "connectivities")}


def is_read_by_element(root: Any) -> bool:
    """Whether this is AnnData in which every element is stored by itself, under its name."""
    has_tables = all(name in root and is_table(root[name]) for name in ("obs", "var"))
    versions = {attribute(root[name], "encoding-version") for name in _MAPPINGS if name in root}
    return has_tables and "raw.X" not in root and versions <= {"", "0.1.0"}


class FileDataset(Dataset):
    def __init__(self, path: Path) -> None:
        self.name, self.path = str(path), path.absolute()
        self.paths = (self.path,)
        with opened(self.path) as root:
            if not is_read_by_element(root):
                raise InputError(
                    f"{path} is not an output of cellarbor, nor AnnData in today's format; "
                    "give it to `cellarbor run` first"
                )
            self.n_obs = int((shape_of(root["obs"]) or ())[0])
            self._keys = {group: _names_in(root, group) for group in _MAPPINGS}
            self._keys["obs"] = column_names(root["obs"])
            self._keys[""] = [
                key for key in ("X", "raw/X") if _holds(root, key) and _is_set(root[key])
            ]
            self._moved = {
                key: old
                for key, old in _OLD_GRAPHS.items()
                if not _holds(root, key) and _holds(root, old) and is_matrix(root[old])
            }
            self._keys["obsp"] += [key.removeprefix("obsp/") for key in self._moved]

    def keys(self, group: str) -> list[str]:
        if group not in self._keys:
            with opened(self.path) as root:
                self._keys[group] = _names_in(root, group)
        return self._keys[group]

    def uns_matrix(self, key: str) -> Matrix:
        self.require(*f"uns/{key}".rsplit("/", 1))
        return FileMatrix.open(self.path, f"uns/{key}")

    def obs_names(self) -> pd.Index:
        with opened(self.path) as root:
            return pd.Index(read_element(index_of(root["obs"])), dtype=object)

    def names_by_stretch(self) -> Iterator[tuple[slice, pd.Index]]:
        for rows in stretches(self.n_obs):
            with opened(self.path) as root:
                names = read_texts(index_of(root["obs"]), rows)
            yield rows, pd.Index(names, dtype=object)

    def var(self, matrix: str = "X") -> pd.DataFrame:
        return self.element("raw/var" if matrix == "raw/X" else "var")

    def element(self, key: str) -> Any:
        with opened(self.path) as root:
            return read_element(root[key])

    def table_columns(self, key: str) -> list[str] | None:
        with opened(self.path) as root:
            return column_names(root[key]) if is_table(root[key]) else None

    def _column(self, name: str) -> Any:
        with opened(self.path) as root:
            return read_column(root["obs"], name)

    def _matrix(self, key: str) -> Matrix:
        return FileMatrix.open(self.path, self._moved.get(key, key))

    def _uns(self, key: str) -> Any:
        return self.element(f"uns/{key}")


def _is_set(element: Any) -> bool:
    return encoding_of(element) != "null"


def _holds(root: Any, path: str) -> bool:
    element = root
    for name in path.split("/"):
        if not is_group(element) or name not in element:
            return False
        element = element[name]
    return True


def _names_in(root: Any, path: str) -> list[str]:
    return sorted(root[path]) if _holds(root, path) and is_group(root[path]) else []
