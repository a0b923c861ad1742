"""Labelling cells from a few labelled ones. This reads labels, so no score reads its output."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._analyses.embeddings import finite_rows, plain_embedding
from cellarbor._analyses.reference import PREDICTED_COLUMNS, Reference
from cellarbor._analyses.typing.stale_model import check_is_current, take_probes
from cellarbor._engine.context import Context
from cellarbor._engine.rows import RowLayout
from cellarbor._engine.sampling import balanced_sample, fetch
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.blocks import block_rows_for
from cellarbor._io.dataset import Dataset
from cellarbor._io.matrix import rows_read_at_once
from cellarbor._model import fields
from cellarbor._model.metric import searchable
from cellarbor._model.result import Result
from cellarbor._numerics.counting import recoded
from cellarbor.learn._typing_model import TypingModel, fit_typing

logger = logging.getLogger("cellarbor")

MOST_TYPES = 1000
MOST_TRAINED = 4000


TYPING = Step("typing", 1, lambda size: 16 * size.block * (size.width + MOST_TYPES))


def fit_model(
    context: Context,
    result: Result,
    reference: Reference,
    *,
    kernel: str,
    max_train: int,
    seed: int,
) -> TypingModel:
    if max_train < 10:
        raise InputError(f"max_train must be at least 10, not {max_train}")
    known = reference.types_in(result)
    if (n_known := np.count_nonzero(known >= 0)) > max_train:
        logger.info("fitting on %d of the %d labelled cells, types balanced", max_train, n_known)
        cells = balanced_sample(known, max_train, np.random.default_rng(seed))
    else:
        cells = np.flatnonzero(known >= 0)
    present, types = np.unique(reference.types[cells], return_inverse=True)
    if not 2 <= len(present) <= MOST_TYPES:
        raise InputError(f"typing takes 2 to {MOST_TYPES:,} labelled types, not {len(present):,}")
    ball = fetch(context, result.matrix(fields.BALL), cells)
    plain = plain_embedding(result)
    points = searchable(finite_rows(context, plain, cells), plain.metric) if plain else None
    with context.timed("fitting"):
        [(weights, svm)] = context.map("fitting", fit_typing, [(ball, points, types, kernel, seed)])
    logger.info("held-out accuracy on the labelled cells: %.3f", svm.held_out_accuracy_)
    hierarchy = reference.hierarchy
    ancestors, down = hierarchy.ancestry(reference.type_nodes[present].tolist())
    members = np.isfinite(down)
    order = np.lexsort((-hierarchy.depths[ancestors], members.sum(axis=1)))
    order = order if hierarchy.depths[ancestors].max() > 1 else order[:0]
    named = dict(zip(reference.type_nodes, reference.type_names, strict=True))
    return TypingModel(
        run=result.model.run,
        names=[reference.type_names[at] for at in present],
        weights=weights,
        svm=svm,
        ancestors=[named.get(node, hierarchy.names[node]) for node in ancestors[order]],
        members=members[order],
        probes=take_probes(context, result, plain) if plain else None,
    )


def _label_block(
    rows: slice,
    read_ball: Callable,
    read_plain: Callable | None,
    metric: str,
    model: TypingModel,
    threshold: float,
) -> dict[str, np.ndarray]:
    ball = read_ball()
    included = ~np.isnan(ball[:, 0])
    probabilities = np.full((len(ball), len(model.names)), np.nan, np.float32)
    choices = np.full((len(ball), 2), -1, np.int32)
    if included.any():
        points = searchable(read_plain()[included], metric) if read_plain else None
        probabilities[included] = found = model.probabilities(ball[included], points)
        choices[included, 0] = found.argmax(axis=1)
        if model.ancestors:
            choices[included, 1] = model.sure_ancestors(found, threshold)
    return {"probabilities": probabilities, "choices": choices, "best": probabilities.max(axis=1)}


def _column(codes: np.ndarray, names: list[str]) -> pd.Categorical:
    position, distinct = pd.factorize(np.array(names, object))
    return pd.Categorical.from_codes(recoded(codes, position), distinct)


def _added_columns(key_added: str) -> list[str]:
    return [key_added, f"{key_added}_probability", f"{key_added}_sure"]


def _earlier_columns(dataset: Dataset) -> list[str]:
    return list(dataset.uns(PREDICTED_COLUMNS)) if PREDICTED_COLUMNS in dataset.keys("uns") else []


def check_labelling(dataset: Dataset, threshold: float, key_added: str) -> None:
    """Labelling replaces only the fields that an earlier labelling wrote."""
    if not 0 < threshold <= 1:
        raise InputError(f"the threshold is a probability above 0, not {threshold}")
    earlier = _earlier_columns(dataset)
    wanted = [f"obs/{name}" for name in _added_columns(key_added) if name not in earlier]
    if key_added not in earlier:
        wanted += [f"obsm/{key_added}_probabilities", f"uns/{key_added}"]
    if taken := next(filter(dataset.has, wanted), None):
        group, name = taken.split("/", 1)
        raise InputError(
            f"{group} already has {'a column' if group == 'obs' else 'an entry'} {name!r}; "
            "choose another --key-added (key_added in Python)"
        )


def predict(context: Context, result: Result, model: TypingModel, threshold: float) -> Stage:
    """Every cell's probabilities, its choice of type and of ancestor, and the best probability."""
    plain = plain_embedding(result) if len(model.weights) > 1 else None
    n_cells = result.dataset.n_obs
    ball = result.matrix(fields.BALL)
    width = max(len(model.members), len(model.names), plain.matrix.shape[1] if plain else 0)
    size = min(block_rows_for(n_cells), 2 * rows_read_at_once(8 * width))

    def build(stage: Stage) -> dict:
        layouts = {
            "probabilities": RowLayout((n_cells, len(model.names)), np.float32, size),
            "choices": RowLayout((n_cells, 2), np.int32, size),
            "best": RowLayout((n_cells,), np.float32, size),
        }
        stage.fill(
            "labelling",
            _label_block,
            layouts,
            *(plain.metric if plain else "", model, threshold),
            per_block=lambda rows: (ball.defer(rows), plain.matrix.defer(rows) if plain else None),
        )
        return {}

    inputs = {"cells": result.cells_key, "model": model.svm.intercept_, "threshold": threshold}
    return context.stage(TYPING, inputs, build)


