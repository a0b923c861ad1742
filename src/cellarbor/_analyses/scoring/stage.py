"""The stage that scores a run, its scales and any embeddings."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from cellarbor._analyses.embeddings import Embedding, finite_rows, leaf_means
from cellarbor._analyses.reference import Reference
from cellarbor._analyses.scoring.distances import QUERY_BLOCK, draw_samples, lazy_sample_distances
from cellarbor._analyses.scoring.reduction import lazy_scores
from cellarbor._analyses.scoring.tree import TREE, clade_rows, lazy_heights
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Parts
from cellarbor._engine.placing import placed_diffusion
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.diffusion.distances import leaf_distances
from cellarbor._io.columns import as_stored
from cellarbor._io.fingerprints import array_key
from cellarbor._model.metric import searchable
from cellarbor._model.result import Result
from cellarbor._model.selection import FEWEST_CELLS
from cellarbor._model.sizes import Sizes, Work
from cellarbor._numerics.clustering.average_linkage import average_linkage
from cellarbor._numerics.clustering.linkage import build_tree
from cellarbor._numerics.counting import sizes_of

logger = logging.getLogger("cellarbor")

COLUMNS = ["score", "distance", "value", "low", "high", "null"]


def _memory(size: Sizes) -> int:
    sample = min(size.config.sample_size, size.cells)
    held = 4 * size.most_scales * sample * min(sample, QUERY_BLOCK) * -(-sample // 3000)
    needed = size.distance_bytes + 24 * sample * (size.states + QUERY_BLOCK) + 2 * held
    return needed * size.config.has_reference


SCORES = Step(
    "scores",
    5,
    _memory,
    "a lower --sample-size",
    time=lambda size: Work(1, size.state_ratio * min(size.config.sample_size, size.cells) / 375),
)


def _linkages_of(result: Result | None) -> tuple[Callable, Callable]:
    """For leaves and for cells: the run's own, so that only the distances are compared."""
    if result is None:
        return average_linkage, average_linkage
    if (clades := result.model.clades) is None:
        return build_tree, build_tree
    weights = np.maximum(clades.leaf_sizes, 1)
    return partial(average_linkage, weights=weights, groups=result.model.nesting), average_linkage


def _tree_of_scale(between_leaves: Parts, scale: int, link: Callable) -> np.ndarray:
    return link(between_leaves.read(scale)["distances"])


def _tree_of_means(means: np.ndarray, metric: str, link: Callable) -> np.ndarray:
    from sklearn.metrics import pairwise_distances  # late: most runs need none of scikit-learn

    return link(pairwise_distances(searchable(means, metric)))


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
    types = reference.types_in(result) if result else reference.types
    if (sizes := sizes_of(types)).sum() < FEWEST_CELLS or np.count_nonzero(sizes) < 2:
        logger.warning("nothing is scored: that needs %d labelled cells and 2 types", FEWEST_CELLS)
        return as_stored(pd.DataFrame(columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:], float)))
    samples = draw_samples(reference, types, sample_size, seed)
    cells = np.concatenate([sample.cells for sample in samples])
    rows = [slice(len(samples[0].cells)), slice(len(samples[0].cells), None)]
    points = {e.name: finite_rows(context, e, cells) for e in embeddings}
    metrics = {e.name: e.metric for e in embeddings}
    between_leaves = leaf_distances(context, result.model).parts if result else None
    diffusion = placed_diffusion(context, result.model) if result else None
    means = {e.name: leaf_means(context, e, result) for e in embeddings} if result else {}

    def build(stage: Stage) -> dict:
        states = result.states.take(cells) if result else None
        lazy = [
            lazy_sample_distances(
                sample,
                diffusion.scales if diffusion else [],
                states.take(at) if states else None,
                {e.name: (points[e.name][at], e.metric) for e in embeddings},
            )
            for sample, at in zip(samples, rows, strict=True)
        ]
        trees: dict[str, Any] = {}
        link_leaves, link_cells = _linkages_of(result)
        link = dask.delayed(link_leaves, traverse=False)
        if result:
            trees = dict.fromkeys(("hdd", TREE), result.tree.linkage)
            for sample, by_name in zip(samples, lazy, strict=True):
                by_name[TREE] = lazy_heights(result, sample)
        for number, scale in enumerate(diffusion.coarse_scales if diffusion else []):
            trees[scale.name] = dask.delayed(_tree_of_scale)(
                dask.delayed(between_leaves, traverse=False), number, link
            )
        for name, centres in means.items():
            trees[name] = dask.delayed(_tree_of_means)(centres, metrics[name], link)
        leaves, n_leaves = (result.leaves, result.tree.n_leaves) if result else (None, 0)
        by_sample = list(zip(samples, lazy, strict=True))
        table = lazy_scores(reference, by_sample, trees, leaves, n_leaves, stage, link_cells)
        with context.workers.computing("scoring"):
            found = table.compute(optimize_graph=False)
        return {"rows": found + (clade_rows(context, result, reference, seed) if result else [])}

    inputs = {
        "run": [result.cells_key, array_key(result.tree.linkage), array_key(result.leaves)]
        if result
        else None,
        "embeddings": [[e.name, e.metric, array_key(points[e.name])] for e in embeddings],
        "means": list(map(array_key, means.values())),
        "reference": reference.key,
        "sample": [sample_size, seed],
    }
    table = pd.DataFrame(context.stage(SCORES, inputs, build).summary["rows"], columns=COLUMNS)
    return as_stored(table)
