"""The neighbours of new cells among fixed ones: an exact search in the nearest region."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellarbor._numerics.kmeans import kmeans
from cellarbor._numerics.knn.brute_force import Lists, nearest, two_nearest_centres

CANDIDATES = 3000
_MOST_REGIONS = 512
_REGIONS_IN_A_SEARCH = 8
_SAMPLED_FOR_A_REGION = 40
_KMEANS_ROUNDS = 5


@dataclass(frozen=True)
class Regions:
    """Each has a centre, and the points that are searched for a query nearest to that centre."""

    centres: np.ndarray
    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, seed: int, candidates: int = CANDIDATES) -> Self:
        """A region has its own points, those just across its borders, and then the next nearest."""
        if len(points) <= 2 * candidates:
            everyone = np.arange(len(points), dtype=np.int32)
            return cls(points[:1], everyone, np.array([0, len(points)]))
        wanted = min(_REGIONS_IN_A_SEARCH * len(points) // candidates, _MOST_REGIONS)
        sample = np.random.default_rng(seed).permutation(len(points))
        sample = points[np.sort(sample[: _SAMPLED_FOR_A_REGION * wanted])]
        centres = kmeans(sample, wanted, seed, _KMEANS_ROUNDS)
        own, across = (_grouped(c, len(centres)) for c in two_nearest_centres(points, centres)[:2])
        sizes, regions = np.array([len(rows) for rows in own]), []
        for region, others in enumerate(nearest(centres, centres, len(centres))[0]):
            enough = np.searchsorted(np.cumsum(sizes[others]), candidates - len(across[region])) + 1
            taken = [own[region], across[region], *(own[other] for other in others[:enough])]
            members = np.unique(np.concatenate(taken))
            while len(members) < candidates // 2:  # the two kinds overlapped
                members, enough = np.union1d(members, own[others[enough]]), enough + 1
            regions.append(members.astype(np.int32))
        return cls(centres, np.concatenate(regions), np.cumsum([0, *map(len, regions)]))

    def search(self, queries: np.ndarray, points: np.ndarray, k: int) -> Lists:
        """The k nearest; fewer only if there are fewer points."""
        k = min(k, int(np.diff(self.starts).min()))
        index, distance = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), "f4")
        if len(queries) == 0:
            return index, distance
        # Unlike nearest_centre, this checks a close call, so that a query's block has no say.
        region_of_query = nearest(queries, self.centres, 1)[0][:, 0]
        for region, rows in enumerate(_grouped(region_of_query, len(self.centres))):
            if len(rows):
                members = self.members[self.starts[region] : self.starts[region + 1]]
                found, distance[rows] = nearest(queries[rows], points.take(members, axis=0), k)
                index[rows] = members[found]
        return index, distance


def _grouped(group: np.ndarray, n_groups: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(group, minlength=n_groups))
    return np.split(np.argsort(group, kind="stable"), ends[:-1])
