"""How far some cells lie from where the reference would have them.

One cell's displacement is mostly noise. That of known cells cancels among their neighbours in
the query; that of a new type points one way, and stays.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from cellarbor._numerics.kmeans import kmeans
from cellarbor._numerics.knn.brute_force import nearest_centre, without_self
from cellarbor._numerics.knn.query_search import Regions
from cellarbor._numerics.mapping.votes import neighbor_means

K = 15
_CANDIDATES = 600
# Displacements are in units of the distance between neighbours in the reference. Noise alone
# leaves about the first of these. A query that is displaced everywhere raises it to the second.
_LEAST_USUAL, _MOST_USUAL = 0.22, 0.45
# One that meets few areas of the reference may be new as a whole, and is believed less.
_MOST_USUAL_IF_NARROW = 0.33
# Residuals hold the error of the reference's axes, which does not shrink with its types' spread.
_LEAST_SPACING_OF_THE_RADIUS = 0.4
_UNKNOWN_MULTIPLE = 1.8
# A cell's neighbours make it unknown only if it lies their way itself, give or take its noise.
_OWN_NOISE = 0.35
# A cell this far from the reference is unknown, even if no other cell is like it.
_FAR_ALONE = 3.0
# One that all but coincides with a reference cell is never unknown.
_NEAR_ALONE = 0.25
_N_AREAS = 30
_BEST_MATCHED = 0.25, 0.1
# A new type lies beside known cells that match their area. Where no cell matches it, these are
# more probably its own type, as another donor has it, and may lie this much farther out.
_MOST_LENIENCE = 1.3
_ALIKE_IN_AN_AREA = 1.3
_SURELY_KNOWN = 0.85


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


@dataclass(frozen=True)
class Anchors:
    """A sample of the reference, as it is searched."""

    points: np.ndarray
    regions: Regions
    spacing: np.ndarray
    """The mean distance from each to its neighbours."""
    outward: np.ndarray
    """From the mean of its neighbours to each. Known cells at a rim lie outside theirs too."""
    area: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, seed: int) -> Self:
        regions = Regions.of(points, seed, 2 * _CANDIDATES)
        index, distance = without_self(
            regions.search(points, points, K + 1), np.arange(len(points))
        )
        spacing = distance.mean(axis=1)
        spacing = np.maximum(spacing, 0.1 * np.median(spacing) + 1e-12)
        area = nearest_centre(points, kmeans(points, _N_AREAS, seed, 5))[0]
        return cls(points, regions, spacing, points - neighbor_means(points, index), area)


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
    regions: Regions

    def novelty(self, points: np.ndarray, distance: np.ndarray, n_extra: int) -> np.ndarray:
        """Above 1 for an unknown cell. `distance` is to its neighbours in the whole reference."""
        index = self.regions.search(points, self.points, K)[0]
        shared, spacing = neighbor_means(self.shared, index), self.spacing[index].mean(axis=1)
        own = np.einsum("ij,ij->i", points - neighbor_means(self.expected, index), shared)
        own /= (_length(shared) + 1e-30) * spacing
        together = np.minimum(self.size[index].mean(axis=1), np.maximum(own, 0) + _OWN_NOISE)
        nearest = distance[:, 0] / spacing
        alone = np.hypot(nearest, _length(points[:, points.shape[1] - n_extra :]) / spacing)
        usual = self.usual[index].mean(axis=1)
        found = np.maximum(together / (_UNKNOWN_MULTIPLE * usual), alone / _FAR_ALONE)
        return np.minimum(found, nearest / _NEAR_ALONE).astype(np.float32)

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {k: v for k, v in vars(self).items() if k != "regions"} | vars(self.regions)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        regions = Regions(**{field.name: arrays[field.name] for field in fields(Regions)})
        return cls(**{f.name: arrays[f.name] for f in fields(cls)[:-1]}, regions=regions)


def measure_displacements(
    anchors: Anchors, points: np.ndarray, near: np.ndarray, seed: int
) -> tuple[Displacements, np.ndarray]:
    """With which cells are surely known. `near` are each cell's nearest anchors."""
    expected = np.zeros_like(points)
    expected[:, : anchors.points.shape[1]] = neighbor_means(anchors.points + anchors.outward, near)
    regions = Regions.of(points, seed, _CANDIDATES)
    index = regions.search(points, points, K)[0]
    spacing = anchors.spacing[near].mean(axis=1)
    if points.shape[1] > anchors.points.shape[1]:
        radius = np.sqrt(anchors.points.var(axis=0).sum())
        spacing = np.maximum(spacing, _LEAST_SPACING_OF_THE_RADIUS * radius)
    shared = neighbor_means(points - expected, index)
    # Fewer cells cancel less of their noise.
    size = _length(shared) / spacing[index].mean(axis=1) * np.float32(np.sqrt(index.shape[1] / K))
    smooth, area = size[index].mean(axis=1), anchors.area[near[:, 0]]

    # An abundant new type lands on few areas of the reference, so areas vote and not cells.
    best, closest = np.full((2, anchors.area.max() + 1), np.nan)
    for number in np.unique(area):
        best[number], closest[number] = np.quantile(smooth[area == number], _BEST_MATCHED)
    met = best[anchors.area]
    is_broad = np.isfinite(met).mean() > 0.5
    typical = max(np.nanmedian(met), _LEAST_USUAL)
    usual = min(typical, _MOST_USUAL if is_broad else _MOST_USUAL_IF_NARROW)
    # However far a broad query lies, its best matches are the cells to learn its effects from.
    is_known = smooth < _UNKNOWN_MULTIPLE * (_SURELY_KNOWN * typical if is_broad else usual)
    is_best = smooth < _ALIKE_IN_AN_AREA * np.maximum(best[area], typical)
    lenience = np.clip(closest[area] / typical, 1, _MOST_LENIENCE if is_broad else 1)
    found = Displacements(points, expected, shared, size, spacing, usual * lenience, regions)
    return found, is_known & is_best
