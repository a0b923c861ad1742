"""The samples of a comparison and their design, or the reason why they cannot be compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import qr

from cellarbor._errors import InputError
from cellarbor._io.columns import as_categories, labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._numerics.abundance.regression import Design, within_blocks
from cellarbor._numerics.abundance.thresholds import (
    FEWEST_CELLS_IN_A_SAMPLE,
    FEWEST_SAMPLES,
    LEAST_FREEDOM,
)

MOST_SAMPLES = 5000
MOST_COVARIATE_COLUMNS = 100
_VALUES_LISTED = 10


@dataclass(frozen=True)
class Question:
    """The obs columns and values that a comparison names."""

    sample: str
    condition: str
    covariates: tuple[str, ...] = ()
    paired: str | None = None
    control: str | None = None
    case: str | None = None

    @staticmethod
    def columns(names: str | Sequence[str]) -> tuple[str, ...]:
        """From a list, or from text with commas."""
        listed = map(str.strip, names.split(",")) if isinstance(names, str) else names
        return tuple(dict.fromkeys(filter(None, listed)))

    @property
    def adjusted_for(self) -> tuple[str, ...]:
        return (*self.covariates, *filter(None, [self.paired]))


@dataclass(frozen=True)
class Samples:
    of_cell: np.ndarray
    """−1 for a cell that takes no part."""
    design: Design
    groups: tuple[str, str] | None
    """The control and the case; None if the condition is a number."""
    warnings: tuple[str, ...]


def _is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def _numbers(column: pd.Series) -> np.ndarray:
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _codes(labels: pd.Categorical) -> np.ndarray:
    return np.where(labels.codes < 0, np.nan, labels.codes)


def _groups(labels: pd.Categorical, question: Question) -> tuple[str, str]:
    values, named = list(labels.categories), (question.control, question.case)
    listing = ", ".join(values[:_VALUES_LISTED]) + (", …" if len(values) > _VALUES_LISTED else "")
    for value in named:
        if value is not None and value not in values:
            raise InputError(f"{question.condition!r} has no value {value!r}; it has {listing}")
    others = [value for value in values if value not in named]
    if len(values) < 2 or (named[0] is not None and named[0] == named[1]):
        raise InputError(
            f"a comparison needs two values of {question.condition!r}; it has {listing or 'none'}"
        )
    if len(values) > 2 and None in named:
        raise InputError(
            f"{question.condition!r} has {len(values)} values ({listing}); "
            "name the two to compare with --control and --case"
        )
    control, case = (others.pop(0) if value is None else value for value in named)
    return control, case


def _condition(
    dataset: Dataset, question: Question
) -> tuple[np.ndarray, np.ndarray, tuple[str, str] | None]:
    """Each cell's value or NaN, the cells of values that are not compared, and the two groups."""
    column = dataset.column(question.condition)
    is_unnamed = question.control is None and question.case is None
    if _is_number(column) and column.nunique() > 2 and is_unnamed:
        return _numbers(column), np.zeros(len(column), bool), None
    labels = labels_in(dataset, question.condition)
    control, case = _groups(labels, question)
    values = np.select([labels == control, labels == case], [0, 1], np.nan)
    return values, np.isnan(values) & ~labels.isna(), (control, case)


def _check_columns(question: Question) -> None:
    if question.condition in (question.sample, *question.adjusted_for):
        raise InputError(
            f"{question.condition!r} is the condition, and cannot also be the sample, a covariate "
            "or the pair; a sample is one donor, animal or dish under one condition"
        )


def _by_cell(dataset: Dataset, question: Question, included: np.ndarray) -> tuple:
    """Every column as numbers, for the cells that have them all; the two groups; warnings."""
    condition, is_aside, groups = _condition(dataset, question)
    columns = {question.condition: condition}
    for name in (question.sample, *question.adjusted_for):
        column = dataset.column(name)
        is_measure = name not in (question.sample, question.paired) and _is_number(column)
        columns[name] = _numbers(column) if is_measure else _codes(labels_in(dataset, name))
    cells = pd.DataFrame(columns)[included & ~is_aside]
    missing = cells.isna().sum()
    warnings = [f"{n} cells have no {name!r}, and are left out" for name, n in missing.items() if n]
    return cells.dropna(), groups, warnings


def _check_constant(
    dataset: Dataset, question: Question, cells: pd.DataFrame, of_cell: np.ndarray
) -> None:
    by_sample = cells.groupby(of_cell)
    varies = by_sample.transform("first").ne(cells)
    for name in varies.columns[varies.any()]:
        sample = as_categories(dataset.column(question.sample))[varies[name].idxmax()]
        advice = (
            f"if each was measured under both, add --paired {question.sample}"
            if name == question.condition
            else "a covariate or pair describes a whole sample"
        )
        raise InputError(
            f"the cells of {question.sample} {sample!r} have several values of {name!r}; {advice}"
        )


