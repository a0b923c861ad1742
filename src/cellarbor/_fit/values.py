"""What the steps hand to one another. Large arrays are handles on the work folder."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._engine.parts import Parts, read_sparse
from cellarbor._engine.rows import RowArray
from cellarbor._engine.sparse_rows import SparseRows
from cellarbor._engine.stage import Stage
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import CellRows, Matrix
from cellarbor._model.correction import Correction
from cellarbor._model.diffusion import Diffusion
from cellarbor._model.transform import Normalisation, Transform
from cellarbor._model.value_kinds import Scale
from cellarbor._numerics.clustering.gene_rules import GeneRules
from cellarbor._numerics.clustering.genealogy import Genealogy
from cellarbor._numerics.clustering.split_test import SplitTest
from cellarbor._numerics.counting import recoded, sizes_of


@dataclass(frozen=True)
class Survey:
    key: str
    depth: np.ndarray
    """Each row's sum of absolute values; of an embedding or a graph, only whether it has any."""
    least: float
    greatest: float
    all_integers: bool
    files: list[str]
    """The names of those that hold any value."""
    edges: np.ndarray
    """The rows at which they part."""
    scales: list[Scale]
    """Of each, if the matrix is expression."""
    sampled: np.ndarray
    sample: sp.csr_matrix
    """Those rows of expression: some of the chosen cells, and some of each file."""
    n_genes: np.ndarray
    """In each row of expression."""
    mito_genes: np.ndarray
    mitochondrial: np.ndarray
    """Each row's sum of those; empty if there are none."""


@dataclass(frozen=True)
class Nodes:
    key: str
    node_of_cell: np.ndarray
    """−1 for an excluded cell."""
    first_cell: np.ndarray
    summary: dict[str, Any] = field(default_factory=dict)
    stored: RowArray | None = None
    """`node_of_cell` in the work folder, so that it need not pass through the scheduler."""

    def __len__(self) -> int:
        return len(self.first_cell)

    def cell_rows(self, by_node: Any) -> CellRows:
        return CellRows(by_node, self.stored or self.node_of_cell)

    @property
    def are_the_cells(self) -> bool:
        return len(self.first_cell) == len(self.node_of_cell)

    def by_cell(self, codes: np.ndarray) -> np.ndarray:
        """From each node's; −1 for an excluded cell. It may be the same array."""
        return codes if self.are_the_cells else recoded(self.node_of_cell, codes)

    def by_node(self, values: np.ndarray) -> np.ndarray:
        """From each cell's. It may be the same array."""
        return values if self.are_the_cells else values[self.first_cell]


@dataclass(frozen=True)
class Points:
    nodes: Nodes
    array: RowArray
    """Of unit length under the cosine metric, so that the search is always Euclidean."""
    metric: str
    source: str
    """Where the plain embedding is in the output."""
    plain: Matrix
    """That embedding, with a row for every cell."""


@dataclass(frozen=True)
class Neighbors:
    key: str
    index: RowArray
    distance: RowArray
    summary: dict[str, Any]


@dataclass(frozen=True)
class Graph:
    key: str
    weights: SparseRows
    """Symmetric, with a loop on every node."""
    degree: RowArray
    summary: dict[str, Any]


@dataclass(frozen=True)
class Landmarks:
    key: str
    count: int
    owner: RowArray
    """Each node's landmark."""
    centres: RowArray | None


@dataclass(frozen=True)
class Transitions:
    key: str
    to_landmarks: SparseRows
    to_nodes: SparseRows
    flows: Parts

    def flow(self) -> sp.csr_matrix:
        """ZᵀWZ."""
        return sum(read_sparse(self.flows, part, "flow") for part in range(len(self.flows)))


@dataclass(frozen=True)
class Source:
    """The matrix that a run starts from, surveyed."""

    element: str
    matrix: Matrix
    survey: Survey
    chosen: np.ndarray
    """The cells that the user let into the run."""


@dataclass(frozen=True)
class Expression:
    """A source of expression, with how its values become log-normalised."""

    source: Source
    var: pd.DataFrame
    keep: np.ndarray
    """The chosen cells that are not all zero."""
    normalisation: Normalisation

    @property
    def inputs(self) -> dict[str, Any]:
        """What a stage that reads it depends on."""
        content = self.source.survey.key
        return {"matrix": content, "kind": self.normalisation.kind, "cells": array_key(self.keep)}


@dataclass(frozen=True)
class DepthCovariate:
    key: str
    array: RowArray
    """For each cell, its log depth, and then where fewer molecules would move it."""
    lone_genes: np.ndarray


@dataclass(frozen=True)
class Components:
    key: str
    array: RowArray
    """With a row for every cell."""
    transform: Transform
    drift: DepthCovariate | None


@dataclass(frozen=True)
class Integrated:
    key: str
    array: RowArray
    """With a row for every cell; NaN for an excluded one."""
    correction: Correction


@dataclass(frozen=True)
class Islands:
    """Populations that are too rare for a sample of all cells, and lie apart."""

    of_landmark: np.ndarray
    """From 1; 0 for the mainland."""
    boundaries: list[SplitTest]


@dataclass(frozen=True)
class OwnPoints:
    """Where the cells of a group lie in the components of its own genes."""

    parts: Parts
    part: int
    prefix: str

    def read(self) -> list[np.ndarray]:
        """Nodes in random order, and their coordinates."""
        names = [f"{self.prefix}.{name}" for name in ("nodes", "points")]
        return list(self.parts.read(self.part, names).values())


@dataclass(frozen=True)
class Groups:
    """The narrowest groups that tests support."""

    key: str
    of_node: np.ndarray
    """A position in `ends`."""
    ends: np.ndarray
    record: Genealogy
    rules: GeneRules | None = None
    own_points: dict[int, OwnPoints] = field(default_factory=dict)
    """Of the groups that were divided in their own genes."""

    @staticmethod
    def store(stage: Stage, record: Genealogy, group: np.ndarray) -> None:
        """`group` is each node's, as the record numbers them."""
        is_end = sizes_of(group) > 0
        stage.put("group", recoded(group, np.cumsum(is_end) - 1))
        stage.compute_parts("record", dict, [(record.packed() | {"ends": np.flatnonzero(is_end)},)])

    @classmethod
    def stored_in(cls, stage: Stage) -> "Groups":
        arrays = stage.parts("record").read(0)
        return cls(
            stage.key, stage.rows("group").read(), arrays["ends"], Genealogy.unpacked(arrays)
        )

    @property
    def paths(self) -> np.ndarray:
        return self.rules.paths if self.rules else np.arange(len(self.record))[:, None]


@dataclass(frozen=True)
class Leaves:
    of_node: np.ndarray
    group: np.ndarray
    sizes: np.ndarray
    """In cells."""
    step: sp.csr_matrix


@dataclass(frozen=True)
class Operator:
    key: str
    diffusion: Diffusion


@dataclass(frozen=True)
class Distances:
    """Between all pairs of some states, with one part for each coarse scale."""

    key: str
    parts: Parts

    def summed(self) -> np.ndarray:
        total = sum(part["distances"] for part in self.parts)
        return np.maximum(total, np.transpose(total))
