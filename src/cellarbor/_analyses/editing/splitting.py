"""Giving a clade new parts: by the best proposal, by a column, or from a run on its cells."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from cellarbor._analyses.editing.cells import Cells
from cellarbor._analyses.editing.draft import Draft, Identity, Node, Verdict, joined
from cellarbor._analyses.editing.edits import is_fit_name
from cellarbor._errors import InputError
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._model.clades import ROOT, USER, new_accession
from cellarbor._model.config import MOST_CLADES
from cellarbor._numerics.clustering.average_linkage import average_linkage
from cellarbor._numerics.counting import (
    by_code,
    code_type,
    combinations,
    cross_counts,
    recoded,
    sizes_of,
)
from cellarbor._numerics.kmeans import group_means, indicator
from cellarbor._numerics.taxonomy.forced_splits import Plane, best_proposal
from cellarbor._numerics.taxonomy.thresholds import CELLS_FOR_A_PROPOSAL, SAME_POPULATION

logger = logging.getLogger("cellarbor")

MOST_LEAVES = 16_384
"""Scores hold the distances between all pairs of leaves."""
_CELLS_FOR_A_MEAN = 200
_CELLS_FOR_A_STEP = 64


@dataclass(frozen=True)
class Parts:
    cells: np.ndarray
    of_cell: np.ndarray
    """From 0, and every part has a cell."""
    linkage: np.ndarray
    """Over the parts. Only the ratios of its heights count."""
    names: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By node of that linkage: its name, and from a run also its term and its stability."""
    verdicts: dict[int, Verdict] = field(default_factory=dict)


