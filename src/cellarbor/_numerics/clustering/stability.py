"""Cluster stability: how well two sides return when their cells are drawn and clustered anew.

The measure is Hennig's (2007): the mean Jaccard index between a cluster and its best match.
"""

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.clustering import thresholds
from cellarbor._numerics.clustering.snn_louvain import communities, snn_graph
from cellarbor._numerics.diffusion.graph import row_of_entry


def _returned(graph: sp.csr_matrix, side: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    is_there = np.bincount(side, minlength=2) >= thresholds.FEWEST_CELLS // 2
    # Without an edge between the sides, no community could hold both.
    if not is_there.all() or (side[row_of_entry(graph)] == side[graph.indices]).all():
        return is_there.astype(float)
    found = communities(graph, 1, rng)
    shared = np.zeros((found.max() + 1, 2))
    np.add.at(shared, (found, side), 1)
    # Each community goes to the side that most of its cells are on.
    table = np.eye(2)[shared.argmax(axis=1)].T @ shared
    return table.diagonal() / (table.diagonal() + table[0, 1] + table[1, 0])


def stability(
    points: np.ndarray, is_second: np.ndarray, sample: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Of each side, from 0 to 1. A bootstrap leaves out about a third of the samples, or cells."""
    sides = (rng.permutation(np.flatnonzero(is_second == side)) for side in (False, True))
    rows = np.concatenate([own[: thresholds.CELLS_REDRAWN] for own in sides])
    if len(rows) < thresholds.FEWEST_CELLS:
        return np.full(2, np.nan)
    graph, side = snn_graph(points[rows]), is_second[rows].astype(int)
    unit = rows if sample is None else sample[rows]
    known, found = np.unique(unit), []
    for _ in range(thresholds.REDRAWS):
        drawn = np.flatnonzero(np.isin(unit, rng.choice(known, len(known))))
        found.append(_returned(graph[drawn][:, drawn], side[drawn], rng))
    return np.mean(found, axis=0)
