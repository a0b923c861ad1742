"""Lazy blocks of the distances within a sample."""

from collections.abc import Mapping, Sequence
from functools import reduce

import dask
import dask.array as da
import numpy as np

from cellarbor._analyses.scoring.samples import Sample
from cellarbor._model.distances import lazy_distances
from cellarbor._numerics.diffusion.scales import CellState, Scale

QUERY_BLOCK = 1500


def _plain_block(rows: np.ndarray, points: np.ndarray, metric: str) -> np.ndarray:
    from sklearn.metrics import pairwise_distances  # late: most runs need none of scikit-learn

    return pairwise_distances(points[rows], points, metric=metric).astype(np.float32)


def lazy_sample_distances(
    sample: Sample,
    scales: Sequence[Scale],
    states: CellState | None,
    embeddings: Mapping[str, tuple[np.ndarray, str]],
) -> dict[str, da.Array]:
    n_cells, queries = len(sample.cells), np.arange(sample.truth.n_queries)
    found: dict[str, da.Array] = {}
    if states is not None:
        shape = (queries, np.arange(n_cells), (QUERY_BLOCK, n_cells))
        each = {s.name: lazy_distances([s], states, *shape, dtype=np.float32) for s in scales}
        # Block by block, so that the sum's tasks share the scales' own blocks.
        found = {"hdd": da.map_blocks(_added, *each.values(), meta=np.empty((0, 0), "f")), **each}
    for name, (points, metric) in embeddings.items():
        found[name] = da.from_array(queries, QUERY_BLOCK).map_blocks(
            _plain_block,
            dask.delayed(points.astype(float), traverse=False),
            metric,
            new_axis=1,
            chunks=(da.from_array(queries, QUERY_BLOCK).chunks[0], (n_cells,)),
            meta=np.empty((0, 0), np.float32),
        )
    return found


def _added(*blocks: np.ndarray) -> np.ndarray:
    return reduce(np.add, blocks)
