"""How batches mix: within each clade after a correction, and at the top of the tree."""

import logging

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays
from cellarbor._engine.rows import WHOLE_ARRAY_ROWS, RowArray, RowLayout
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Neighbors, Nodes
from cellarbor._io.columns import as_stored
from cellarbor._io.fingerprints import array_key
from cellarbor._model.batches import Batches
from cellarbor._model.clades import Clades
from cellarbor._model.sizes import Work
from cellarbor._model.tree import MAIN_BRANCHES, Tree
from cellarbor._numerics.clustering.linkage import cut

logger = logging.getLogger("cellarbor")

_ONE_BATCH_SHARE = 0.9
_MOSTLY = 0.5

MIXING = Step(
    "mixing",
    1,
    lambda size: (4 * size.cells + 24 * size.block * size.neighbors) * bool(size.config.integrate),
    time=lambda size: Work(0.1, 0.5 * size.millions),
)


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


def _foreign_shares(rows: slice, index: RowArray, batches: RowArray) -> Arrays:
    """For each node, the share of its neighbours that come from other batches."""
    near, batch = index.read(rows), batches.read()
    is_found = near >= 0
    is_foreign = is_found & (batch[near] != batch[rows, None])
    return {"foreign": is_foreign.sum(axis=1) / np.maximum(is_found.sum(axis=1), 1)}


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

    def build(stage: Stage) -> dict:
        # Through the work folder: in every task, the batches would fill the scheduler.
        stored = stage.put("batch", batch, WHOLE_ARRAY_ROWS)
        layouts = {"foreign": RowLayout((len(batch),), np.float32)}
        stage.fill("mixing of batches", _foreign_shares, layouts, neighbors.index, stored)
        return {}

    stage = context.stage(MIXING, {"neighbors": neighbors.key, "batch": array_key(batch)}, build)
    foreign = stage.rows("foreign").read()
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
