"""Groups of landmarks from the flow between them, where cells have no coordinates to test."""

from itertools import combinations

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.clustering.genealogy import Genealogy
from cellarbor._numerics.clustering.snn_louvain import communities
from cellarbor._numerics.clustering.split_test import DISTINCT, GRADED, SplitTest
from cellarbor._numerics.clustering.thresholds import MOST_CROSSING, MOST_CROSSING_A_GAP
from cellarbor._numerics.kmeans import indicator

_RUNS = 8


def _crossing(flow: sp.csr_matrix, groups: np.ndarray) -> np.ndarray:
    members = indicator(groups, groups.max() + 1)
    between = (members.T @ flow @ members).toarray()
    volumes = between.diagonal()[:, None] + between
    crossing = between * (volumes + volumes.T) / (volumes * volumes.T)
    np.fill_diagonal(crossing, -1)
    return crossing


def groups_by_edges(flow: sp.csr_matrix, rng: np.random.Generator) -> tuple[Genealogy, np.ndarray]:
    """The record, and each landmark's group. Nothing is held out, so there is no support."""
    groups = communities(sp.csr_matrix(flow), _RUNS, rng)
    while (crossing := _crossing(flow, groups)).max() > MOST_CROSSING:
        a, b = np.unravel_index(crossing.argmax(), crossing.shape)
        groups = np.unique(np.where(groups == b, a, groups), return_inverse=True)[1]
    record = Genealogy()
    if len(crossing) == 1:
        return record, groups
    gap, graded = (SplitTest(verdict, np.nan, np.nan) for verdict in (DISTINCT, GRADED))
    pairs = combinations(range(len(crossing)), 2)
    found = {pair: gap if crossing[pair] <= MOST_CROSSING_A_GAP else graded for pair in pairs}
    return record, groups + record.split(0, len(crossing), found)
