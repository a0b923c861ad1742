"""Warnings of batches that go with the condition, so that either could be behind a change."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cellarbor._analyses.abundance.samples import Question, Samples
from cellarbor._io.columns import labels_in
from cellarbor._model.result import Result
from cellarbor._numerics.abundance.thresholds import CONFOUNDED_SHARE


def _explained_share(condition: pd.Series, batch: pd.Series) -> float:
    """Adjusted R², as many small batches explain much by chance; NaN if each has one sample."""
    left = ((condition - condition.groupby(batch).transform("mean")) ** 2).sum()
    freedom = len(batch) - batch.nunique()
    return float(1 - left / freedom / condition.var()) if freedom else np.nan


def confounding_warnings(result: Result, question: Question, samples: Samples) -> Iterator[str]:
    """For the columns that the run knew as batches."""
    model, included = result.model, samples.of_cell >= 0
    corrected = model.correction.columns if model.correction else ()
    for column in dict.fromkeys([*model.params.integrate, model.health.batch]):
        if column is None or not result.dataset.has(f"obs/{column}"):
            continue
        batches = labels_in(result.dataset, column).codes
        pairs = pd.DataFrame({"sample": samples.of_cell, "batch": batches})[included]
        pairs = pairs.drop_duplicates(ignore_index=True)
        condition = pd.Series(samples.design.condition[pairs["sample"]])
        share = _explained_share(condition, pairs["batch"])
        erased = "; and the correction may have removed cell states that only one condition has"
        if share > CONFOUNDED_SHARE:
            is_separable = share < 1 - 1e-9 and column not in question.adjusted_for
            yield (
                f"the batches of {column!r} are confounded with {question.condition!r} (they "
                f"explain {share:.0%} of it), so a change may come from the batch"
                + erased * (column in corrected)
                + f". Add --covariates {column}" * is_separable
            )
        elif np.isnan(share) and column in corrected:
            yield (
                f"each batch of {column!r} is one sample, and so confounded with "
                f"{question.condition!r}: the correction may have removed cell states that only "
                "one condition has"
            )
