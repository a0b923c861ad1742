"""Label transfer from the reference to the query."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.labelling import Labelling, folds_of, learn_labels
from cellarbor._analyses.mapping.atlas import Atlas
from cellarbor._analyses.mapping.request import MapRequest
from cellarbor._analyses.naming.pipeline import cells_by_label
from cellarbor._analyses.reference import from_levels
from cellarbor._analyses.typing.pipeline import MOST_TRAINED, fit_model, predict
from cellarbor._engine.context import Context
from cellarbor._engine.stage import Stage
from cellarbor._io.additions import Additions
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._numerics.counting import recoded
from cellarbor._numerics.mapping import thresholds


@dataclass(frozen=True)
class Guesses:
    best: np.ndarray
    probability: np.ndarray
    accuracy: float
    """On held-out cells of the reference."""


def learnt_labels(
    context: Context, request: MapRequest, atlas: Atlas, cells: np.ndarray
) -> Labelling | None:
    """None without labels, or if a kernel is to give them."""
    labels, seed = request.labels, request.config.seed
    if labels is None or request.options.kernel:
        return None
    folds = folds_of(request.reference.nodes[cells], seed)
    return learn_labels(
        context, atlas.index, labels.codes[cells], len(labels.categories), folds, seed
    )


def by_labelling(labelling: Labelling, placed: Stage) -> Guesses:
    best, probability = (placed.rows(name).read() for name in ("label", "probability"))
    return Guesses(best, probability, labelling.accuracy)


def by_kernel(context: Context, request: MapRequest, mapped: Result) -> Guesses:
    """The labels that `classify` would give."""
    assert request.labels is not None
    options, reference = request.options, request.reference
    known = from_levels(reference.dataset, [str(options.label)])
    settings = {"max_train": MOST_TRAINED, "seed": options.seed}
    model = fit_model(context, reference, known, kernel=str(options.kernel), **settings)
    stage = predict(context, mapped, model, options.threshold)
    codes = request.labels.categories.get_indexer(model.names)
    best = recoded(stage.rows("choices").read()[:, 0], codes)
    return Guesses(best, stage.rows("best").read(), float(model.svm.held_out_accuracy_))


def _has_labels(reference: Result, labels: pd.Categorical) -> np.ndarray:
    """By clade; the last entry is for an excluded cell."""
    counts = cells_by_label(reference.clades, reference.tips, labels.codes, len(labels.categories))
    labelled, sizes = counts[:, :-1].sum(axis=1), counts.sum(axis=1)
    expected = sizes * labelled[0] / sizes[0]
    # Where few cells are labelled at all, a small clade may have none by chance.
    return np.append((labelled >= thresholds.HARDLY_LABELLED * expected) | (expected < 3), False)


def label_fields(
    request: MapRequest, guesses: Guesses, clade: np.ndarray, is_unknown: np.ndarray
) -> Additions:
    assert request.labels is not None
    has_none = is_unknown | ~_has_labels(request.reference, request.labels)[clade]
    codes = np.where(has_none, -1, guesses.best)
    values = {
        fields.LABEL: pd.Categorical.from_codes(codes, request.labels.categories),
        fields.LABEL_PROBABILITY: np.where(has_none, np.nan, guesses.probability),
    }
    return fields.additions_of(request.config.key, values)
