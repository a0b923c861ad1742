"""The disk of a changed tree. A clade that has kept its cells keeps its own layout."""

from collections.abc import Iterator

import numpy as np

from cellarbor._analyses.editing.cells import coordinates_of, points_at
from cellarbor._io.blocks import row_blocks
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.metric import searchable
from cellarbor._model.result import Result
from cellarbor._numerics.counting import (
    by_code,
    cross_counts,
    recoded,
    sizes_of,
)
from cellarbor._numerics.disk import tsne
from cellarbor._numerics.disk.fan import fan_out


def _is_unchanged(before: np.ndarray, tips: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """By clade: whether it is a narrowest one whose cells were one before."""
    shared, found = cross_counts(before, tips, shape).tocoo(), np.zeros(shape[1], bool)
    is_whole = (shared.data == sizes_of(before)[shared.row]) & (
        shared.data == sizes_of(tips)[shared.col]
    )
    found[shared.col[is_whole]] = True
    return found


def _anchors(result: Result, tips: np.ndarray, rng: np.random.Generator) -> tsne.Anchors:
    order, starts = by_code(tips)
    counts, present = tsne.anchor_counts(sizes := np.diff(starts)), np.flatnonzero(sizes)
    wanted = np.minimum(tsne.SAMPLED_FOR_AN_ANCHOR * counts, sizes)[present]
    by_clade = np.split(order, starts[present[1:]])
    drawn = [rng.choice(own, n, replace=False) for own, n in zip(by_clade, wanted, strict=True)]
    points = _points(result, np.concatenate(drawn))
    samples = zip(np.split(points, np.cumsum(wanted)[:-1]), counts[present], strict=True)
    own = [tsne.anchors_of(sample, count) for sample, count in samples]
    clade, flat = np.repeat(present, list(map(len, own))), np.concatenate(tsne.flatten(own))
    return tsne.Anchors(clade, np.concatenate(own), flat)


def _points(result: Result, cells: np.ndarray) -> np.ndarray:
    return searchable(points_at(coordinates_of(result), cells), str(result.model.health.metric))


def _laid_out(result: Result, tips: np.ndarray, n_clades: int) -> np.ndarray:
    """The places of cells within their clades, as a run finds them; NaN where the tip is −1."""
    rng, summed = np.random.default_rng(result.model.params.seed), np.zeros((n_clades, 5))
    anchors = _anchors(result, tips, rng) if (tips >= 0).any() else None
    places = np.full((len(tips), 2), np.nan, np.float32)

    def blocks() -> Iterator[np.ndarray]:
        return filter(len, (np.flatnonzero(tips[r] >= 0) + r.start for r in row_blocks(len(tips))))

    for cells in blocks():
        assert anchors
        jitter = rng.normal(0, tsne.JITTER, (len(cells), 2))
        places[cells] = anchors.follow(tips[cells], _points(result, cells)) + jitter
        summed += tsne.moments(tips[cells], places[cells], n_clades)
    for cells in blocks():
        places[cells] = tsne.rounded(tips[cells], places[cells], summed)
    return places


def disk_after(result: Result, clades: Clades, tips: np.ndarray) -> np.ndarray:
    before, stored = result.tips, result.matrix(fields.DISK)
    is_kept = _is_unchanged(before, tips, (len(result.clades), len(clades)))
    changed = recoded(tips, np.where(is_kept, -1, np.arange(len(clades))))
    disk = _laid_out(result, changed, len(clades))
    old, new = (fan_out(own.parent, own.n_cells) for own in (result.clades, clades))
    for rows in row_blocks(len(tips)):
        block, placed = disk[rows], tips[rows] >= 0
        kept = placed & (changed[rows] < 0)
        block[kept] = old.local(before[rows][kept], stored.read(rows)[kept])
        block[placed] = new.place(tips[rows][placed], block[placed])
    return disk
