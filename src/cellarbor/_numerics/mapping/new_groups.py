"""The groups among unknown cells, and where each would branch off the tree."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cellarbor._numerics.clustering.split_test import DISTINCT
from cellarbor._numerics.clustering.subclustering import Cells, LDARule, divide

_CLEARLY = 0.85


def distinct_groups(points: np.ndarray, rng: np.random.Generator) -> LDARule:
    """By the tests of a run. Groups without a gap between them stay one."""
    points = rng.permutation(points)
    division = divide(Cells(points, points), True, rng)
    if division.assigner is None:
        return LDARule(np.zeros((points.shape[1], 1)), np.zeros(1), np.zeros(1, int))
    touching = sp.lil_matrix((division.n_groups,) * 2)
    for pair, boundary in division.boundaries.items():
        touching[pair] = boundary.verdict != DISTINCT
    joined, rule = connected_components(touching, directed=False)[1], division.assigner
    return LDARule(rule.weights, rule.offsets, joined[rule.group_of_part])


def closest_relative(
    mean: np.ndarray, means: np.ndarray, is_tip: np.ndarray, parent: np.ndarray, sister: np.ndarray
) -> int:
    """The clade whose sister a group with this mean would be. `means` are NaN for empty clades.

    From the nearest tip it rises until it is clearly nearer to a clade than that clade's sister.
    """
    to_group, to_sister = (np.linalg.norm(means - other, axis=1) for other in (mean, means[sister]))
    clade = int(np.nanargmin(np.where(is_tip, to_group, np.nan)))
    while parent[clade] >= 0 and not to_group[clade] < _CLEARLY * to_sister[clade]:
        clade = parent[clade]
    return int(clade)
