"""A finished run: its model, and the cells that carry their part of it."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._io.fingerprints import array_key, fingerprint
from cellarbor._io.matrix import CellRows, Matrix, StackedMatrix
from cellarbor._model import fields
from cellarbor._model.clades import Clades, one_named
from cellarbor._model.fields import Field
from cellarbor._model.model import Model
from cellarbor._model.storage import format_version, read_model
from cellarbor._model.tree import Tree
from cellarbor._numerics.counting import code_type, is_first, stretches
from cellarbor._numerics.diffusion.scales import CellState

logger = logging.getLogger("cellarbor")

GENES_IN_A_NAME = 3


def run_tag(run: str) -> int:
    """Stored with each cell, so that cells of two runs cannot be mixed unnoticed."""
    return int(run[:7], 16)


def cells_key(run: str, nodes: np.ndarray) -> str:
    """Names a run on these cells in this order."""
    return fingerprint([run, array_key(nodes)])


@dataclass(frozen=True)
class StoredStates:
    node: np.ndarray
    step: CellRows
    neighborhood: CellRows | None
    n_nodes: int | None = None
    """With those of mapped cells, which no neighbourhood holds."""

    def take(self, rows: np.ndarray) -> CellState:
        fine = sp.csr_matrix(self.neighborhood.read(rows)) if self.neighborhood else None
        if fine is not None and self.n_nodes:
            fine = sp.csr_matrix((fine.data, fine.indices, fine.indptr), (len(rows), self.n_nodes))
        return CellState(self.node[rows], sp.csr_matrix(self.step.read(rows)), fine)


@dataclass(frozen=True)
class QueryStates:
    """Of cells that were mapped together, each as a node of its own."""

    step: Matrix
    neighborhood: Matrix | None


Queries = dict[int, QueryStates]
"""By tag. Their nodes are numbered on from the run's, in this order."""


def _below_one_another(pieces: list[Any]) -> Matrix:
    return pieces[0] if len(pieces) == 1 else StackedMatrix(tuple(pieces), (None,) * len(pieces))


