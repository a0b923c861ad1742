"""The diffusion between landmarks, in diagonal form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, pack_sparse, read_sparse
from cellarbor._engine.rows import RowArray, square_layout, write_whole
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Landmarks, Operator, Transitions
from cellarbor._model.config import Config
from cellarbor._model.diffusion import Diffusion
from cellarbor._model.sizes import Work
from cellarbor._numerics.diffusion import far_field
from cellarbor._numerics.diffusion.graph import normalised_rows
from cellarbor._numerics.diffusion.spectrum import dyadic_times, landmark_spectrum

_FAR_SHARE = 0.003
_GRAPH_FAR_SHARE = 0.01


OPERATOR = Step(
    "operator",
    1,
    lambda size: 0 if size.is_exact else 96 * size.landmarks**2,
    "a lower --n-landmarks",
    time=lambda size: Work(2.1 * size.landmark_ratio**3),
)


@dataclass(frozen=True)
class FarField:
    name: str
    flow: Callable[[np.ndarray], np.ndarray]
    """From the landmarks' masses to a symmetric flow with those row sums."""
    share: float
    jump_share: float


def _ranked_flow(centres: RowArray, mass: np.ndarray) -> np.ndarray:
    return far_field.balanced(far_field.rank_kernel(centres.read()), mass)


def _far_field(landmarks: Landmarks, config: Config) -> FarField:
    if landmarks.centres is None:
        return FarField("uniform", far_field.uniform_field, config.far_share or _GRAPH_FAR_SHARE, 0)
    flow = partial(_ranked_flow, landmarks.centres)
    return FarField("ranks", flow, config.far_share or _FAR_SHARE, config.jump_share)


def _diagonalise(steps: Transitions, far: FarField, vectors: RowArray, entry: RowArray) -> Arrays:
    flow = steps.flow()
    near = ((flow + flow.T) / 2).toarray()
    near /= near.sum()
    spectrum = landmark_spectrum(near, far.flow(near.sum(axis=1)), far.share, far.jump_share)
    write_whole(vectors, spectrum.vectors)
    write_whole(entry, spectrum.entry)
    leaf_step = normalised_rows(flow).astype(np.float32)
    return {"rates": spectrum.rates, "root_mass": spectrum.root_mass} | pack_sparse(leaf_step)


def landmark_operator(
    context: Context, steps: Transitions, landmarks: Landmarks, config: Config
) -> Operator:
    far = _far_field(landmarks, config)

    def build(stage: Stage) -> dict:
        layout = square_layout(landmarks.count, np.float32)
        arrays = stage.create("vectors", layout), stage.create("entry", layout)
        stage.compute_whole("diagonalising", _diagonalise, steps, far, *arrays)
        return {}

    inputs = {"steps": steps.key, "far": [far.name, far.share, far.jump_share]}
    stage = context.stage(OPERATOR, inputs, build)
    parts = stage.parts("diagonalising")
    rates, root_mass = parts.read(0, ["rates", "root_mass"]).values()
    diffusion = Diffusion(
        rates=rates,
        vectors=stage.rows("vectors"),
        root_mass=root_mass,
        entry=stage.rows("entry"),
        times=dyadic_times(rates),
        alpha=config.alpha,
        n_fine_scales=config.n_fine_scales,
        leaf_step=read_sparse(parts, 0),
        step=steps.to_landmarks,
        neighborhood=steps.to_nodes if config.n_fine_scales else None,
    )
    return Operator(stage.key, diffusion)
