"""Builds the stored fields that mapped cells share with the cells of a run."""

from dataclasses import replace
from typing import Any

import numpy as np

from cellarbor._analyses.mapping.atlas import Atlas
from cellarbor._analyses.mapping.placing import WeightedRows
from cellarbor._analyses.mapping.request import MapRequest
from cellarbor._analyses.mapping.unknown import Groups
from cellarbor._engine.stage import Stage
from cellarbor._io.additions import Additions, Streamed
from cellarbor._io.matrix import HeldMatrix
from cellarbor._model import fields
from cellarbor._model.result import run_tag
from cellarbor._model.storage import model_fields
from cellarbor._numerics.mapping import places

_OF_THE_REFERENCE = (fields.MARKERS, fields.MIXING)


def state_fields(request: MapRequest, placed: Stage) -> Additions:
    """The reference's model, and beside it the state of each new cell."""
    reference, key = request.reference, request.config.key
    model, tag = reference.model, run_tag(placed.key)
    kept = {field: reference.stored(field) for field in _OF_THE_REFERENCE if reference.has(field)}
    twin, weights = placed.rows("twin").read(), placed.rows("weights")
    own = np.where(placed.rows("clade").read() >= 0, np.arange(len(twin), dtype=np.int32), -1)
    nodes = np.where(
        twin >= 0, [twin, np.full_like(twin, run_tag(model.run))], [own, np.full_like(own, tag)]
    )
    step = WeightedRows(placed.rows("states"), weights, len(model.diffusion.root_mass))
    states = {fields.QUERY_STEP.name(key, tag): Streamed(step)}
    if model.diffusion.n_fine_scales:
        fine = WeightedRows(placed.rows("nodes"), weights, reference.n_run_nodes)
        states[fields.QUERY_NEIGHBORHOOD.name(key, tag)] = Streamed(fine)
    params = model.params.model_copy(update={"key": key})
    return (
        model_fields(replace(model, params=params), key)
        | fields.additions_of(key, kept | {fields.NODE: HeldMatrix(np.ascontiguousarray(nodes.T))})
        | Additions(uns=states)
    )


def tree_fields(
    request: MapRequest, atlas: Atlas, cells: np.ndarray, placed: Stage, groups: Groups
) -> tuple[Additions, np.ndarray]:
    """With each cell's clade. An unknown cell has that of its group."""
    reference, clades, key = request.reference, request.reference.clades, request.config.key
    clade, closest = placed.rows("clade").read(), placed.rows("closest").read()
    unknown = np.flatnonzero(groups.of_cell >= 0)
    group = groups.of_cell[unknown]
    clade[unknown] = np.maximum(clades.parent[groups.beside], 0)[group]
    tips = reference.tips[cells[closest[unknown]]]
    is_astray = (tips < clade[unknown]) | (tips >= clades.end[clade[unknown]])
    astray = unknown[is_astray]
    closest[astray] = groups.closest[group[is_astray]]
    leaves = np.where(clade >= 0, reference.leaves[cells[closest]], -1).astype(np.int32)
    values: dict[fields.Field, Any] = {fields.CLADE: clades.column(clade), fields.LEAF: leaves}
    if atlas.disk:
        polar = placed.rows("polar").read()
        polar[astray] = places.polar(atlas.disk.read()[closest[astray]])
        whole_way = clades.depth[reference.tips[cells[closest]]]
        progress = np.where(whole_way > 0, clades.depth[clade] / np.maximum(whole_way, 1), 1)
        progress[unknown] *= whole_way[unknown] > 0
        disk = places.on_the_disk(polar, progress)
        values[fields.DISK] = HeldMatrix(disk)
    cuts = {
        fields.CUT.name(key, n): reference.tree.cut(leaves, n) for n in reference.model.params.cuts
    }
    return fields.additions_of(key, values) | Additions(obs=cuts), clade


def coordinate_fields(request: MapRequest, atlas: Atlas, placed: Stage) -> Additions:
    values = {fields.INTEGRATED: placed.rows("corrected")}
    if request.reference.model.transform:
        values[fields.PCA] = placed.rows("embedding")
    if atlas.ball:
        values[fields.BALL] = placed.rows("ball")
    return fields.additions_of(request.config.key, values)