@dataclass(frozen=True)
class Result:
    dataset: Dataset
    key: str = "hdd"

    def __post_init__(self) -> None:
        format_version(self.dataset, self.key)

    @cached_property
    def model(self) -> Model:
        return read_model(self.dataset, self.key)

    def has(self, field: Field) -> bool:
        return self.dataset.has(field.element(self.key))

    def stored(self, field: Field) -> Any:
        """An entry of uns, or None."""
        return self.dataset.uns(field.name(self.key)) if self.has(field) else None

    def note_on_a_part(self, findings: str) -> str | None:
        """Subsetting an AnnData keeps uns, and so all that was found in the whole."""
        n_whole = self.model.health.n_cells
        if self.queries:
            is_one_query = len(self.queries) == 1 and self.has(fields.MAPPING)
            n_whole = int(self.stored(fields.MAPPING)["n_cells"]) if is_one_query else 0
        if self.dataset.n_obs >= n_whole:
            return None
        return (
            f"{self.dataset.name} is a subset, with {self.dataset.n_obs:,} of {n_whole:,} cells. "
            f"Stored {findings} are those of all cells, unless you have computed them again since"
        )

    def warn_if_a_part(self, findings: str) -> None:
        if note := self.note_on_a_part(findings):
            logger.warning("%s", note)

    def matrix(self, field: Field) -> Matrix:
        return self.dataset.matrix(field.element(self.key))

    @cached_property
    def queries(self) -> Queries:
        def matrix(field: Field, tag: int) -> Any:
            is_there = self.dataset.has(field.element(self.key, tag))
            return self.dataset.uns_matrix(field.name(self.key, tag)) if is_there else None

        return {
            tag: QueryStates(matrix(fields.QUERY_STEP, tag), matrix(fields.QUERY_NEIGHBORHOOD, tag))
            for tag in fields.query_tags(self.dataset, self.key)
        }

    @property
    def n_run_nodes(self) -> int:
        health = self.model.health
        return health.n_cells - health.n_outside - health.n_empty - health.n_duplicates

    def _nodes_among(self, queries: Queries) -> np.ndarray:
        matrix, nodes = self.matrix(fields.NODE), np.empty(self.dataset.n_obs, np.int32)
        firsts = self.n_run_nodes + np.cumsum([0, *(q.step.shape[0] for q in queries.values())])
        foreign = 0
        for rows in stretches(len(nodes)):
            nodes[rows], tags = matrix.read(rows).T
            foreign += int(np.isin(tags, [run_tag(self.model.run), *queries], invert=True).sum())
            for tag, first in zip(queries, firsts, strict=False):
                nodes[rows][(tags == tag) & (nodes[rows] >= 0)] += first
        if foreign:
            raise InputError(
                f"{foreign:,} cells do not come from the run described in uns[{self.key!r}]; "
                "results of separate runs cannot be joined, so run cellarbor on the joined data. "
                "If they were mapped onto this run, join them with uns_merge='first'"
            )
        if self.has(fields.EDITS):  # a dropped cell keeps its stored node, for an undoing
            nodes[self.dataset.column(fields.LEAF.name(self.key)).to_numpy() < 0] = -1
        return nodes

    @cached_property
    def nodes(self) -> np.ndarray:
        return self._nodes_among(self.queries)

    @property
    def is_mapped(self) -> np.ndarray:
        """Which cells were placed on the tree after the run, and equal none of its cells."""
        return self.nodes >= self.n_run_nodes

    def one_of_each_node(self, among: np.ndarray) -> np.ndarray:
        """A mask of these cells without their later copies, and without excluded ones."""
        return is_first(np.where(among, self.nodes, np.int32(-1)))

    @cached_property
    def leaves(self) -> np.ndarray:
        leaves = self.dataset.column(fields.LEAF.name(self.key)).to_numpy(np.int32)
        return np.where(self.nodes >= 0, leaves, np.int32(-1))

    @cached_property
    def cells_key(self) -> str:
        own = cells_key(self.model.run, self.nodes)
        return fingerprint([own, list(self.queries)]) if self.queries else own

    @property
    def tree(self) -> Tree:
        if self.model.tree is None:
            raise InputError(f"uns[{self.key!r}] has lost its linkage; ca.tl.tree builds it again")
        return self.model.tree

    @property
    def clades(self) -> Clades:
        if self.model.clades is None:
            raise InputError(
                f"{self.dataset.name} holds a result of format 1, which has no clades; "
                "give it to `cellarbor run` or ca.tl.hdd again"
            )
        return self.model.clades

    @cached_property
    def tips(self) -> np.ndarray:
        """Each cell's narrowest clade, by position; −1 if it was excluded or dropped.

        A mapped cell may have stopped at a clade that has parts.
        """
        if self.leaves.max(initial=-1) >= len(self.clades.of_leaf):
            raise InputError(
                f"some cells of {self.dataset.name} are on leaves that its tree lacks, as when "
                "cells of an edited tree are joined with those of another version"
            )
        tips = np.append(self.clades.of_leaf, -1).astype(np.int32)[self.leaves]
        if self.queries and (stopped := self._written_clades()) is not None:
            is_above = (stopped >= 0) & (stopped <= tips) & (tips < self.clades.end[stopped])
            was_placed = self.is_mapped
            if self.has(fields.NOVELTY):  # also a cell that equals one of the run's
                novelty = self.dataset.column(fields.NOVELTY.name(self.key))
                was_placed |= novelty.notna().to_numpy()
            tips = np.where(was_placed & is_above, stopped, tips)
        if n_changed := self.n_changed_by_hand(tips):
            logger.warning(
                'obs["%s"] no longer agrees with the tree for %d cells, and is ignored. To change '
                "clades, use ca.tl.merge_clades, split_clade, move_clade, rename_clades and "
                "drop_clades, or `cellarbor edit`",
                *(fields.CLADE.name(self.key), n_changed),
            )
        return tips

    def _written_clades(self) -> np.ndarray | None:
        """What the column says: −1 for a missing value, and −2 for one that is no clade's ID."""
        if not self.has(fields.CLADE):
            return None
        ids = pd.Categorical(self.dataset.column(fields.CLADE.name(self.key)))
        found = self.clades.index.get_indexer(ids.categories)
        of_code = np.append(np.where(found < 0, -2, found), -1)
        return of_code.astype(code_type(len(self.clades)))[ids.codes]

    def n_changed_by_hand(self, tips: np.ndarray) -> int:
        written = self._written_clades()
        return 0 if written is None else int(np.count_nonzero(written != tips))

    @cached_property
    def listed_names(self) -> np.ndarray:
        """As the table of clades shows them; empty text for a clade that has none."""
        from cellarbor._model.quality import poor_clades  # late, as it reads a Result

        if self.has(fields.NAMES):
            names = self.stored(fields.NAMES).set_index("clade")["name"].astype(object)
        else:
            names = poor_clades(self)["name"]
            if self.has(fields.MARKERS):
                names = names.combine_first(top_genes(self, "rest"))
        return names.reindex(self.clades.index).fillna("").to_numpy(object)

    def find(self, clade: str) -> int | None:
        """The position of the clade with this ID, accession or name. The user's names go first."""
        clades = self.clades
        if not isinstance(clade, str):
            raise InputError(f"a clade is given by its ID, accession or name, not by {clade!r}")
        if clade in clades.index:
            return int(clades.index.get_loc(clade))
        for names in clades.accession, clades.text("name"):
            if (found := one_named(clade, names, clades.ids)) is not None:
                return found
        return one_named(clade, self.listed_names, clades.ids)

    def position(self, clade: str) -> int:
        if (found := self.find(clade)) is None:
            some = ", ".join(sorted(self.clades.ids, key=len)[:7])
            raise InputError(
                f"there is no clade {clade!r}; the first of the {len(self.clades):,} are {some}, "
                "and ca.get.clades lists all, with their accessions and names"
            )
        return found

    def cells_of(self, clade: str) -> np.ndarray:
        """A mask of a clade's cells, with those of all its parts."""
        return self.clades.holds(self.position(clade), self.tips)

    @cached_property
    def states(self) -> StoredStates:
        return self._states_among(self.nodes, self.queries)

    def states_beside(self, other: "Result") -> StoredStates:
        """Numbered so that they can be compared with `other.states_beside(self)`."""
        if other.model.run != self.model.run:
            raise InputError(
                f"{self.dataset.name} and {other.dataset.name} are on different trees; "
                "map one onto the other first"
            )
        queries = dict(sorted((other.queries | self.queries).items()))
        return self._states_among(self._nodes_among(queries), queries)

    def _states_among(self, nodes: np.ndarray, queries: Queries) -> StoredStates:
        diffusion = self.model.diffusion

        def by_cell(name: str, in_format_1: Field) -> CellRows:
            if getattr(diffusion, name) is None:
                return CellRows(self.matrix(in_format_1), np.arange(len(nodes)))
            pieces = [getattr(part, name) for part in (diffusion, *queries.values())]
            return CellRows(_below_one_another(pieces), nodes)

        has_fine = diffusion.n_fine_scales > 0
        fine = by_cell("neighborhood", fields.CELL_NEIGHBORHOOD) if has_fine else None
        n_nodes = fine.by_node.shape[0] if fine and queries else None
        return StoredStates(nodes, by_cell("step", fields.CELL_STEP), fine, n_nodes)


def top_genes(result: Result, against: str) -> pd.Series:
    """Each clade's first markers, as one text."""
    markers = result.stored(fields.MARKERS)
    markers = markers[markers["against"] == against].astype({"clade": object, "gene": object})
    top = markers.groupby("clade").head(GENES_IN_A_NAME)
    return top.groupby("clade")["gene"].agg(" ".join).reindex(result.clades.index)
