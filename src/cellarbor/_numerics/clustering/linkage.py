"""Cuts and sums on a SciPy linkage, and the Ward tree of format 1.

Merging alone leaves the top splits to the luck of earlier merges. Searching for them directly,
among the groups that merging has made, gives the same main branches for every seed.
"""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

GROUPS_SPLIT_FROM_THE_TOP = 64
_AXES_TRIED = 4
_REFINING_ROUNDS = 20


def ward(distances: np.ndarray) -> np.ndarray:
    return linkage(squareform(distances.astype(float), checks=False), "ward")


def cut(tree: np.ndarray, n_groups: int) -> np.ndarray:
    """Each leaf's group once the last n_groups − 1 merges are undone, numbered left to right."""
    return cut_with_roots(tree, n_groups)[0]


def cut_with_roots(tree: np.ndarray, n_groups: int) -> tuple[np.ndarray, list[int]]:
    n_leaves, children = len(tree) + 1, tree[:, :2].astype(int)
    first_undone = 2 * n_leaves - min(n_groups, n_leaves)
    group, roots = np.empty(n_leaves, np.int32), []
    pending = [(2 * n_leaves - 2, False)]
    while pending:
        node, inside = pending.pop()
        if not inside and node < first_undone:
            roots.append(node)
            inside = True
        if node < n_leaves:
            group[node] = len(roots) - 1
        else:
            pending += [(int(child), inside) for child in children[node - n_leaves, ::-1]]
    return group, roots


def _best_split(squared: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, float]:
    """The two sides, and their Ward height. Tries a cut along each main axis, then 2-means."""
    weight = sizes / sizes.sum()
    means = squared @ weight
    gram = (means[:, None] + means - squared - weight @ means) / 2
    root = np.sqrt(weight)

    def separation(side: np.ndarray) -> np.ndarray:
        share = side @ weight
        return np.einsum("...i,ij,...j", side * weight, gram, side * weight) / (share * (1 - share))

    sides = []
    for axis in np.linalg.eigh(gram * np.outer(root, root))[1].T[-_AXES_TRIED:]:
        rank = np.argsort(np.argsort(axis / root))
        cuts = rank < np.arange(1, len(rank))[:, None]
        side = cuts[separation(cuts).argmax()]
        for _ in range(_REFINING_ROUNDS):
            pull, share = gram @ (side * weight), side @ weight
            midpoint = (side * weight) @ pull * (1 - 2 * share) / (2 * share * (1 - share))
            moved = pull > midpoint
            if moved.all() or not moved.any() or (moved == side).all():
                break
            side = moved
        sides.append(side)
    scores = separation(np.array(sides))
    return sides[scores.argmax()], float(np.sqrt(max(2 * sizes.sum() * scores.max(), 0)))


def build_tree(distances: np.ndarray) -> np.ndarray:
    """A SciPy linkage whose heights never fall towards the root."""
    n_leaves, merged = len(distances), ward(distances)
    group, roots = cut_with_roots(merged, GROUPS_SPLIT_FROM_THE_TOP)
    sizes = np.bincount(group).astype(float)
    members = np.eye(len(sizes))[group] / sizes
    mean_squared = members.T @ np.square(distances, dtype=float) @ members
    between_centroids = mean_squared - (np.diag(mean_squared)[:, None] + np.diag(mean_squared)) / 2
    rows = merged[: n_leaves - len(sizes)].tolist()

    def grow(groups: np.ndarray) -> int:
        if len(groups) == 1:
            return roots[groups[0]]
        side, height = _best_split(between_centroids[np.ix_(groups, groups)], sizes[groups])
        left, right = grow(groups[side]), grow(groups[~side])
        below = [rows[node - n_leaves][2] for node in (left, right) if node >= n_leaves]
        rows.append([left, right, max([height, *below]), sizes[groups].sum()])
        return n_leaves + len(rows) - 1

    grow(np.arange(len(sizes)))
    return _by_height(np.array(rows))


def _by_height(tree: np.ndarray) -> np.ndarray:
    n_leaves, order = len(tree) + 1, np.argsort(tree[:, 2], kind="stable")
    renamed = np.concatenate([np.arange(n_leaves), n_leaves + np.argsort(order)])
    tree = tree[order]
    tree[:, :2] = np.sort(renamed[tree[:, :2].astype(int)], axis=1)
    return tree


def summed_up(tree: np.ndarray, by_leaf: np.ndarray) -> np.ndarray:
    """For every node, leaves first, the sum of the rows of its leaves."""
    totals = np.concatenate([by_leaf, np.zeros_like(by_leaf[1:])])
    for row, (left, right) in enumerate(tree[:, :2].astype(int), start=len(by_leaf)):
        totals[row] = totals[left] + totals[right]
    return totals
