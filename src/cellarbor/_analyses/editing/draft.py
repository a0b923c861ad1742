"""The tree over the leaves while it is edited, and which clade keeps its identity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cellarbor._model.clades import NOT_TESTED, ROOT, USER, Clades, new_accession
from cellarbor._model.tree import Tree
from cellarbor._numerics.taxonomy.thresholds import SAME_POPULATION

_ABOVE_THE_ROOT = 1.2


@dataclass(frozen=True)
class Identity:
    accession: str
    name: str = ""
    term: str = ""
    colour: str = ""
    edit: str = ""
    stability: float = np.nan
    source: int = -1
    """The clade's position in the tree that the draft began with."""


@dataclass(frozen=True)
class Verdict:
    """On a clade's own split."""

    split: str = NOT_TESTED
    split_support: float = np.nan
    split_effect: float = np.nan
    split_by: str = ""


@dataclass(eq=False)
class Node:
    """A leaf, or a node of the linkage. It is a clade unless it lies below a narrowest one."""

    size: int
    key: int
    """A sum over the leaves, so that two nodes of the same cells have the same."""
    height: float = 0.0
    leaf: int = -1
    parts: list["Node"] = field(default_factory=list, repr=False)
    above: Any = field(default=None, repr=False)
    is_tip: bool = False
    identity: Any = None
    verdict: Any = None

    def walk(self, clades_only: bool = False) -> Iterator["Node"]:
        """In preorder."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            if not (clades_only and node.is_tip):
                pending += node.parts[::-1]

    def line(self) -> Iterator["Node"]:
        """Itself, and each node above it."""
        node = self
        while node:
            yield node
            node = node.above

    @property
    def leaves(self) -> list[int]:
        return [node.leaf for node in self.walk() if not node.parts]

    @property
    def sister(self) -> "Node":
        return next(part for part in self.above.parts if part is not self)

    @property
    def stem(self) -> float:
        """The height that it may not pass."""
        return self.above.height if self.above else _ABOVE_THE_ROOT * self.height or 1.0


def joined(first: Node, second: Node, height: float) -> Node:
    """A part that is higher than the join is scaled to fit, as in a run."""
    node = Node(first.size + second.size, first.key + second.key, height, parts=[first, second])
    for part in node.parts:
        part.above = node
        if part.height > height:
            scale = height / part.height
            for inner in part.walk():
                inner.height = min(inner.height * scale, height)
    return node


def common_node(nodes: Sequence[Node]) -> Node:
    shared = set.intersection(*(set(node.line()) for node in nodes))
    return next(node for node in nodes[0].line() if node in shared)


@dataclass(frozen=True)
class _Before:
    """A clade as it was before the latest edit."""

    node: Node
    identity: Identity
    verdict: Verdict
    key: int
    size: int
    sides: tuple[tuple[int, int], ...]


def _sides(node: Node) -> tuple[tuple[int, int], ...]:
    return () if node.is_tip else tuple(sorted((part.size, part.key) for part in node.parts))


def _is_same(size: int, other: int) -> bool:
    """In one edit a clade only gains or only loses, so this ratio is the Jaccard index."""
    return min(size, other) >= SAME_POPULATION * max(size, other)


class Draft:
    def __init__(self, tree: Tree, clades: Clades, colours: np.ndarray) -> None:
        self._rng = np.random.default_rng(0)
        nodes = [Node(int(n), self.new_key(), leaf=at) for at, n in enumerate(clades.leaf_sizes)]
        for first, second, height, _ in tree.linkage:
            nodes.append(joined(nodes[int(first)], nodes[int(second)], height))
        self.root = nodes[-1]
        self.origin = list(range(tree.n_leaves))
        """For each leaf, the one that it was cut from, of those that the draft began with."""
        texts = [
            clades.accession,
            *map(clades.text, ("name", "term")),
            colours,
            clades.text("edit"),
        ]
        stability = np.full(len(clades), np.nan) if clades.stability is None else clades.stability
        splits = [clades.split, clades.split_support, clades.split_effect, clades.text("split_by")]
        for at, node in enumerate(nodes[number] for number in clades.node):
            node.is_tip = bool(clades.is_tip[at])
            node.identity = replace(
                Identity(*(values[at] for values in (*texts, stability))), source=at
            )
            node.verdict = Verdict(*(values[at] for values in splits))
        self._before: list[_Before] = []

    def new_key(self) -> int:
        return int(self._rng.integers(2**62))

    @property
    def clades(self) -> list[Node]:
        return list(self.root.walk(clades_only=True))

    def put(self, node: Node, place: Node, above: Node | None) -> None:
        """Put a node where `place` was below `above`."""
        node.above = above
        if above is None:
            self.root = node
        else:
            above.parts[above.parts.index(place)] = node

    def detach(self, node: Node) -> None:
        """Its sister takes their parent's place."""
        self.put(node.sister, node.above, node.above.above)
        node.above = None

    def move(self, node: Node, beside: Node) -> Node:
        """Gives their new parent: as high as they met before, if there is room for that."""
        met = common_node([node, beside]).height
        self.detach(node)
        above, stem = beside.above, beside.stem
        height = met if beside.height <= met < stem else (beside.height + stem) / 2
        self.put(parent := joined(beside, node, height), beside, above)
        return parent

    def begin(self) -> None:
        """Before an edit that changes the tree."""
        self._before = [
            _Before(n, n.identity, n.verdict, n.key, n.size, _sides(n)) for n in self.clades
        ]

    def settle(self, number: int, has_dropped: bool) -> list[Node]:
        """After edit `number`: sizes, order and identities. Gives the splits that need a test."""
        for node in reversed(list(self.root.walk())):
            if node.parts:
                node.size, node.key = (
                    sum(getattr(p, a) for p in node.parts) for a in ("size", "key")
                )
                node.parts.sort(key=lambda part: -part.size)
        clades, untested = self.clades, []
        same_cells = {before.key: before for before in self._before}
        keys = {node.key for node in clades}
        same_node = {before.node: before for before in self._before}
        for node in reversed(clades):
            before = same_cells.get(node.key) or same_node.get(node)
            if before and before.key == node.key:
                node.identity = before.identity
            elif before and before.key not in keys:
                if not _is_same(node.size, before.size):
                    node.identity = replace(before.identity, accession=_minted(node, number))
            elif before or not node.identity:
                node.identity = Identity(_minted(node, number))
            if node.verdict and not before:  # a graft has brought it
                continue
            if before and _keeps_its_verdict(node, before, has_dropped):
                node.verdict = before.verdict
            elif node.is_tip:
                node.verdict = Verdict()
            elif node in same_node or not node.verdict:
                by = same_node[node].verdict.split_by if node in same_node else USER
                node.verdict = Verdict(split_by=by)
            if not node.is_tip and node.verdict.split == NOT_TESTED:
                untested.append(node)
        for node in self.root, *(part for split in untested for part in split.parts):
            node.identity = replace(node.identity, stability=np.nan)
        return untested

    def finished(self) -> tuple[Tree, Clades, np.ndarray]:
        """With the draft's number of each leaf that is left."""
        nodes = list(self.root.walk())[::-1]
        leaves = sorted((node for node in nodes if not node.parts), key=lambda node: node.leaf)
        inner = sorted((node for node in nodes if node.parts), key=lambda node: node.height)
        number = {node: at for at, node in enumerate(leaves + inner)}
        counts, rows = dict.fromkeys(leaves, 1), []
        for node in inner:
            counts[node] = sum(counts[part] for part in node.parts)
            rows.append([*(number[part] for part in node.parts), node.height, counts[node]])
        clades, ids, of_leaf = self.clades, {self.root: ROOT}, np.empty(len(leaves), np.int32)
        for at, node in enumerate(clades):
            if node.is_tip:
                of_leaf[[number[own] for own in node.walk() if not own.parts]] = at
            else:
                ids |= {part: f"{ids[node]}{digit}" for digit, part in enumerate(node.parts, 1)}
        records = [vars(node.identity) | vars(node.verdict) for node in clades]
        columns: dict[str, Any] = {
            name: np.array(
                [own[name] for own in records], object if isinstance(one, str) else float
            )
            for name, one in records[0].items()
            if name != "source"
        }
        found = Clades(
            ids=np.array([ids[node] for node in clades], object),
            node=np.array([number[node] for node in clades]),
            of_leaf=of_leaf,
            leaf_sizes=np.array([leaf.size for leaf in leaves]),
            **columns,
        )
        return Tree(np.array(rows, float)), found, np.array([leaf.leaf for leaf in leaves])


def _minted(node: Node, number: int) -> str:
    return new_accession(number, sorted(part.identity.accession for part in node.parts))


def _keeps_its_verdict(node: Node, before: _Before, has_dropped: bool) -> bool:
    sides = _sides(node)
    if has_dropped and before.node is node:
        return all(_is_same(a[0], b[0]) for a, b in zip(sides, before.sides, strict=True))
    return sides == before.sides
