"""Exact nearest neighbours by matrix products, and the merging of neighbour lists."""

from collections.abc import Iterator

import numpy as np

from cellarbor._numerics.knn.top_k import TopK

Lists = tuple[np.ndarray, np.ndarray]
"""For each point, the positions of its neighbours and their distances, nearest first."""

# A tile of scores stays in the processor's cache between the product and its reduction.
_SCORES_IN_A_TILE = 2**17
_FEWEST_TILE_ROWS = 128
_MOST_TILE_COLUMNS = 1024
# Candidates beyond k, in case float32 scores misorder points at nearly one distance.
_SPARE = 2


def _factors(queries: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their rows' products are half the squared distances, less a constant for each query."""
    centre = queries.mean(axis=0)
    right = np.empty((len(points), points.shape[1] + 1), np.float32)
    shifted = np.subtract(centre, points, out=right[:, :-1])
    right[:, -1] = np.einsum("ij,ij->i", shifted, shifted) / 2
    left = np.ones((len(queries), right.shape[1]), np.float32)
    left[:, :-1] = queries - centre
    return left, right


def products(left: np.ndarray, right: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Some rows of left @ right.T at a time. Each tile overwrites the last."""
    step = max(_SCORES_IN_A_TILE // len(right), _FEWEST_TILE_ROWS)
    scores = np.empty((min(step, len(left)), len(right)), np.float32)
    for start in range(0, len(left), step):
        block = left[start : start + step]
        yield slice(start, start + step), np.matmul(block, right.T, out=scores[: len(block)])


def _least(queries: np.ndarray, points: np.ndarray, k: int) -> TopK:
    # In an order that leads towards a query, every point would enter its list.
    order = np.random.default_rng(0).permutation(len(points)).astype(np.int32)
    left, right = _factors(queries, points.take(order, axis=0))
    best, each = TopK(len(queries), k), np.arange(len(queries), dtype=np.int32)
    for start in range(0, len(points), _MOST_TILE_COLUMNS):
        columns = slice(start, start + _MOST_TILE_COLUMNS)
        for rows, scores in products(left, right[columns]):
            best.offer(each[rows], order[columns], scores)
    return best


def measured(queries: np.ndarray, points: np.ndarray, index: np.ndarray) -> Lists:
    """Each query's candidates in order, by differences, which products are too coarse for."""
    squared = np.empty(index.shape, np.float32)
    step = max(_SCORES_IN_A_TILE // 2 // (index.shape[1] * points.shape[1]), 1)
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        difference = points.take(index[rows], axis=0) - queries[rows, None]
        squared[rows] = np.einsum("ijk,ijk->ij", difference, difference)
    return keep_nearest(index, np.where(index < 0, np.inf, np.sqrt(squared)), index.shape[1])


def nearest(queries: np.ndarray, points: np.ndarray, k: int) -> Lists:
    """The k nearest of `points` for each query; fewer if there are fewer points."""
    candidates = _least(queries, points, min(k + _SPARE, len(points))).index
    index, distance = measured(queries, points, candidates)
    return index[:, :k].copy(), distance[:, :k].copy()


def nearest_roughly(queries: np.ndarray, points: np.ndarray, k: int) -> Lists:
    """By the products alone, and with squared distances less the nearest one's."""
    best = _least(queries, points, min(k, len(points)))
    return best.index, 2 * (best.scores - best.scores[:, :1])


def nearest_centre(points: np.ndarray, centres: np.ndarray) -> Lists:
    """For each point, its nearest centre and the distance to it."""
    owner = np.empty(len(points), np.int32)
    for rows, scores in products(*_factors(points, centres)):
        owner[rows] = scores.argmin(axis=1)
    difference = points - centres[owner]
    return owner, np.sqrt(np.einsum("ij,ij->i", difference, difference))


def two_nearest_centres(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, ...]:
    """The nearest and the second nearest centre, and the distance to the border between them."""
    first, second = np.empty((2, len(points)), np.int32)
    gap = np.empty(len(points), np.float32)
    for rows, scores in products(*_factors(points, centres)):
        each = np.arange(len(scores))
        first[rows] = scores.argmin(axis=1)
        least = scores[each, first[rows]]
        scores[each, first[rows]] = np.inf
        second[rows] = scores.argmin(axis=1)
        gap[rows] = scores[each, second[rows]] - least
    apart = np.linalg.norm(centres[first] - centres[second], axis=1)
    return first, second, np.where(first == second, np.inf, gap / np.maximum(apart, 1e-30))


def _packed(index: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Non-negative floats sort as their bits do, so one integer sorts by distance, then index."""
    bits = np.ascontiguousarray(distance, np.float32).view(np.uint32).astype(np.uint64)
    return bits << np.uint64(32) | index.astype(np.uint32)


def _unpacked(packed: np.ndarray) -> Lists:
    distance = (packed >> np.uint64(32)).astype(np.uint32).view(np.float32)
    return packed.astype(np.uint32).view(np.int32), distance


def keep_nearest(index: np.ndarray, distance: np.ndarray, k: int) -> Lists:
    return _unpacked(np.sort(_packed(index, distance), axis=1)[:, :k])


def empty_lists(n_points: int, k: int) -> Lists:
    return np.full((n_points, k), -1, np.int32), np.full((n_points, k), np.inf, np.float32)


def merge(first: Lists, second: Lists) -> Lists:
    """The nearest distinct neighbours of both lists, as many as the first holds."""
    index, distance = np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]])
    by_index = _packed(index, distance)
    by_index = np.sort(by_index << np.uint64(32) | by_index >> np.uint64(32), axis=1)
    index, distance = _unpacked(by_index << np.uint64(32) | by_index >> np.uint64(32))
    repeated = np.zeros(index.shape, bool)
    repeated[:, 1:] = index[:, 1:] == index[:, :-1]
    index[repeated], distance[repeated] = -1, np.inf
    return keep_nearest(index, distance, first[0].shape[1])


def merge_into(lists: Lists, rows: np.ndarray, found: Lists) -> None:
    lists[0][rows], lists[1][rows] = merge((lists[0][rows], lists[1][rows]), found)


def without_self(lists: Lists, own: np.ndarray) -> Lists:
    """Lists one shorter, in which no point is its own neighbour."""
    is_self = lists[0] == own[:, None]
    index, distance = np.where(is_self, -1, lists[0]), np.where(is_self, np.inf, lists[1])
    return keep_nearest(index, distance, index.shape[1] - 1)
