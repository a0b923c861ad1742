"""Approximate kNN by an inverted file (IVF): a point is compared with its nearest bins.

In many dimensions the points near a bin's centre are the neighbours of far more points than those
at its rim (hubness). So of the farther bins, only the inner points are compared.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from cellarbor._numerics.compiling import compiled, for_a_loop
from cellarbor._numerics.kmeans import kmeans
from cellarbor._numerics.knn.brute_force import (
    Lists,
    empty_lists,
    measured,
    merge_into,
    nearest,
    nearest_centre,
    products,
)
from cellarbor._numerics.knn.thresholds import POINTS_FOR_THE_BINS, POINTS_IN_A_BIN, PROBES
from cellarbor._numerics.knn.top_k import TopK

_THINNING_FOR_CENTRES = 4
_PROBES_AT_ONCE = 2**22
_SCORES_AT_ONCE = 2**16


@dataclass(frozen=True)
class InvertedFile:
    """Where some points lie. It does not hold them."""

    centres: np.ndarray
    members: np.ndarray
    """The points' positions, bin by bin, and in each from the centre outward."""
    edges: np.ndarray
    """Where the bins part in `members`."""

    @classmethod
    def of(cls, points: np.ndarray, seed: int, times_larger: float = 1) -> Self:
        n_bins = max(int(len(points) / (times_larger * POINTS_IN_A_BIN)), 1)
        centres = kmeans(points[::_THINNING_FOR_CENTRES], n_bins, seed, rounds=4)
        bins, distance = nearest_centre(points, centres)
        sizes = np.bincount(bins, minlength=len(centres))
        members = np.lexsort([distance, bins]).astype(np.int32)
        return cls(centres[sizes > 0], members, np.cumsum([0, *sizes[sizes > 0]]))

    def search(self, queries: np.ndarray, points: np.ndarray, k: int, effort: float = 1) -> Lists:
        """The k nearest; fewer only if there are fewer points. `effort` multiplies the probes."""
        queries, k = for_a_loop(queries, np.float32), min(k, len(points))
        ends = [min(round(effort * end), len(self.centres)) for end in PROBES]
        by_bin = points.take(self.members, axis=0).astype(np.float32, copy=False)
        apart = cdist(self.centres, self.centres).astype(np.float32)
        lists, original = empty_lists(len(queries), k), np.append(self.members, np.int32(-1))
        for start in range(0, len(queries), step := _PROBES_AT_ONCE // ends[-1]):
            rows = slice(start, start + step)
            found = self._probed(queries[rows], by_bin, apart, ends, k)
            index, lists[1][rows] = measured(queries[rows], by_bin, found)
            lists[0][rows] = original[index]
        if len(short := np.flatnonzero(lists[0][:, -1] < 0)):
            merge_into(lists, short, nearest(queries[short], points, k))
        return lists

    def _nearest_bins(self, queries: np.ndarray, count: int) -> Lists:
        """With their squared distances, less the nearest one's."""
        origin = self.centres.mean(axis=0)
        away = origin - self.centres
        right = np.column_stack([2 * away, (away**2).sum(axis=1)])
        left = np.column_stack([queries - origin, np.ones(len(queries), np.float32)])
        # With a bin's number in its last bits, a plain sort of the scores gives the bins too.
        low = np.uint32(2 ** len(self.centres).bit_length() - 1)
        keys, numbers = np.empty((len(left), count), "u4"), np.arange(len(right), dtype="u4")
        for rows, scores in products(left, right):
            scores -= scores.min(axis=1, keepdims=True)
            packed = scores.view(np.uint32)
            packed &= ~low
            packed |= numbers
            packed.partition(count - 1, axis=1)
            keys[rows] = packed[:, :count]
        keys.sort(axis=1)
        return (keys & low).view(np.int32), (keys & ~low).view(np.float32)

    def _probed(
        self, queries: np.ndarray, by_bin: np.ndarray, apart: np.ndarray, ends: list[int], k: int
    ) -> np.ndarray:
        (bins, excess), best = self._nearest_bins(queries, ends[-1]), TopK(len(queries), k)
        for (first, last), share in zip(pairwise([0, *ends]), PROBES.values(), strict=True):
            asking = np.empty(len(queries) * (last - first), np.int32)
            starts = np.zeros(len(self.centres) + 1, np.int64)
            _by_bin(bins, excess, apart, first, last, best.bars(), asking, starts)
            for number in np.flatnonzero(np.diff(starts)).tolist():
                low, high = self.edges[number : number + 2].tolist()
                inner = slice(low, low + max(round(share * (high - low)), 1))
                some = asking[starts[number] : starts[number + 1]]
                _compare(best, queries, some, by_bin, inner, self.centres[number])
        return best.index


@compiled("i4[:, ::1], f4[:, ::1], f4[:, ::1], i8, i8, f4[::1], i4[::1], i8[::1]")
def _by_bin(
    bins: np.ndarray,
    excess: np.ndarray,
    apart: np.ndarray,
    first: int,
    last: int,
    bars: np.ndarray,
    asking: np.ndarray,
    starts: np.ndarray,
) -> None:
    """For each bin, the queries that have it at these ranks, unless it lies beyond their bar."""
    is_asked = np.empty((len(bins), last - first), np.bool_)
    for query in range(len(bins)):
        for rank in range(first, last):
            between = 2 * apart[bins[query, 0], bins[query, rank]]
            is_near = not excess[query, rank] > np.sqrt(bars[query]) * between
            is_asked[query, rank - first] = is_near
            starts[bins[query, rank] + 1] += is_near
    starts[:] = np.cumsum(starts)
    free = starts.copy()
    for query in range(len(bins)):
        for rank in range(first, last):
            if is_asked[query, rank - first]:
                asking[free[bins[query, rank]]] = query
                free[bins[query, rank]] += 1


def _compare(
    best: TopK,
    queries: np.ndarray,
    some: np.ndarray,
    points: np.ndarray,
    members: slice,
    centre: np.ndarray,
) -> None:
    """Offer a bin's members to some queries. Around its centre, the products lose few digits."""
    names = np.arange(members.start, members.stop, dtype=np.int32)
    right, squared = np.empty((len(names), len(centre) + 1), "f"), np.empty(len(names), "f")
    _gather_around(points, names, centre, right, squared)
    right *= -2
    right[:, -1] = squared
    step = max(_SCORES_AT_ONCE // len(names), 128)
    left, own = np.empty((step, right.shape[1]), "f"), np.empty(step, "f")
    scores = np.empty((step, len(names)), "f")
    for start in range(0, len(some), step):
        n = len(rows := some[start : start + step])
        _gather_around(queries, rows, centre, left, own)
        best.offer(rows, names, np.matmul(left[:n], right.T, out=scores[:n]), own)


@compiled("f4[:, ::1], i4[::1], f4[::1], f4[:, ::1], f4[::1]", reorders_sums=True)
def _gather_around(
    points: np.ndarray, rows: np.ndarray, centre: np.ndarray, found: np.ndarray, squared: np.ndarray
) -> None:
    """The rows less the centre, each followed by a one; and their squared lengths."""
    for at in range(len(rows)):
        row, total = np.uint64(rows[at]), np.float32(0)
        for column in range(len(centre)):
            found[at, column] = value = points[row, column] - centre[column]
            total += value * value
        found[at, len(centre)], squared[at] = 1, total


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


def ivf_neighbors(points: np.ndarray, k: int, effort: int, seed: int) -> tuple[np.ndarray, Lists]:
    """An order of the points, and the lists among them in that order. Each includes its own point.

    In that order near points follow one another, and so stay in the processor's cache.
    """
    file = InvertedFile.of(points, seed, max(len(points) / POINTS_FOR_THE_BINS, 1))
    in_order = replace(file, members=np.arange(len(points), dtype=np.int32))
    points = points.take(file.members, axis=0)
    _add_reversed(*(lists := in_order.search(points, points, k, effort)))
    return file.members, lists
