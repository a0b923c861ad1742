"""Scoring clades against lists of marker genes, by the genes' mean expression."""

import numpy as np

from cellarbor._numerics.naming.thresholds import BACKGROUND, FAINT, MARKERS_OF_A_TYPE


def above_background(means: np.ndarray, has_cells: np.ndarray) -> np.ndarray:
    """Clades × genes, from 0 at a gene's background towards 1 in the clade that has the most."""
    if not has_cells.any():
        return means
    low = np.quantile(means[has_cells], BACKGROUND, axis=0, method="lower")
    above = np.maximum(means - low, 0) * has_cells[:, None]
    return above / (above.max(axis=0) + FAINT)


def type_scores(levels: np.ndarray, has: np.ndarray, lacks: np.ndarray) -> np.ndarray:
    """Clades × types, from clades × genes and two masks of genes × types.

    Of a long list, those genes count that vary most among the clades, and that few types share.
    """
    worth = has * (levels.max(axis=0) / np.maximum(has.sum(axis=1), 1))[:, None]
    ranks = np.argsort(np.argsort(-(worth + has), axis=0, kind="stable"), axis=0)
    has = has & (ranks < MARKERS_OF_A_TYPE)
    unwanted = levels @ lacks / np.maximum(lacks.sum(axis=0), 1)
    return levels @ has / has.sum(axis=0) * (1 - unwanted)
