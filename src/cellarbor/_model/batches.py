"""The batches that are corrected for: each combination of the values of some obs columns."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._io.fingerprints import array_key, fingerprint
from cellarbor._model.config import Config
from cellarbor._model.selection import require_enough, source_key
from cellarbor._numerics.counting import combinations, sizes_of

logger = logging.getLogger("cellarbor")

# Each batch has a shift in every cluster, and a worker holds several copies of that table.
MOST_BATCHES_TIMES_COLUMNS = 125_000
MOST_CORRECTED_BATCHES = 2500
MOST_CORRECTED_COLUMNS = 1000
MISSING = "(missing)"
_FEWEST_CELLS_FOR_A_SHIFT = 20


@dataclass(frozen=True)
class Batches:
    columns: tuple[str, ...]
    names: np.ndarray
    """Batches × columns: the values, as text."""
    of_cell: np.ndarray
    """−1 for a cell that takes no part. It has only 16 bits."""

    @classmethod
    def single(cls, keep: np.ndarray) -> Self:
        return cls((), np.empty((1, 0), object), keep.astype(np.int16) - 1)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def key(self) -> str:
        return fingerprint([array_key(self.of_cell, np.int32), self.levels])

    @property
    def sizes(self) -> np.ndarray:
        return sizes_of(self.of_cell, len(self))

    @property
    def levels(self) -> np.ndarray:
        """The batches grouped by each column, coarse to fine; the last row tells all apart."""
        by_column = [np.unique(values, return_inverse=True)[1] for values in self.names.T]
        coarser = [level for level in by_column if 0 < level.max() < len(self) - 1]
        return np.array([*sorted(coarser, key=np.max), np.arange(len(self))], np.int32)

    def pooled(self, fewest_cells: int, most: int) -> np.ndarray:
        """Each cell's batch, numbered anew, with all but the `most` largest as one."""
        sizes = self.sizes
        largest = np.argsort(-sizes, kind="stable")[:most]
        own = np.isin(np.arange(len(self)), largest) & (sizes >= fewest_cells)
        rest = len(self) if sizes[~own].sum() >= fewest_cells else largest[0]
        numbers = np.unique(np.where(own, np.arange(len(self)), rest), return_inverse=True)[1]
        return np.append(numbers, -1).astype(np.int32)[self.of_cell]


def most_batches(n_columns: int) -> int:
    return min(MOST_CORRECTED_BATCHES, MOST_BATCHES_TIMES_COLUMNS // max(n_columns, 1))


def batches_in(dataset: Dataset, columns: Sequence[str], keep: np.ndarray, width: int) -> Batches:
    """Among the kept cells, for an embedding of `width` columns. A missing value is a value."""
    if not columns:
        return Batches.single(keep)
    require_enough(int(keep.sum()), "cells")
    labels = [labels_in(dataset, column)[keep] for column in columns]
    for column, values in zip(columns, labels, strict=True):
        if values.isna().all():
            raise InputError(f"{column!r} has no values, so it names no batches to correct for")
    codes, first = combinations(values.codes for values in labels)
    if len(first) > most_batches(width):
        raise InputError(
            f"{' × '.join(map(repr, columns))} makes {len(first):,} batches, and with {width} "
            f"dimensions at most {most_batches(width):,} can be corrected; name a coarser "
            "column, such as the study or the technology"
        )
    names = [
        np.array([*values.categories, MISSING], object)[values.codes[first]] for values in labels
    ]
    of_cell = np.full(len(keep), -1, np.int16)
    of_cell[keep] = codes
    return Batches(tuple(columns), np.column_stack(names), of_cell)


def _width(dataset: Dataset, config: Config) -> int:
    columns = dataset.matrix(source_key(dataset, config)).shape[1]
    return columns if config.rep else min(columns, config.n_pcs)


def check_batches(dataset: Dataset, config: Config, chosen: np.ndarray) -> None:
    """Refuse what cannot be corrected, before any work is done."""
    if not config.integrate:
        return
    if config.rep == f"{config.key}_integrated":
        raise InputError(f"the result would replace its own input {config.rep}; choose another key")
    if (width := _width(dataset, config)) > MOST_CORRECTED_COLUMNS:
        raise InputError(
            f"batches are corrected in at most {MOST_CORRECTED_COLUMNS:,} dimensions, and "
            f"{config.rep} has {width:,}; leave out --rep, so that PCA comes first"
        )
    batches_in(dataset, config.integrate, chosen, width)


def batches_to_correct(dataset: Dataset, config: Config, keep: np.ndarray) -> Batches | None:
    """None if nothing is asked for, or if there is only one batch."""
    if not config.integrate:
        return None
    batches = batches_in(dataset, config.integrate, keep, _width(dataset, config))
    if len(batches) == 1:
        named = " and ".join(map(repr, config.integrate))
        logger.warning("all cells are in one batch of %s, so nothing is corrected", named)
        return None
    _warn_of_weak_batches(batches)
    return batches


def _warn_of_weak_batches(batches: Batches) -> None:
    sizes = batches.sizes
    for column, values in zip(batches.columns, batches.names.T, strict=True):
        if missing := int(sizes[values == MISSING].sum()):
            logger.warning("%d cells have no %r, and count as one more batch", missing, column)
    if small := int((sizes < _FEWEST_CELLS_FOR_A_SHIFT).sum()):
        logger.warning(
            "%d of %d batches have fewer than %d cells; only a large shift of theirs is corrected",
            *(small, len(batches), _FEWEST_CELLS_FOR_A_SHIFT),
        )
