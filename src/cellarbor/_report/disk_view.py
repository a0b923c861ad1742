"""The disk as it is drawn: which cells, in which order, and with any clade in the middle."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cellarbor._io.matrix import take
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._numerics.counting import sample_of, sizes_of, thinned
from cellarbor._numerics.disk import tsne
from cellarbor._numerics.disk.fan import HUB, Patches, fan_out, from_polar, pairs_of_sisters
from cellarbor._report.shown_tree import ShownTree

_SURE_OF_A_GROUP = 2
_MOST_CELLS_RANKED = 500_000
_DRAWN_OF_A_GROUP = 32
_RARE_SHARE = 0.01
_POINTS_OF_AN_ARC = 24


def _turns(groups: np.ndarray) -> np.ndarray:
    """How many of its group come before each cell."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    turns = np.empty(len(groups), np.int64)
    turns[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return turns


def _candidates(
    tips: np.ndarray, codes: list[np.ndarray], most: int, listed: np.ndarray | None
) -> np.ndarray:
    """All placed cells or, of many, a few times as many of each kind as will be chosen."""
    sizes, rng, is_placed = np.maximum(sizes_of(tips), 1), np.random.default_rng(1), tips >= 0
    if np.count_nonzero(is_placed) <= _MOST_CELLS_RANKED:
        return np.flatnonzero(is_placed)
    wanted = 2 * most * np.sqrt(sizes) / np.sqrt(sizes).sum() + _DRAWN_OF_A_GROUP
    is_drawn = thinned(tips, wanted / sizes, rng)
    for groups in (np.where(is_placed, by_cell, -1) for by_cell in codes):
        is_drawn |= thinned(groups, _DRAWN_OF_A_GROUP / np.maximum(sizes_of(groups), 1), rng)
    if listed is not None:
        is_drawn[sample_of(listed & is_placed, most, rng)] = True
    return np.flatnonzero(is_drawn)


def cells_to_draw(
    tips: np.ndarray, codes: Iterable[np.ndarray], most: int, listed: np.ndarray | None = None
) -> np.ndarray:
    """Positions, the most needed first: a few of every group, then of each clade by its wedge."""
    codes = list(codes)
    cells = np.random.default_rng(0).permutation(_candidates(tips, codes, most, listed))
    own = tips[cells]
    wait = (_turns(own) + 0.5) / np.sqrt(sizes_of(tips))[own]
    for groups in (own, *(by_cell[cells].astype(np.int32) + 1 for by_cell in codes)):
        turns = _turns(groups)
        wait = np.where(turns < _SURE_OF_A_GROUP, np.minimum(wait, turns - _SURE_OF_A_GROUP), wait)
    order = np.argsort(wait, kind="stable")
    if listed is not None:  # kept, but last, so that they do not crowd the usual view
        order = np.append(order[:most], order[most:][listed[cells[order[most:]]]][: most // 4])
        return cells[order]
    return cells[order[:most]]


def drawing_order(codes: np.ndarray) -> np.ndarray:
    """Shuffled, so that no group covers another; but unlabelled cells first, and rare ones last."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    is_rare = np.bincount(codes + 1)[codes + 1] < _RARE_SHARE * len(codes)
    return shuffled[np.argsort(np.where(codes < 0, 0, 1 + is_rare)[shuffled], kind="stable")]


def _flattened(tips: np.ndarray, points: np.ndarray) -> np.ndarray:
    rng, present = np.random.default_rng(0), np.unique(tips)
    counts = tsne.anchor_counts(np.bincount(tips))
    own = [tsne.anchors_of(rng.permutation(points[tips == t]), counts[t]) for t in present]
    clade, flat = np.repeat(present, [len(a) for a in own]), np.concatenate(tsne.flatten(own))
    places = tsne.Anchors(clade, np.concatenate(own), flat).follow(tips, points)
    return tsne.rounded(tips, places, tsne.moments(tips, places, len(counts)))


def local_places(shown: ShownTree, cells: np.ndarray) -> np.ndarray:
    """Each cell's place within its patch. Format 1 and unknown groups get theirs here."""
    result, tips = shown.result, shown.tips[cells]
    places, is_new = np.zeros((len(cells), 2)), np.ones(len(cells), bool)
    if result.has(fields.DISK):
        stored, clades = take(result.matrix(fields.DISK), cells), result.clades
        places = fan_out(clades.parent, clades.n_cells).local(result.tips[cells], stored)
        is_new = shown.is_unknown[tips]
    if is_new.any():
        space = (
            fields.INTEGRATED if result.queries and result.has(fields.INTEGRATED) else fields.BALL
        )
        points = take(result.matrix(space), cells[is_new]).astype(np.float32)
        places[is_new] = _flattened(tips[is_new], points)
    return places


@dataclass(frozen=True)
class View:
    """One clade and all that it holds, fanned out over the whole disk."""

    positions: range
    parent: np.ndarray
    """Counted from that clade, as are the patches."""
    patches: Patches

    @classmethod
    def of(cls, clades: Clades, first: int) -> "View":
        held = slice(first, int(clades.end[first]))
        parent = np.append(-1, clades.parent[held][1:] - first)
        return cls(range(held.start, held.stop), parent, fan_out(parent, clades.n_cells[held]))

    def holds(self, tips: np.ndarray) -> np.ndarray:
        return (tips >= self.positions.start) & (tips < self.positions.stop)

    def place(self, tips: np.ndarray, local: np.ndarray) -> np.ndarray:
        return self.patches.place(tips - self.positions.start, local)

    def branches(self) -> dict[int, np.ndarray]:
        """For each clade with a wedge of its own, the line from its parent."""
        angles, radii = self.patches.angles, self.patches.radii
        pairs = [p for p in pairs_of_sisters(self.parent) if angles[p[0], 1] < angles[p[1], 0]]
        angle, level = angles.mean(axis=1), np.zeros(len(self.parent))
        for pair in pairs[::-1]:
            above = self.parent[pair[0]]
            angle[above], level[above] = angle[pair].mean(), level[pair].max() + 1
        radius = np.where(level > 0, HUB * (1 - level / max(level[0], 1)), radii[:, 0])
        lines = {}
        for clade in np.ravel(pairs).astype(int):
            above = self.parent[clade]
            turn = np.linspace(angle[above], angle[clade], _POINTS_OF_AN_ARC)
            end = from_polar(angle[clade], radius[clade])
            lines[self.positions[clade]] = np.vstack([from_polar(turn, radius[above]), end])
        return lines
