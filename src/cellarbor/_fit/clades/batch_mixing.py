"""How batches mix: within each clade after a correction, and at the top of the tree."""

import logging

import numpy as np
import pandas as pd

from cellarbor._engine.context import Context
from cellarbor._engine.lookup import Lookup, lookups
from cellarbor._engine.parts import Arrays
from cellarbor._engine.rows import RowArray
from cellarbor._engine.shuffle import summed
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Neighbors, Nodes
from cellarbor._io.columns import as_stored
from cellarbor._io.fingerprints import array_key
from cellarbor._model.batches import Batches
from cellarbor._model.clades import Clades
from cellarbor._model.sizes import Work
from cellarbor._model.tree import MAIN_BRANCHES, Tree
from cellarbor._numerics.clustering.linkage import cut
from cellarbor._numerics.counting import cross_counts, recoded, sizes_of

logger = logging.getLogger("cellarbor")

_ONE_BATCH_SHARE = 0.9
_MOSTLY = 0.5

MIXING = Step(
    "mixing",
    2,
    lambda size: 24 * size.block * size.neighbors * bool(size.config.integrate),
    time=lambda size: Work(0.1, 0.5 * size.millions),
)


def _share_in_single_batch_branches(
    linkage: np.ndarray, leaves: np.ndarray, batches: np.ndarray
) -> float:
    """The share of cells whose main branch comes from one batch, well beyond that batch's share."""
    sizes = sizes_of(batches)
    branch = cut(linkage, min(max(MAIN_BRANCHES, int(np.count_nonzero(sizes))), 64))
    counts = cross_counts(
        recoded(leaves, branch), batches, (branch.max() + 1, len(sizes))
    ).toarray()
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


def _foreign_shares(
    rows: slice, tip: np.ndarray, n_clades: int, index: RowArray, batch: RowArray, near: Lookup
) -> Arrays:
    """Summed by clade: each node's share of neighbours that come from other batches."""
    is_foreign = near(index.read(rows))[0] != batch.read(rows)[:, None]
    return {"foreign": np.bincount(tip, is_foreign.mean(axis=1), n_clades)}


def batch_mixing(
    context: Context,
    neighbors: Neighbors,
    nodes: Nodes,
    batches: Batches,
    clades: Clades,
    tip: np.ndarray,
) -> pd.DataFrame:
    """One row for each clade, in their order. `tip` is each node's: identical cells count once."""
    batch, index = nodes.by_node(batches.of_cell), neighbors.index

    def build(stage: Stage) -> dict:
        stored = stage.put("batch", batch)
        near = lookups(stage, "batches", [stored], [index.defer(rows) for rows in index.blocks])
        tasks = [
            (rows, tip[rows], len(clades), index, stored, own)
            for rows, own in zip(index.blocks, near, strict=True)
        ]
        summed(stage, "sums", stage.compute_parts("mixing", _foreign_shares, tasks), ["foreign"])
        return {}

    inputs = {"neighbors": neighbors.key, "batch": array_key(batch), "tips": array_key(tip)}
    stage = context.stage(MIXING, inputs | {"n_clades": len(clades)}, build)
    foreign = stage.parts("sums").read(0)["foreign"]
    counts = cross_counts(tip, batch, (len(clades), len(batches))).astype(np.int32)
    counts = clades.summed_up(counts.toarray())
    sizes = counts.sum(axis=1)
    by_chance = (sizes - np.einsum("cb,cb->c", counts, counts, dtype=float) / sizes) * sizes
    found = clades.summed_up(foreign) * (sizes - 1)
    mixing = np.divide(found, by_chance, out=np.full(len(clades), np.nan), where=by_chance > 0)
    columns = {
        "n_batches": np.count_nonzero(counts, axis=1),
        "largest_batch_share": counts.max(axis=1) / sizes,
        "batch_mixing": np.minimum(mixing, 1),
    }
    return as_stored(pd.DataFrame(columns))
