"""Cluster stability: how well two sides return when their cells are drawn and clustered anew.

The measure is Hennig's (2007): the mean Jaccard index between a cluster and its best match.
"""

import numpy as np

from cellarbor._numerics.clustering import thresholds
from cellarbor._numerics.clustering.snn_louvain import communities, snn_graph


def _drawn(is_second: np.ndarray, sample: np.ndarray | None, rng: np.random.Generator) -> list:
    """Each side's rows. A bootstrap leaves out about a third of the samples, or of the cells."""
    unit = np.arange(len(is_second)) if sample is None else sample
    is_drawn = np.isin(unit, rng.choice(known := np.unique(unit), len(known)))
    sides = (np.flatnonzero(is_drawn & (is_second == side)) for side in (False, True))
    return [rng.permutation(rows)[: thresholds.CELLS_IN_A_REDRAW] for rows in sides]


def _returned(points: np.ndarray, sides: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    sizes = np.array([len(rows) for rows in sides])
    if sizes.min() < thresholds.FEWEST_CELLS // 2:
        return np.where(sizes < thresholds.FEWEST_CELLS // 2, 0.0, 1.0)
    found = communities(snn_graph(points[np.concatenate(sides)]), 1, rng)
    shared = np.zeros((found.max() + 1, 2))
    np.add.at(shared, (found, np.repeat([0, 1], sizes)), 1)
    # Each community goes to the side that most of its cells are on.
    table = np.eye(2)[shared.argmax(axis=1)].T @ shared
    return table.diagonal() / (table.diagonal() + table[0, 1] + table[1, 0])


def stability(
    points: np.ndarray, is_second: np.ndarray, sample: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Of each side, from 0 to 1."""
    draws = (_drawn(is_second, sample, rng) for _ in range(thresholds.REDRAWS))
    return np.mean([_returned(points, sides, rng) for sides in draws], axis=0)
