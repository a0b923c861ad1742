"""The samples of cells that are scored, and lazy blocks of the distances within each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import dask
import dask.array as da
import numpy as np

from cellarbor._analyses.reference import Reference
from cellarbor._engine.sampling import balanced_sample
from cellarbor._model.distances import lazy_distances
from cellarbor._model.selection import FEWEST_CELLS
from cellarbor._numerics.counting import sample_of
from cellarbor._numerics.diffusion.scales import CellState, Scale
from cellarbor._numerics.metrics.scoring import Truth

QUERY_BLOCK = 1500


@dataclass(frozen=True)
class Sample:
    suffix: str
    cells: np.ndarray
    truth: Truth


def draw_samples(reference: Reference, types: np.ndarray, size: int, seed: int) -> list[Sample]:
    """All cells if they are few. The balanced sample is then half as large, or it would be all.

    `types` are the reference's, with −1 for each cell that is not scored.
    """
    rng, n_scored = np.random.default_rng([seed, 3]), int(np.count_nonzero(types >= 0))
    weighted = sample_of(types >= 0, size, rng)
    n_balanced = min(size // 2, max(n_scored // 2, FEWEST_CELLS))
    balanced = balanced_sample(types, n_balanced, rng)
    n_queries = len(weighted) if n_scored <= size else size // 2
    return [
        Sample("", weighted, reference.truth(weighted, n_queries, seed)),
        Sample("_balanced", balanced, reference.truth(balanced, min(n_balanced, size // 4), seed)),
    ]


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
