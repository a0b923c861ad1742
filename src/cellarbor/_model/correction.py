"""The correction of batches: what was fitted, and how it is applied to any cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from cellarbor._model.config import Strength
from cellarbor._model.metric import FEWEST_COLUMNS_FOR_COSINE
from cellarbor._numerics.batches import harmony, offsets
from cellarbor._numerics.batches.evidence import batches_differ
from cellarbor._numerics.batches.harmony import Clusters, Shifts, Sums

ROUNDS = 10
# Squared, as a share of the variance within a cluster.
_LONGEST_LONE_SHIFT = 1.5
_MOST_ATTEMPTS = 3

SumOverBlocks = Callable[[Callable[[np.ndarray, np.ndarray], Any]], Any]
"""Adds up `func(embedding, batch)` over the blocks of some cells."""


@dataclass(frozen=True)
class Correction:
    """The corrected cells of a run, as soft clusters, and the shifts of some batches onto them."""

    origin: np.ndarray
    covariance: np.ndarray
    clusters: Clusters
    shifts: Shifts
    columns: tuple[str, ...] = ()
    batches: np.ndarray | None = None
    """Batches × columns: the values that name the batches of `shifts`."""

    @classmethod
    def fit(
        cls,
        embedding: np.ndarray,
        batch: np.ndarray,
        levels: np.ndarray,
        seed: int,
        strength: Strength = "normal",
    ) -> "Correction":
        """From cells in memory. `levels` are those of `Batches`."""
        origin = embedding.mean(axis=0, dtype=float)
        points = (embedding - origin).astype(np.float32)
        start = offsets.start_among(points, batch, levels.shape[1], strength == "strong")
        started = points - start.offsets.astype(np.float32)[batch]
        is_narrow = points.shape[1] < FEWEST_COLUMNS_FOR_COSINE
        lift = float(np.sqrt(started.var(axis=0).sum())) if is_narrow else 0.0
        clusters = harmony.seeded_clusters(started, lift, seed)
        nearest = harmony.nearest_cluster(points, clusters)
        are_alike = not any(batches_differ(points, nearest, level[batch]) for level in levels)

        def settle(is_held: np.ndarray) -> Correction:
            shifts = Shifts.starting_at(
                start.offsets, start.is_lone, is_held | are_alike, len(clusters.means)
            )
            fitted = cls(origin, np.empty(0), clusters, shifts)
            for _ in range(ROUNDS):
                sums = harmony.summed(points, batch, fitted.clusters, fitted.shifts)
                fitted = fitted.refined(sums, levels, strength)
            return fitted

        fitted = _holding_lone_batches(settle, start.is_lone)
        places = harmony.corrected(points, batch, fitted.clusters, fitted.shifts)
        return replace(fitted, covariance=np.atleast_2d(np.cov(places, rowvar=False)))

    @classmethod
    def around(cls, embedding: np.ndarray, seed: int) -> "Correction":
        """For a run that corrected nothing: clusters on a sample of its cells, for `for_query`."""
        return cls.fit(embedding, np.zeros(len(embedding), np.int32), np.zeros((1, 1), int), seed)

    def sums(self, embedding: np.ndarray, batch: np.ndarray, dtype: type = np.float64) -> Sums:
        points = np.subtract(embedding, self.origin, dtype=dtype)
        return harmony.summed(points, batch, self.clusters, self.shifts)

    def refined(self, sums: Sums, levels: np.ndarray, strength: Strength = "normal") -> Self:
        """One round, in which both the clusters and the shifts move."""
        clusters = harmony.next_clusters(sums, self.shifts, self.clusters)
        shifts = harmony.next_shifts(sums, clusters, self.shifts, levels)
        if strength == "gentle":
            shifts = replace(shifts, local=0 * shifts.local)
        return replace(self, clusters=clusters, shifts=shifts)

    def apply(self, embedding: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """A block of cells, corrected; NaN for batch −1.

        It is computed in float64, so that a cell's float32 result does not depend on its block.
        """
        places = harmony.corrected(embedding - self.origin, batch, self.clusters, self.shifts)
        return (places + self.origin).astype(np.float32)

    def for_query(self, sum_over_blocks: SumOverBlocks, levels: np.ndarray) -> "Correction":
        """The shifts of new batches onto these clusters, which stay as they are.

        This is Symphony's step (Kang et al. 2021), repeated. Cells that lie far from every
        cluster get only their batch's overall shift, so that a new type stays new.
        """
        moments = partial(_moments, self.origin, self.covariance, levels.shape[1])
        start = offsets.start_onto(sum_over_blocks(moments), self.covariance)

        def settle(is_held: np.ndarray) -> Correction:
            shifts = Shifts.starting_at(
                start.offsets, start.is_lone, is_held, len(self.clusters.means)
            )
            for _ in range(ROUNDS):
                sums = sum_over_blocks(replace(self, shifts=shifts).sums)
                shifts = harmony.next_shifts(sums, self.clusters, shifts, levels)
            return replace(self, shifts=shifts, columns=(), batches=None)

        return _holding_lone_batches(settle, start.is_lone)

    def as_arrays(self) -> dict[str, Any]:
        """Flat, as a work folder and `uns` take it."""
        arrays = {"origin": self.origin, "covariance": self.covariance}
        arrays |= {f"cluster_{name}": value for name, value in vars(self.clusters).items()}
        arrays |= {f"shift_{name}": value for name, value in vars(self.shifts).items()}
        if self.batches is not None:
            arrays |= {"columns": np.array(self.columns, object), "batches": self.batches}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        def part(prefix: str) -> dict[str, Any]:
            named = (name for name in arrays if name.startswith(prefix))
            found = {name.removeprefix(prefix): np.asarray(arrays[name]) for name in named}
            return {name: value if value.ndim else float(value) for name, value in found.items()}

        return cls(
            np.asarray(arrays["origin"]),
            np.asarray(arrays["covariance"]),
            Clusters(**part("cluster_")),
            Shifts(**part("shift_")),
            tuple(map(str, arrays.get("columns", ()))),
            np.asarray(arrays["batches"], object) if "batches" in arrays else None,
        )


def _holding_lone_batches(
    settle: Callable[[np.ndarray], Correction], is_lone: np.ndarray
) -> Correction:
    """A batch of one type can be slid onto any other type, so only a short move is believed."""
    is_held = np.zeros_like(is_lone)
    for _ in range(_MOST_ATTEMPTS):
        fitted = settle(is_held)
        spread = fitted.clusters.shares @ fitted.clusters.variances
        is_far = (fitted.shifts.overall**2).sum(axis=1) > _LONGEST_LONE_SHIFT * spread
        if not (is_lone & is_far & ~is_held).any():
            break
        is_held = is_held | (is_lone & is_far)
    return fitted


def _moments(
    origin: np.ndarray,
    covariance: np.ndarray,
    n_batches: int,
    embedding: np.ndarray,
    batch: np.ndarray,
) -> offsets.Moments:
    return offsets.moments(embedding - origin, batch, n_batches, covariance)
