"""Approximate kNN in overlapping partitions: their plan, and NN-descent by pynndescent."""

import threading
import warnings
from dataclasses import dataclass

import numpy as np

from cellarbor._numerics.kmeans import kmeans
from cellarbor._numerics.knn.brute_force import (
    Lists,
    keep_nearest,
    nearest,
    two_nearest_centres,
)
from cellarbor._numerics.knn.thresholds import CANDIDATES, CROSSINGS_COVERED, MOST_COPIED

_CELLS_FOR_CROSSINGS = 4000
_MOST_CANDIDATES = 60  # pynndescent's own limit
# Numba's default threading layer aborts the process if two threads enter it.
_ONE_DESCENT = threading.Lock()


@dataclass(frozen=True)
class Partitioning:
    """Points go to their nearest centre, and near a border to the second nearest too."""

    centres: np.ndarray
    border: float

    def assign(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a point's position and a partition that it belongs to."""
        first, second, to_border = two_nearest_centres(points, self.centres)
        copied = np.flatnonzero(to_border < self.border)
        positions = np.concatenate([np.arange(len(points)), copied])
        return positions, np.concatenate([first, second[copied]])


def _border(first: np.ndarray, to_border: np.ndarray, neighbor: np.ndarray) -> float:
    """Wide enough for most points whose neighbour lies across it, and so none between islands."""
    crossing = np.flatnonzero(first[: len(neighbor)] != first[neighbor])
    to_border = np.minimum(to_border, 1e30)
    needed = np.quantile(to_border[crossing], CROSSINGS_COVERED) if len(crossing) else 0
    return float(min(needed, np.quantile(to_border, MOST_COPIED)))


def plan_partitions(sample: np.ndarray, n_points: int, most_points: int, seed: int) -> Partitioning:
    """Split the fullest partitions until, judged by the sample, each stays below the cap."""
    room = 0.9 * most_points * len(sample) / n_points
    if len(sample) <= room / 0.9:
        return Partitioning(sample.mean(axis=0, keepdims=True), 0.0)
    sample = np.random.default_rng(seed).permutation(sample)
    neighbor = nearest(sample[:_CELLS_FOR_CROSSINGS], sample, 2)[0][:, 1]
    centres = kmeans(sample, int(np.ceil(1.3 * len(sample) / room)), seed, rounds=4)
    for _ in range(8):
        first, second, to_border = two_nearest_centres(sample, centres)
        plan = Partitioning(centres, _border(first, to_border, neighbor))
        members = np.concatenate([first, second[to_border < plan.border]])
        sizes = np.bincount(members, minlength=len(centres))
        full = np.intersect1d(np.flatnonzero(sizes > room), first)
        if len(full) == 0:
            break
        pieces = [kmeans(sample[first == p], int(sizes[p] // room) + 1, seed, 4) for p in full]
        centres = np.vstack([np.delete(centres, full, axis=0), *pieces])
    return plan


def load_descent() -> None:
    """Before version 0.7, pynndescent compiles for about 25 s in each process that uses it."""
    points = np.arange(16, dtype=np.float32).reshape(8, 2)
    descend(points, nearest(points, points, 2), 1, 0)


def descend(points: np.ndarray, start: Lists, effort: int, seed: int) -> Lists:
    """Improve the lists by NN-descent, which crosses the borders of the bins."""
    from pynndescent import NNDescent  # late: see load_descent

    k = start[0].shape[1]
    if len(points) <= k:
        return start
    # Another dtype, order or a read-only array would each be compiled for anew.
    with _ONE_DESCENT, warnings.catch_warnings(action="ignore", category=UserWarning):
        index, distance = NNDescent(
            np.array(points, np.float32, order="C"),
            n_neighbors=k,
            init_graph=np.array(start[0], np.int32, order="C"),
            n_iters=effort,
            max_candidates=min(CANDIDATES * effort, k, _MOST_CANDIDATES),
            random_state=seed,
            n_jobs=1,
        ).neighbor_graph
    return keep_nearest(index, np.where(index < 0, np.inf, distance), k)
