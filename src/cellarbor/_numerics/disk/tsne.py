"""A flat view of each narrowest clade: t-SNE of a few anchors, which all its cells follow.

Clades of one size are laid out together, 15 times as fast as scikit-learn does them one by one.
"""

from dataclasses import dataclass

import numpy as np

from cellarbor._numerics.kmeans import group_means
from cellarbor._numerics.knn.brute_force import nearest_centre, nearest_roughly

MOST_ANCHORS = 512
PAIRS_OF_ANCHORS = 2_000_000
"""Over all clades. It bounds the work of t-SNE, whatever the number of cells."""
FEWEST_ANCHORS = 8
SAMPLED_FOR_AN_ANCHOR = 4
JITTER = 0.03
"""Parts cells that follow the same anchors alike, in units of a cloud's spread."""
_ROUNDS = 120
_EXAGGERATED_ROUNDS = 20
_NEIGHBORS = 6
_FOLLOWED = 8
_SHARPNESS = 5.0
_SPREAD_IN_A_PATCH = 2.0


def anchor_counts(sizes: np.ndarray) -> np.ndarray:
    """Each clade's share of the pairs is its share of the cells."""
    wanted = np.sqrt(PAIRS_OF_ANCHORS * sizes / sizes.sum()).astype(int)
    return np.minimum(np.clip(wanted, FEWEST_ANCHORS, MOST_ANCHORS), sizes)


def anchors_of(sample: np.ndarray, count: int) -> np.ndarray:
    """Means of near cells, of a sample in random order. A mean is less noisy than a cell."""
    return group_means(sample, nearest_centre(sample, sample[:count])[0], count)


def _squared_distances(points: np.ndarray) -> np.ndarray:
    norms = np.einsum("cmd,cmd->cm", points, points)
    return norms[:, :, None] + norms[:, None, :] - 2 * points @ points.swapaxes(1, 2)


def affinities(points: np.ndarray) -> np.ndarray:
    """For clouds × points × dimensions: symmetric weights of near pairs, summing to 1 a cloud."""
    m = points.shape[1]
    squared = _squared_distances(points)
    squared[:, range(m), range(m)] = np.inf
    ordered = np.sort(squared, axis=2)
    nearest, far = ordered[..., :1], ordered[..., min(_NEIGHBORS, m // 2), None]
    weights = np.exp(-2 * (squared - nearest) / np.maximum(far - nearest, 1e-12))
    weights /= weights.sum(axis=2, keepdims=True)
    return (weights + weights.swapaxes(1, 2)) / (2 * m)


def tsne_gradient(wanted: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A quarter of the gradient of the Kullback–Leibler divergence (van der Maaten and Hinton)."""
    m, norms = places.shape[1], np.einsum("cmd,cmd->cm", places, places)[..., None]
    ones = np.ones_like(norms)
    left = np.concatenate([-2 * places, norms + 1, ones], axis=2)
    kernel = left @ np.concatenate([places, ones, norms], axis=2).swapaxes(1, 2)
    np.reciprocal(kernel, out=kernel)
    kernel[:, range(m), range(m)] = 0
    force = kernel * (-1 / kernel.sum(axis=(1, 2), keepdims=True))
    force += wanted
    force *= kernel
    pulled = force @ np.concatenate([places, ones], axis=2)
    return pulled[..., 2:] * places - pulled[..., :2]


def _widest_axes(points: np.ndarray) -> np.ndarray:
    """Each cloud along its two principal axes, scaled so that the first has unit variance."""
    centred = points - points.mean(axis=1, keepdims=True)
    left, values, _ = np.linalg.svd(centred, full_matrices=False)
    scale = np.sqrt(points.shape[1]) * values[:, :2] / np.maximum(values[:, :1], 1e-30)
    flat = np.zeros((*points.shape[:2], 2), np.float32)
    flat[..., : scale.shape[1]] = left[..., :2] * scale[:, None]
    return flat


def _flattened(points: np.ndarray) -> np.ndarray:
    places, m = _widest_axes(points), points.shape[1]
    if m < 4:
        return places
    wanted = affinities(points - points.mean(axis=1, keepdims=True))
    speed = np.zeros_like(places)
    for step in range(_ROUNDS):
        boost = 2 if step < _EXAGGERATED_ROUNDS else 1
        speed = 0.8 * speed - m / boost * tsne_gradient(boost * wanted, places)
        places += speed
    return _widest_axes(places)


def flatten(clouds: list[np.ndarray]) -> list[np.ndarray]:
    """Two coordinates for each point. Clouds of one size are done together, as most are small."""
    sizes = np.array([len(cloud) for cloud in clouds])
    flat: dict[int, np.ndarray] = {}
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        flat |= dict(zip(alike, _flattened(np.stack([clouds[i] for i in alike])), strict=True))
    return [flat[i] for i in range(len(clouds))]


@dataclass(frozen=True)
class Anchors:
    """Sorted by clade."""

    clade: np.ndarray
    points: np.ndarray
    places: np.ndarray

    def follow(self, clade: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Each cell at a weighted mean of the places of its clade's nearest anchors."""
        starts = np.searchsorted(self.clade, np.arange(self.clade[-1] + 2))
        order, places = np.argsort(clade, kind="stable"), np.empty((len(points), 2), np.float32)
        for rows in np.split(order, np.flatnonzero(np.diff(clade[order])) + 1):
            own = slice(starts[clade[rows[0]]], starts[clade[rows[0]] + 1])
            near, excess = nearest_roughly(points[rows], self.points[own], _FOLLOWED)
            weights = np.exp(-_SHARPNESS * excess / np.maximum(excess[:, -1:], 1e-20))
            followed = self.places[own].take(near, axis=0)
            places[rows] = np.einsum("nk,nkd->nd", weights, followed) / weights.sum(axis=1)[:, None]
        return places


def moments(clade: np.ndarray, places: np.ndarray, n_clades: int) -> np.ndarray:
    """For each clade: its count, its sums and its sums of squares. Blocks add up."""
    columns = [np.ones(len(clade)), *places.T, *places.T.astype(float) ** 2]
    return np.column_stack([np.bincount(clade, column, n_clades) for column in columns])


def rounded(clade: np.ndarray, places: np.ndarray, summed: np.ndarray) -> np.ndarray:
    """Each clade's cloud, centred and as wide as high, inside the unit disk."""
    means = summed[:, 1:] / np.maximum(summed[:, :1], 1)
    spread = np.sqrt(np.maximum(means[:, 2:] - means[:, :2] ** 2, 1e-8))
    standard = (places - means[clade, :2]) / (_SPREAD_IN_A_PATCH * spread[clade])
    # Nearly the identity in the middle, so that only stragglers are pressed to the edge.
    return 0.99 * standard / ((1 + np.hypot(*standard.T) ** 4) ** 0.25)[:, None]
