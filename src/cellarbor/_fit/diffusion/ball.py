"""Poincaré-ball coordinates for every cell."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Distances
from cellarbor._io.matrix import Block, Matrix
from cellarbor._model.sizes import Work
from cellarbor._numerics.diffusion.hyperbolic_mds import ball_coordinates, hyperboloid_points

BALL = Step(
    "ball",
    1,
    lambda size: 48 * size.landmarks**2,
    "a lower --n-landmarks",
    time=lambda size: Work(0.4 * size.landmark_ratio**2, 0.8 * size.millions),
)


def _anchors(between: Distances, n_dimensions: int) -> Arrays:
    return {"points": hyperboloid_points(between.summed(), n_dimensions)}


def _ball_block(rows: slice, read: Callable[[], Block], anchors: Parts) -> Arrays:
    return {"ball": ball_coordinates(sp.csr_matrix(read()), anchors.read(0)["points"])}


def place_in_ball(
    context: Context, cells_key: str, weights: Matrix, between: Distances, n_dimensions: int
) -> RowArray:
    """A cell lies at the centre of the landmarks, by its row of `weights`."""

    def build(stage: Stage) -> dict:
        anchors = stage.compute_parts("placing leaves", _anchors, [(between, n_dimensions)])
        layouts = {"ball": RowLayout((weights.shape[0], n_dimensions), np.float32)}
        stage.fill(
            "placing cells", _ball_block, layouts, anchors, per_block=lambda r: (weights.defer(r),)
        )
        return {}

    inputs = {"cells": cells_key, "n_dimensions": n_dimensions}
    return context.stage(BALL, inputs, build).rows("ball")
