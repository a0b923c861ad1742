"""Misplaced types: those that a tree sets among the types of other groups."""

from collections.abc import Iterator

import numpy as np

from cellarbor._numerics.clustering.linkage import summed_up

# By its sister alone, the neighbour of a stray would look like a stray too.
_COMPANY = 4


def strays(
    linkage: np.ndarray, distances: np.ndarray, related: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Each with the nearest type of another group in its branch.

    `related` says which types share a group. One that has no group is not related to itself.
    """
    below, has_group = summed_up(linkage, np.eye(len(related), dtype=bool)), related.diagonal()
    for at in np.flatnonzero(related.sum(axis=1) > 1):
        wanted = min(related[at].sum() - 1, _COMPANY)
        branches = below[below[:, at]] & has_group
        branches[:, at] = False
        company = branches[np.argmax(branches.sum(axis=1) >= wanted)]
        # In and beside a small group, the company is too wide or too narrow to judge by.
        two_up = branches[min(2, len(branches) - 1)]
        n_related = (two_up & related[at]).sum()
        if two_up.sum() > 1 and n_related == 0:
            company = two_up
        elif 2 * n_related >= two_up.sum() > 1:
            continue
        if 2 * (company & related[at]).sum() < wanted:
            others = np.flatnonzero(company & ~related[at])
            yield int(at), int(others[distances[at, others].argmin()])
