"""Scores of the tree itself: its heights as a distance, and its narrowest clades as groups."""

import dask
import dask.array as da
import numpy as np
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

from cellarbor._analyses.reference import Reference
from cellarbor._analyses.scoring.distances import QUERY_BLOCK, Sample
from cellarbor._engine.context import Context
from cellarbor._engine.sampling import sample_positions
from cellarbor._model.result import Result
from cellarbor._numerics.metrics.clades import group_agreement

TREE = "tree"
# The chance level of mutual information takes a sum over every pair of groups and their cells.
_CELLS_FOR_AMI = 20_000


def _heights(rows: np.ndarray, linkage: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    return squareform(cophenet(linkage).astype(np.float32))[np.ix_(leaves[rows], leaves)]


def lazy_heights(result: Result, sample: Sample) -> da.Array:
    """Queries × sample: the height at which two cells' branches meet."""
    queries = da.from_array(np.arange(sample.truth.n_queries), QUERY_BLOCK)
    shared = (dask.delayed(v) for v in (result.tree.linkage, result.leaves[sample.cells]))
    chunks = (queries.chunks[0], (len(sample.cells),))
    meta = np.empty((0, 0), np.float32)
    return queries.map_blocks(_heights, *shared, new_axis=1, chunks=chunks, meta=meta)


def _with_null(tips: np.ndarray, labels: np.ndarray, seed: int) -> tuple[dict, dict]:
    few = sample_positions(len(tips), _CELLS_FOR_AMI, seed)
    shuffled = np.random.default_rng([seed, 4]).permutation(labels)
    return group_agreement(tips, labels, few), group_agreement(tips, shuffled, few)


def clade_rows(context: Context, result: Result, reference: Reference, seed: int) -> list[list]:
    """AMI and best F1 of the narrowest clades, against the types and against each level."""
    if result.model.clades is None:
        return []
    of_type = {"": np.arange(len(reference.type_nodes))}
    for depth in reference.depths:
        held = reference.groups_at(depth)[1].toarray()
        of_type[f"_{reference.level_name(depth)}"] = np.where(held.any(0), held.argmax(0), -1)
    tasks = []
    for groups in of_type.values():
        labels = np.append(groups, -1).astype(np.int32)[reference.types]
        scored = (labels >= 0) & (result.tips >= 0)
        tasks.append((result.tips[scored], labels[scored], seed))
    found = zip(of_type, context.map("scoring clades", _with_null, tasks), strict=True)
    return [
        [score + suffix, TREE, value, np.nan, np.nan, nulls[score]]
        for suffix, (values, nulls) in found
        for score, value in values.items()
    ]
