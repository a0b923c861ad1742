"""How many landmarks, and where to add some so that rare populations get their own."""

import numpy as np
from scipy.spatial.distance import cdist

from cellarbor._numerics.diffusion.thresholds import UNCOVERED_RATIO
from cellarbor._numerics.knn.brute_force import Lists, nearest, nearest_centre, without_self

MOST_MOVED_SHARE = 1 / 8
MOST_CANDIDATES = 4096


def default_landmark_count(n_points: int) -> int:
    return int(np.clip(64 * round(1.5 * np.sqrt(n_points) / 64), 512, 4096))


def thinned(everyone: np.ndarray, count: int) -> np.ndarray:
    """The positions of at most `count` centres: of the closest pairs, one goes."""
    kept = np.arange(len(everyone))
    while len(centres := everyone[kept]) > count:
        index, distance = without_self(nearest(centres, centres, 2), np.arange(len(centres)))
        # Only the later of two that are each other's nearest, so that its partner stays.
        other, each = index[:, 0], np.arange(len(centres))
        paired = np.flatnonzero((other[other] == each) & (other < each))
        closest = paired[np.argsort(distance[paired, 0], kind="stable")]
        kept = np.delete(kept, closest[: len(centres) - count])
    return kept


def uncovered(to_centre: np.ndarray, reach: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The points that most lack a centre, and by how much.

    `reach` is the distance to the k-th neighbour. A lone outlier is far from its neighbours too,
    so only members of a population count.
    """
    excess = to_centre**2 - (UNCOVERED_RATIO * reach) ** 2
    worst = np.argsort(-excess, kind="stable")[:most]
    worst = worst[excess[worst] > 0]
    return worst, excess[worst]


def centres_for(candidates: np.ndarray, centres: np.ndarray, most: int) -> np.ndarray:
    """New centres, each greedily placed where it brings the candidates closest."""
    if len(candidates) < 2:
        return candidates[:0]
    # The mean of a few neighbours stands for their population better than any one of them.
    options = candidates[nearest(candidates, candidates, 4)[0]].mean(axis=1)
    cost = nearest_centre(candidates, centres)[1].astype(np.float32) ** 2
    squared = cdist(options, candidates, "sqeuclidean").astype(np.float32)
    gain = np.maximum(cost - squared, 0).sum(axis=1, dtype=float)
    least_gain = float(np.median(cost))
    added: list[np.ndarray] = []
    while len(added) < most and gain.max() > least_gain:
        best = gain.argmax()
        served = np.flatnonzero(squared[best] < cost)
        added.append(candidates[served].mean(axis=0))
        gain -= np.maximum(cost[served] - squared[:, served], 0).sum(axis=1, dtype=float)
        cost[served] = squared[best, served]
        gain += np.maximum(cost[served] - squared[:, served], 0).sum(axis=1, dtype=float)
    return np.array(added, np.float32).reshape(len(added), candidates.shape[1])


def reassigned(
    points: np.ndarray, before: Lists, kept: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """Each point's nearest of `centres`, which are the `kept` earlier ones and then new ones."""
    owner, is_orphan = np.searchsorted(kept, before[0]).astype(np.int32), ~np.isin(before[0], kept)
    if len(centres) > len(kept):
        new, distance = nearest_centre(points, centres[len(kept) :])
        owner = np.where(distance < before[1], len(kept) + new, owner)
    if is_orphan.any():
        owner[is_orphan] = nearest_centre(points[is_orphan], centres)[0]
    return owner