def _first_of_each(groups: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of up to `most` random members of each group."""
    order, starts = by_code(groups, rng=rng)
    return np.concatenate([own[:most] for own in np.split(order, starts[1:-1])])


def _numbered(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, −1 among them, and each cell's place among those."""
    rank, first = combinations([codes])
    return codes[first], rank.astype(code_type(len(first)))


def by_proposal(cells: Cells, node: Node) -> Parts:
    own, leaves = cells.of(node), node.leaves
    place = np.zeros(max(leaves) + 1, int)
    place[leaves] = np.arange(len(leaves))
    ranges: dict[Node, tuple[int, int]] = {}
    for inner in reversed(below := list(node.walk())[1:]):
        if inner.parts:
            ranges[inner] = ranges[inner.parts[0]][0], ranges[inner.parts[1]][1]
        else:
            ranges[inner] = place[inner.leaf], place[inner.leaf] + 1
    branches = np.array([ranges[inner] for inner in below], int).reshape(-1, 2)
    some, found = cells.some(own, CELLS_FOR_A_PROPOSAL), None
    if len(some) > 1:
        found = best_proposal(cells.points(some), place[cells.leaf[some]], branches)
    if found is None:
        raise InputError("it cannot be split, as the data hold no two cells of it that differ")
    if isinstance(found, Plane):
        side = np.concatenate([found(cells.points(own[rows])) for rows in row_blocks(len(own))])
    else:
        side = np.isin(cells.leaf[own], leaves[slice(*branches[found])])
    return Parts(own, side.astype(np.int8), np.array([[0, 1, 1.0]]))


def by_column(cells: Cells, node: Node, column: str, labels: pd.Categorical) -> Parts:
    """A part for each value, linked by the distances of their means."""
    own = cells.of(node)
    codes, part = _numbered(labels.codes[own])
    if len(codes) < 2:
        raise InputError(f"{column!r} cannot split it, as its cells do not differ in that column")
    if len(codes) > MOST_CLADES or len(codes) > max(len(own) / 2, 2):
        raise InputError(
            f"its {len(own):,} cells have {len(codes):,} values of {column!r}; name a column of "
            "groups, and not a measurement"
        )
    if codes[0] < 0:
        logger.warning(
            "%d cells have no %r, and form a part of their own", (part == 0).sum(), column
        )
    some = _first_of_each(part, _CELLS_FOR_A_MEAN, cells.rng())
    means = group_means(cells.points(own[some]), part[some], len(codes))
    linkage = average_linkage(cdist(means, means), sizes_of(part))
    names = {}
    for number in np.flatnonzero(codes >= 0):
        value = labels.categories[codes[number]]
        says_little = value.lstrip("-").isdecimal() or value in ("True", "False")
        name = value if is_fit_name(value) and not says_little else f"{column} {value}"
        names[int(number)] = {"name": name if is_fit_name(name) else ""}
    return Parts(own, part, linkage, names)


def by_branch(own: np.ndarray, ids: pd.Categorical, table: pd.DataFrame) -> Parts:
    """`ids` are the clades of these cells in another run, whose clades `table` lists."""
    codes, part = _numbered(ids.codes)
    node = {ids.categories[code]: number for number, code in enumerate(codes) if code >= 0}
    rows: list[list[float]] = []
    names, verdicts = {}, {}
    for clade in table.iloc[::-1].itertuples():
        parts = [node[child] for digit in "12" if (child := clade.clade + digit) in node]
        if len(parts) == 1:  # its other part has no cell here
            node[clade.clade] = parts[0]
            continue
        if parts:
            node[clade.clade] = len(codes) + len(rows)
            rows.append([*parts, clade.height])
        if clade.clade in node:
            names[node[clade.clade]] = {
                "name": clade.name,
                "term": clade.term,
                "stability": clade.stability,
            }
            verdicts[node[clade.clade]] = Verdict(
                clade.split, clade.split_support, clade.split_effect, USER * bool(parts)
            )
    if not rows:
        raise InputError("that run found one clade in these cells, so there is nothing to graft")
    if codes[0] < 0:
        logger.warning(
            "%d cells are not in that run, and form a part of their own", (part == 0).sum()
        )
        rows.append([node[ROOT], 0, rows[-1][2]])
    return Parts(own, part, np.array(rows), names, verdicts)


def _cut_leaves(
    draft: Draft, cells: Cells, node: Node, parts: Parts
) -> dict[Node, dict[int, Node]]:
    """For each leaf, its piece in each part. The largest keeps its number and its absent cells."""
    leaves = cells.leaf[parts.cells]
    piece, one = combinations([leaves, parts.of_cell])
    leaf_of, part_of, sizes = leaves[one], parts.of_cell[one], sizes_of(piece)
    n_new = len(one) - len(np.unique(leaf_of))
    if len(draft.root.leaves) + n_new > MOST_LEAVES and n_new:
        raise InputError(
            f"it would cut the tree's leaves into more than {MOST_LEAVES:,}, which is the limit; "
            "split into fewer parts, or parts that lie apart"
        )
    largest, numbers, found = int(sizes_of(parts.of_cell).argmax()), leaf_of.copy(), {}
    for leaf in sorted((n for n in node.walk() if not n.parts), key=lambda n: n.leaf):
        own = np.arange(*np.searchsorted(leaf_of, [leaf.leaf, leaf.leaf + 1]))
        own = own[np.argsort(-sizes[own], kind="stable")]
        first = Node(leaf.size, leaf.key, leaf=leaf.leaf)
        found[leaf] = {int(part_of[own[0]]) if len(own) else largest: first}
        for other in own[1:]:
            numbers[other] = len(draft.origin)
            cut = Node(int(sizes[other]), draft.new_key(), leaf=len(draft.origin))
            first.size, first.key = max(first.size - cut.size, 1), first.key - cut.key
            draft.origin.append(draft.origin[leaf.leaf])
            cells.group_of_leaf.append(cells.group_of_leaf[leaf.leaf])
            found[leaf][int(part_of[other])] = cut
    cells.leaf[parts.cells] = numbers[piece]
    if n_new:
        is_cut = np.isin(leaf_of, leaf_of[numbers != leaf_of])
        _new_steps(cells, parts.cells[is_cut[piece]], len(draft.origin))
    return found


def _new_steps(cells: Cells, changed: np.ndarray, n_leaves: int) -> None:
    """Where the diffusion starts for the leaves of these cells: the mean over some of each."""
    some = changed[_first_of_each(cells.leaf[changed], _CELLS_FOR_A_STEP, cells.rng())]
    leaves, row, counts = np.unique(cells.leaf[some], return_inverse=True, return_counts=True)
    sums = indicator(row, len(leaves)).T @ sp.csr_matrix(cells.result.states.step.read(some))
    first = sum(steps.shape[0] for steps in cells.steps)
    cells.step_of_leaf += [-1] * (n_leaves - len(cells.step_of_leaf))
    for number, leaf in enumerate(leaves, start=first):
        cells.step_of_leaf[leaf] = number
    cells.steps.append(sp.csr_matrix(sp.diags(1 / counts) @ sums, dtype=np.float32))


def _former_tips(cells: Cells, node: Node, parts: Parts) -> dict[int, Identity]:
    """The parts that are the same population as a narrowest clade which they replace."""
    tips = [own for own in node.walk(clades_only=True) if own.is_tip and own is not node]
    if not tips:
        return {}
    tip_of_leaf = np.zeros(len(cells.step_of_leaf), int)
    for number, tip in enumerate(tips):
        tip_of_leaf[tip.leaves] = number
    was = recoded(cells.leaf[parts.cells], tip_of_leaf)
    shared = cross_counts(was, parts.of_cell, (len(tips), len(parts.linkage) + 1)).tocoo()
    either = sizes_of(was)[shared.row] + sizes_of(parts.of_cell)[shared.col] - shared.data
    is_same = shared.data >= SAME_POPULATION * either
    pairs = zip(shared.row[is_same], shared.col[is_same], strict=True)
    return {int(part): tips[number].identity for number, part in pairs}


def divide(draft: Draft, cells: Cells, node: Node, parts: Parts, number: int) -> list[Node]:
    """Put the parts in the place of what the clade held. Gives the nodes of their linkage."""
    n_parts, n_replaced = len(parts.linkage) + 1, sum(n.is_tip for n in node.walk(clades_only=True))
    if sum(n.is_tip for n in draft.clades) - n_replaced + n_parts > MOST_CLADES:
        raise InputError(f"the tree would pass the limit of {MOST_CLADES:,} narrowest clades")
    former, held = _former_tips(cells, node, parts), _cut_leaves(draft, cells, node, parts)
    for inner in reversed(list(node.walk())):
        if inner.parts:  # each part keeps the tree that its leaves had
            first, second = (held.pop(part) for part in inner.parts)
            both = {p: joined(first[p], second[p], inner.height) for p in second if p in first}
            held[inner] = first | second | both
    made = [held[node][part] for part in range(n_parts)]
    order, starts = by_code(parts.of_cell)
    for part, tip in enumerate(made):
        nodes = cells.result.nodes[parts.cells[order[starts[part] : starts[part + 1]]]]
        nodes.sort()
        own = array_key(nodes.astype(np.int64))
        fresh = Identity(new_accession(number, node.identity.accession, part, own))
        tip.is_tip, tip.identity = True, former.get(part, fresh)
    top, highest = node.height or node.stem / 2, parts.linkage[-1, 2]
    for first, second, height in parts.linkage[:, :3]:
        share = min(height / highest, 1) if highest > 0 else 1
        made.append(joined(made[int(first)], made[int(second)], top * share))
    for at, verdict in parts.verdicts.items():
        made[at].verdict = verdict
    draft.put(made[-1], node, node.above)
    return made


def name_parts(made: list[Node], parts: Parts, edit: str) -> None:
    for at, node in enumerate(made[:-1]):
        given = {key: text for key, text in parts.names.get(at, {}).items() if text != ""}
        node.identity = replace(node.identity, edit=edit, **given)
