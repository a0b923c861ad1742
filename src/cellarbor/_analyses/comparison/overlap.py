"""How the narrowest clades of two trees overlap: by shared cells, or else by mapping both ways."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.comparison.shared_cells import are_the_same, namesakes
from cellarbor._analyses.comparison.transfer import Side, landing_shares, table_of
from cellarbor._analyses.editing.markers import Workers
from cellarbor._errors import InputError
from cellarbor._model.result import Result
from cellarbor._numerics.counting import sizes_of, stretches
from cellarbor._numerics.taxonomy.thresholds import HARDLY_REACHED, MOSTLY_SHARED

logger = logging.getLogger("cellarbor")


def own_cells(result: Result) -> np.ndarray:
    """By clade, in the data at hand. Mapped cells that stopped at a broader one are left out."""
    return sizes_of(result.tips, len(result.clades)) * result.clades.is_tip


@dataclass(frozen=True)
class Overlap:
    """Both tables are old clades × new clades, and only the narrowest have entries."""

    old: Result
    new: Result
    of_old: np.ndarray
    """The share of the old clade's cells that lie in the new one."""
    of_new: np.ndarray
    evidence: str

    @cached_property
    def sizes(self) -> tuple[np.ndarray, np.ndarray]:
        return own_cells(self.old), own_cells(self.new)

    @cached_property
    def is_new(self) -> np.ndarray:
        return _lacks_a_counterpart(self.of_new.T, self.of_old, *self.sizes[::-1])

    @cached_property
    def is_gone(self) -> np.ndarray:
        return _lacks_a_counterpart(self.of_old, self.of_new.T, *self.sizes)

    @cached_property
    def shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Both tables among the known cells, and without the clades that are new or gone."""
        counts = np.outer(~self.is_gone, ~self.is_new)
        return _shares(self.of_old, 1) * counts, _shares(self.of_new, 0) * counts


def _lacks_a_counterpart(
    sent: np.ndarray, received: np.ndarray, sizes: np.ndarray, other_sizes: np.ndarray
) -> np.ndarray:
    """Most of its cells are unknown to the other tree, or hardly any of that tree's come to it."""
    reached = other_sizes @ received / max(other_sizes.sum(), 1)
    is_missed = reached < HARDLY_REACHED * sizes / max(sizes.sum(), 1)
    is_a_home = received.max(axis=0) > 0.5
    return (sizes == 0) | ((is_missed | (sent.sum(axis=1) < 0.5)) & ~is_a_home)


def _shares(counts: np.ndarray, axis: int) -> np.ndarray:
    return (counts / np.maximum(counts.sum(axis=axis, keepdims=True), 1e-9)).astype(np.float32)


def _by_shared_cells(old: Result, new: Result, in_old: np.ndarray, in_new: np.ndarray) -> Overlap:
    shape = len(old.clades), len(new.clades)
    counts = sp.csr_matrix(shape)
    for at in stretches(len(in_new)):
        counts += table_of(old.tips[in_old[at]], new.tips[in_new[at]], shape)
    counts = counts.astype(np.float32).toarray() * np.outer(old.clades.is_tip, new.clades.is_tip)
    return Overlap(old, new, _shares(counts, 1), _shares(counts, 0), "shared cells")


def _by_mapping(old: Side, new: Side, workers: Workers) -> Overlap:
    are_tips = np.outer(old.result.clades.is_tip, new.result.clades.is_tip)
    with workers() as context:
        of_old = landing_shares(context, old, new) * are_tips if old.maps_onto(new) else None
        of_new = landing_shares(context, new, old).T * are_tips if new.maps_onto(old) else None
    evidence = "mapping both ways" if of_old is not None and of_new is not None else "mapping"
    if of_old is None:
        of_old = _shares(of_new * own_cells(new.result), 1)
    if of_new is None:
        of_new = _shares(of_old * own_cells(old.result)[:, None], 0)
    if old.rep not in (None, "X"):
        logger.warning(
            "the trees are compared in %s, which must come from one model for both", old.rep
        )
    return Overlap(old.result, new.result, of_old, of_new, evidence)


def _spaces(old: Result, new: Result) -> list[tuple[Side, Side]]:
    """Expression goes first: two embeddings of one name need not be one."""
    rep = old.model.params.rep if old.model.params.rep == new.model.params.rep else None
    reps = [rep] if rep == "X" else dict.fromkeys([None, rep])
    pairs = [(Side(old, own), Side(new, own)) for own in reps]
    return [(a, b) for a, b in pairs if a.maps_onto(b) or b.maps_onto(a)]


def overlap_of(old: Result, new: Result, workers: Workers) -> Overlap:
    in_old, in_new = namesakes(old, new)
    fewer = min(np.count_nonzero(result.tips >= 0) for result in (old, new))
    is_shared = len(in_new) > 0 and are_the_same(old, new, in_old, in_new)
    if is_shared and len(in_new) >= MOSTLY_SHARED * fewer:
        return _by_shared_cells(old, new, in_old, in_new)
    cause = "neither has the expression, or an embedding, that the other can be compared in"
    for sides in _spaces(old, new):
        try:
            return _by_mapping(*sides, workers)
        except InputError as error:
            cause = f"one cannot be mapped onto the other: {error}"
            logger.warning("%s", cause)
    if not is_shared and len(in_new) < MOSTLY_SHARED * fewer:
        raise InputError(f"{old.dataset.name} and {new.dataset.name} share no cells, and {cause}")
    logger.warning(
        "the trees are compared by the %d cells of one name alone%s",
        *(len(in_new), "" if is_shared else ", though these do not look like the same cells"),
    )
    return _by_shared_cells(old, new, in_old, in_new)
