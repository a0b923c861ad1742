"""Indexes the reference's cells, with the clade, state and coordinates of each."""

from dataclasses import dataclass

import numpy as np

from cellarbor._analyses.cell_index import CellIndex, cells_to_index, index_cells
from cellarbor._analyses.embeddings import Embedding, finite_rows
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays
from cellarbor._engine.rows import WHOLE_ARRAY_ROWS, RowArray, RowLayout
from cellarbor._engine.sampling import balanced_sample, sample_positions
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import take
from cellarbor._model import fields
from cellarbor._model.metric import searchable
from cellarbor._model.result import Result
from cellarbor._numerics.knn.brute_force import nearest_centre

_MOST_ANCHORS = 20_000
_MOST_ANCHOR_VALUES = 2**24
_CELLS_CHECKED = 200
ATLAS = Step("atlas", 1, lambda size: 16 * size.block * size.width)


@dataclass(frozen=True)
class Sampled:
    """Some of the reference's cells, in memory."""

    at: np.ndarray
    """In the index."""
    embedding: np.ndarray


@dataclass(frozen=True)
class Atlas:
    """Its arrays have a row for each cell of the index."""

    key: str
    index: CellIndex
    node: RowArray
    tip: RowArray
    state: RowArray
    """Of the diffusion: the cell's landmark, or in an exact run the cell itself."""
    ball: RowArray | None
    disk: RowArray | None
    group: RowArray | None
    """The narrowest that the run found, if it divided any in its own genes."""


def _landmarks(rows: slice, points: RowArray, centres: np.ndarray) -> Arrays:
    return {"state": nearest_centre(points.read(rows), centres)[0]}


def _check_unchanged(reference: Result, plain: Embedding, cells: np.ndarray) -> None:
    """A cell's first step reaches its own landmark, unless its coordinates have changed."""
    centres = reference.model.centres
    if centres is None or reference.model.method == "exact":
        return
    cells = cells[:_CELLS_CHECKED]
    points = searchable(take(plain.matrix, cells), plain.metric)
    if points.shape[1] == centres.shape[1]:
        landmarks = nearest_centre(points, centres)[0]
        step = reference.states.step.read(cells)
        if (step[np.arange(len(cells)), landmarks] > 0).mean() > 0.5:
            return
    raise InputError(
        f"{reference.model.health.embedding} in {reference.dataset.name} has changed since its "
        "tree was built, as when a PCA is computed again; use the file that the run wrote"
    )


def open_atlas(
    context: Context, reference: Result, plain: Embedding, seed: int
) -> tuple[Atlas, np.ndarray]:
    """With the positions of its cells in the reference."""
    usable = (reference.nodes >= 0) & ~reference.is_mapped
    cells = cells_to_index(reference, usable, plain.matrix.shape[1], seed)
    index = index_cells(context, plain, cells, seed)
    _check_unchanged(reference, plain, cells)
    held = {"node": reference.nodes[cells], "tip": reference.tips[cells]}
    for name, field in ("ball", fields.BALL), ("disk", fields.DISK):
        if reference.has(field):
            held[name] = take(reference.matrix(field), cells)
    rules, group_of_leaf = reference.model.own_genes, reference.clades.group_of_leaf
    if rules and rules.rules and group_of_leaf is not None:
        held["group"] = group_of_leaf[reference.leaves[cells]].astype(np.int32)
    if reference.model.method == "exact":
        held["state"] = reference.states.step.read(cells).indices

    def build(stage: Stage) -> dict:
        for name, values in held.items():
            stage.put(name, values, WHOLE_ARRAY_ROWS)
        if "state" not in held:
            layouts = {"state": RowLayout((len(cells),), np.int32)}
            stage.fill("landmarks", _landmarks, layouts, index.points, reference.model.centres)
        return {}

    inputs = {"run": reference.model.run, "index": index.key}
    stage = context.stage(ATLAS, inputs | {k: array_key(v) for k, v in held.items()}, build)
    optional = (stage.rows(name) if name in held else None for name in ("ball", "disk", "group"))
    rows = (stage.rows(name) for name in ("node", "tip", "state"))
    return Atlas(stage.key, index, *rows, *optional), cells  # type: ignore[arg-type]


def sample_atlas(
    context: Context, atlas: Atlas, cells: np.ndarray, plain: Embedding, seed: int
) -> tuple[Sampled, Sampled]:
    """One sample in which every clade has its say, and one as the cells come."""
    size = min(_MOST_ANCHORS, _MOST_ANCHOR_VALUES // plain.matrix.shape[1])
    balanced = np.sort(balanced_sample(atlas.tip.read(), size, np.random.default_rng(seed)))
    usual = sample_positions(len(cells), size, seed)
    both = finite_rows(context, plain, cells[np.concatenate([balanced, usual])]).astype(np.float32)
    return Sampled(balanced, both[: len(balanced)]), Sampled(usual, both[len(balanced) :])
