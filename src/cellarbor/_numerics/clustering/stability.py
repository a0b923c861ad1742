"""Cluster stability: how well two sides return when their cells are drawn and clustered anew.

The measure is Hennig's (2007): the mean Jaccard index between a cluster and its best match.
"""

import numpy as np

from cellarbor._numerics.clustering import thresholds
from cellarbor._numerics.clustering.snn_louvain import louvain_of_each, snn_graph
from cellarbor._numerics.diffusion.graph import row_of_entry


def _returned(found: np.ndarray, side: np.ndarray) -> np.ndarray:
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
    known, found, graphs, drawn_sides = np.unique(unit), [], [], []
    for _ in range(thresholds.REDRAWS):
        drawn = np.flatnonzero(np.isin(unit, rng.choice(known, len(known))))
        among, own = graph[drawn][:, drawn], side[drawn]
        is_there = np.bincount(own, minlength=2) >= thresholds.FEWEST_CELLS // 2
        # Without an edge between the sides, no community could hold both.
        if not is_there.all() or (own[row_of_entry(among)] == own[among.indices]).all():
            found.append(is_there.astype(float))
        else:
            graphs.append(among)
            drawn_sides.append(own)
    if graphs:
        found += map(_returned, louvain_of_each(graphs, int(rng.integers(2**31))), drawn_sides)
    return np.mean(found, axis=0)
