"""Distances between many cells, in blocks: at once, or as a Dask array."""

from collections.abc import Sequence
from typing import Any, Protocol

import dask
import dask.array as da
import numpy as np

from cellarbor._io.blocks import row_blocks
from cellarbor._numerics.diffusion.scales import CellState, Scale, distances

DISTANCE_BLOCK = 2048


class StateSource(Protocol):
    def take(self, rows: np.ndarray) -> CellState: ...


def eager_distances(scales: Sequence[Scale], rows: CellState, cols: CellState) -> np.ndarray:
    """In blocks, so that little is held beside the answer."""
    total = np.empty((len(rows), len(cols)))
    for down in row_blocks(len(rows), 2 * DISTANCE_BLOCK):
        left = rows.take(down)
        for across in row_blocks(len(cols), 2 * DISTANCE_BLOCK):
            if rows is not cols:
                total[down, across] = distances(scales, left, cols.take(across))
            elif across.start >= down.start:
                block = distances(scales, left, left if across == down else cols.take(across))
                if across == down:
                    block = np.maximum(block, block.T)
                total[down, across], total[across, down] = block, block.T
    return total


def _distance_block(rows: np.ndarray, cols: np.ndarray, shared: Any, dtype: type) -> np.ndarray:
    scales, source = shared
    left = source.take(rows)
    right = left if np.array_equal(rows, cols) else source.take(cols)
    return distances(scales, left, right, dtype)


def lazy_distances(
    scales: Sequence[Scale],
    source: StateSource,
    rows: np.ndarray,
    cols: np.ndarray,
    chunks: tuple[int, int] = (DISTANCE_BLOCK, DISTANCE_BLOCK),
    dtype: type = np.float64,
) -> da.Array:
    """Nothing is read or computed until a block is asked for."""
    shared = dask.delayed((list(scales), source), traverse=False)
    return da.blockwise(
        _distance_block,
        "ij",
        *(da.from_array(rows, chunks[0]), "i", da.from_array(cols, chunks[1]), "j"),
        *(shared, None, dtype, None),
        dtype=dtype,
        meta=np.empty((0, 0), dtype),
    )
