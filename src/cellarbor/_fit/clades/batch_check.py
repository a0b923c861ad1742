"""Whether the top of the tree shows batches and not types."""

import logging

import numpy as np
import scipy.sparse as sp

from cellarbor._model.tree import MAIN_BRANCHES, Tree
from cellarbor._numerics.clustering.linkage import cut

logger = logging.getLogger("cellarbor")

_ONE_BATCH_SHARE = 0.9
_MOSTLY = 0.5


def _share_in_single_batch_branches(
    linkage: np.ndarray, leaves: np.ndarray, batches: np.ndarray
) -> float:
    """The share of cells whose main branch comes from one batch, well beyond that batch's share."""
    included = leaves >= 0
    n_batches = len(np.unique(batches))
    branch = cut(linkage, min(max(MAIN_BRANCHES, n_batches), 64))[leaves[included]]
    counts = sp.csr_matrix((np.ones(len(branch)), (branch, batches[included]))).toarray()
    sizes, expected = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    needed = _ONE_BATCH_SHARE + (1 - _ONE_BATCH_SHARE) * expected[counts.argmax(axis=1)]
    return float(sizes[counts.max(axis=1) >= needed * sizes].sum() / sizes.sum())


def single_batch_share(tree: Tree, leaves: np.ndarray, batches: np.ndarray, column: str) -> float:
    share = _share_in_single_batch_branches(tree.linkage, leaves, batches)
    if share > _MOSTLY:
        logger.warning(
            "%.0f%% of cells are in top branches that each come from one batch of %r, so the "
            "tree may show batches and not types; correct them with --integrate, or give an "
            "integrated embedding with --rep",
            *(100 * share, column),
        )
    return share
