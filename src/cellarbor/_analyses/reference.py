"""The held-out annotation: each cell's node in the reference. Only scoring and reports read it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._io.fingerprints import array_key, fingerprint
from cellarbor._io.hierarchy.from_tables import GAP
from cellarbor._io.hierarchy.matching import match_labels
from cellarbor._io.hierarchy.model import Hierarchy
from cellarbor._io.hierarchy.reading import read_hierarchy
from cellarbor._model import fields
from cellarbor._model.config import ReferenceConfig
from cellarbor._model.result import Result
from cellarbor._model.storage import result_keys
from cellarbor._numerics.counting import code_type, combinations
from cellarbor._numerics.metrics.scoring import Level, Truth

logger = logging.getLogger("cellarbor")

MOST_TYPES = 10_000
MOST_LEVELS_SCORED = 12
PREDICTED_COLUMNS = "cellarbor_predicted"
"""The uns key that lists the obs columns written by cell typing."""
_UNMATCHED_LISTED = 20


@dataclass(frozen=True)
class Reference:
    hierarchy: Hierarchy
    type_nodes: np.ndarray
    """The nodes that cells sit on: the types."""
    types: np.ndarray
    """Each cell's position in `type_nodes`, or −1."""
    level_names: dict[int, str] = field(default_factory=dict)
    """By depth."""
    unmatched: dict[str, str] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    """Those of obs that it was read from."""

    @property
    def key(self) -> str:
        """The same for the part of a hierarchy that `stored` keeps as for the whole."""
        stored = self.stored()
        shape = [stored[name] for name in ("child", "parent", "length", "is_leaf", "type_nodes")]
        return fingerprint([shape, array_key(self.types), self.level_names])

    @cached_property
    def type_names(self) -> list[str]:
        """A name that several types share gets its parent's in front."""
        names = pd.Series([self.hierarchy.names[node] for node in self.type_nodes])
        for depth in range(2, 6):
            for at in np.flatnonzero(names.duplicated(keep=False)):
                names[at] = "|".join(self.hierarchy.path(self.type_nodes[at])[-depth:])
        return names.tolist()

    @cached_property
    def _ancestry(self) -> tuple[np.ndarray, sp.csr_matrix]:
        ancestors, down = self.hierarchy.ancestry(self.type_nodes.tolist())
        return ancestors, sp.csr_matrix(np.isfinite(down), dtype=np.int32)

    def types_in(self, result: Result) -> np.ndarray:
        """With −1 for the cells that the run excluded."""
        types = self.types.astype(code_type(len(self.type_nodes)))
        types[result.nodes < 0] = -1
        return types

    def level_name(self, depth: int) -> str:
        return self.level_names.get(depth, f"depth_{depth}")

    def groups_at(self, depth: int) -> tuple[np.ndarray, sp.csr_matrix]:
        """The nodes at a depth, with the leaves above it, and the types that each holds."""
        ancestors, members = self._ancestry
        depths = self.hierarchy.depths[ancestors]
        chosen = (depths == depth) | ((depths < depth) & self.hierarchy.is_leaf[ancestors])
        return ancestors[chosen], members[chosen]

    @cached_property
    def depths(self) -> list[int]:
        """The depths that tell types apart; of a very deep tree, an even choice."""
        deepest = int(self.hierarchy.depths[self.type_nodes].max())
        depths = [d for d in range(1, deepest + 1) if len(self.groups_at(d)[0]) > 1]
        picks = np.linspace(0, len(depths) - 1, min(len(depths), MOST_LEVELS_SCORED))
        return [depths[at] for at in picks.round().astype(int)]

    @cached_property
    def clades(self) -> tuple[np.ndarray, sp.csr_matrix]:
        """The nodes that hold some but not all types, and those types. Each set counts once."""
        ancestors, members = self._ancestry
        first: dict[bytes, int] = {}
        for row in np.flatnonzero(np.diff(members.indptr) < len(self.type_nodes)):
            held = members.indices[members.indptr[row] : members.indptr[row + 1]]
            first.setdefault(held.tobytes(), int(row))
        return ancestors[list(first.values())], members[list(first.values())]

    def truth(self, cells: np.ndarray, n_queries: int, seed: int) -> Truth:
        present, types = np.unique(self.types[cells], return_inverse=True)
        levels = []
        for depth in self.depths:
            groups = self.groups_at(depth)[1][:, present]
            levels.append(Level(self.level_name(depth), (groups.T @ groups).toarray() > 0))
        between = self.hierarchy.distances(self.type_nodes[present].tolist())
        return Truth(types.astype(np.int32), between, levels, n_queries, seed)

    @property
    def n_with_several_parents(self) -> int:
        return sum(len(self.hierarchy.parents[node]) > 1 for node in self.type_nodes)

    def stored(self) -> dict[str, Any]:
        """The part of the hierarchy above the cells, so that a report needs no other file."""
        ancestors = self._ancestry[0]
        edges = [(n, p, e) for n in ancestors for p, e in self.hierarchy.parents[n].items()]
        child, parent, length = np.array(edges, float).reshape(-1, 3).T
        return {
            "names": np.array([self.hierarchy.names[node] for node in ancestors], object),
            "is_leaf": self.hierarchy.is_leaf[ancestors],
            "child": np.searchsorted(ancestors, child),
            "parent": np.searchsorted(ancestors, parent),
            "length": length,
            "type_nodes": np.searchsorted(ancestors, self.type_nodes),
            "level_depths": np.array(list(self.level_names), int),
            "level_names": np.array(list(self.level_names.values()), object),
            "unmatched": np.array(list(self.unmatched), object),
            "unmatched_hints": np.array(list(self.unmatched.values()), object),
            "n_with_several_parents": self.n_with_several_parents,
            "n_unlabelled": int((self.types < 0).sum()),
        }


