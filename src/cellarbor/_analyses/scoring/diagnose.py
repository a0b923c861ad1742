"""Diagnostics of a finished run, and an audit of the landmark shortcut on its own cells."""

import anndata
import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances

from cellarbor._analyses.embeddings import finite_rows, plain_embedding
from cellarbor._analyses.reference import Reference
from cellarbor._engine.context import Context
from cellarbor._engine.sampling import fetch
from cellarbor._errors import InputError
from cellarbor._fit import pipeline
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.matrix import CellRows
from cellarbor._model.config import MOST_LANDMARKS, Config
from cellarbor._model.diffusion import Diffusion
from cellarbor._model.distances import eager_distances
from cellarbor._model.result import Result, StoredStates
from cellarbor._numerics.counting import sample_of
from cellarbor._numerics.diffusion.scales import CellState
from cellarbor._numerics.metrics.diagnostics import fit_thresholded_power, gromov_delta
from cellarbor._numerics.metrics.pairs import spearman

_CELLS_FOR_DELTA = 1500
_CARRIED_OVER = ("n_neighbors", "far_share", "jump_share", "n_fine_scales", "alpha", "seed")


def _sample(usable: np.ndarray, size: int, seed: int) -> np.ndarray:
    return np.sort(sample_of(usable, size, np.random.default_rng(seed)))


def _coarse_distances(result: Result, cells: np.ndarray) -> np.ndarray:
    """Fine scales add one constant to nearly all pairs, which would flatter δ and the exponent."""
    states = result.states.take(cells)
    return eager_distances(result.model.diffusion.coarse_scales, states, states)


def diagnose(
    context: Context, result: Result, reference: Reference | None, seed: int = 0
) -> dict[str, float]:
    cells = _sample(result.nodes >= 0, _CELLS_FOR_DELTA, seed)
    deltas = gromov_delta(_coarse_distances(result, cells), seed)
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
        fitted = fit_thresholded_power(_coarse_distances(result, cells), tree)
        found |= zip(("exponent", "saturation_radius"), fitted, strict=True)
        found["tree_diameter"] = float(tree.max())
    return found


def _pairs(diffusion: Diffusion, states: CellState) -> np.ndarray:
    return eager_distances(diffusion.scales, states, states)[np.triu_indices(len(states), 1)]


def audit(context: Context, result: Result, n_cells: int = 2000, seed: int = 0) -> dict[str, float]:
    """Run on a sample twice: pooled as the run was, and with every cell its own landmark."""
    if not 10 <= n_cells <= MOST_LANDMARKS:
        raise InputError(f"an audit takes 10 to {MOST_LANDMARKS:,} cells, not {n_cells}")
    cells, params = _sample(result.nodes >= 0, n_cells, seed), result.model.params
    settings = {name: getattr(params, name) for name in _CARRIED_OVER}
    sample = anndata.AnnData(obs=pd.DataFrame(index=cells.astype(str).astype(object)))
    if params.graph:
        matrix = result.dataset.matrix(result.model.health.input)
        sample.obsp["graph"] = fetch(context, matrix, cells)[:, cells]
        settings["graph"] = "graph"
    elif plain := plain_embedding(result):
        sample.obsm["points"] = finite_rows(context, plain, cells)
        settings |= {"rep": "points", "metric": plain.metric}
    else:
        raise InputError(f"an audit needs {result.model.health.embedding}, which is gone")
    dataset, found = HeldDataset(sample), []
    # At least four cells a landmark, or a small sample would hardly be pooled at all.
    pooled = max(min(result.model.diffusion.landmark_starts.shape[0], len(cells) // 4), 2)
    for count in (pooled, len(cells)):
        run = pipeline.diffuse(context, dataset, Config(**settings, n_landmarks=count))
        diffusion, nodes = run.model.diffusion, run.nodes.node_of_cell
        rows = [
            CellRows(by_node, nodes) for by_node in (run.steps.to_landmarks, run.steps.to_nodes)
        ]
        found.append(
            _pairs(diffusion, StoredStates(nodes, rows[0], rows[1]).take(np.arange(len(cells))))
        )
    return {
        "audit_cells": len(cells),
        "audit_landmarks": pooled,
        "audit_spearman": spearman(*found),
        "audit_spearman_of_run": spearman(
            _pairs(result.model.diffusion, result.states.take(cells)), found[1]
        ),
    }
