"""Average linkage weighted by cells, in which the leaves of one group stay together.

A height is the mean distance between the cells of two sides. Unlike Ward's criterion it does not
grow with their number, so a small distant type parts before an abundant one is halved.
"""

import numpy as np

from cellarbor._numerics.kmeans import indicator


def _merges(distances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows of two nodes and a height, children first, by chains of nearest neighbours."""
    between, weights, n = distances.astype(float), weights.astype(float), len(distances)
    np.fill_diagonal(between, np.inf)
    node, rows, chain = np.arange(n), np.empty((n - 1, 3)), [0]
    for row in range(n - 1):
        while True:
            a, b = chain[-1], int(between[chain[-1]].argmin())
            if len(chain) > 1 and between[a, chain[-2]] <= between[a, b]:
                break
            chain.append(b)
        a, b = chain.pop(), chain.pop()
        rows[row] = node[a], node[b], between[a, b]
        total = weights[a] + weights[b]
        between[a] = between[:, a] = (weights[a] * between[a] + weights[b] * between[b]) / total
        between[b] = between[:, b] = np.inf
        weights[a], node[a] = total, n + row
        chain = chain or [a]
    return rows


def _nested_merges(distances: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    n = len(distances)
    if levels.shape[1] == 0 or n == 1:
        return _merges(distances, weights)
    groups = np.unique(levels[:, 0], return_inverse=True)[1]
    totals = np.bincount(groups, weights)
    shares = indicator(groups, len(totals)).multiply((weights / totals[groups])[:, None]).T.tocsr()
    top = _merges(shares @ (shares @ distances).T, totals)
    stems = np.full(2 * len(totals) - 1, np.inf)
    stems[top[:, :2].astype(int)] = top[:, 2:]
    rows: list[np.ndarray] = []

    def added(merges: np.ndarray, ends: np.ndarray) -> int:
        nodes = np.concatenate([ends, n + len(rows) + np.arange(len(merges))])
        rows.extend(np.column_stack([nodes[merges[:, :2].astype(int)], merges[:, 2]]))
        return int(nodes[-1])

    roots = []
    by_group = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    for leaves, stem in zip(by_group, stems, strict=False):
        within = distances[np.ix_(leaves, leaves)]
        merges = _nested_merges(within, weights[leaves], levels[leaves, 1:])
        if (widest := merges[:, 2].max(initial=0)) > stem:
            merges[:, 2] *= stem / widest
        roots.append(added(merges, leaves))
    added(top, np.array(roots))
    return np.array(rows).reshape(-1, 3)


def average_linkage(
    distances: np.ndarray, weights: np.ndarray | None = None, groups: np.ndarray | None = None
) -> np.ndarray:
    """A SciPy linkage with the heavier side first. A group wider than its stem is scaled to fit.

    `groups` may have several columns, from broad groups to the narrow ones within them.
    """
    weights = np.ones(len(distances)) if weights is None else weights
    levels = np.arange(len(distances)) if groups is None else groups
    return _as_linkage(_nested_merges(distances, weights, levels.reshape(len(levels), -1)), weights)


def _as_linkage(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n = len(weights)
    totals, counts = np.resize(weights.astype(float), 2 * n - 1), np.ones(2 * n - 1)
    heights, children = np.zeros(2 * n - 1), rows[:, :2].astype(int)
    for node, pair in enumerate(children, start=n):
        totals[node], counts[node] = totals[pair].sum(), counts[pair].sum()
        heights[node] = max(rows[node - n, 2], *heights[pair])  # rounding must not undercut
        pair[:] = pair[np.argsort(-totals[pair], kind="stable")]
    order = np.argsort(heights[n:], kind="stable")
    renamed = np.concatenate([np.arange(n), n + np.argsort(order)])
    return np.column_stack([renamed[children], heights[n:], counts[n:]])[order]