def stored_reference(result: Result) -> Reference | None:
    stored = result.stored(fields.REFERENCE)
    if stored is None:
        return None
    parents: list[dict[int, float]] = [{} for _ in stored["names"]]
    for child, parent, length in zip(
        *(stored[k] for k in ("child", "parent", "length")), strict=True
    ):
        parents[child][int(parent)] = float(length)
    hierarchy = Hierarchy(list(stored["names"]), parents)
    hierarchy.is_leaf = np.asarray(stored["is_leaf"])
    return Reference(
        hierarchy,
        np.asarray(stored["type_nodes"]),
        result.dataset.column(fields.REFERENCE_TYPE.name(result.key)).to_numpy(np.int32),
        dict(zip(map(int, stored["level_depths"]), stored["level_names"], strict=True)),
        dict(zip(stored["unmatched"], stored["unmatched_hints"], strict=True)),
    )


def _held_out(dataset: Dataset, column: str) -> pd.Categorical:
    if PREDICTED_COLUMNS in dataset.keys("uns") and column in list(dataset.uns(PREDICTED_COLUMNS)):
        raise InputError(f"{column!r} was predicted from this hierarchy, so it cannot score it")
    return labels_in(dataset, column)


def check_not_ours(dataset: Dataset, columns: Sequence[str]) -> None:
    """Our own columns may be typed by or drawn, but a score against them says nothing."""
    for key in result_keys(dataset):
        for column in columns:
            if f"obs/{column}" in fields.top_elements(dataset, key):
                raise InputError(
                    f"{column!r} was written by cellarbor, so it cannot score cellarbor's tree; "
                    "name a column of your own annotation"
                )


def _check_count(n_types: int, column: str) -> None:
    if n_types > MOST_TYPES:
        raise InputError(f"{column!r} has {n_types:,} types; the limit is {MOST_TYPES:,}")


