"""The first pass over a matrix: refuse what is broken, and fingerprint what is there.

It runs every time, as only the content can tell whether stored work still belongs to the input.
"""

import logging
from collections import defaultdict
from typing import Any

import numpy as np
import xxhash

from cellarbor._engine.context import Context
from cellarbor._engine.regrouping import row_major
from cellarbor._engine.stage import Step
from cellarbor._errors import InputError
from cellarbor._fit.values import Source, Survey
from cellarbor._io.blocks import row_blocks
from cellarbor._io.dataset import Dataset
from cellarbor._io.fingerprints import fingerprint
from cellarbor._io.joining.stacked_dataset import StackedDataset
from cellarbor._io.matrix import Matrix, Readers, canonical, readers
from cellarbor._model.config import Config
from cellarbor._model.selection import chosen_cells, source_key
from cellarbor._model.sizes import Work
from cellarbor._model.value_kinds import kind_of
from cellarbor._numerics.preprocessing.expression_rows import totals_and_least

logger = logging.getLogger("cellarbor")

_FILES_LISTED = 5
# Squares of larger values, summed over a row, would overflow float32.
LARGEST_VALUE = 1e15

INPUT = Step(
    "input",
    1,
    lambda size: size.reading_bytes,
    time=lambda size: Work(1.5, (19 if size.is_expression else 12) * size.billion_values),
)


def _extremes(values: np.ndarray) -> list[float]:
    """How far the values reach below and above zero, and 1 if any has a fraction."""
    return [-values.min(initial=0), values.max(initial=0), (values != np.rint(values)).any()]


def _survey_block(pieces: Readers, keep_dense: bool, file_edges: np.ndarray) -> dict[str, Any]:
    """`file_edges` are the rows, counted from this block's first, at which the files part."""
    digest, depths, bad_rows = xxhash.xxh3_128(), [], []
    extremes, n_bad = np.zeros((len(file_edges) - 1, 3)), 0
    for read in pieces:
        block = read()
        edges, file_edges = np.clip(file_edges, 0, block.shape[0]), file_edges - block.shape[0]
        with np.errstate(over="ignore", invalid="ignore"):
            if keep_dense and isinstance(block, np.ndarray):
                values = np.ascontiguousarray(block, np.float32)
                depth = np.abs(values).sum(axis=1, dtype=float)
            else:
                block = canonical(block)
                values, edges = block.data, block.indptr[edges]
                depth = totals_and_least(block)[0]
                digest.update(np.diff(block.indptr).astype(np.int32).data)
                digest.update(block.indices.astype(np.int32, copy=False).data)
            n_bad += int(values.size - np.count_nonzero(np.isfinite(values)))
            for file in np.flatnonzero(np.diff(edges)):
                found = _extremes(values[edges[file] : edges[file + 1]])
                extremes[file] = np.maximum(extremes[file], found)
        digest.update(values.data)
        bad_rows.append(~np.isfinite(depth))
        depths.append(depth.astype(np.float32))
    bad = np.flatnonzero(np.concatenate(bad_rows))
    return {
        "key": digest.hexdigest(),
        "depth": np.concatenate(depths),
        "extremes": extremes,
        "bad": (n_bad, len(bad), bad[:1]),
    }


def survey(
    context: Context, dataset: Dataset, key: str, matrix: Matrix
) -> tuple[Survey, dict[str, list[str]]]:
    """With the names of the files that hold each kind of values."""
    files = dataset.files if isinstance(dataset, StackedDataset) else [dataset]
    blocks, edges = row_blocks(matrix.shape[0]), np.cumsum([0, *(file.n_obs for file in files)])
    tasks = [
        (readers(matrix, rows), key.startswith("obsm/"), edges - rows.start) for rows in blocks
    ]
    with context.timed(INPUT.name):
        found = context.map(f"reading {key}", _survey_block, tasks)
    broken = [(rows, f["bad"]) for rows, f in zip(blocks, found, strict=True) if f["bad"][0]]
    if broken:
        first = broken[0][0].start + int(broken[0][1][2][0])
        raise InputError(
            f"{key} holds {sum(bad[0] for _, bad in broken):,} NaN or infinite values in "
            f"{sum(bad[1] for _, bad in broken):,} cells; the first is cell {first} "
            f"({dataset.obs_names()[first]!r}). Remove or impute them"
        )
    extremes = np.max([f["extremes"] for f in found], axis=0)
    below, above, has_fractions = extremes.max(axis=0).tolist()
    if max(below, above) > LARGEST_VALUE:
        raise InputError(f"{key} holds values beyond ±{LARGEST_VALUE:g}; rescale it")
    depth, kinds = np.concatenate([f["depth"] for f in found]), defaultdict(list)
    for file, own, own_depth in zip(files, extremes, np.split(depth, edges[1:-1]), strict=True):
        if own.any():
            kinds[kind_of(-own[0], own[1], not own[2], own_depth)].append(file.name)
    content = fingerprint([matrix.shape, *(f["key"] for f in found)])
    return Survey(content, depth, -below, above, not has_fractions), kinds


def _check_one_kind(key: str, kinds: dict[str, list[str]], asked: str) -> None:
    if len(kinds) < 2:
        return
    found = "; ".join(
        f"{kind} in {', '.join(names[:_FILES_LISTED])}" + ", …" * (len(names) > _FILES_LISTED)
        for kind, names in kinds.items()
    )
    if asked == "auto":
        raise InputError(
            f"the files hold different kinds of values in {key} ({found}), which would set their "
            "cells apart; name a --layer that is of one kind in all or, if they are alike after "
            f"all, give --kind {'scaled' if 'scaled' in kinds else 'counts'} or another kind"
        )
    logger.warning("%s is taken as %s in every file, though it looks like %s", key, asked, found)


def open_source(context: Context, dataset: Dataset, config: Config) -> Source:
    element = source_key(dataset, config)
    matrix = row_major(context, dataset.matrix(element))
    found, kinds = survey(context, dataset, element, matrix)
    if not (config.rep or config.graph):
        _check_one_kind(element, kinds, config.kind)
    return Source(element, matrix, found, chosen_cells(dataset, config.within))
