"""The fields that a task adds to a data set, and the data set with them added."""

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import anndata
import pandas as pd

from cellarbor._io.dataset import Dataset, entry, entry_names
from cellarbor._io.matrix import Matrix

_GROUPS = ("obs", "obsm", "obsp", "uns")


@dataclass(frozen=True)
class Streamed:
    """A matrix for uns that is written block by block."""

    matrix: Matrix

    def read(self) -> Any:
        return self.matrix.read(slice(0, self.matrix.shape[0]))


@dataclass
class Additions:
    """What a task adds to the data. Matrices stay in the work folder until they are written."""

    obs: dict[str, Any] = field(default_factory=dict)
    obsm: dict[str, Matrix] = field(default_factory=dict)
    obsp: dict[str, Matrix] = field(default_factory=dict)
    uns: dict[str, Any] = field(default_factory=dict)
    """By path, so that hdd/scores leaves the rest of uns["hdd"] as it is."""
    stale: list[str] = field(default_factory=list)
    """Elements of an earlier run, such as obs/hdd_cut_8, that must not outlive it."""

    def __or__(self, later: "Additions") -> "Additions":
        merged = {
            group: {
                name: value
                for name, value in getattr(self, group).items()
                if not later.replaces(f"{group}/{name}")
            }
            | getattr(later, group)
            for group in _GROUPS
        }
        return Additions(**merged, stale=list(dict.fromkeys([*self.stale, *later.stale])))

    @property
    def changed(self) -> list[str]:
        return [*self.stale, *(f"{g}/{name}" for g in _GROUPS for name in getattr(self, g))]

    def replaces(self, element: str) -> bool:
        group, _, name = element.partition("/")
        if element in self.stale or (group in _GROUPS and name in getattr(self, group)):
            return True
        # An entry of uns goes with the one that holds it.
        return group == "uns" and "/" in name and self.replaces(element.rpartition("/")[0])

    def reaches_into(self, element: str) -> bool:
        """Whether a part of this element is added or removed."""
        return any(other.startswith(f"{element}/") for other in self.changed)

    def attach(self, adata: anndata.AnnData) -> None:
        # All is read first, so that a failure leaves the AnnData as it was.
        matrices = [
            (group, name, matrix.read(slice(0, adata.n_obs)))
            for group in ("obsm", "obsp")
            for name, matrix in getattr(self, group).items()
        ]
        uns = {path: _loaded(value) for path, value in self.uns.items()}
        for element in self.stale:
            group, name = element.split("/", 1)
            if group == "uns":
                _put(adata, name, None)
            elif name in getattr(adata, group):
                del getattr(adata, group)[name]
        for name, values in self.obs.items():
            adata.obs[name] = values
        for group, name, values in matrices:
            getattr(adata, group)[name] = values
        for path, value in uns.items():
            _put(adata, path, value)


def _loaded(value: Any) -> Any:
    return value.read() if isinstance(value, Streamed) else value


def _put(adata: anndata.AnnData, path: str, value: Any) -> None:
    """Set an entry of uns, or with None remove it. A view shares the mappings on the way."""
    *parents, name = path.split("/")
    top: dict[str, Any] = dict(adata.uns)
    holder: MutableMapping[str, Any] = top
    for parent in parents:
        inner = holder.get(parent)
        holder[parent] = dict(inner) if isinstance(inner, Mapping) else {}
        holder = holder[parent]
    if value is None:
        holder.pop(name, None)
    else:
        holder[name] = value
    adata.uns = top


class ExtendedDataset(Dataset):
    """A data set as it will be once the additions are written."""

    def __init__(self, base: Dataset, additions: Additions) -> None:
        self.base, self.additions = base, additions
        self.name, self.n_obs, self.paths = base.name, base.n_obs, base.paths

    def keys(self, group: str) -> list[str]:
        kept = [k for k in self.base.keys(group) if not self.additions.replaces(f"{group}/{k}")]
        if not group.startswith("uns"):
            return [*kept, *getattr(self.additions, group, ())]
        added = []
        for path, value in self.additions.uns.items():
            if f"uns/{path}".startswith(f"{group}/"):
                added.append(f"uns/{path}".removeprefix(f"{group}/").split("/")[0])
            elif f"{group}/".startswith(f"uns/{path}/"):
                added += entry_names({"": value}, group.removeprefix(f"uns/{path}"))
        return list(dict.fromkeys([*kept, *added]))

    def obs_names(self) -> pd.Index:
        return self.base.obs_names()

    def names_by_stretch(self) -> Iterator[tuple[slice, pd.Index]]:
        return self.base.names_by_stretch()

    def var(self, matrix: str = "X") -> pd.DataFrame:
        return self.base.var(matrix)

    def features(self, element: str) -> pd.DataFrame | None:
        return None if self.additions.replaces(element) else self.base.features(element)

    def uns_matrix(self, key: str) -> Matrix:
        added = self.additions.uns.get(key)
        if isinstance(added, Streamed):
            return added.matrix
        return self.base.uns_matrix(key) if added is None else super().uns_matrix(key)

    def _column(self, name: str) -> Any:
        return self.additions.obs[name] if name in self.additions.obs else self.base._column(name)

    def _matrix(self, key: str) -> Matrix:
        group, _, name = key.partition("/")
        added = getattr(self.additions, group, {})
        return added[name] if name in added else self.base._matrix(key)

    def _uns(self, key: str) -> Any:
        for path, value in self.additions.uns.items():
            if f"{key}/".startswith(f"{path}/"):
                return entry({"": _loaded(value)}, key.removeprefix(path))
        if self.additions.reaches_into(f"uns/{key}"):
            return {name: self._uns(f"{key}/{name}") for name in self.keys(f"uns/{key}")}
        return self.base._uns(key)
