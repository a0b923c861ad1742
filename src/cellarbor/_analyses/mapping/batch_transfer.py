"""Batch transfer: the correction of a new batch that holds few types, as a sorted sample does.

Its own fit cannot tell a batch effect from its choice of cells, and slides it towards the middle
of its relatives. So it takes the shifts of the reference's batch that suits it best, or none.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cellarbor._model.correction import Correction
from cellarbor._numerics.mapping import thresholds

OWN = -1
_LENDERS_TRIED = 15
_CELLS_JUDGED = 200


def with_borrowed(own: Correction, reference: Correction, lenders: np.ndarray) -> Correction:
    """`lenders` has a batch of the reference for each; one past its last batch lends no shift."""
    borrowing, taken = np.flatnonzero(lenders != OWN), {}
    has_shift = lenders[borrowing] < len(reference.shifts.overall)
    for name in ("overall", "local", "pull"):
        taken[name] = values = getattr(own.shifts, name).copy()
        values[borrowing] = 0
        values[borrowing[has_shift]] = getattr(reference.shifts, name)[
            lenders[borrowing[has_shift]]
        ]
    return replace(own, shifts=replace(own.shifts, **taken))


def choose_lenders(
    own: Correction,
    reference: Correction,
    embedding: np.ndarray,
    batch: np.ndarray,
    distance_to_reference: Callable[[np.ndarray], float],
) -> np.ndarray:
    mass = own.sums(embedding, batch).mass
    shares = mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-30)
    cover = np.minimum(thresholds.FULL_COVER * shares, reference.clusters.shares).sum(axis=1)
    is_narrow = (cover < thresholds.NARROW_COVER) | own.shifts.is_lone
    lenders, no_shift = np.full(len(mass), OWN), len(reference.shifts.overall)
    for number in np.intersect1d(np.flatnonzero(is_narrow), batch):
        cells = embedding[batch == number]
        cells = cells[:: -(-len(cells) // _CELLS_JUDGED)]
        unlike = np.linalg.norm(reference.shifts.overall - own.shifts.overall[number], axis=1)
        places = {no_shift: cells, OWN: own.apply(cells, np.full(len(cells), number))}
        for lender in np.argsort(unlike, kind="stable")[:_LENDERS_TRIED]:
            places[lender] = reference.apply(cells, np.full(len(cells), lender))
        costs = {lender: distance_to_reference(there) for lender, there in places.items()}
        costs[OWN] /= thresholds.CLEARLY_NEARER
        lenders[number] = min(costs, key=costs.__getitem__)
    return lenders