def _large_enough(question: Question, of_cell: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """By cell; and a warning if any is not."""
    sizes = np.bincount(of_cell)
    is_small = sizes < FEWEST_CELLS_IN_A_SAMPLE
    if 2 * is_small.sum() > len(sizes):
        raise InputError(
            f"most of the {len(sizes):,} values of {question.sample!r} have fewer than "
            f"{FEWEST_CELLS_IN_A_SAMPLE} cells; name the column of donors, animals or dishes"
        )
    if len(sizes) > MOST_SAMPLES:
        raise InputError(f"there are {len(sizes):,} samples; the limit is {MOST_SAMPLES:,}")
    text = f"samples have fewer than {FEWEST_CELLS_IN_A_SAMPLE} cells, and are left out"
    return ~is_small[of_cell], [f"{is_small.sum()} {text}"] if is_small.any() else []


def _check_counts(question: Question, table: pd.DataFrame, groups: tuple[str, str] | None) -> None:
    why = "Cells of one sample are not independent, so only more samples can show a change"
    condition = table[question.condition]
    for value, name in enumerate(groups or ()):
        if (count := int((condition == value).sum())) < FEWEST_SAMPLES:
            raise InputError(
                f"each condition needs at least {FEWEST_SAMPLES} samples, and {name!r} has "
                f"{count}. {why}"
            )
    if len(table) < 2 * FEWEST_SAMPLES:
        raise InputError(
            f"at least {2 * FEWEST_SAMPLES} samples are needed, and there are {len(table)}. {why}"
        )
    if question.paired:
        pairs = int((condition.groupby(table[question.paired]).nunique() > 1).sum())
        if pairs < FEWEST_SAMPLES:
            raise InputError(
                f"a paired design needs at least {FEWEST_SAMPLES} values of {question.paired!r} "
                f"with samples under both conditions, and there are {pairs}"
            )


def _independent(columns: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Those of the columns that add something to the blocks and to one another."""
    centred = within_blocks(columns.T, np.ones((1, len(block))), block).T
    _, triangle, order = qr(centred, mode="economic", pivoting=True)
    return columns[:, np.sort(order[: int((np.abs(np.diag(triangle)) > 1e-8).sum())])]


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / np.where(np.ptp(values, axis=0), values.std(axis=0), 1)


def _design(dataset: Dataset, question: Question, table: pd.DataFrame) -> Design:
    block = (
        pd.factorize(table[question.paired])[0] if question.paired else np.zeros(len(table), int)
    )
    names = [name for name in question.covariates if name != question.paired]
    kinds = [name for name in names if not _is_number(dataset.column(name))]
    if (width := len(names) + int((table[kinds].nunique() - 2).sum())) > MOST_COVARIATE_COLUMNS:
        raise InputError(
            f"the covariates need {width:,} terms, and the limit is {MOST_COVARIATE_COLUMNS}; "
            "give a column of many values, such as the donor, with --paired"
        )
    columns = pd.get_dummies(table[names], columns=kinds) if kinds else table[names]
    covariates = _independent(_standardised(columns.to_numpy(float)), block)
    condition = table[question.condition].to_numpy()
    both = np.column_stack([covariates, _standardised(condition)])
    if _independent(both, block).shape[1] == covariates.shape[1]:
        if not question.adjusted_for:
            raise InputError(f"{question.condition!r} is the same in all samples")
        others = " and ".join(map(repr, question.adjusted_for))
        raise InputError(
            f"{question.condition!r} is confounded with {others}: a sample's condition follows "
            "from that, so no test can tell their effects apart"
        )
    design = Design(condition, covariates, block)
    if design.freedom < LEAST_FREEDOM:
        raise InputError(
            f"{len(table)} samples are too few for these covariates: none are left to show how "
            "much samples vary. Drop a covariate"
        )
    return design


def samples_for(dataset: Dataset, question: Question, included: np.ndarray) -> Samples:
    _check_columns(question)
    cells, groups, missing = _by_cell(dataset, question, included)
    if cells.empty:
        raise InputError("no cell has a sample, a condition and every covariate")
    # A donor that is its own pair gives one sample under each condition.
    unit = [question.sample, *[question.condition] * (question.paired == question.sample)]
    numbers = cells.groupby(unit).ngroup().to_numpy()
    _check_constant(dataset, question, cells, numbers)
    is_kept, small = _large_enough(question, numbers)
    _, first, numbers = np.unique(numbers[is_kept], return_index=True, return_inverse=True)
    table = cells[is_kept].iloc[first]
    _check_counts(question, table, groups)
    of_cell = np.full(dataset.n_obs, -1, np.int32)
    of_cell[cells.index[is_kept]] = numbers
    return Samples(of_cell, _design(dataset, question, table), groups, (*missing, *small))
