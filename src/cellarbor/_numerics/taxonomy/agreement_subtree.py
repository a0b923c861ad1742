"""The maximum agreement subtree of two rooted binary trees (Steel and Warnow, 1993)."""

import numpy as np


def agreeing_tips(
    end: np.ndarray, other_end: np.ndarray, partner: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """A mask of the heaviest set of tips that both trees relate in the same way.

    Nodes are in preorder, and each holds those from its own position up to its `end`. `partner`
    is a tip's node in the other tree, or −1, and `weight` its whole weight above 0.
    """
    theirs = np.arange(len(other_end))
    inner = theirs[other_end > theirs + 1]
    left, right = inner + 1, other_end[inner + 1]
    ranges = np.column_stack([theirs, other_end]).ravel()
    best = np.zeros((len(end), len(theirs)), np.int32)
    for node in range(len(end) - 1, -1, -1):
        here = np.zeros(len(theirs) + 1, np.int32)
        if end[node] > node + 1:
            first, second = best[node + 1], best[end[node + 1]]
            here[inner] = np.maximum(first[left] + second[right], first[right] + second[left])
            here[:-1] = np.maximum.reduce([here[:-1], first, second])
        elif partner[node] >= 0:
            here[partner[node]] = weight[node]
        best[node] = np.maximum.reduceat(here, ranges)[::2]
    agrees, pending = np.zeros(len(end), bool), [(0, 0)]
    while pending:
        a, b = pending.pop()
        if best[a, b] == 0 or end[a] == a + 1:
            agrees[a] = best[a, b] > 0
            continue
        a1, a2 = a + 1, end[a + 1]
        ways = [[(a1, b)], [(a2, b)]]
        if other_end[b] > b + 1:
            b1, b2 = b + 1, other_end[b + 1]
            ways += [[(a, b1)], [(a, b2)], [(a1, b1), (a2, b2)], [(a1, b2), (a2, b1)]]
        pending += next(way for way in ways if sum(best[pair] for pair in way) == best[a, b])
    return agrees
