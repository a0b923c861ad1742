"""Warnings of what a design leaves out: batches that go with the condition, and repeated donors."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from cellarbor._analyses.conditions.design import Study
from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._model.result import Result
from cellarbor._model.storage import holds_result
from cellarbor._numerics.abundance.thresholds import CONFOUNDED_SHARE
from cellarbor._numerics.counting import combinations

_DONORS = re.compile(
    r"(donor|patient|subject|individual|participant|animal|mouse)[ _.]?(id)?", re.I
)


def _pairs(dataset: Dataset, column: str, study: Study) -> pd.DataFrame:
    """Which replicates hold which values of the column."""
    replicate, value = study.of_cell, labels_in(dataset, column).codes
    first = np.sort(combinations([replicate, value])[1])
    pairs = pd.DataFrame({"replicate": replicate[first], "value": value[first]})
    return pairs[pairs["replicate"] >= 0].reset_index(drop=True)


def _with_condition(pairs: pd.DataFrame, study: Study) -> Iterator[pd.DataFrame]:
    """For each comparison, those of its replicates."""
    for design in study.designs:
        condition = pd.Series(design.condition, design.samples, name="condition")
        yield pairs.join(condition, on="replicate", how="inner")


def _explained_share(pairs: pd.DataFrame) -> float:
    """Adjusted R², as many small batches explain much by chance; NaN if each has one sample."""
    condition, batch = pairs["condition"], pairs["value"]
    left = ((condition - condition.groupby(batch).transform("mean")) ** 2).sum()
    freedom = len(batch) - batch.nunique()
    return float(1 - left / freedom / condition.var()) if freedom else np.nan


def _of_batches(result: Result, study: Study) -> Iterator[str]:
    """For the columns that the run knew as batches."""
    model, question = result.model, study.question
    corrected = model.correction.columns if model.correction else ()
    for column in dict.fromkeys([*model.params.integrate, model.health.batch]):
        if column is None or not result.dataset.has(f"obs/{column}"):
            continue
        comparisons = _with_condition(_pairs(result.dataset, column, study), study)
        share = np.fmax.reduce([_explained_share(pairs) for pairs in comparisons])
        erased = "; and the correction may have removed cell states that only one condition has"
        is_corrected = column in corrected and question.groupby is None
        if share > CONFOUNDED_SHARE:
            is_separable = share < 1 - 1e-9 and column not in question.adjusted_for
            yield (
                f"the batches of {column!r} are confounded with {question.condition!r} (they "
                f"explain {share:.0%} of it), so a change may come from the batch"
                + erased * is_corrected
                + f". Add --covariates {column}" * bool(is_separable)
            )
        elif np.isnan(share) and is_corrected:
            yield (
                f"each batch of {column!r} is one sample, and so confounded with "
                f"{question.condition!r}: the correction may have removed cell states that only "
                "one condition has"
            )


def _of_donors(dataset: Dataset, study: Study) -> Iterator[str]:
    """For the columns that are called as donors usually are."""
    for column in filter(_DONORS.fullmatch, dataset.keys("obs")):
        pairs = _pairs(dataset, column, study).query("value >= 0")
        if pairs["replicate"].duplicated().any() or pairs["value"].nunique() < 2:
            continue
        comparisons = _with_condition(pairs, study)
        if any(found.duplicated(["value", "condition"]).any() for found in comparisons):
            yield (
                f"some values of {column!r} have several samples under one condition, which count "
                f"as independent and so make changes look surer than they are; add --donor {column}"
            )


def design_warnings(dataset: Dataset, key: str, study: Study) -> list[str]:
    batches = _of_batches(Result(dataset, key), study) if holds_result(dataset, key) else ()
    return [*study.warnings, *batches, *_of_donors(dataset, study)]
