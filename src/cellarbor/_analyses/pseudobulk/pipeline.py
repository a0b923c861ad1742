"""Pseudobulk as an AnnData, from one pass over the counts."""

import logging
from collections.abc import Iterator, Sequence

import anndata
import numpy as np
import pandas as pd

from cellarbor._analyses.conditions.groups import groups_of
from cellarbor._analyses.pseudobulk.counts import CountCheck, raw_counts, summed_rows
from cellarbor._engine.memory import size_in_words
from cellarbor._engine.resources import available_memory
from cellarbor._errors import InputError
from cellarbor._io.anndata.file_matrix import FileMatrix
from cellarbor._io.blocks import row_blocks
from cellarbor._io.columns import codes_of, labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._io.matrix import Block, Matrix, dense, rows_read_at_once
from cellarbor._model import fields
from cellarbor._numerics.counting import (
    combinations,
    recoded,
    sizes_of,
    stretches,
)

logger = logging.getLogger("cellarbor")

N_CELLS = "n_cells"
_VALUES_ADDED_AT_ONCE = 2**23


def _blocks(matrix: Matrix) -> Iterator[tuple[slice, slice, Block]]:
    """With their rows and columns, in the direction in which the matrix is stored."""
    if isinstance(matrix, FileMatrix) and matrix.layout == "csc_matrix":
        for columns in matrix.column_blocks():
            yield slice(None), columns, matrix.read_columns(columns)
    else:
        for rows in row_blocks(matrix.shape[0], rows_read_at_once(4 * matrix.shape[1])):
            yield rows, slice(None), matrix.read(rows)


def _sums(matrix: Matrix, check: CountCheck, owner: np.ndarray, n_owners: int) -> np.ndarray:
    """As int32, which R reads, unless a sum is too large for that."""
    if (needed := 4 * n_owners * matrix.shape[1]) > available_memory() / 2:
        raise InputError(
            f"{n_owners:,} sums of {matrix.shape[1]:,} genes take {size_in_words(needed)}, which "
            "is more than half of the memory; group the cells more coarsely, as by obs['hdd_cut_8']"
        )
    totals: np.ndarray = np.zeros((n_owners, matrix.shape[1]), np.int32)
    for rows, columns, block in _blocks(matrix):
        present, sums = summed_rows(check(block), owner[rows])
        for some in row_blocks(
            len(present), max(_VALUES_ADDED_AT_ONCE // max(sums.shape[1], 1), 1)
        ):
            added = totals[present[some], columns] + dense(sums[some])
            if added.max(initial=0) > np.iinfo(totals.dtype).max:
                totals = totals.astype(np.int64)
            totals[present[some], columns] = added
    return totals


def _numbered(columns: list[np.ndarray], is_summed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each summed cell's rank among the distinct rows, else −1; and the first cell of each."""
    rank, first = combinations([is_summed.view(np.int8), *columns])
    is_kept = is_summed[first]
    return recoded(rank, np.where(is_kept, np.cumsum(is_kept) - 1, -1)), first[is_kept]


def _of_whole_samples(
    dataset: Dataset, key: str, sample: np.ndarray, first: np.ndarray, rows: np.ndarray
) -> dict:
    """The user's columns that have one value in each sample, at the cells in `rows`."""
    ours, found = fields.top_elements(dataset, key), {}
    for name in dataset.keys("obs"):
        if f"obs/{name}" not in ours:
            codes = codes_of(column := dataset.column(name))
            if all(
                ((codes[at] == codes[first][sample[at]]) | (sample[at] < 0)).all()
                for at in stretches(len(codes))
            ):
                found[name] = column.array[rows]
    return found


def pseudobulk(
    dataset: Dataset, key: str, sample: str | Sequence[str], groupby: str | None, layer: str | None
) -> anndata.AnnData:
    """A row for each sample and group that has a cell, ordered by sample."""
    names = [sample] if isinstance(sample, str) else list(dict.fromkeys(sample))
    if not names or groupby in names:
        raise InputError("name at least one column of samples, and another for the groups")
    samples = [labels_in(dataset, name) for name in names]
    groups, (matrix, check) = groups_of(dataset, key, groupby), raw_counts(dataset, key, layer)
    codes = [*(labels.codes for labels in samples), groups.of_cell]
    is_summed = np.logical_and.reduce([own >= 0 for own in codes])
    if n_lost := int(((groups.of_cell >= 0) & ~is_summed).sum()):
        logger.warning(
            "%d cells have no %s, and are left out", n_lost, " or no ".join(map(repr, names))
        )
    if not is_summed.any():
        raise InputError("no cell has both a sample and a group")
    owner, first = _numbered(codes, is_summed)
    sums, n_cells = _sums(matrix, check, owner, len(first)), sizes_of(owner)
    by_sample = {name: labels[first] for name, labels in zip(names, samples, strict=True)}
    group = pd.Categorical(groups.ids[groups.of_cell[first]], groups.ids[groups.listed])
    own = by_sample | {groupby or fields.CLADE.name(key): group}
    others = _of_whole_samples(dataset, key, *_numbered(codes[:-1], is_summed), first)
    own[f"{key}_{N_CELLS}" if N_CELLS in own | others else N_CELLS] = n_cells
    index = pd.Index(map("_".join, zip(*by_sample.values(), group, strict=True)), dtype=object)
    columns = own | {name: values for name, values in others.items() if name not in own}
    obs = pd.DataFrame(columns, anndata.utils.make_index_unique(index))
    for name in obs.select_dtypes("category"):
        obs[name] = obs[name].cat.remove_unused_categories()
    return anndata.AnnData(sums, obs, dataset.var(check.element).copy())
