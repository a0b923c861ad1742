"""Approximate kNN by an inverted file (IVF): a point is compared with its nearest few bins."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from cellarbor._numerics.compiling import compiled, for_a_loop
from cellarbor._numerics.kmeans import kmeans
from cellarbor._numerics.knn.brute_force import (
    Lists,
    empty_lists,
    measured,
    nearest_roughly,
    products,
)
from cellarbor._numerics.knn.thresholds import POINTS_IN_A_BIN, PROBES
from cellarbor._numerics.knn.top_k import TopK

_THINNING_FOR_CENTRES = 4
_QUERIES_AT_ONCE = 2**17
# After each of these stretches, bins that lie beyond a point's neighbours are left out.
_ROUNDS = slice(0, 1), slice(1, 3), slice(3, 7), slice(7, None)


def _by_bin(bins: np.ndarray, queries: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order = np.argsort(bins.astype(np.uint16), kind="stable")
    pieces = np.split(queries[order], np.cumsum(np.bincount(bins))[:-1])
    return ((number, piece) for number, piece in enumerate(pieces) if len(piece))


def _compare(
    best: TopK, queries: np.ndarray, some: np.ndarray, points: np.ndarray, bin_: slice
) -> None:
    """Offer a bin's members to some queries. Around its centre, the products lose few digits."""
    members = points[bin_]
    centre = members.mean(axis=0)
    right = np.empty((len(members), members.shape[1] + 1), np.float32)
    doubled = np.multiply(centre - members, 2, out=right[:, :-1])
    right[:, -1] = np.einsum("ij,ij->i", doubled, doubled) / 4
    left, own = np.empty((len(some), right.shape[1]), np.float32), np.empty(len(some), np.float32)
    _gather_around(queries, some, centre, left, own)
    names = np.arange(bin_.start, bin_.stop, dtype=np.int32)
    for rows, scores in products(left, right):
        best.offer(some[rows], names, scores, own[rows])


@compiled("f4[:, ::1], i4[::1], f4[::1], f4[:, ::1], f4[::1]")
def _gather_around(
    points: np.ndarray, rows: np.ndarray, centre: np.ndarray, found: np.ndarray, squared: np.ndarray
) -> None:
    """The rows less the centre, each followed by a one; and their squared lengths."""
    for at in range(len(rows)):
        row, total = np.uint64(rows[at]), np.float32(0)
        for column in range(len(centre)):
            found[at, column] = points[row, column] - centre[column]
        for column in range(len(centre)):
            total += found[at, column] ** 2
        found[at, len(centre)], squared[at] = 1, total


def _search(
    queries: np.ndarray,
    probes: Lists,
    apart: np.ndarray,
    points: np.ndarray,
    edges: np.ndarray,
    k: int,
) -> np.ndarray:
    """`points` are sorted by bin, `edges` part the bins, and `apart` is between their centres."""
    (bins, excess), best = probes, TopK(len(queries), k)
    to_border = excess / np.maximum(2 * apart[bins[:, :1], bins], 1e-30)
    for ranks in _ROUNDS:
        asking, rank = np.nonzero(to_border[:, ranks] ** 2 <= np.abs(best.scores[:, -1:]))
        for number, some in _by_bin(bins[:, ranks][asking, rank], asking.astype(np.int32)):
            if edges[number] < edges[number + 1]:
                _compare(best, queries, some, points, slice(edges[number], edges[number + 1]))
    return best.index


@compiled("i4[:, ::1], f4[:, ::1]")
def _add_reversed(index: np.ndarray, distance: np.ndarray) -> None:
    """A point that found another is a candidate for that one's list too."""
    k = index.shape[1]
    found, lengths = index.copy(), distance.copy()
    for source in range(len(index)):
        for rank in range(k):
            target, length = found[source, rank], lengths[source, rank]
            if target < 0 or length >= distance[target, k - 1]:
                continue
            is_new = True
            for place in range(k):
                is_new &= index[target, place] != source
            if is_new:
                place = k - 1
                while place > 0 and distance[target, place - 1] > length:
                    index[target, place] = index[target, place - 1]
                    distance[target, place] = distance[target, place - 1]
                    place -= 1
                index[target, place], distance[target, place] = source, length


def ivf_neighbors(points: np.ndarray, k: int, effort: int, seed: int) -> Lists:
    """Each list includes the point itself, and is padded with −1 if its bins held too few."""
    points = for_a_loop(points, np.float32)
    n_bins = max(len(points) // max(POINTS_IN_A_BIN, 2 * k), 1)
    centres = kmeans(points[::_THINNING_FOR_CENTRES], n_bins, seed, rounds=4)
    bins, excess = nearest_roughly(points, centres, PROBES * effort)
    order = np.argsort(bins[:, 0], kind="stable").astype(np.int32)
    edges = np.searchsorted(bins[order, 0], np.arange(len(centres) + 1))
    apart, by_bin = cdist(centres, centres).astype(np.float32), points.take(order, axis=0)
    lists, original = empty_lists(len(points), k), np.append(order, np.int32(-1))
    for start in range(0, len(points), _QUERIES_AT_ONCE):
        rows, queries = (values[start : start + _QUERIES_AT_ONCE] for values in (order, by_bin))
        found = _search(queries, (bins[rows], excess[rows]), apart, by_bin, edges, k)
        index, lists[1][rows] = measured(queries, by_bin, found)
        lists[0][rows] = original[index]
    _add_reversed(*lists)
    return lists
