"""Kernels on the ball c‖z‖² < 1, and their baselines.

Yang et al., "Expanding the Hyperbolic Kernels: A Curvature-aware Isometric Embedding View",
IJCAI 2023. Each takes the rows of X and of Y (by default X) and gives their Gram matrix. If either
is a Dask array, so is the result, in blocks, and nothing is computed yet.
"""

from cellarbor.kernels._baselines import (
    klein_poly,
    laplace,
    linear,
    poly,
    rbf,
    sigmoid,
    tangent_binomial,
    tangent_laplace,
    tangent_linear,
    tangent_rbf,
)
from cellarbor.kernels._curvature_aware import chl, chlap, chpoly, chrbf, chsig

__all__ = [
    "chl",
    "chlap",
    "chpoly",
    "chrbf",
    "chsig",
    "klein_poly",
    "laplace",
    "linear",
    "poly",
    "rbf",
    "sigmoid",
    "tangent_binomial",
    "tangent_laplace",
    "tangent_linear",
    "tangent_rbf",
]
