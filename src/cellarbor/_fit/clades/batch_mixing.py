"""How batches mix: within each clade after a correction, and at the top of the tree."""

import logging

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._engine.context import Context
from cellarbor._engine.rows import RowArray
from cellarbor._fit.values import Neighbors, Nodes
from cellarbor._io.columns import as_stored
from cellarbor._model.batches import Batches
from cellarbor._model.clades import Clades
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


def _foreign_shares(rows: slice, index: RowArray, batch: np.ndarray) -> np.ndarray:
    """For each node, the share of its neighbours that come from other batches."""
    near = index.read(rows)
    is_found = near >= 0
    is_foreign = is_found & (batch[near] != batch[rows, None])
    return (is_foreign.sum(axis=1) / np.maximum(is_found.sum(axis=1), 1)).astype(np.float32)


def batch_mixing(
    context: Context,
    neighbors: Neighbors,
    nodes: Nodes,
    batches: Batches,
    clades: Clades,
    tips: np.ndarray,
) -> pd.DataFrame:
    """One row for each clade, in their order. Identical cells count once."""
    batch, tip = batches.of_cell[nodes.first_cell].astype(np.int16), tips[nodes.first_cell]
    tasks = [(rows, neighbors.index, batch) for rows in neighbors.index.blocks]
    foreign = np.concatenate(context.map("mixing of batches", _foreign_shares, tasks))
    counts = np.zeros((len(clades), len(batches)), np.int32)
    np.add.at(counts, (tip, batch), 1)
    counts = clades.summed_up(counts)
    sizes = counts.sum(axis=1)
    by_chance = (sizes - np.einsum("cb,cb->c", counts, counts, dtype=float) / sizes) * sizes
    found = clades.summed_up(np.bincount(tip, foreign, len(clades))) * (sizes - 1)
    mixing = np.divide(found, by_chance, out=np.full(len(clades), np.nan), where=by_chance > 0)
    columns = {
        "n_batches": np.count_nonzero(counts, axis=1),
        "largest_batch_share": counts.max(axis=1) / sizes,
        "batch_mixing": np.minimum(mixing, 1),
    }
    return as_stored(pd.DataFrame(columns))
