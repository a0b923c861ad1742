"""Whether a stored typing model still fits the embedding that the data hold."""

import logging

import numpy as np
from scipy.spatial import KDTree

from cellarbor._analyses.embeddings import Embedding, finite_rows
from cellarbor._engine.context import Context
from cellarbor._engine.sampling import fetch
from cellarbor._errors import InputError
from cellarbor._model import fields
from cellarbor._model.metric import searchable
from cellarbor._model.result import Result
from cellarbor._numerics.counting import sample_of
from cellarbor.learn._typing_model import Probes, TypingModel

logger = logging.getLogger("cellarbor")

MOST_PROBES = 20_000
_MOST_CELLS_COMPARED = 200_000
_VALUES_FETCHED_AT_MOST = 50_000_000
_TOLERANCE = 1e-4
_FEWEST_TELLING_POINTS = 5


def _points(context: Context, plain: Embedding, cells: np.ndarray) -> np.ndarray:
    return searchable(finite_rows(context, plain, cells), plain.metric)


def _sketch(points: np.ndarray) -> np.ndarray:
    """One number a cell, which a turn, a flip or a rescaling of the axes changes."""
    return (points @ np.cos(np.arange(points.shape[1]) ** 2.0)).astype(np.float32)


def _some_cells(result: Result, plain: Embedding, most: int) -> np.ndarray:
    most = min(most, _VALUES_FETCHED_AT_MOST // plain.matrix.shape[1])
    return np.sort(sample_of(result.nodes >= 0, most, np.random.default_rng(0)))


def take_probes(context: Context, result: Result, plain: Embedding) -> Probes:
    cells = _some_cells(result, plain, MOST_PROBES)
    nodes, first = np.unique(result.nodes[cells], return_index=True)
    return Probes(nodes, _sketch(_points(context, plain, cells[first])))


def check_is_current(
    context: Context, result: Result, model: TypingModel, plain: Embedding
) -> None:
    """The model's run is this one, but the embedding is the user's, and can be computed again."""
    name = result.model.health.embedding
    if plain.matrix.shape[1] != len(model.weights[1]):
        has_changed: bool | None = True
    elif model.probes:
        has_changed = _probes_differ(context, result, model.probes, plain)
    else:
        has_changed = _support_points_differ(context, result, model, plain)
    if has_changed:
        raise InputError(
            f"{name} has changed since the model was fitted, as when a PCA is computed again; "
            "use the file that it was fitted on, or fit a new one, with --label in place of --model"
        )
    if has_changed is None:
        logger.warning(
            "the model knows too few of these cells to tell whether %s has changed since it "
            "was fitted; if it has, the labels are wrong",
            name,
        )


def _probes_differ(
    context: Context, result: Result, probes: Probes, plain: Embedding
) -> bool | None:
    is_probe = np.zeros(max(result.nodes.max(), probes.nodes.max()) + 2, bool)
    is_probe[probes.nodes] = True
    cells = np.flatnonzero(result.one_of_each_node(is_probe[result.nodes]))
    _, here, there = np.intersect1d(result.nodes[cells], probes.nodes, return_indices=True)
    if not len(here):
        return None
    found = _sketch(_points(context, plain, cells[here]))
    return not np.allclose(
        found, probes.values[there], _TOLERANCE, _TOLERANCE * probes.values.std()
    )


def _support_points_differ(
    context: Context, result: Result, model: TypingModel, plain: Embedding
) -> bool | None:
    """A model without probes still holds some of its cells: their ball point and embedding."""
    cells = _some_cells(result, plain, _MOST_CELLS_COMPARED)
    ball = fetch(context, result.matrix(fields.BALL), cells)
    features = model.features(ball, _points(context, plain, cells))
    stored = model.support_features()
    tolerance, n_ball = _TOLERANCE * np.abs(stored).mean(), len(model.weights[0])
    same_ball = KDTree(features[:, :n_ball]).query_ball_point(stored[:, :n_ball], tolerance)
    is_found = np.array(
        [
            (np.abs(features[rows] - point).max(axis=1) <= tolerance).any()
            for rows, point in zip(same_ball, stored, strict=True)
        ]
    )
    if len(np.unique(result.nodes[cells])) == result.n_run_nodes:
        return not is_found.all()
    if is_found.any():
        return False
    # Among some of the cells, one may only share its ball point with a cell that the model holds.
    sharing = np.array(list(map(len, same_ball)))
    return (
        True if (sharing == 1).sum() >= max(_FEWEST_TELLING_POINTS, (sharing > 1).sum()) else None
    )
