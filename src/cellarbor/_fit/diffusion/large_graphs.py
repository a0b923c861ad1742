"""Landmarks for a graph that no worker could hold: regions grow from seeds, and are coarsened."""

from functools import partial
from itertools import count

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.lookup import Lookup, lookups
from cellarbor._engine.parts import Arrays, Parts, pack_sparse, read_sparse
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.sampling import sample_positions
from cellarbor._engine.shuffle import summed
from cellarbor._engine.sparse_rows import SparseRows
from cellarbor._engine.stage import Stage
from cellarbor._io.blocks import row_blocks
from cellarbor._numerics.diffusion.coarsening import coarsen
from cellarbor._numerics.diffusion.graph import pooled_columns
from cellarbor._numerics.diffusion.thresholds import SEEDS_A_LANDMARK
from cellarbor._numerics.kmeans import indicator

_UNREACHED = 0
"""The region of nodes that no seed has reached. Components without a seed stay in it."""


def _open_columns(weights: SparseRows, rows: slice, region: RowArray, is_last: bool) -> np.ndarray:
    return weights.read(rows)[(region.read(rows) == _UNREACHED) | is_last].indices


def _grown(
    rows: slice,
    near: Lookup,
    weights: SparseRows,
    region: RowArray,
    is_last: bool,
    into: RowArray,
    n_regions: int,
) -> int:
    """A node joins the region to which it has the most weight. At last, every node chooses anew.

    Gives how many are still unreached.
    """
    own = region.read(rows).copy()
    edges = weights.read(rows)[is_open := (own == _UNREACHED) | is_last]
    ties = pooled_columns(edges, near(edges.indices)[0], n_regions)
    ties.data[ties.indices == _UNREACHED] = 0
    if is_open.any():
        own[is_open] = np.asarray(ties.argmax(axis=1)).ravel()
    into.write_block(rows.start // into.block_rows, own)
    return int(np.count_nonzero(own == _UNREACHED))


def _between(rows: slice, near: Lookup, weights: SparseRows, region: RowArray, n: int) -> Arrays:
    edges, own = weights.read(rows), region.read(rows)
    ties = indicator(own, n).T @ pooled_columns(edges, near(edges.indices)[0], n)
    return pack_sparse(ties.tocsr()) | {"sizes": np.bincount(own, minlength=n)}


def _coarsened(between: Parts, n_landmarks: int, seed: int) -> np.ndarray:
    sizes = between.read(0, ["sizes"])["sizes"]
    used, landmark = np.flatnonzero(sizes), np.zeros(len(sizes), np.int16)
    landmark[used] = coarsen(read_sparse(between, 0)[used][:, used], n_landmarks, seed, sizes[used])
    return landmark


def _owners(rows: slice, region: RowArray, landmark: np.ndarray) -> Arrays:
    return {"owner": landmark[region.read(rows)]}


def coarsen_in_blocks(
    context: Context, stage: Stage, weights: SparseRows, n_landmarks: int, seed: int
) -> int:
    """Stores each node's landmark as "owner", and gives their number."""
    n_nodes, blocks = weights.shape[0], row_blocks(weights.shape[0])
    seeds = sample_positions(n_nodes, SEEDS_A_LANDMARK * n_landmarks, seed)
    n_regions, layout = len(seeds) + 1, RowLayout((n_nodes,), np.int16)
    first = np.full(n_nodes, _UNREACHED, np.int16)
    first[seeds] = np.arange(1, n_regions)
    region, left, is_last = stage.put("seeds", first), n_nodes, False
    for number in count(1):
        wanted = [partial(_open_columns, weights, rows, region, is_last) for rows in blocks]
        found = lookups(stage, f"regions {number}", [region], wanted)
        into = stage.create(f"region{number}", layout)
        shared = weights, region, is_last, into, n_regions
        tasks: list[tuple] = [(*own, *shared) for own in zip(blocks, found, strict=True)]
        region, before, left = into, left, sum(context.map("growing regions", _grown, tasks))
        if is_last:
            break
        is_last = left in (0, before)
    wanted = [partial(weights.columns, block) for block in range(len(blocks))]
    found = lookups(stage, "regions", [region], wanted)
    tasks = [(*own, weights, region, n_regions) for own in zip(blocks, found, strict=True)]
    ties = stage.compute_parts("tying regions", _between, tasks)
    between = summed(stage, "adding ties", ties, ["sizes"], ["matrix"])
    stage.drop_when_committed("tying regions", "adding ties")
    [landmark] = context.map("coarsening", _coarsened, [(between, n_landmarks, seed)])
    stage.fill("owners", _owners, {"owner": layout}, region, landmark)
    return int(landmark.max()) + 1
