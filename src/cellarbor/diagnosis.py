"""Diagnostics of a finished run, and an audit of the landmark shortcut on its own cells."""

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances

from cellarbor import pipeline
from cellarbor.config import MOST_LANDMARKS, Config
from cellarbor.errors import InputError
from cellarbor.metrics.diagnostics import fit_thresholded_power, gromov_delta
from cellarbor.metrics.pairs import spearman
from cellarbor.runtime.context import Context
from cellarbor.stages.annotation import plain_embedding
from cellarbor.stages.reference import Reference
from cellarbor.stages.result import Result, eager_distances
from cellarbor.stages.sampling import fetch, sample_positions
from cellarbor.stages.score import finite_rows
from cellarbor.store.dataset import ExtendedDataset, HeldDataset

_CELLS_FOR_DELTA = 1500
_CARRIED_OVER = ("n_neighbors", "far_share", "jump_share", "n_fine_scales", "alpha", "seed")


def _sample(usable: np.ndarray, size: int, seed: int) -> np.ndarray:
    cells = np.flatnonzero(usable)
    return cells[sample_positions(len(cells), size, seed)]


def _coarse_distances(context: Context, result: Result, cells: np.ndarray) -> np.ndarray:
    """Fine scales add one constant to nearly all pairs, which would flatter δ and the exponent."""
    states = result.states.take(cells, context)
    return eager_distances(result.coarse_scales, states, states)


def diagnose(
    context: Context, result: Result, reference: Reference | None, seed: int = 0
) -> dict[str, float]:
    cells = _sample(result.nodes >= 0, _CELLS_FOR_DELTA, seed)
    deltas = gromov_delta(_coarse_distances(context, result, cells), seed)
    found = dict(zip(("delta_max", "delta_mean"), deltas, strict=True))
    if plain := plain_embedding(result):
        points = finite_rows(context, plain, cells).astype(float)
        if plain.metric == "cosine":  # 1 − cos is no metric; the chord between unit vectors is
            points /= np.linalg.norm(points, axis=1, keepdims=True)
        deltas = gromov_delta(pairwise_distances(points), seed)
        found |= zip(("embedding_delta_max", "embedding_delta_mean"), deltas, strict=True)
    if reference is not None and (usable := (result.nodes >= 0) & (reference.types >= 0)).any():
        cells = _sample(usable, _CELLS_FOR_DELTA, seed)
        truth = reference.truth(cells, len(cells), seed)
        tree = truth.tree_distances[np.ix_(truth.types, truth.types)]
        fitted = fit_thresholded_power(_coarse_distances(context, result, cells), tree)
        found |= zip(("exponent", "saturation_radius"), fitted, strict=True)
        found["tree_diameter"] = float(tree.max())
    return found


def _pairs(result: Result, cells: np.ndarray) -> np.ndarray:
    states = result.states.take(cells)
    return eager_distances(result.scales, states, states)[np.triu_indices(len(cells), 1)]


def audit(context: Context, result: Result, n_cells: int = 2000, seed: int = 0) -> dict[str, float]:
    """Run on a sample twice: pooled as the run was, and with every cell its own landmark."""
    if not 10 <= n_cells <= MOST_LANDMARKS:
        raise InputError(f"an audit takes 10 to {MOST_LANDMARKS:,} cells, not {n_cells}")
    cells, params = _sample(result.nodes >= 0, n_cells, seed), result.info["params"]
    settings = {name: np.asarray(params[name]).item() for name in _CARRIED_OVER if name in params}
    sample = anndata.AnnData(obs=pd.DataFrame(index=cells.astype(str).astype(object)))
    if "graph" in params:
        matrix = result.dataset.matrix(result.info["health"]["input"])
        sample.obsp["graph"] = fetch(context, matrix, cells)[:, cells]
        settings["graph"] = "graph"
    elif plain := plain_embedding(result):
        sample.obsm["points"] = finite_rows(context, plain, cells)
        settings |= {"rep": "points", "metric": plain.metric}
    else:
        raise InputError(f"an audit needs {result.info['health']['embedding']}, which is gone")
    dataset, found = HeldDataset(sample), []
    # At least four cells a landmark, or a small sample would hardly be pooled at all.
    pooled = max(min(int(result.info["health"]["n_leaves"]), len(cells) // 4), 2)
    for count in (pooled, len(cells)):
        additions = pipeline.diffuse(context, dataset, Config(**settings, n_landmarks=count))
        found.append(_pairs(Result(ExtendedDataset(dataset, additions)), np.arange(len(cells))))
    return {
        "audit_cells": len(cells),
        "audit_landmarks": pooled,
        "audit_spearman": spearman(*found),
        "audit_spearman_of_run": spearman(_pairs(result, cells), found[1]),
    }