def from_levels(dataset: Dataset, levels: Sequence[str]) -> Reference:
    """A branch may end early. But where others go deeper, an empty level is a missing label."""
    columns, sizes = [], []
    for level in levels:
        columns.append(_held_out(dataset, level))
        sizes.append(len(columns[-1].categories))
        _check_count(sizes[-1], level)
    path_of_cell, first = combinations(labels.codes for labels in columns)
    _check_count(len(first), levels[-1])
    names = (np.array([*c.categories, GAP], object)[c.codes[first]] for c in columns)
    paths: list[tuple[str, ...]] = list(zip(*names, strict=True))
    if sizes[0] > sizes[-1] > 1 and sizes == sorted(sizes, reverse=True):
        logger.warning("levels go from coarse to fine, but these have %s labels", sizes)
    for at, path in enumerate(paths):
        while path and path[-1] == GAP:
            path = paths[at] = path[:-1]
    inner = {path[:depth] for path in paths for depth in range(len(path))}
    paths = [() if path in inner else path for path in paths]
    nodes: dict[tuple[str, ...], int] = {(): 0}
    for path in paths:
        for depth in range(1, len(path) + 1):
            nodes.setdefault(path[:depth], len(nodes))
    hierarchy = Hierarchy(
        [path[-1] if path else "all cells" for path in nodes],
        [{nodes[path[:-1]]: 1.0} if path else {} for path in nodes],
    )
    node_of_path = np.array([nodes[path] if path else -1 for path in paths])
    placed = _placed(hierarchy, node_of_path, path_of_cell, dict(enumerate(levels, start=1)), {})
    return replace(placed, columns=tuple(levels))


def from_hierarchy(dataset: Dataset, hierarchy: Hierarchy, label: str | None) -> Reference:
    """Without a column of labels, the cells' own names are matched, as for a graph's nodes."""
    if label is None and dataset.n_obs > MOST_TYPES:
        raise InputError("name the obs column that places cells in the hierarchy, with --label")
    labels = _held_out(dataset, label) if label else pd.Categorical(dataset.obs_names())
    _check_count(len(labels.categories), label or "obs_names")
    nodes, unmatched = match_labels(hierarchy, list(labels.categories))
    listed = "; ".join(
        f"{name!r} ({unmatched[name]})" for name in list(unmatched)[:_UNMATCHED_LISTED]
    )
    if len(unmatched) == len(nodes):
        if label is None:
            raise InputError("name the obs column that places cells in the hierarchy, with --label")
        raise InputError(f"no label in {label!r} is in the hierarchy: {listed}")
    if unmatched:
        logger.warning("%d labels match no node, and are not scored: %s", len(unmatched), listed)
    reference = _placed(hierarchy, np.array([*nodes, -1]), labels.codes, {}, unmatched)
    if not hierarchy.is_tree:
        logger.info(
            "the reference is not a tree: %d of the %d types used have several parents",
            *(reference.n_with_several_parents, len(reference.type_nodes)),
        )
    return replace(reference, columns=(label,) if label else ())


def _placed(
    hierarchy: Hierarchy,
    node_of_label: np.ndarray,
    label_of_cell: np.ndarray,
    level_names: dict[int, str],
    unmatched: dict[str, str],
) -> Reference:
    type_nodes = np.unique(node_of_label[node_of_label >= 0])
    type_of_label = np.where(node_of_label >= 0, np.searchsorted(type_nodes, node_of_label), -1)
    types = type_of_label.astype(np.int32)[label_of_cell]
    if unlabelled := int((types < 0).sum()):
        logger.info("%d cells have no place in the reference, and are not scored", unlabelled)
    return Reference(hierarchy, type_nodes, types, level_names, unmatched)


def load_reference(dataset: Dataset, config: ReferenceConfig) -> Reference | None:
    if config.hierarchy is None:
        return from_levels(dataset, config.levels) if config.levels else None
    hierarchy = read_hierarchy(
        config.hierarchy,
        format=config.hierarchy_format,
        columns=config.hierarchy_columns,
        sheet=config.hierarchy_sheet,
    )
    return from_hierarchy(dataset, hierarchy, config.label)
