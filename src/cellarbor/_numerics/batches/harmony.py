"""Harmony's model of batches (Korsunsky et al. 2019), fitted from sums over cells.

Cells belong softly to clusters, and each batch is shifted in each cluster. A batch also has an
overall shift, which is all that a type gets if no other batch has it. No state is kept for a
cell, so that any block of cells is corrected on its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.special import expit

from cellarbor._numerics.batches.thresholds import (
    CELLS_A_CLUSTER,
    MOST_CLUSTERS,
    REACH,
    RIDGE,
    SHIFT_MARGIN,
)
from cellarbor._numerics.kmeans import indicator, kmeans
from cellarbor._numerics.knn.brute_force import nearest_centre

_SEEDING_ROUNDS = 10
# Harmony's σ / 2. Tight clusters, as in few dimensions, get less: a multiple of their 1 − cosine.
_LEAST_SOFTNESS, _MOST_SOFTNESS = 1e-5, 0.05
_SOFTNESS_BY_SPREAD = 8
_PLACINGS = 2
_ROWS_AT_ONCE = 1024
_TINY = 1e-30


@dataclass(frozen=True)
class Clusters:
    """Where the corrected cells lie, about their mean."""

    directions: np.ndarray
    """Clusters × (columns + 1), of unit length."""
    lift: float
    """The extra coordinate that every cell gets, so that angles see length too; or 0."""
    softness: float
    """A cluster's weight falls by e for each such step in the cosine."""
    closeness: np.ndarray
    """The mean cosine of a cluster's cells to its direction."""
    means: np.ndarray
    variances: np.ndarray
    """Summed over the columns."""
    shares: np.ndarray


@dataclass(frozen=True)
class Shifts:
    """What is taken from the cells of each batch."""

    overall: np.ndarray
    """Batches × columns."""
    local: np.ndarray
    """Batches × clusters × columns, on top of the overall shift."""
    pull: np.ndarray
    """Batches × clusters: the log of the extra weight of a cluster in which a batch is scarce."""
    is_lone: np.ndarray
    """The batches that show no types in common with the rest. No pull mixes them with it."""
    is_held: np.ndarray
    """The batches that get no shift of their own."""

    @classmethod
    def starting_at(
        cls, overall: np.ndarray, is_lone: np.ndarray, is_held: np.ndarray, n_clusters: int
    ) -> Self:
        shape = (len(overall), n_clusters)
        local = np.zeros((*shape, overall.shape[1]), np.float32)
        return cls(overall * ~is_held[:, None], local, np.zeros(shape), is_lone, is_held)

    @property
    def move_anything(self) -> bool:
        return bool(self.overall.any() or self.local.any())


@dataclass(frozen=True)
class Sums:
    """Over some cells, weighted by their memberships. Those of blocks add up."""

    mass: np.ndarray
    """Batches × clusters."""
    squared_weights: np.ndarray
    points: np.ndarray
    """Batches × clusters × columns, before the correction."""
    directions: np.ndarray
    """By cluster, after the correction."""
    squared_lengths: np.ndarray

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