def label_cells(
    context: Context,
    result: Result,
    model: TypingModel,
    known: Reference | None,
    *,
    threshold: float,
    key_added: str,
) -> Additions:
    """Labelled cells keep their label in the columns; the probabilities are the model's for all."""
    dataset, plain = result.dataset, plain_embedding(result)
    if model.run != result.model.run:
        raise InputError("the model was fitted on another run, whose coordinates differ")
    if len(model.weights) > 1 and plain is None:
        raise InputError(f"the model needs {result.model.health.embedding}, which is gone")
    names, earlier = _added_columns(key_added), _earlier_columns(dataset)
    if plain and len(model.weights) > 1:
        check_is_current(context, result, model, plain)
    stage = predict(context, result, model, threshold)
    (best, sure), probability = stage.rows("choices").read().T, stage.rows("best").read()
    if known is not None:
        for codes, choices in (best, model.names), (sure, model.ancestors):
            place = {name: at for at, name in enumerate(choices)}
            given = recoded(known.types, np.array([place.get(n, -1) for n in known.type_names]))
            np.copyto(codes, given, where=given >= 0)
            probability[given >= 0] = 1
    obs: dict[str, Any] = {names[0]: _column(best, model.names), names[1]: probability}
    if model.ancestors:
        obs[names[2]] = _column(sure, model.ancestors)
    return Additions(
        obs=obs,
        obsm={f"{key_added}_probabilities": stage.rows("probabilities")},
        uns={
            key_added: {"types": np.array(model.names, object), "threshold": threshold},
            PREDICTED_COLUMNS: np.array(sorted({*earlier, *names}), object),
        },
        stale=[f"obs/{name}" for name in names if name in dataset.keys("obs")],
    )
