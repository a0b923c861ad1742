"""Seeded samples of rows, fetched by the workers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._engine.context import Context
from cellarbor._io.blocks import block_rows_for
from cellarbor._io.matrix import Matrix, rows_of_a_long_read, spans, stack
from cellarbor._numerics.counting import sizes_of, thinned

_MOST_CELLS_RANKED = 2**22


def sample_positions(n_rows: int, size: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(size, n_rows), replace=False))


def _rows_at(read: Callable[[], Any], offsets: np.ndarray) -> Any:
    return read()[offsets]


def fetch(context: Context, matrix: Matrix, positions: np.ndarray, wide: bool = False) -> Any:
    """Rows in the order asked for. A `wide` matrix, such as X, is read in smaller pieces."""
    distinct, inverse = np.unique(positions, return_inverse=True)
    size = block_rows_for(matrix.shape[0])
    if wide:
        size = min(rows_of_a_long_read(matrix.shape[1]), size)
    tasks = [(matrix.defer(span), offsets) for span, offsets in spans(distinct, size)]
    rows = stack(context.map("sampling", _rows_at, tasks))
    return rows if np.array_equal(distinct, positions) else rows[inverse]


def _equal_share(sizes: np.ndarray, total: int) -> float:
    """The cap on each type at which they add up to `total`."""
    sizes = np.sort(sizes)
    return float(((total - np.cumsum(sizes) + sizes) / np.arange(len(sizes), 0, -1)).max())


def balanced_sample(types: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in random order: as equally many of each type as the types' sizes allow.

    Cells of type −1 are left out.
    """
    sizes, is_drawn = sizes_of(types), types >= 0
    if sizes.sum() >= min(100 * size, _MOST_CELLS_RANKED):
        enough = max(4 * size / np.count_nonzero(sizes), 1.25 * _equal_share(sizes, size))
        is_drawn = thinned(types, enough / np.maximum(sizes, 1), rng)
    pool = rng.permutation(np.flatnonzero(is_drawn))
    turn = pd.Series(types[pool]).groupby(types[pool]).cumcount().to_numpy()
    return rng.permutation(pool[np.argsort(turn, kind="stable")[:size]])
