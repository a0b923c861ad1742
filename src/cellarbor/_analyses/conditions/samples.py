"""The samples of a comparison, each with its condition, donor and covariates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.conditions.question import Question, conditions_in, is_number, numbers_in
from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._numerics.abundance.thresholds import FEWEST_CELLS_IN_A_SAMPLE

MOST_SAMPLES = 5000


@dataclass(frozen=True)
class Samples:
    of_cell: np.ndarray
    """−1 for a cell that takes no part."""
    values: pd.DataFrame
    """By sample, each column that the question names: a measurement, or a position in `labels`."""
    labels: dict[str, pd.Index]
    """For the columns that are no measurements. The control is the first of the conditions."""
    warnings: tuple[str, ...]

    @property
    def n_cells(self) -> np.ndarray:
        return np.bincount(self.of_cell + 1, minlength=len(self.values) + 1)[1:]

    def column(self, name: str) -> np.ndarray:
        values = self.values[name].to_numpy()
        return self.labels[name].to_numpy()[values.astype(int)] if name in self.labels else values


def _by_cell(
    dataset: Dataset, question: Question, included: np.ndarray
) -> tuple[pd.DataFrame, dict[str, pd.Index]]:
    """Every column as numbers, for the cells that are compared."""
    condition, names = conditions_in(dataset, question)
    columns, labels = {question.condition: condition}, {}
    if names:
        labels[question.condition], included = pd.Index(names), included & (condition != -1)
    for name in (question.sample, *question.adjusted_for):
        column = dataset.column(name)
        if name not in (question.sample, question.paired, question.donor) and is_number(column):
            columns[name] = numbers_in(column)
        else:
            found = labels_in(dataset, name)
            columns[name] = np.where(found.codes < 0, np.nan, found.codes)
            labels[name] = found.categories
    return pd.DataFrame(columns)[included], labels


def _check_constant(
    question: Question, cells: pd.DataFrame, of_cell: np.ndarray, names: pd.Index
) -> None:
    varies = cells.groupby(of_cell).transform("first").ne(cells)
    for name in varies.columns[varies.any()]:
        sample = names[int(cells[question.sample][varies[name].idxmax()])]
        advice = (
            f"if each was measured under both, add --paired {question.sample}"
            if name == question.condition
            else "a covariate, donor or pair describes a whole sample"
        )
        raise InputError(
            f"the cells of {question.sample} {sample!r} have several values of {name!r}; {advice}"
        )


def _too_small(question: Question, of_cell: np.ndarray) -> np.ndarray:
    """By sample."""
    is_small = np.bincount(of_cell) < FEWEST_CELLS_IN_A_SAMPLE
    if 2 * is_small.sum() > len(is_small):
        raise InputError(
            f"most of the {len(is_small):,} values of {question.sample!r} have fewer than "
            f"{FEWEST_CELLS_IN_A_SAMPLE} cells; name the column of donors, animals or dishes"
        )
    if len(is_small) > MOST_SAMPLES:
        raise InputError(f"there are {len(is_small):,} samples; the limit is {MOST_SAMPLES:,}")
    return is_small


def samples_for(dataset: Dataset, question: Question, included: np.ndarray) -> Samples:
    cells, labels = _by_cell(dataset, question, included)
    missing, cells = cells.isna().sum(), cells.dropna()
    warnings = [f"{n} cells have no {name!r}, and are left out" for name, n in missing.items() if n]
    if cells.empty:
        raise InputError("no cell has a sample, a condition and every covariate")
    # A donor that is named as the sample too gives one sample under each condition.
    is_donor = question.sample in (question.paired, question.donor)
    numbers = cells.groupby([question.sample, *[question.condition] * is_donor]).ngroup().to_numpy()
    _check_constant(question, cells, numbers, labels[question.sample])
    is_small = _too_small(question, numbers)
    if is_small.any():
        few = f"fewer than {FEWEST_CELLS_IN_A_SAMPLE} cells"
        warnings.append(f"{is_small.sum()} samples have {few}, and are left out")
    is_kept = ~is_small[numbers]
    _, first, numbers = np.unique(numbers[is_kept], return_index=True, return_inverse=True)
    of_cell = np.full(dataset.n_obs, -1, np.int32)
    of_cell[cells.index[is_kept]] = numbers
    values = cells[is_kept].iloc[first].reset_index(drop=True)
    return Samples(of_cell, values, labels, tuple(warnings))
