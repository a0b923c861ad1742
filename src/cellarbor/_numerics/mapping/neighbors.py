"""The nearest neighbours of new cells among fixed ones, by the run's inverted file (IVF)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellarbor._numerics.knn.brute_force import Lists
from cellarbor._numerics.knn.ivf import InvertedFile
from cellarbor._numerics.mapping.thresholds import SEARCH_EFFORT


@dataclass(frozen=True)
class Searchable:
    points: np.ndarray
    bins: InvertedFile

    @classmethod
    def of(cls, points: np.ndarray, seed: int) -> Self:
        return cls(points, InvertedFile.of(points, seed))

    def search(self, queries: np.ndarray, k: int) -> Lists:
        """Each call copies the points, so give it many queries."""
        return self.bins.search(queries, self.points, k, SEARCH_EFFORT)
