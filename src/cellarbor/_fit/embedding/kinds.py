"""What kind of values a matrix of expression holds."""

import logging

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._fit.values import Expression, Source, Survey
from cellarbor._model.selection import require_enough
from cellarbor._model.transform import Normalisation
from cellarbor._model.value_kinds import LARGEST_LOG_VALUE, kind_of

logger = logging.getLogger("cellarbor")

_KINDS = {
    "counts": "raw counts, to be depth-normalised and logged",
    "normalised": "depth-normalised values, to be logged",
    "log": "log-normalised values",
    "scaled": "scaled values, ready for PCA",
}


def settle_kind(found: Survey, asked: str, key: str) -> str:
    guess = kind_of(found.least, found.greatest, found.all_integers, found.depth)
    kind = guess if asked == "auto" else asked
    if kind != "scaled" and found.least < 0:
        raise InputError(f"{key} holds negative values, so it is not {kind}; give --kind scaled")
    if kind == "log" and found.greatest > 2 * LARGEST_LOG_VALUE:
        raise InputError(
            f"{key} holds values up to {found.greatest:g}, too large for logarithms; "
            f"give --kind {guess}"
        )
    override = " (--kind overrides this)" if asked == "auto" else ""
    logger.info("%s is taken as %s%s", key, _KINDS[kind], override)
    return kind


def expression_of(source: Source, var: pd.DataFrame, asked: str) -> Expression:
    keep = source.chosen & (source.survey.depth > 0)
    require_enough(int(keep.sum()), "cells with any expression")
    kind = settle_kind(source.survey, asked, source.element)
    depth = float(np.median(source.survey.depth[keep]))
    return Expression(source, var, keep, Normalisation(kind, depth))
