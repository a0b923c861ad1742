"""Finds the cell types that a batch shares with the reference, before any correction.

A batch effect moves all types one way, and a new type lies off in a direction of its own. So the
group of cells that is nearest to the reference is a known one, if any is. Its displacement is a
first estimate of the batch effect, and other groups join if they share it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist, pdist

from cellarbor._numerics.kmeans import indicator, kmeans
from cellarbor._numerics.knn.brute_force import nearest, nearest_centre
from cellarbor._numerics.mapping import thresholds
from cellarbor._numerics.mapping.votes import neighbor_means

_KMEANS_ROUNDS = 5
_ROUNDS = 3


@dataclass(frozen=True)
class SharedTypes:
    """For each cell."""

    is_shared: np.ndarray
    """True for all cells of a batch that shows nothing either way."""
    effect: np.ndarray
    """The length of its batch effect, if that is large and several types bear it out; else 0."""


@dataclass(frozen=True)
class GroupMeans:
    """Of small groups of a batch's cells."""

    of_cell: np.ndarray
    """−1 for a cell whose group is too small to judge."""
    means: np.ndarray
    """The components; then, with expression, what each gene has beyond them."""
    noise: np.ndarray
    """The squared error of each mean."""

    @classmethod
    def of(cls, points: np.ndarray, values: np.ndarray | sp.csr_matrix, seed: int) -> Self:
        """The groups are found among `points`, and the means are those of `values`."""
        wanted = np.clip(len(points) // thresholds.CELLS_IN_A_GROUP, 1, thresholds.MOST_GROUPS)
        group = nearest_centre(points, kmeans(points, int(wanted), seed, _KMEANS_ROUNDS))[0]
        sizes = np.bincount(group)
        kept = np.flatnonzero(sizes >= thresholds.FEWEST_IN_A_GROUP)
        averaging = sp.diags(1 / sizes[kept]) @ indicator(group, len(sizes)).T.tocsr()[kept]
        values = sp.csr_matrix(values, dtype=float)
        means = (averaging @ values).toarray()
        variances = averaging @ values.power(2).sum(axis=1).A1 - (means**2).sum(axis=1)
        number = np.full(len(sizes), -1)
        number[kept] = range(len(kept))
        return cls(number[group], means, variances / (sizes[kept] - 1))


def _length(vectors: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum((vectors**2).sum(axis=-1) - noise, 0))


def _expected(means: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Where the reference would have each group."""
    places, expected = means[:, : reference.shape[1]].astype(np.float32), np.zeros_like(means)
    index = nearest(places, reference, thresholds.MATCHED_CELLS)[0]
    expected[:, : reference.shape[1]] = neighbor_means(reference, index)
    return expected


def _joining(groups: GroupMeans, expected: np.ndarray, near: float) -> np.ndarray:
    """From the nearest group outwards, those that are displaced as the ones before them are."""
    moved, noise = groups.means - expected, groups.noise
    lengths, apart = _length(moved, noise), cdist(expected, expected)
    unlike = np.sqrt(np.maximum(cdist(moved, moved, "sqeuclidean") - noise - noise[:, None], 0))
    first, *others = np.argsort(lengths, kind="stable")
    joined = [first]
    for group in others:
        effect = moved[joined].mean(axis=0)
        error = noise[joined].mean() / len(joined)
        length, left = _length(effect, error), _length(moved[group] - effect, noise[group] + error)
        if rivals := [other for other in joined if apart[group, other] < near]:
            # A new type lands where a better match already is, and differs from that.
            fits = unlike[group, rivals[0]] < np.hypot(
                near, thresholds.EFFECT_WITHIN_A_TYPE * length
            )
        else:
            theirs, ours = (v[group] - v[joined].mean(axis=0) for v in (expected, groups.means))
            follows = theirs @ ours > thresholds.LEAST_SLOPE * theirs @ theirs
            fits = follows and left < np.hypot(near, length)
        if fits or left < near:
            joined.append(group)
    return np.isin(np.arange(len(moved)), joined)


def shared_types(groups: GroupMeans, reference: np.ndarray) -> SharedTypes:
    """`reference` is a sample of its embedding."""
    n_cells, radius = len(groups.of_cell), np.sqrt(reference.var(axis=0).sum())
    no_sign = SharedTypes(np.ones(n_cells, bool), np.zeros(n_cells))
    if len(groups.means) < 2:
        return no_sign
    effect = np.zeros(groups.means.shape[1])
    for _ in range(_ROUNDS):
        expected = _expected(groups.means - effect, reference)
        is_shared = _joining(groups, expected, thresholds.NEAR_GROUPS * radius)
        effect = (groups.means - expected)[is_shared].mean(axis=0)
    length = float(_length(effect, groups.noise[is_shared].mean() / is_shared.sum()))
    of_cell = np.append(is_shared, is_shared.all())[groups.of_cell]
    is_borne_out = pdist(expected[is_shared]).max(initial=0) > thresholds.SEVERAL_TYPES * radius
    if is_borne_out and length > thresholds.LARGE_EFFECT * radius:
        along = (groups.means - expected) @ effect / np.linalg.norm(effect)
        own = np.where(is_shared, np.maximum(along, length), length)
        return SharedTypes(of_cell, np.append(own, length)[groups.of_cell])
    # One type can be slid onto any other, so only a short way is believed.
    is_short = length < thresholds.SHORT_EFFECT * radius
    is_needed = is_short and of_cell.mean() < thresholds.MOSTLY_SHARED
    return SharedTypes(of_cell, np.zeros(n_cells)) if is_needed else no_sign
