"""Builds the stored fields that mapped cells share with the cells of a run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cellarbor._analyses.mapping.atlas import Atlas
from cellarbor._analyses.mapping.placing import WeightedRows
from cellarbor._analyses.mapping.request import MapRequest
from cellarbor._analyses.mapping.unknown import Groups
from cellarbor._engine.rows import RowArray
from cellarbor._engine.stage import Stage
from cellarbor._io.additions import Additions, Streamed
from cellarbor._io.matrix import HeldMatrix, ReadByWorkers
from cellarbor._model import fields
from cellarbor._model.result import run_tag
from cellarbor._model.storage import model_fields
from cellarbor._numerics.mapping import places

_OF_THE_REFERENCE = (fields.MARKERS, fields.MIXING)


@dataclass(frozen=True)
class _Nodes(ReadByWorkers):
    """Each cell's node and tag: the run's if it equals a cell of the run, else its own."""

    twin: RowArray
    clade: RowArray
    tags: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.twin.shape[0], 2

    def read(self, rows: slice) -> np.ndarray:
        twin, numbers = self.twin.read(rows), np.arange(*rows.indices(self.shape[0]))
        nodes = np.where(twin >= 0, twin, np.where(self.clade.read(rows) >= 0, numbers, -1))
        return np.column_stack([nodes, np.where(twin >= 0, *self.tags)]).astype(np.int32)


def state_fields(request: MapRequest, placed: Stage) -> Additions:
    """The reference's model, and beside it the state of each new cell."""
    reference, key = request.reference, request.config.key
    model, tag = reference.model, run_tag(placed.key)
    kept = {field: reference.stored(field) for field in _OF_THE_REFERENCE if reference.has(field)}
    nodes = _Nodes(placed.rows("twin"), placed.rows("clade"), (run_tag(model.run), tag))
    weights = placed.rows("weights")
    step = WeightedRows(placed.rows("states"), weights, len(model.diffusion.root_mass))
    states = {fields.QUERY_STEP.name(key, tag): Streamed(step)}
    if model.diffusion.n_fine_scales:
        fine = WeightedRows(placed.rows("nodes"), weights, reference.n_run_nodes)
        states[fields.QUERY_NEIGHBORHOOD.name(key, tag)] = Streamed(fine)
    params = model.params.model_copy(update={"key": key})
    return (
        model_fields(replace(model, params=params), key)
        | fields.additions_of(key, kept | {fields.NODE: nodes})
        | Additions(uns=states)
    )


def tree_fields(
    request: MapRequest, atlas: Atlas, cells: np.ndarray, placed: Stage, groups: Groups
) -> tuple[Additions, np.ndarray]:
    """With each cell's clade. An unknown cell has that of its group."""
    reference, clades, key = request.reference, request.reference.clades, request.config.key
    tips, of_group = reference.tips[cells], np.maximum(clades.parent[groups.beside], 0)
    all_clades, leaves = placed.rows("clade").read(), np.empty(len(groups.of_cell), np.int32)
    disk = np.empty((len(leaves) if atlas.disk else 0, 2), np.float32)
    on_the_disk = atlas.disk.read() if atlas.disk else None
    for rows in placed.rows("clade").blocks:
        clade, closest = all_clades[rows], placed.rows("closest").read(rows)
        unknown = np.flatnonzero(groups.of_cell[rows] >= 0)
        group = groups.of_cell[rows][unknown]
        clade[unknown] = of_group[group]
        met = tips[closest[unknown]]
        is_astray = (met < clade[unknown]) | (met >= clades.end[clade[unknown]])
        astray = unknown[is_astray]
        closest[astray] = groups.closest[group[is_astray]]
        leaves[rows] = np.where(clade >= 0, reference.leaves[cells[closest]], -1)
        if on_the_disk is not None:
            polar = placed.rows("polar").read(rows)
            polar[astray] = places.polar(on_the_disk[closest[astray]])
            whole_way = clades.depth[tips[closest]]
            progress = np.where(whole_way > 0, clades.depth[clade] / np.maximum(whole_way, 1), 1)
            progress[unknown] *= whole_way[unknown] > 0
            disk[rows] = places.on_the_disk(polar, progress)
    values: dict[fields.Field, Any] = {fields.CLADE: clades.column(all_clades), fields.LEAF: leaves}
    values |= {fields.DISK: HeldMatrix(disk)} if atlas.disk else {}
    cuts = {
        fields.CUT.name(key, n): reference.tree.cut(leaves, n) for n in reference.model.params.cuts
    }
    return fields.additions_of(key, values) | Additions(obs=cuts), all_clades


def coordinate_fields(request: MapRequest, atlas: Atlas, placed: Stage) -> Additions:
    values = {fields.INTEGRATED: placed.rows("corrected")}
    if request.reference.model.transform:
        values[fields.PCA] = placed.rows("embedding")
    if atlas.ball:
        values[fields.BALL] = placed.rows("ball")
    return fields.additions_of(request.config.key, values)
