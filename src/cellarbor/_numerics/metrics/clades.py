"""How well the nodes of a recovered tree match the reference's clades."""

import warnings

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.clustering.linkage import summed_up

_CLADES_AT_ONCE = 512


def best_matches(
    linkage: np.ndarray, counts: sp.csr_matrix, members: sp.csr_matrix
) -> tuple[np.ndarray, np.ndarray]:
    """For each clade, its best F1 with any node, and that node.

    `counts` holds the cells of each leaf by type, and `members` the types of each clade.
    """
    node_sizes = summed_up(linkage, np.asarray(counts.sum(axis=1), float))
    scores, nodes = [], []
    for start in range(0, members.shape[0], _CLADES_AT_ONCE):
        by_leaf = (counts @ members[start : start + _CLADES_AT_ONCE].T).toarray().astype(float)
        shared = summed_up(linkage, by_leaf)
        f1 = 2 * shared / np.maximum(node_sizes + shared[-1], 1)
        f1[:, shared[-1] == 0] = np.nan
        scores.append(f1.max(axis=0))
        nodes.append(f1.argmax(axis=0))
    return np.concatenate([[], *scores]), np.concatenate([[], *nodes]).astype(int)


def mean_best_f1(counts: sp.csr_matrix) -> float:
    """From labels × groups of cells: each label's best F1 with any group, averaged."""
    shared, (sizes, of_group) = counts.tocoo(), (counts.sum(axis=axis).A1 for axis in (1, 0))
    best = np.zeros(len(sizes))
    np.maximum.at(best, shared.row, 2 * shared.data / (sizes[shared.row] + of_group[shared.col]))
    return float(best[sizes > 0].mean())


def mutual_information(labels: np.ndarray, groups: np.ndarray) -> float:
    """Adjusted for chance (AMI)."""
    from sklearn.metrics import adjusted_mutual_info_score

    # It warns when most labels are single cells.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return float(adjusted_mutual_info_score(labels, groups))
