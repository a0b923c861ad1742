"""Gene programmes that divide several unrelated groups alike, such as a treatment or ambient RNA.

They are states or artefacts, and not what is particular to one clade, so its own genes are looked
at without them. scrattch.hicat does the same with programmes that its user names (`rm.eigen`).
"""

import numpy as np
from scipy.spatial.distance import cdist

from cellarbor._numerics.clustering import thresholds

_PAIRS_OF_A_GROUP = 3
_MOST_GROUPS = 500
_MOST_PROGRAMMES = 8


def _unit(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-30)


def recurring_programmes(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Directions along which several pairs of near groups differ, no two with a group in common."""
    largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    means = means[largest[sizes[largest] >= thresholds.FEWEST_CELLS_FOR_A_PROGRAMME]]
    if len(means) < 2 * thresholds.PAIRS_FOR_A_PROGRAMME:
        return means[:0]
    near = np.argsort(cdist(means, means, "cosine"), axis=1)[:, 1 : 1 + _PAIRS_OF_A_GROUP]
    pairs = sorted({(min(a, b), max(a, b)) for a, own in enumerate(near.tolist()) for b in own})
    differences = _unit(np.array([means[a] - means[b] for a, b in pairs]))
    cosines, found = differences @ differences.T, []
    for row in cosines:
        members: list[int] = []
        for other in np.argsort(-np.abs(row))[: np.sum(np.abs(row) >= thresholds.RECURRING)]:
            if all(set(pairs[other]).isdisjoint(pairs[member]) for member in members):
                members.append(other)
        if len(members) >= thresholds.PAIRS_FOR_A_PROGRAMME:
            found.append((len(members), _unit(np.sign(row[members]) @ differences[members])))
    kept = means[:0]
    for _, direction in sorted(found, key=lambda each: -each[0]):
        if (np.abs(kept @ direction) < thresholds.RECURRING).all():
            kept = np.vstack([kept, direction])
    return kept[:_MOST_PROGRAMMES]


def without_programmes(centred: np.ndarray, programmes: np.ndarray) -> np.ndarray:
    """Every gene is regressed on the cells' scores, as each type responds in its own way."""
    for direction in _unit(programmes).astype(centred.dtype):
        scores = centred @ direction
        slopes = scores @ centred / max(scores @ scores, 1e-30)
        # Else the scores follow something that only shares a few genes with the programme.
        if _unit(slopes) @ direction >= thresholds.RESPONDING:
            centred = centred - np.outer(scores, slopes)
    return centred
