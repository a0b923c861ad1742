"""The table of scores, as one lazy Dask graph over blocks of distances."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.delayed import Delayed

from cellarbor._analyses.reference import Reference
from cellarbor._analyses.scoring.distances import QUERY_BLOCK, Sample
from cellarbor._engine.parts import Parts
from cellarbor._engine.stage import Stage
from cellarbor._io.files import plain_value
from cellarbor._numerics.clustering.average_linkage import average_linkage
from cellarbor._numerics.counting import code_type, cross_counts
from cellarbor._numerics.diffusion.scales import is_scale
from cellarbor._numerics.metrics.clades import best_matches
from cellarbor._numerics.metrics.scoring import (
    Estimate,
    Partial,
    Truth,
    bounded,
    finish,
    half_width,
    score_block,
    values_alone,
)

# A null hardly varies, so a part of the rows gives it well enough.
_ROWS_FOR_A_NULL = 300
_THINNING_OF_A_NULL = 8
_THINNING_OF_A_SCALE = 4
_DISTANCES_FOR_A_SCALE = 600_000
Estimates = dict[str, Estimate]


@dataclass(frozen=True)
class _Clades:
    members: sp.csr_matrix
    levels: dict[str, np.ndarray]

    def score(self, linkage: np.ndarray, counts: sp.csr_matrix) -> Estimates:
        f1 = best_matches(linkage, counts, self.members)[0]
        groups = {"clade_f1": f1} | {f"clade_f1_{name}": f1[at] for name, at in self.levels.items()}
        known = {name: values[~np.isnan(values)] for name, values in groups.items()}
        return {name: bounded(name, v.mean(), half_width(v)) for name, v in known.items() if len(v)}


def _null(block: np.ndarray, truth: Truth, is_headline: bool) -> Estimates:
    shuffled = replace(
        truth.shuffled(), n_queries=min(_ROWS_FOR_A_NULL // truth.thinning, len(block))
    )
    block = block[: shuffled.n_queries]
    if is_headline:  # only its null gets rows of its own, with intervals
        return finish([score_block(block, 0, shuffled)], shuffled)
    return values_alone(block, replace(shuffled, thinning=_THINNING_OF_A_NULL))


def _finish(partials: list[Partial], truth: Truth) -> Estimates:
    return finish(partials, truth)


def lazy_estimates(distances: da.Array, truth: Truth, is_headline: bool) -> tuple[Delayed, Delayed]:
    """The scores of queries × sample distances, and their shuffled-label nulls."""
    distances = distances[: truth.n_queries]
    shared = dask.delayed(truth, traverse=False)
    blocks = distances.to_delayed(optimize_graph=False)[:, 0]
    starts = np.cumsum([0, *distances.chunks[0][:-1]]).tolist()
    partials = [
        dask.delayed(score_block)(b, at, shared) for b, at in zip(blocks, starts, strict=True)
    ]
    return dask.delayed(_finish)(partials, shared), dask.delayed(_null)(
        blocks[0], shared, is_headline
    )


def _clade_scores(
    linkage: np.ndarray, counts: sp.csr_matrix, shuffled: sp.csr_matrix, clades: _Clades
) -> tuple[Estimates, Estimates]:
    return clades.score(linkage, counts), clades.score(linkage, shuffled)


def _tree_of_cells(block: np.ndarray, link: Callable) -> np.ndarray:
    return link(block[:, : len(block)])


def _count_tables(leaves: np.ndarray, types: np.ndarray, shape: tuple[int, int], seed: int) -> list:
    """Leaves × types of the cells that have both, and the same with their types shuffled."""
    is_scored = (leaves >= 0) & (types >= 0)
    leaves, types = (
        c.astype(code_type(n))[is_scored] for c, n in zip((leaves, types), shape, strict=True)
    )
    counts = cross_counts(leaves, types, shape)
    np.random.default_rng([seed, 4]).shuffle(types)
    return [dask.delayed(c, traverse=False) for c in (counts, cross_counts(leaves, types, shape))]


def _truth_for(distance: str, sample: Sample) -> Truth:
    """The single scales are many, and only show a trend."""
    if not is_scale(distance):
        return sample.truth
    n_queries = min(
        sample.truth.n_queries, max(_DISTANCES_FOR_A_SCALE // len(sample.cells), _ROWS_FOR_A_NULL)
    )
    return replace(sample.truth, thinning=_THINNING_OF_A_SCALE, n_queries=n_queries)


def _written(parts: Parts, number: int, *found: Estimates) -> Sequence[Estimates]:
    parts.write(number, {"json": np.array(json.dumps(found, default=plain_value))})
    return found


def _kept(parts: Parts, number: int, lazy: Sequence[Delayed]) -> Any:
    """A distance's scores and nulls on one sample, from an earlier attempt if it got that far."""
    if parts.has(number):
        return json.loads(str(parts.read(number)["json"]))
    return dask.delayed(_written)(dask.delayed(parts, traverse=False), number, *lazy)


def lazy_scores(
    reference: Reference,
    samples: Sequence[tuple[Sample, dict[str, da.Array]]],
    leaf_trees: Mapping[str, Any],
    leaves: np.ndarray | None,
    n_leaves: int,
    stage: Stage,
    link_cells: Callable = average_linkage,
) -> Delayed:
    """The table of scores. A distance that the leaves lack gets a tree over sampled cells."""
    found: list[tuple] = [
        (name, sample.suffix, *lazy_estimates(distances, _truth_for(name, sample), at == 0))
        for sample, by_name in samples
        for at, (name, distances) in enumerate(by_name.items())
    ]
    nodes, members = reference.clades
    depths, (sample, by_name) = reference.hierarchy.depths[nodes], samples[0]
    levels = {reference.level_name(depth): depths == depth for depth in reference.depths}
    clades, seed = dask.delayed(_Clades(members, levels), traverse=False), sample.truth.seed
    n_types, n_cells = len(reference.type_nodes), min(sample.truth.n_queries, QUERY_BLOCK)
    types = reference.types[sample.cells[:n_cells]]
    by_cell = by_leaf = _count_tables(np.arange(n_cells), types, (n_cells, n_types), seed)
    if leaves is not None:
        by_leaf = _count_tables(leaves, reference.types, (n_leaves, n_types), seed)
    for name, distances in by_name.items():
        tree, counts = leaf_trees.get(name), by_leaf
        if tree is None:
            first_block = distances.to_delayed(optimize_graph=False)[0, 0]
            tree, counts = dask.delayed(_tree_of_cells)(first_block, link_cells), by_cell
        found.append((name, "", *dask.delayed(_clade_scores, nout=2)(tree, *counts, clades)))
    parts = stage.create_parts("scoring", len(found))
    stage.drop_when_committed("scoring")
    kept = [(name, suffix, _kept(parts, n, lazy)) for n, (name, suffix, *lazy) in enumerate(found)]
    return dask.delayed(_rows)(kept)


def _rows(found: list[tuple[str, str, Sequence[Estimates]]]) -> list[list]:
    rows = []
    for distance, suffix, (estimates, nulls) in found:
        for score, estimate in estimates.items():
            null = nulls.get(score, (np.nan,) * 3)
            rows.append([score + suffix, distance, *map(float, estimate), float(null[0])])
            if distance == found[0][0]:
                rows.append([score + suffix, "shuffled", *map(float, null), float(null[0])])
    return rows
