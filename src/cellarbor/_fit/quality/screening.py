"""Quality control of every sample, each as a task of its own."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import accumulate

import numpy as np
import pandas as pd

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.shuffle import shuffle
from cellarbor._engine.sparse_rows import ROWS, gather_rows, scatter_rows
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Source
from cellarbor._io.blocks import block_rows_for, row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import (
    canonical,
    read_spans,
    readers,
    rows_read_at_once,
    spans,
)
from cellarbor._model.config import QC_LIMITS, Config, limits_by_sample
from cellarbor._model.quality import cells_by_sample
from cellarbor._model.sizes import Sizes, Work
from cellarbor._numerics.quality.droplets import shallow_limit, usual_depth
from cellarbor._numerics.quality.screening import EMPTY, Overrides, screen_sample

MOST_CELLS_IN_A_LANE = 25_000
_MOST_VALUES, _MOST_BARCODES = 25_000_000, 2_000_000
# If the samples' rows are so mixed that reading each would pass over the matrix more often than
# this, they are sorted through the work folder first.
_MOST_PASSES = 3
_OF_A_KIND = ("molecules", "mito_share", "tested_below", *QC_LIMITS)


def _memory(size: Sizes) -> int:
    values = min(size.expression.values, _MOST_VALUES)
    return (size.expression.reading_bytes + 28 * values + 2**26) * size.config.qc


SCREENING = Step(
    "quality control",
    1,
    _memory,
    time=lambda size: Work(1, 80 * size.millions + 80 * size.expression.billion_values),
)


@dataclass(frozen=True)
class Screening:
    counts: Source
    reason: np.ndarray
    """For each barcode, a position in `REASONS`."""
    score: np.ndarray
    thresholds: pd.DataFrame
    """A row for each kind of cell in each sample."""


@dataclass(frozen=True)
class _Lane:
    """A sample's barcodes that hold anything, or a random part of those of a very large one."""

    sample: str
    cells: np.ndarray


def _lanes(source: Source, samples: pd.Categorical, seed: int) -> list[_Lane]:
    lanes, survey = [], source.survey
    for name, cells in cells_by_sample(samples).items():
        if not len(cells := cells[survey.depth[cells] > 0]):
            continue
        depth = survey.depth[cells]
        n_deep = np.count_nonzero(depth >= shallow_limit(depth, usual_depth(depth)))
        loads = n_deep, survey.n_genes[cells].sum(dtype=np.int64), len(cells)
        most = MOST_CELLS_IN_A_LANE, _MOST_VALUES, _MOST_BARCODES
        n_parts = int(np.ceil((np.array(loads) / most).max()))
        parts = np.array_split(np.random.default_rng(seed).permutation(cells), n_parts)
        lanes += [_Lane(name, np.sort(part)) for part in parts]
    return lanes


def _lane_readers(stage: Stage, source: Source, lanes: list[_Lane]) -> list[Callable]:
    matrix, (n_cells, n_genes) = source.matrix, source.matrix.shape
    size = rows_read_at_once(n_genes)
    n_read = accumulate(r.stop - r.start for lane in lanes for r, _ in spans(lane.cells, size))
    if all(n_rows <= _MOST_PASSES * n_cells for n_rows in n_read):
        covered = (spans(lane.cells, size) for lane in lanes)
        return [partial(read_spans, [(matrix.defer(r), at) for r, at in own]) for own in covered]
    lane_of_cell = np.full(n_cells, -1, np.int32)
    for number, lane in enumerate(lanes):
        lane_of_cell[lane.cells] = number
    n_rows = min(int(_MOST_VALUES / source.survey.n_genes.mean()) + 1, block_rows_for(n_cells))
    tasks = [
        (readers(matrix, rows), lane_of_cell[rows], canonical)
        for rows in row_blocks(n_cells, n_rows)
    ]
    buckets = shuffle(stage, "sorting samples", scatter_rows, tasks, len(lanes), ROWS)
    return [partial(gather_rows, bucket, n_genes) for bucket in buckets]


def _screen(read: Callable, mitochondrial: np.ndarray, asked: Overrides, seed: int) -> Arrays:
    return screen_sample(read(), mitochondrial, asked, seed)


def _overrides(config: Config, sample: str) -> Overrides:
    limits = {name: limits_by_sample(getattr(config, name)) for name in QC_LIMITS}
    return Overrides(
        **{name: own[key] for name, own in limits.items() for key in ("", sample) if key in own}
    )


def _kinds(lane: _Lane, found: Arrays, genes: np.ndarray) -> pd.DataFrame:
    kind, reason = (found[name][found["kind"] >= 0] for name in ("kind", "reason"))
    return pd.DataFrame(
        {
            "sample": lane.sample,
            "kind": [" ".join(map(str, genes[best])) for best in found["markers"]],
            "n_cells": np.bincount(kind),
            "n_set_aside": np.bincount(kind, reason > 0).astype(int),
            **{name: found[name].astype(float) for name in _OF_A_KIND},
        }
    ).sort_values("n_cells", ascending=False, kind="stable")


def _assembled(source: Source, lanes: list[_Lane], parts: Parts, genes: np.ndarray) -> Screening:
    n_cells, tables = source.matrix.shape[0], []
    reason, score = np.full(n_cells, EMPTY, np.int8), np.zeros(n_cells, np.float32)
    for lane, found in zip(lanes, parts, strict=True):
        reason[lane.cells], score[lane.cells] = found["reason"], found["score"]
        tables += [_kinds(lane, found, genes)] if "markers" in found else []
    return Screening(source, reason, score, pd.concat(tables or [pd.DataFrame()]))


def screen_samples(
    context: Context, source: Source, samples: pd.Categorical, genes: np.ndarray, config: Config
) -> Screening:
    """Of all barcodes, chosen or not: a part would not show a sample's doublets or ambient RNA."""
    lanes, mitochondrial = _lanes(source, samples, config.seed), source.survey.mito_genes
    asked = [_overrides(config, lane.sample) for lane in lanes]

    def build(stage: Stage) -> dict:
        reading = zip(_lane_readers(stage, source, lanes), asked, strict=True)
        tasks = [(read, mitochondrial, own, config.seed) for read, own in reading]
        stage.compute_parts("screening samples", _screen, tasks)
        return {}

    inputs = {
        "matrix": source.survey.key,
        "samples": array_key(samples.codes),
        "mitochondrial": mitochondrial.tolist(),
        "asked": list(map(asdict, asked)),
        "seed": config.seed,
    }
    stage = context.stage(SCREENING, inputs, build)
    return _assembled(source, lanes, stage.parts("screening samples"), genes)
