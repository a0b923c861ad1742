"""Differential abundance: a table with one row for each clade."""

import logging
from dataclasses import asdict

import numpy as np
import pandas as pd

from cellarbor._analyses.abundance.confounding import confounding_warnings
from cellarbor._analyses.abundance.results import additions_for
from cellarbor._analyses.abundance.samples import Question, Samples, samples_for
from cellarbor._analyses.clades import clade_table
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._model.result import Result
from cellarbor._numerics.abundance.search import find_changes

logger = logging.getLogger("cellarbor")

MOST_COUNTS = 10_000_000


def _own_counts(tips: np.ndarray, n_clades: int, samples: Samples) -> np.ndarray:
    n_samples, included = len(samples.design.condition), samples.of_cell >= 0
    if n_clades * n_samples > MOST_COUNTS:
        raise InputError(
            f"{n_clades:,} clades in {n_samples:,} samples are more than {MOST_COUNTS:,} counts; "
            "test one branch at a time, from a run with --within"
        )
    places = tips[included].astype(np.int64) * n_samples + samples.of_cell[included]
    return np.bincount(places, minlength=n_clades * n_samples).reshape(n_clades, n_samples)


def _mean_shares(counts: np.ndarray, samples: Samples) -> dict[str, np.ndarray]:
    shares, condition = counts / counts[0], samples.design.condition
    if samples.groups is None:
        return {"share": shares.mean(axis=1)}
    return {
        "share_control": shares[:, condition == 0].mean(axis=1),
        "share_case": shares[:, condition == 1].mean(axis=1),
    }


def _names(result: Result) -> dict[str, np.ndarray]:
    """Each clade's first markers, if the run has any."""
    named = clade_table(result).filter(["name"])
    return {column: values.to_numpy() for column, values in named.items()}


def _table(
    result: Result, question: Question, fdr: float, relative_to: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The table, whose `attrs` say what was compared, and the warnings."""
    if not 0 < fdr < 1:
        raise InputError(f"the false discovery rate must lie between 0 and 1, not {fdr}")
    clades, tips = result.clades, result.tips
    ids = clades.index.rename("clade")
    steady = None if relative_to is None else result.position(relative_to)
    if steady == 0:
        raise InputError(f"{relative_to} holds every cell; name a smaller clade to compare with")
    samples = samples_for(result.dataset, question, tips >= 0)
    own = _own_counts(tips, len(ids), samples)
    found = find_changes(clades.parent, own, samples.design, fdr, steady)
    counts = clades.summed_up(own)
    table = pd.DataFrame(
        {
            "parent": np.where(clades.parent < 0, np.array(None), clades.ids[clades.parent]),
            **_names(result),
            "n_cells": counts.sum(axis=1),
            **_mean_shares(counts, samples),
            "log2_fold_change": found.log_ratio / np.log(2),
            "standard_error": np.where(np.isfinite(found.error), found.error / np.log(2), np.nan),
            "p": found.p,
            "q": found.q,
            "selected": found.selected,
        },
        index=ids,
    )
    table.attrs = {"comparison": _in_words(question, samples), "fdr": fdr}
    return table, [*samples.warnings, *confounding_warnings(result, question, samples)]


def tested(
    result: Result, question: Question, fdr: float, relative_to: str | None
) -> tuple[pd.DataFrame, Additions]:
    """The table, and what stores it."""
    table, warnings = _table(result, question, fdr, relative_to)
    for warning in warnings:
        logger.warning("%s", warning)
    asked = asdict(question) | {"covariates": ",".join(question.covariates)}
    design = {k: v for k, v in (asked | {"relative_to": relative_to}).items() if v}
    return table, additions_for(result, table, design, warnings)


def _in_words(question: Question, samples: Samples) -> str:
    condition = samples.design.condition
    text = f"for each unit of {question.condition}, over {len(condition)} samples"
    if samples.groups:
        (control, case), n_cases = samples.groups, int(condition.sum())
        text = f"{case} ({n_cases} samples) against {control} ({len(condition) - n_cases})"
    paired = f", paired by {question.paired}" if question.paired else ""
    adjusted = f", adjusted for {', '.join(question.covariates)}" if question.covariates else ""
    return text + paired + adjusted
