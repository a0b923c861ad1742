"""A mapped cell's coordinates in the ball and on the disk, as means of its neighbours'."""

import numpy as np

from cellarbor._numerics.diffusion.hyperbolic_mds import ball_coordinates
from cellarbor._numerics.disk.fan import HUB, from_polar, to_polar
from cellarbor._numerics.mapping.votes import as_rows

# Of the hub's radius: where a cell that stops at the root sits, and one that all but arrives.
_INNERMOST, _OUTERMOST = 0.2, 0.95


def ball_midpoints(ball: np.ndarray, index: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted centre on the hyperboloid, which is how a run mixes its landmarks."""
    used, position = np.unique(index, return_inverse=True)
    points = ball[used].astype(float)
    squared = (points**2).sum(axis=1, keepdims=True)
    on_hyperboloid = np.hstack([1 + squared, 2 * points]) / (1 - squared)
    mixing = as_rows(position.reshape(index.shape), weights, len(used))
    return ball_coordinates(mixing, on_hyperboloid)


def polar(places: np.ndarray) -> np.ndarray:
    return np.stack(to_polar(places), axis=-1)


def polar_means(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Unlike the plain mean, it stays inside a patch that curves around the centre."""
    return np.einsum("ij,ijk->ik", weights, polar(places)) / weights.sum(axis=1, keepdims=True)


def on_the_disk(angle_and_radius: np.ndarray, progress: np.ndarray) -> np.ndarray:
    """A cell that came only a part of the way from the root sits that far out in the hub."""
    angle, radius = angle_and_radius.T
    in_the_hub = HUB * (_INNERMOST + (_OUTERMOST - _INNERMOST) * progress)
    radius = np.where(progress < 1, in_the_hub, radius)
    return from_polar(angle, radius).astype(np.float32)
