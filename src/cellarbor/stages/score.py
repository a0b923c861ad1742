"""Scores against the reference, as one lazy Dask graph over blocks of distances."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask.delayed import Delayed
from sklearn.metrics import pairwise_distances

from cellarbor.diffusion.kmeans import indicator
from cellarbor.diffusion.scales import CellState, Scale
from cellarbor.diffusion.tree import build_tree
from cellarbor.errors import InputError
from cellarbor.metrics.clades import best_matches, cells_by_leaf
from cellarbor.metrics.scoring import (
    Estimate,
    Partial,
    Truth,
    bounded,
    finish,
    half_width,
    score_block,
)
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage
from cellarbor.stages.fields import as_stored
from cellarbor.stages.points import searchable
from cellarbor.stages.reference import Reference
from cellarbor.stages.result import Result, lazy_distances
from cellarbor.stages.sampling import fetch
from cellarbor.stages.selection import FEWEST_CELLS, array_key
from cellarbor.stages.survey import Readers, readers
from cellarbor.stages.tree import leaf_distances
from cellarbor.store.matrix import Matrix, dense
from cellarbor.store.parts import Parts
from cellarbor.store.rows import row_blocks

logger = logging.getLogger("cellarbor")

COLUMNS = ["score", "distance", "value", "low", "high", "null"]
QUERY_BLOCK = 1500
# A null hardly varies, so a part of the rows gives it well enough.
_ROWS_FOR_A_NULL = 300

Estimates = dict[str, Estimate]


@dataclass(frozen=True)
class Embedding:
    name: str
    matrix: Matrix
    metric: str


@dataclass(frozen=True)
class Sample:
    suffix: str
    cells: np.ndarray
    truth: Truth


@dataclass(frozen=True)
class _Clades:
    members: sp.csr_matrix
    levels: dict[str, np.ndarray]

    def score(self, linkage: np.ndarray, counts: sp.csr_matrix) -> Estimates:
        f1 = best_matches(linkage, counts, self.members)[0]
        groups = {"clade_f1": f1} | {f"clade_f1_{name}": f1[at] for name, at in self.levels.items()}
        known = {name: values[~np.isnan(values)] for name, values in groups.items()}
        return {name: bounded(name, v.mean(), half_width(v)) for name, v in known.items() if len(v)}


def balanced_sample(types: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in random order: as equally many of each type as the types' sizes allow."""
    share = np.minimum(
        4 * size / np.count_nonzero(np.bincount(types)) / np.bincount(types)[types], 1
    )
    pool = (
        np.arange(len(types))
        if len(types) < 100 * size
        else np.flatnonzero(rng.random(len(types)) < share)
    )
    pool = rng.permutation(pool)
    turn = pd.Series(types[pool]).groupby(types[pool]).cumcount().to_numpy()
    return rng.permutation(pool[np.argsort(turn, kind="stable")[:size]])


