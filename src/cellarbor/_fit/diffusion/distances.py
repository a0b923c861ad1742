"""The distances between the landmarks or the leaves, at each coarse scale."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, pack_sparse, read_sparse
from cellarbor._engine.placing import placed_diffusion
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Distances
from cellarbor._io.fingerprints import array_key
from cellarbor._model.model import Model
from cellarbor._model.sizes import Work
from cellarbor._numerics.diffusion.scales import CellState, Scale, distances

DISTANCES = Step(
    "distances",
    1,
    lambda size: size.distance_bytes,
    "a lower --n-landmarks",
    time=lambda size: Work(0, 6 * size.landmark_ratio * size.state_ratio**2, most_tasks=12),
)
LEAF_DISTANCES = replace(DISTANCES, name="leaf distances")


def _at_scale(scale: Scale, stored: Parts) -> Arrays:
    starts = read_sparse(stored, 0)
    states = CellState(np.arange(starts.shape[0]), starts)
    return {"distances": distances([scale], states, states).astype(np.float32)}


def _between(context: Context, step: Step, model: Model, starts: sp.csr_matrix) -> Distances:
    def build(stage: Stage) -> dict:
        (stored := stage.create_parts("starts", 1)).write(0, pack_sparse(starts))
        stage.drop_when_committed("starts")
        tasks = [(scale, stored) for scale in placed_diffusion(context, model).coarse_scales]
        stage.compute_parts("measuring", _at_scale, tasks)
        return {}

    inputs = {"run": model.run, "starts": [array_key(starts.data), array_key(starts.indices)]}
    stage = context.stage(step, inputs, build)
    return Distances(stage.key, stage.parts("measuring"))


def landmark_distances(context: Context, model: Model) -> Distances:
    return _between(context, DISTANCES, model, model.diffusion.landmark_starts)


def leaf_distances(context: Context, model: Model) -> Distances:
    return _between(context, LEAF_DISTANCES, model, model.diffusion.leaf_step)
