"""Misplaced types: those that a tree of types sets outside the branch of their group."""

from collections.abc import Iterator

import numpy as np

from cellarbor._numerics.clustering.linkage import summed_up


def strays(
    linkage: np.ndarray, distances: np.ndarray, members: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Each misplaced type, with the nearest type of another group. `members` is groups × types.

    A group's branch is the one that matches it best, by F1, of those in which it has two types and
    a majority. A type is misplaced unless the smallest such branch that holds it is its group's.
    """
    has_group, sizes = members.any(axis=0), members.sum(axis=1)
    below = summed_up(linkage, np.eye(len(distances), dtype=bool)) & has_group
    shared, widths = below.astype(np.float32) @ members.T.astype(np.float32), below.sum(axis=1)
    f1 = np.where(
        (shared > 1) & (2 * shared > widths[:, None]), shared / (widths[:, None] + sizes), 0
    )
    best = f1.argmax(axis=0)
    # Groups × types: the width of the group's branch, if it has one that holds the type.
    holds = below[best] & (f1.max(axis=0) > 0)[:, None]
    around = np.where(holds, widths[best, None], np.inf)
    is_at_home = (members & holds & (around == around.min(axis=0))).any(axis=0)
    # A group of one type cannot be left.
    for at in np.flatnonzero(members[sizes > 1].any(axis=0) & ~is_at_home):
        others = np.flatnonzero(has_group & ~members[members[:, at]].any(axis=0))
        if len(others):
            yield int(at), int(others[distances[at, others].argmin()])
