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
from cellarbor._numerics.counting import code_type, cross_counts, recoded
from cellarbor._numerics.metrics.clades import mean_best_f1, mutual_information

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


def _tallies(
    result: Result, reference: Reference, group_of_type: np.ndarray, seed: int
) -> list[tuple[float, tuple]]:
    """For the labels and for shuffled ones: the best F1, and the cells that the AMI is of."""
    labels = recoded(reference.types, group_of_type)
    is_scored = (labels >= 0) & (result.tips >= 0)
    labels, tips = labels[is_scored], result.tips.astype(code_type(len(result.clades)))[is_scored]
    few, found = sample_positions(len(tips), _CELLS_FOR_AMI, seed), []
    for is_null in (False, True) if len(tips) else ():
        if is_null:
            np.random.default_rng([seed, 4]).shuffle(labels)
        counts = cross_counts(labels, tips, (group_of_type.max() + 1, len(result.clades)))
        found.append((mean_best_f1(counts), (labels[few], tips[few])))
    return found


def clade_rows(context: Context, result: Result, reference: Reference, seed: int) -> list[list]:
    """AMI and best F1 of the narrowest clades, against the types and against each level."""
    if result.model.clades is None:
        return []
    of_type = {"": np.arange(len(reference.type_nodes))}
    for depth in reference.depths:
        held = reference.groups_at(depth)[1].toarray()
        of_type[f"_{reference.level_name(depth)}"] = np.where(held.any(0), held.argmax(0), -1)
    tallies = {name: _tallies(result, reference, groups, seed) for name, groups in of_type.items()}
    tasks = [cells for pair in tallies.values() for _, cells in pair]
    information, rows = iter(context.map("scoring clades", mutual_information, tasks)), []
    for suffix, pair in tallies.items():
        if pair:
            rows.append(
                [f"ami{suffix}", TREE, next(information), np.nan, np.nan, next(information)]
            )
            rows.append([f"best_f1{suffix}", TREE, pair[0][0], np.nan, np.nan, pair[1][0]])
    return rows
