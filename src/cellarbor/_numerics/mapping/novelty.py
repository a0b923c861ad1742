"""Novelty scores: how far a query's cells lie from where the reference would have them.

One cell's displacement is mostly noise. That of known cells cancels among their neighbours in
the query; that of a new type points one way, and stays.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from cellarbor._numerics.kmeans import kmeans
from cellarbor._numerics.knn.brute_force import nearest_centre, without_self
from cellarbor._numerics.knn.ivf import InvertedFile
from cellarbor._numerics.mapping import thresholds
from cellarbor._numerics.mapping.neighbors import Searchable
from cellarbor._numerics.mapping.shared_types import SharedTypes
from cellarbor._numerics.mapping.votes import neighbor_means


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


@dataclass(frozen=True)
class Anchors:
    """A sample of the reference, as it is searched."""

    cells: Searchable
    spacing: np.ndarray
    """The mean distance from each to its neighbours."""
    outward: np.ndarray
    """From the mean of its neighbours to each. Known cells at a rim lie outside theirs too."""
    area: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, seed: int) -> Self:
        cells = Searchable.of(points, seed)
        index, distance = without_self(
            cells.search(points, thresholds.K + 1), np.arange(len(points))
        )
        spacing = distance.mean(axis=1)
        spacing = np.maximum(spacing, 0.1 * np.median(spacing) + 1e-12)
        area = nearest_centre(points, kmeans(points, thresholds.N_AREAS, seed, 5))[0]
        return cls(cells, spacing, points - neighbor_means(points, index), area)


@dataclass(frozen=True)
class Displacements:
    """Of a sample of the query. Any other cell takes those of its neighbours in the sample."""

    points: np.ndarray
    """With the extra axes."""
    expected: np.ndarray
    """Where the reference would have each."""
    shared: np.ndarray
    """The mean displacement of each one's neighbours."""
    size: np.ndarray
    """Its length, over `spacing`."""
    spacing: np.ndarray
    usual: np.ndarray
    """The size that known cells have in this query, around each."""
    bins: InvertedFile

    def novelty(self, points: np.ndarray, distance: np.ndarray, n_extra: int) -> np.ndarray:
        """Above 1 for an unknown cell. `distance` is to its neighbours in the whole reference."""
        index = Searchable(self.points, self.bins).search(points, thresholds.K)[0]
        shared, spacing = neighbor_means(self.shared, index), self.spacing[index].mean(axis=1)
        own = np.einsum("ij,ij->i", points - neighbor_means(self.expected, index), shared)
        own /= (_length(shared) + 1e-30) * spacing
        size = self.size[index].mean(axis=1)
        # A cell that lies only half as far out as its neighbours is as near to the reference.
        own -= np.maximum(size - own, 0)
        together = np.minimum(size, np.maximum(own, 0) + thresholds.OWN_NOISE)
        nearest = distance[:, 0] / spacing
        alone = np.hypot(nearest, _length(points[:, points.shape[1] - n_extra :]) / spacing)
        usual = self.usual[index].mean(axis=1)
        found = np.maximum(
            together / (thresholds.UNKNOWN_MULTIPLE * usual), alone / thresholds.FAR_ALONE
        )
        return np.minimum(found, nearest / thresholds.NEAR_ALONE).astype(np.float32)

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {k: v for k, v in vars(self).items() if k != "bins"} | vars(self.bins)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        bins = InvertedFile(**{field.name: arrays[field.name] for field in fields(InvertedFile)})
        return cls(**{f.name: arrays[f.name] for f in fields(cls)[:-1]}, bins=bins)


def measure_displacements(
    anchors: Anchors, points: np.ndarray, near: np.ndarray, types: SharedTypes, seed: int
) -> tuple[Displacements, np.ndarray]:
    """With which cells are surely known. `near` are each cell's nearest anchors.

    The effects of `types` are in the units of `points`.
    """
    expected = np.zeros_like(points)
    expected[:, : anchors.cells.points.shape[1]] = neighbor_means(
        anchors.cells.points + anchors.outward, near
    )
    cells = Searchable.of(points, seed)
    index = cells.search(points, thresholds.K)[0]
    spacing = anchors.spacing[near].mean(axis=1)
    if points.shape[1] > anchors.cells.points.shape[1]:
        radius = np.sqrt(anchors.cells.points.var(axis=0).sum())
        spacing = np.maximum(spacing, thresholds.LEAST_SPACING_OF_THE_RADIUS * radius)
    shared = neighbor_means(points - expected, index)
    # Fewer cells cancel less of their noise.
    size = (
        _length(shared)
        / spacing[index].mean(axis=1)
        * np.float32(np.sqrt(index.shape[1] / thresholds.K))
    )
    smooth, area = size[index].mean(axis=1), anchors.area[near[:, 0]]

    # An abundant new type lands on few areas of the reference, so areas vote and not cells.
    best, closest = np.full((2, anchors.area.max() + 1), np.nan)
    for number in np.unique(area):
        best[number], closest[number] = np.quantile(smooth[area == number], thresholds.BEST_MATCHED)
    met = best[anchors.area]
    is_broad = np.isfinite(met).mean() > 0.5
    typical = max(np.nanmedian(met), thresholds.LEAST_USUAL)
    usual = min(typical, thresholds.MOST_USUAL if is_broad else thresholds.MOST_USUAL_IF_NARROW)
    # A large batch effect is not quite the same in all types, and what is left of it grows with it.
    left = np.where(types.is_shared, np.maximum(best[area], typical), typical)
    left = np.minimum(left, thresholds.LEFT_OF_AN_EFFECT * types.effect / spacing)
    # However far a broad query lies, its best matches are the cells to learn its effects from.
    is_near = smooth < thresholds.UNKNOWN_MULTIPLE * (
        thresholds.SURELY_KNOWN * typical if is_broad else usual
    )
    is_known = (is_near | (smooth < thresholds.UNKNOWN_MULTIPLE * left)) & types.is_shared
    is_best = smooth < thresholds.ALIKE_IN_AN_AREA * np.maximum(best[area], typical)
    lenience = np.clip(closest[area] / typical, 1, thresholds.MOST_LENIENCE if is_broad else 1)
    allowed = np.maximum(usual * lenience, left)
    found = Displacements(points, expected, shared, size, spacing, allowed, cells.bins)
    return found, is_known & is_best
