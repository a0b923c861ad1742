"""Applying edits to a draft, one by one, with every refusal of a bad one."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._analyses.editing import splitting
from cellarbor._analyses.editing.cells import Cells
from cellarbor._analyses.editing.draft import Draft, Identity, Node, common_node
from cellarbor._analyses.editing.edits import Drop, Edit, Graft, Merge, Move, Rename, Split
from cellarbor._analyses.editing.sources import Branch, Sources
from cellarbor._errors import InputError
from cellarbor._model.clades import ID, new_accession, one_named
from cellarbor._model.result import Result
from cellarbor._model.selection import FEWEST_CELLS
from cellarbor._numerics.counting import sizes_of
from cellarbor._numerics.taxonomy.thresholds import GRAFT_COVERS

logger = logging.getLogger("cellarbor")

MERGED, SPLIT, GRAFTED, MOVED = (
    f"{how} by user" for how in ("merged", "split", "grafted", "moved")
)


def _accessions(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(node.identity.accession for node in nodes)


def _broadest(nodes: Sequence[Node]) -> list[Node]:
    """The fewest clades that hold the same cells, the largest first."""
    chosen = set(nodes)
    for node in nodes:
        while node.above and node.sister in chosen:
            chosen.add(node := node.above)
    found = [node for node in chosen if not node.above or chosen.isdisjoint(node.above.line())]
    return sorted(found, key=lambda node: (-node.size, node.identity.accession))


class Editor:
    def __init__(
        self, result: Result, earlier: Sequence[Edit], colours: np.ndarray, sources: Sources
    ) -> None:
        self.result, self.sources = result, sources
        self.draft, self.cells = Draft(result.tree, result.clades, colours), Cells(result)
        self.edits = list(earlier)
        """With accessions for the clades, so that they can be made again."""
        self.branches: dict[int, Branch] = {}
        self.columns: dict[str, pd.Categorical] = {}
        """That split a clade."""
        self.is_reshaped, self._n_earlier = False, len(earlier)
        self._divided: set[str] = set()

    @property
    def number(self) -> int:
        """Of the edit that is being made."""
        return len(self.edits) + 1

    def apply(self, edit: Edit) -> None:
        actions: dict[type, Callable[[Any], dict[str, Any]]] = {
            **{Merge: self._merge, Split: self._split, Graft: self._graft},
            **{Move: self._move, Rename: self._rename, Drop: self._drop},
        }
        if not isinstance(edit, Rename):
            if self.result.queries:
                raise InputError(
                    f"{self.result.dataset.name} holds mapped cells; edit the output that they "
                    "were mapped onto, and map them again"
                )
            self.draft.begin()
        self.edits.append(edit.model_copy(update=actions[type(edit)](edit)))

    def find(self, clade: str) -> Node:
        """An ID is read in the tree that the edits began with, where the user saw it.

        Below a clade that has since been given new parts, its digits lead into those.
        """
        nodes, digits = self.draft.clades, ""
        if ID.fullmatch(clade):
            above = (clade[:n] for n in range(1, len(clade)))
            known = next((c for c in above if c in self._divided), clade)
            source, digits = self.result.position(known), clade.removeprefix(known)
        else:
            accessions = np.array(_accessions(nodes), object)
            for names in accessions, np.array([node.identity.name for node in nodes], object):
                if (at := one_named(clade, names, accessions)) is not None:
                    return nodes[at]
            source = self.result.position(clade)
        node = next((node for node in nodes if node.identity.source == source), None)
        if node is None:
            raise InputError(f"{clade!r} is no clade any more, after the edits before this one")
        for digit in digits:
            if node.is_tip:
                raise InputError(f"there is no clade {clade!r} among the new parts")
            node = node.parts[int(digit) - 1]
        return node

    def _settle(self, named: dict[str, Node], has_dropped: bool = False) -> None:
        """`named` are the clades whose names the user would expect to stay."""
        self.cells.test(self.draft.settle(self.number, has_dropped))
        self.is_reshaped = True
        for name in sorted(named.keys() - {node.identity.name for node in self.draft.clades}):
            logger.warning("no clade has the cells of %r any more, so that name is gone", name)

    def _named(self, but_within: Sequence[Node] = ()) -> dict[str, Node]:
        spared = {inner for node in but_within for inner in node.walk(clades_only=True)}
        nodes = (node for node in self.draft.clades if node not in spared)
        return {node.identity.name: node for node in nodes if node.identity.name}

    def _merge(self, edit: Merge) -> dict[str, Any]:
        given = [self.find(clade) for clade in edit.merge]
        accessions, (merged, *others) = _accessions(given), _broadest(given)
        if merged.is_tip and not others:
            raise InputError("a merge takes two clades or more, or one that has parts")
        named = self._named([merged, *others] if edit.name else [])
        members = sorted(_accessions([merged, *others]))
        for node in others:
            merged = self.draft.move(node, merged)
        merged.is_tip = True
        merged.identity = Identity(new_accession(self.number, "merge", members))
        self._settle(named)
        texts = edit.model_dump(include={"name", "term"}, exclude_none=True)
        merged.identity = replace(merged.identity, edit=MERGED, **texts)
        return {"merge": accessions}

    def _divide(self, node: Node, parts: splitting.Parts, how: str) -> None:
        named = self._named()
        if not node.is_tip:
            logger.info("the new parts of %s replace those that it had", node.identity.accession)
        if node.identity.source >= 0:
            self._divided.add(self.result.clades.ids[node.identity.source])
        made = splitting.divide(self.draft, self.cells, node, parts, self.number)
        self._settle(named)
        splitting.name_parts(made, parts, how)

    def _split(self, edit: Split) -> dict[str, Any]:
        node = self.find(edit.split)
        if edit.by is not None:
            labels = self.columns[edit.by] = self.sources.column(edit.by)
            parts = splitting.by_column(self.cells, node, edit.by, labels)
        elif node.is_tip:
            parts = splitting.by_proposal(self.cells, node)
        else:
            raise InputError(f"{edit.split!r} has parts already; split one of those, or give `by`")
        self._divide(node, parts, SPLIT)
        return {"split": node.identity.accession}

    def _graft(self, edit: Graft) -> dict[str, Any]:
        branch = self.branches[self.number] = self.sources.branch(
            edit, self.number - self._n_earlier
        )
        is_in_branch = branch.ids.codes >= 0
        if edit.at is None:
            leaves = set(np.flatnonzero(sizes_of(self.cells.leaf[is_in_branch])).tolist())
            tips = [n for n in self.draft.clades if n.is_tip and not leaves.isdisjoint(n.leaves)]
            if not tips:
                raise InputError("that run has none of the cells of this tree")
            node = common_node(tips)
        else:
            node = self.find(edit.at)
        own = self.cells.of(node)
        if is_in_branch[own].sum() < GRAFT_COVERS * len(own):
            raise InputError(
                f"that run has {is_in_branch[own].sum():,} of the {len(own):,} cells of "
                f"{edit.at or 'the narrowest clade that holds them all'}, and a graft needs "
                f"{GRAFT_COVERS:.0%}; run it --within one clade, merging first if need be"
            )
        self._divide(node, splitting.by_branch(own, branch.ids[own], branch.table), GRAFTED)
        return {"at": node.identity.accession}

    def _move(self, edit: Move) -> dict[str, Any]:
        node, beside = self.find(edit.move), self.find(edit.to)
        if node in beside.line():
            raise InputError(f"{edit.move!r} cannot be moved beside itself or one of its parts")
        if beside is node.above or beside is node.sister:
            raise InputError(f"{edit.move!r} is there already; `to` names its new sister")
        found = dict(zip(("move", "to"), _accessions([node, beside]), strict=True))
        named = self._named()
        self.draft.move(node, beside)
        self._settle(named)
        node.identity = replace(node.identity, edit=MOVED)
        return found

    def _rename(self, edit: Rename) -> dict[str, Any]:
        nodes = [self.find(clade) for clade in edit.rename]
        if len(set(nodes)) < len(nodes):
            raise InputError("one clade is listed twice, in two ways")
        namings = dict(zip(_accessions(nodes), edit.rename.values(), strict=True))
        for node, naming in zip(nodes, namings.values(), strict=True):
            node.identity = replace(node.identity, **naming.model_dump(exclude_none=True))
        accessions = pd.Index(_accessions(self.draft.clades))
        if accessions.has_duplicates:
            raise InputError(
                f"another clade has the accession {accessions[accessions.duplicated()][0]}"
            )
        return {"rename": namings}

    def _drop(self, edit: Drop) -> dict[str, Any]:
        given = [self.find(clade) for clade in edit.drop]
        nodes, root = _broadest(given), self.draft.root
        n_leaves = len(root.leaves) - sum(len(node.leaves) for node in nodes)
        if root.size - sum(node.size for node in nodes) < FEWEST_CELLS or n_leaves < 2:
            raise InputError("too few cells would be left for a tree")
        accessions, named = _accessions(given), self._named(nodes)
        for node in nodes:
            self.draft.detach(node)
        self._settle(named, has_dropped=True)
        return {"drop": accessions}
