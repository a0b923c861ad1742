"""The disk of a changed tree. A clade that has kept its cells keeps its own layout."""

import numpy as np

from cellarbor._analyses.editing.cells import coordinates_of, points_at
from cellarbor._io.blocks import row_blocks
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.metric import searchable
from cellarbor._model.result import Result
from cellarbor._numerics.disk import tsne
from cellarbor._numerics.disk.fan import fan_out


def _is_unchanged(before: np.ndarray, tips: np.ndarray, n_clades: int) -> np.ndarray:
    """By clade: whether it is a narrowest one whose cells were one before."""
    former = np.full(n_clades + 1, -1)
    former[tips] = before
    sizes = np.bincount(tips + 1, minlength=n_clades + 1)[1:]
    stayed = np.bincount(tips[before == former[tips]] + 1, minlength=n_clades + 1)[1:]
    former = former[:-1]
    return (former >= 0) & (stayed == sizes) & (np.bincount(before + 1)[former + 1] == sizes)


def _laid_out(result: Result, cells: np.ndarray, tips: np.ndarray, n_clades: int) -> np.ndarray:
    """The places of these cells within their clades, as a run finds them."""
    coordinates, metric = coordinates_of(result), str(result.model.health.metric)
    rng, sizes = np.random.default_rng(result.model.params.seed), np.bincount(tips)
    counts, present = tsne.anchor_counts(sizes), np.flatnonzero(sizes)
    wanted = np.minimum(tsne.SAMPLED_FOR_AN_ANCHOR * counts, sizes)[present]
    by_clade = np.split(cells[np.argsort(tips, kind="stable")], np.cumsum(sizes[present])[:-1])
    drawn = [rng.choice(own, n, replace=False) for own, n in zip(by_clade, wanted, strict=True)]
    points = searchable(points_at(coordinates, np.concatenate(drawn)), metric)
    samples = zip(np.split(points, np.cumsum(wanted)[:-1]), counts[present], strict=True)
    own = [tsne.anchors_of(sample, count) for sample, count in samples]
    clade, flat = np.repeat(present, list(map(len, own))), np.concatenate(tsne.flatten(own))
    anchors, places = tsne.Anchors(clade, np.concatenate(own), flat), np.empty((len(cells), 2), "f")
    for rows in row_blocks(len(cells)):
        points = searchable(points_at(coordinates, cells[rows]), metric)
        places[rows] = anchors.follow(tips[rows], points) + rng.normal(
            0, tsne.JITTER, (len(points), 2)
        )
    return tsne.rounded(tips, places, tsne.moments(tips, places, n_clades))


def disk_after(result: Result, clades: Clades, tips: np.ndarray) -> np.ndarray:
    before, stored = result.tips, result.matrix(fields.DISK)
    is_kept = np.append(_is_unchanged(before, tips, len(clades)), False)[tips]
    disk = np.full((len(tips), 2), np.nan, np.float32)
    if len(changed := np.flatnonzero((tips >= 0) & ~is_kept)):
        disk[changed] = _laid_out(result, changed, tips[changed], len(clades))
    old, new = (fan_out(own.parent, own.n_cells) for own in (result.clades, clades))
    for rows in row_blocks(len(tips)):
        block, kept, placed = disk[rows], is_kept[rows], tips[rows] >= 0
        block[kept] = old.local(before[rows][kept], stored.read(rows)[kept])
        block[placed] = new.place(tips[rows][placed], block[placed])
    return disk