def rows_by_batch(batch: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The rows of each batch in short runs, which stay in the processor's cache. Not batch −1."""
    order = np.argsort(batch, kind="stable")
    numbers, starts = np.unique(batch[order], return_index=True)
    for number, rows in zip(numbers, np.split(order, starts[1:]), strict=False):
        for start in range(0, len(rows) if number >= 0 else 0, _ROWS_AT_ONCE):
            yield int(number), rows[start : start + _ROWS_AT_ONCE]


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (np.sqrt(np.einsum("ij,ij->i", values, values))[:, None] + _TINY)


def _directions(points: np.ndarray, lift: float) -> np.ndarray:
    return _unit(np.pad(points, ((0, 0), (0, 1)), constant_values=lift))


def _placed(
    points: np.ndarray, batch: int, clusters: Clusters, shifts: Shifts
) -> tuple[np.ndarray, np.ndarray]:
    """Memberships and corrected places. Each depends on the other, so they are found in turn."""
    directions, closeness, overall, local, pull = (
        values.astype(points.dtype, copy=False)
        for values in (
            *(clusters.directions, clusters.closeness),
            *(shifts.overall[batch], shifts.local[batch], shifts.pull[batch]),
        )
    )
    places = shifted = points - overall
    for _ in range(_PLACINGS):
        cosines = _directions(places, clusters.lift) @ directions.T
        weights = cosines - cosines.max(axis=1, keepdims=True)
        weights /= clusters.softness
        weights += pull
        np.exp(weights, out=weights)
        total = weights.sum(axis=1)
        shortfall = (weights @ closeness - np.einsum("ij,ij->i", weights, cosines)) / total
        weights *= (expit(2 * (REACH - shortfall / clusters.softness)) / total)[:, None]
        places = shifted - weights @ local
    return weights, places


def corrected(
    points: np.ndarray, batch: np.ndarray, clusters: Clusters, shifts: Shifts
) -> np.ndarray:
    """The cells without their batches' shifts; NaN for batch −1."""
    places = np.full_like(points, np.nan)
    for number, rows in rows_by_batch(batch):
        places[rows] = _placed(points[rows], number, clusters, shifts)[1]
    return places


def summed(points: np.ndarray, batch: np.ndarray, clusters: Clusters, shifts: Shifts) -> Sums:
    mass, squared_weights = np.zeros((2, *shifts.pull.shape))
    totals = np.zeros(shifts.local.shape, points.dtype)
    directions, lengths = np.zeros(clusters.directions.shape), np.zeros(len(clusters.directions))
    for number, rows in rows_by_batch(batch):
        some = points[rows]
        weights, places = _placed(some, number, clusters, shifts)
        mass[number] += weights.sum(axis=0)
        squared_weights[number] += np.einsum("ij,ij->j", weights, weights)
        totals[number] += weights.T @ some
        directions += weights.T @ _directions(places, clusters.lift)
        lengths += np.einsum("ij,ij->i", places, places) @ weights
    return Sums(mass, squared_weights, totals, directions, lengths)


def seeded_clusters(points: np.ndarray, lift: float, seed: int) -> Clusters:
    """Only their directions and softness are meant; `next_clusters` finds the rest."""
    wanted = int(np.clip(len(points) // CELLS_A_CLUSTER, 1, MOST_CLUSTERS))
    cells = _directions(points, lift)
    directions = _unit(kmeans(cells, wanted, seed, _SEEDING_ROUNDS))
    spread = np.mean(nearest_centre(cells, directions)[1] ** 2) / 2
    softness = float(np.clip(_SOFTNESS_BY_SPREAD * spread, _LEAST_SOFTNESS, _MOST_SOFTNESS))
    nothing = np.zeros(len(directions))
    return Clusters(directions, lift, softness, nothing, directions[:, :-1] * 0, nothing, nothing)


def nearest_cluster(points: np.ndarray, clusters: Clusters) -> np.ndarray:
    return nearest_centre(_directions(points, clusters.lift), clusters.directions)[0]


def next_clusters(sums: Sums, shifts: Shifts, before: Clusters) -> Clusters:
    mass = sums.mass.sum(axis=0) + _TINY
    means = (sums.points.sum(axis=0, dtype=float) - sums.mass.T @ shifts.overall) / mass[:, None]
    variances = np.maximum(sums.squared_lengths / mass - (means**2).sum(axis=1), 0)
    closeness = np.linalg.norm(sums.directions, axis=1) / mass
    directions, shares = _unit(sums.directions), mass / mass.sum()
    return Clusters(directions, before.lift, before.softness, closeness, means, variances, shares)


def _beyond_noise(totals: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """James and Stein's factor for sums of residuals whose squared length by chance is `noise`."""
    squared = np.einsum("...j,...j->...", totals, totals, dtype=float)
    return np.maximum(1 - SHIFT_MARGIN * noise / (squared + _TINY), 0)


def _by_level(values: np.ndarray, level: np.ndarray) -> np.ndarray:
    flat = indicator(level, level.max() + 1).T @ values.reshape(len(level), -1)
    return flat.reshape(-1, *values.shape[1:])


def next_shifts(sums: Sums, clusters: Clusters, shifts: Shifts, levels: np.ndarray) -> Shifts:
    """The shifts that bring each batch onto the clusters' means.

    Each row of `levels` groups the batches, as by technology or by donor, from coarse to fine.
    Each takes what those before it have left, so a small batch follows its group.
    """
    is_free = ~shifts.is_held[:, None]
    mass, overall = sums.mass * is_free, shifts.overall
    expected = np.outer(mass.sum(axis=1), clusters.shares)
    weight = mass.astype(sums.points.dtype)[..., None]
    left = sums.points - weight * np.add(clusters.means, overall[:, None], dtype=weight.dtype)
    left[shifts.is_held] = 0
    for level in levels:
        totals, size = _by_level(left.sum(axis=1), level), _by_level(mass.sum(axis=1), level)
        factor = _beyond_noise(totals, _by_level(mass @ clusters.variances, level)) / (size + _TINY)
        step = (totals * factor[:, None])[level]
        overall = overall + step
        left -= weight * step[:, None].astype(weight.dtype)
    local = np.zeros_like(left)
    for level in levels:
        totals = _by_level(left, level)
        factor = _beyond_noise(totals, _by_level(sums.squared_weights, level) * clusters.variances)
        size = _by_level(mass, level)
        ridge = RIDGE * np.maximum(_by_level(expected, level) - size, 0)
        totals *= (factor / (size + ridge + _TINY))[..., None]
        local += totals[level]
        left -= weight * totals[level]
    # Harmony also pushes a batch out of clusters that it fills, which merges a type of its own.
    pull = 2 * np.log(np.maximum((2 * expected + 1) / (mass + expected + 1), 1))
    pull *= np.outer(~shifts.is_lone, ~shifts.is_lone @ sums.mass / (sums.mass.sum(axis=0) + _TINY))
    return replace(shifts, overall=overall, local=local, pull=(shifts.pull + pull) / 2)