def draw_samples(reference: Reference, scored: np.ndarray, size: int, seed: int) -> list[Sample]:
    """All cells if they are few. The balanced sample is then half as large, or it would be all."""
    rng = np.random.default_rng([seed, 3])
    weighted = rng.choice(scored, min(size, len(scored)), replace=False)
    n_balanced = min(size // 2, max(len(scored) // 2, FEWEST_CELLS))
    balanced = scored[balanced_sample(reference.types[scored], n_balanced, rng)]
    n_queries = len(weighted) if len(scored) <= size else size // 2
    return [
        Sample("", weighted, reference.truth(weighted, n_queries, seed)),
        Sample("_balanced", balanced, reference.truth(balanced, min(n_balanced, size // 4), seed)),
    ]


def _null(block: np.ndarray, truth: Truth) -> Estimates:
    shuffled = replace(truth.shuffled(), n_queries=min(_ROWS_FOR_A_NULL, len(block)))
    return finish([score_block(block[: shuffled.n_queries], 0, shuffled)], shuffled)


def _finish(partials: list[Partial], truth: Truth) -> Estimates:
    return finish(partials, truth)


def lazy_estimates(distances: da.Array, truth: Truth) -> tuple[Delayed, Delayed]:
    """The scores of queries × sample distances, and their shuffled-label nulls."""
    shared, blocks = (
        dask.delayed(truth, traverse=False),
        distances.to_delayed(optimize_graph=False)[:, 0],
    )
    starts = np.cumsum([0, *distances.chunks[0][:-1]]).tolist()
    partials = [
        dask.delayed(score_block)(b, at, shared) for b, at in zip(blocks, starts, strict=True)
    ]
    return dask.delayed(_finish)(partials, shared), dask.delayed(_null)(blocks[0], shared)


def _plain_block(rows: np.ndarray, points: np.ndarray, metric: str) -> np.ndarray:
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
    return np.sum(blocks, axis=0)


def _clade_scores(
    linkage: np.ndarray, counts: sp.csr_matrix, shuffled: sp.csr_matrix, clades: _Clades
) -> tuple[Estimates, Estimates]:
    return clades.score(linkage, counts), clades.score(linkage, shuffled)


def _tree_of_scale(between_leaves: Parts, scale: int) -> np.ndarray:
    return build_tree(between_leaves.read(scale)["distances"])


def _tree_of_means(means: np.ndarray, metric: str) -> np.ndarray:
    return build_tree(pairwise_distances(searchable(means, metric)))


def _tree_of_cells(block: np.ndarray) -> np.ndarray:
    return build_tree(block[:, : len(block)])


def _count_tables(leaves: np.ndarray, types: np.ndarray, shape: tuple[int, int], seed: int) -> list:
    shuffled = np.random.default_rng([seed, 4]).permutation(types)
    return [
        dask.delayed(cells_by_leaf(leaves, t, *shape), traverse=False) for t in (types, shuffled)
    ]


def lazy_scores(
    reference: Reference,
    samples: Sequence[tuple[Sample, dict[str, da.Array]]],
    leaf_trees: Mapping[str, Any],
    leaves: np.ndarray | None,
    n_leaves: int,
) -> Delayed:
    """The table of scores. A distance that the leaves lack gets a tree over sampled cells."""
    found: list[tuple] = [
        (name, sample.suffix, *lazy_estimates(distances, sample.truth))
        for sample, by_name in samples
        for name, distances in by_name.items()
    ]
    nodes, members = reference.clades
    depths, (sample, by_name) = reference.hierarchy.depths[nodes], samples[0]
    levels = {reference.level_name(depth): depths == depth for depth in reference.depths}
    clades, seed = dask.delayed(_Clades(members, levels), traverse=False), sample.truth.seed
    n_types, n_cells = len(reference.type_nodes), min(sample.truth.n_queries, QUERY_BLOCK)
    types = reference.types[sample.cells[:n_cells]]
    by_cell = by_leaf = _count_tables(np.arange(n_cells), types, (n_cells, n_types), seed)
    if leaves is not None:
        scored = (leaves >= 0) & (reference.types >= 0)
        by_leaf = _count_tables(leaves[scored], reference.types[scored], (n_leaves, n_types), seed)
    for name, distances in by_name.items():
        tree, counts = leaf_trees.get(name), by_leaf
        if tree is None:
            first_block = distances.to_delayed(optimize_graph=False)[0, 0]
            tree, counts = dask.delayed(_tree_of_cells)(first_block), by_cell
        found.append((name, "", *dask.delayed(_clade_scores, nout=2)(tree, *counts, clades)))
    return dask.delayed(_rows)(found)


def _rows(found: list[tuple[str, str, Estimates, Estimates]]) -> list[list]:
    rows = []
    for distance, suffix, estimates, nulls in found:
        for score, estimate in estimates.items():
            null = nulls.get(score, (np.nan,) * 3)
            rows.append([score + suffix, distance, *map(float, estimate), float(null[0])])
            if distance == found[0][0]:
                rows.append([score + suffix, "shuffled", *map(float, null), float(null[0])])
    return rows


def score(
    context: Context,
    reference: Reference,
    result: Result | None,
    embeddings: Sequence[Embedding],
    *,
    sample_size: int,
    seed: int,
) -> pd.DataFrame:
    """Score a run, each of its scales, and any embeddings, all on the same cells."""
    is_scored = reference.types >= 0
    scored = np.flatnonzero(is_scored & (result.nodes >= 0) if result else is_scored)
    if len(scored) < FEWEST_CELLS or np.ptp(reference.types[scored]) == 0:
        logger.warning("nothing is scored: that needs %d labelled cells and 2 types", FEWEST_CELLS)
        return as_stored(pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:], float)))
    samples = draw_samples(reference, scored, sample_size, seed)
    cells = np.concatenate([sample.cells for sample in samples])
    rows = [slice(len(samples[0].cells)), slice(len(samples[0].cells), None)]
    points = {e.name: finite_rows(context, e, cells) for e in embeddings}
    metrics = {e.name: e.metric for e in embeddings}
    between_leaves = leaf_distances(context, result) if result else None
    means = {e.name: _leaf_means(context, e, result) for e in embeddings} if result else {}

    def build(stage: Stage) -> dict:
        states = result.states.take(cells, context) if result else None
        lazy = [
            lazy_sample_distances(
                sample,
                result.scales if result else [],
                states.take(at) if states else None,
                {e.name: (points[e.name][at], e.metric) for e in embeddings},
            )
            for sample, at in zip(samples, rows, strict=True)
        ]
        trees: dict[str, Any] = {"hdd": result.linkage} if result else {}
        for number, scale in enumerate(result.coarse_scales if result else []):
            trees[scale.name] = dask.delayed(_tree_of_scale)(
                dask.delayed(between_leaves, traverse=False), number
            )
        for name, centres in means.items():
            trees[name] = dask.delayed(_tree_of_means)(centres, metrics[name])
        leaves = (result.leaves, len(result.linkage) + 1) if result else (None, 0)
        table = lazy_scores(reference, list(zip(samples, lazy, strict=True)), trees, *leaves)
        with context.computing("scoring"):
            return {"rows": table.compute(optimize_graph=False)}

    inputs = {
        "run": [result.cells_key, array_key(result.linkage)] if result else None,
        "embeddings": [[e.name, e.metric, array_key(points[e.name])] for e in embeddings],
        "means": list(map(array_key, means.values())),
        "reference": reference.key,
        "sample": [sample_size, seed],
    }
    table = pd.DataFrame(context.stage("scores", inputs, build).summary["rows"], columns=COLUMNS)
    return as_stored(table)


def _leaf_sums(pieces: Readers, leaves: np.ndarray, n_leaves: int, metric: str) -> np.ndarray:
    sums, start = 0, 0
    for read in pieces:
        points = np.nan_to_num(searchable(read(), metric), posinf=0, neginf=0)
        # Excluded cells fall into a first group, which is dropped.
        sums += (indicator(leaves[start : start + len(points)] + 1, n_leaves + 1).T @ points)[1:]
        start += len(points)
    return np.asarray(sums, float)


def _leaf_means(context: Context, embedding: Embedding, result: Result) -> np.ndarray:
    """So that an embedding's tree has the same leaves as the run's, and compares fairly."""
    leaves, n_leaves = result.leaves, len(result.linkage) + 1
    tasks = [
        (readers(embedding.matrix, rows), leaves[rows], n_leaves, embedding.metric)
        for rows in row_blocks(len(leaves))
    ]
    sizes = np.bincount(leaves + 1, minlength=n_leaves + 1)[1:, None]
    return sum(context.map("averaging leaves", _leaf_sums, tasks)) / np.maximum(sizes, 1)


def finite_rows(context: Context, embedding: Embedding, cells: np.ndarray) -> np.ndarray:
    points = dense(fetch(context, embedding.matrix, cells, wide=embedding.matrix.shape[1] > 1000))
    if not np.isfinite(points).all():
        first = cells[~np.isfinite(points).all(axis=1)].min()
        raise InputError(f"{embedding.name} holds NaN or infinite values, as for cell {first}")
    return points
