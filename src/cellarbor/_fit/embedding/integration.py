"""Batch correction (integration): fitted on a sample, then refined on every cell."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.rows import RowLayout
from cellarbor._engine.sampling import balanced_sample, fetch
from cellarbor._engine.shuffle import reduced
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Components, Integrated, Source
from cellarbor._io.blocks import row_blocks
from cellarbor._io.matrix import Block, Matrix, dense
from cellarbor._model.batches import Batches, most_batches
from cellarbor._model.config import Config, Strength
from cellarbor._model.correction import Correction
from cellarbor._model.sizes import Sizes, Work
from cellarbor._numerics.batches.harmony import Shifts, Sums
from cellarbor._numerics.batches.thresholds import MOST_CLUSTERS

logger = logging.getLogger("cellarbor")

_SAMPLED_VALUES = 5_000_000
_MOST_SAMPLED_CELLS = 100_000
_ROUNDS_ON_ALL_CELLS = 2
_NAMES_LISTED = 10


def _sample_size(width: int) -> int:
    return min(_SAMPLED_VALUES // width, _MOST_SAMPLED_CELLS)


def _memory(size: Sizes) -> int:
    """For the most batches that are allowed, as a plan does not read the column."""
    if not size.config.integrate:
        return 0
    shifts = min(most_batches(size.width), size.cells) * MOST_CLUSTERS
    rows = max(size.block, min(size.cells, _sample_size(size.width)))
    return 32 * size.width * (shifts + rows)


CORRECTION = Step(
    "correction", 1, _memory, time=lambda size: Work(min(60 * size.millions, 6), 10 * size.millions)
)
INTEGRATED = Step("integrated", 1, _memory, time=lambda size: Work(0, 5 * size.millions))


def _stored(parts: Parts) -> Correction:
    return Correction.from_arrays(parts.read(0))


def _fit_sample(*arguments: Any) -> Arrays:
    return Correction.fit(*arguments).as_arrays()


def _block_sums(read: Callable[[], Block], batch: np.ndarray, fitted: Parts) -> Arrays:
    return vars(_stored(fitted).sums(dense(read()), batch, np.float32))


def _added(sums: Parts, files: range) -> Arrays:
    first, others = Sums(**sums.read(files[0])), (Sums(**sums.read(i)) for i in files[1:])
    return vars(sum(others, first))


def _refine(sums: Parts, fitted: Parts, levels: np.ndarray, strength: Strength) -> Arrays:
    total = Sums(**_added(sums, range(len(sums))))
    return _stored(fitted).refined(total, levels, strength).as_arrays()


def _correct(rows: slice, read: Callable[[], Block], batch: np.ndarray, fitted: Parts) -> Arrays:
    return {"integrated": _stored(fitted).apply(dense(read()), batch)}


def _fit_correction(
    context: Context, matrix: Matrix, content: str, batches: Batches, config: Config
) -> tuple[str, Parts]:
    of_cell, levels = batches.of_cell, batches.levels
    seed, strength = config.seed, config.integration_strength
    size = _sample_size(matrix.shape[1])
    is_sampled = batches.sizes.sum() > size

    def build(stage: Stage) -> dict:
        rng = np.random.default_rng(seed)
        some = (
            np.sort(balanced_sample(of_cell, size, rng))
            if is_sampled
            else np.flatnonzero(of_cell >= 0)
        )
        batch = of_cell[some].astype(np.int32)
        task = (dense(fetch(context, matrix, some)), batch, levels, seed, strength)
        label = "clustering batches"
        fitted = stage.compute_parts(label, _fit_sample, [task])
        rounds = _ROUNDS_ON_ALL_CELLS if is_sampled and _stored(fitted).shifts.move_anything else 0
        for number in range(1, rounds + 1):
            tasks = [(matrix.defer(r), of_cell[r], fitted) for r in row_blocks(len(of_cell))]
            sums = stage.compute_parts(f"summing batches {number}", _block_sums, tasks)
            stage.drop_when_committed(f"summing batches {number}", label)
            sums = reduced(stage, sums, _added)
            label = f"refining batches {number}"
            fitted = stage.compute_parts(label, _refine, [(sums, fitted, levels, strength)])
        return {"last": label}

    inputs = {"matrix": content, "batches": batches.key, "seed": seed}
    inputs |= {} if strength == "normal" else {"strength": strength}
    stage = context.stage(CORRECTION, inputs, build)
    return stage.key, stage.parts(stage.summary["last"])


def _warn_of_doubts(shifts: Shifts, batches: Batches) -> None:
    if shifts.is_held.all():
        logger.warning(
            "no cell is moved: the batches differ no more than random groups would, or else "
            "they show no types in common. If they are known to hold the same types, they were "
            "left apart: give --integration-strength strong"
        )
    elif shifts.is_lone.any():
        names = [" × ".join(values) for values in batches.names[shifts.is_lone][:_NAMES_LISTED]]
        logger.warning(
            "%d of %d batches (%s) show no mix of types in common with the rest. If such a batch "
            "was sorted for one type, it may be merged with a close relative. If they are known "
            "to hold the same types, they may be left apart: give --integration-strength strong",
            *(shifts.is_lone.sum(), len(batches), ", ".join(names)),
        )


def integrate(
    context: Context, embedding: Components | Source, batches: Batches, config: Config
) -> Integrated:
    matrix = embedding.matrix if isinstance(embedding, Source) else embedding.array
    content = embedding.survey.key if isinstance(embedding, Source) else embedding.key
    key, fitted = _fit_correction(context, matrix, content, batches, config)

    def build(stage: Stage) -> dict:
        stage.fill(
            "correcting",
            _correct,
            {"integrated": RowLayout(matrix.shape, np.float32)},
            fitted,
            per_block=lambda rows: (matrix.defer(rows), batches.of_cell[rows]),
        )
        return {}

    stage = context.stage(INTEGRATED, {"correction": key}, build)
    correction = replace(_stored(fitted), columns=batches.columns, batches=batches.names)
    _warn_of_doubts(correction.shifts, batches)
    return Integrated(stage.key, stage.rows("integrated"), correction)
