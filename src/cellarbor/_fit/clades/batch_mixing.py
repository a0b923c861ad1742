"""How well the corrected batches mix within each clade."""

import numpy as np
import pandas as pd

from cellarbor._engine.context import Context
from cellarbor._engine.rows import RowArray
from cellarbor._fit.values import Neighbors, Nodes
from cellarbor._io.columns import as_stored
from cellarbor._model.batches import Batches
from cellarbor._model.clades import Clades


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
