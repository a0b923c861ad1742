"""The samples of a comparison, each with its condition, donor and covariates."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from anndata import AnnData

from cellarbor._analyses.conditions.question import Question, conditions_in, is_number, numbers_in
from cellarbor._errors import InputError
from cellarbor._io.columns import codes_of, labels_in
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._numerics.abundance.thresholds import FEWEST_CELLS_IN_A_SAMPLE
from cellarbor._numerics.counting import combinations, recoded, sizes_of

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
        return sizes_of(self.of_cell, len(self.values))

    def column(self, name: str) -> np.ndarray:
        values = self.values[name].to_numpy()
        return self.labels[name].to_numpy()[values.astype(int)] if name in self.labels else values


def _distinct_rows(
    dataset: Dataset, question: Question, included: np.ndarray
) -> tuple[Dataset, np.ndarray, np.ndarray]:
    """The first of all cells that are alike in the question's columns; where it is; each cell's."""
    names = list(dict.fromkeys([question.condition, question.sample, *question.adjusted_for]))
    codes = (codes_of(dataset.column(name)) for name in names)
    rank, first = combinations(chain([included.view(np.int8)], codes))
    row_of_cell, first = recoded(rank, np.argsort(np.argsort(first))), np.sort(first)
    columns = {name: dataset.column(name).array[first] for name in names}
    obs = pd.DataFrame(columns, pd.Index(first.astype(str), dtype=object))
    return HeldDataset(AnnData(obs=obs)), first, row_of_cell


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


def _too_small(question: Question, sizes: np.ndarray) -> np.ndarray:
    """By sample."""
    is_small = sizes < FEWEST_CELLS_IN_A_SAMPLE
    if 2 * is_small.sum() > len(is_small):
        raise InputError(
            f"most of the {len(is_small):,} values of {question.sample!r} have fewer than "
            f"{FEWEST_CELLS_IN_A_SAMPLE} cells; name the column of donors, animals or dishes"
        )
    if len(is_small) > MOST_SAMPLES:
        raise InputError(f"there are {len(is_small):,} samples; the limit is {MOST_SAMPLES:,}")
    return is_small


def samples_for(dataset: Dataset, question: Question, included: np.ndarray) -> Samples:
    distinct, firsts, row_of_cell = _distinct_rows(dataset, question, included)
    (cells, labels), sizes = _by_cell(distinct, question, included[firsts]), sizes_of(row_of_cell)
    missing, cells = cells.isna().mul(sizes[cells.index], axis=0).sum(), cells.dropna()
    warnings = [f"{n} cells have no {name!r}, and are left out" for name, n in missing.items() if n]
    if cells.empty:
        raise InputError("no cell has a sample, a condition and every covariate")
    # A donor that is named as the sample too gives one sample under each condition.
    is_donor = question.sample in (question.paired, question.donor)
    numbers = cells.groupby([question.sample, *[question.condition] * is_donor]).ngroup().to_numpy()
    _check_constant(question, cells, numbers, labels[question.sample])
    is_small = _too_small(question, np.bincount(numbers, sizes[cells.index]))
    if is_small.any():
        few = f"fewer than {FEWEST_CELLS_IN_A_SAMPLE} cells"
        warnings.append(f"{is_small.sum()} samples have {few}, and are left out")
    is_kept = ~is_small[numbers]
    _, first, numbers = np.unique(numbers[is_kept], return_index=True, return_inverse=True)
    of_row = np.full(len(firsts), -1)
    of_row[cells.index[is_kept]] = numbers
    values = cells[is_kept].iloc[first].reset_index(drop=True)
    return Samples(recoded(row_of_cell, of_row), values, labels, tuple(warnings))
