"""Five Euclidean kernels, and five hyperbolic ones, all for real rows.

The hyperbolic forms are our definitions, after Fang et al. (ICCV 2021) and Cho et al.
(AISTATS 2019); they were not checked against those papers.
"""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from cellarbor.geometry._ball import CLIP_MARGIN, clip_to_ball, log_map, squared_norm
from cellarbor.geometry._models import convert
from cellarbor.kernels._gram import Kernel, gram, require, require_degree


def _real(kernel: Kernel, X: Any, Y: Any, c: float | None = None) -> Any:
    require(not (np.iscomplexobj(X) or np.iscomplexobj(Y)), "real rows")
    return gram(kernel, X, Y, c)


def _tangent(kernel: Kernel, X: Any, Y: Any, c: float) -> Any:
    return _real(lambda x, y: kernel(log_map(x, c=c), log_map(y, c=c)), X, Y, c)


def _decaying(metric: str, rate: float) -> Kernel:
    require(rate > 0, f"a positive rate of decay, not {rate}")
    return lambda x, y: np.exp(-rate * cdist(x, y, metric))


def linear(X: Any, Y: Any = None) -> Any:
    """⟨x, y⟩."""
    return _real(np.inner, X, Y)


def poly(X: Any, Y: Any = None, *, b: float, degree: int) -> Any:
    """(⟨x, y⟩ + b)^degree."""
    require_degree(degree)
    return _real(lambda x, y: (x @ y.T + b) ** int(degree), X, Y)


def rbf(X: Any, Y: Any = None, *, tau: float) -> Any:
    """exp(−‖x − y‖²/2τ²)."""
    require(tau > 0, f"tau > 0, not {tau}")
    return _real(_decaying("sqeuclidean", 0.5 / tau**2), X, Y)


def laplace(X: Any, Y: Any = None, *, tau: float) -> Any:
    """exp(−‖x − y‖/τ)."""
    require(tau > 0, f"tau > 0, not {tau}")
    return _real(_decaying("euclidean", 1 / tau), X, Y)


def sigmoid(X: Any, Y: Any = None, *, gamma: float, theta: float) -> Any:
    """tanh(γ⟨x, y⟩ + θ). It is indefinite."""
    return _real(lambda x, y: np.tanh(gamma * (x @ y.T) + theta), X, Y)


def tangent_linear(X: Any, Y: Any = None, *, c: float) -> Any:
    """⟨f, g⟩, where f = log₀(x) and g = log₀(y)."""
    return _tangent(np.inner, X, Y, c)


def tangent_rbf(X: Any, Y: Any = None, *, c: float, xi: float) -> Any:
    """exp(−ξ‖f − g‖²)."""
    return _tangent(_decaying("sqeuclidean", xi), X, Y, c)


def tangent_laplace(X: Any, Y: Any = None, *, c: float, xi: float) -> Any:
    """exp(−ξ‖f − g‖)."""
    return _tangent(_decaying("euclidean", xi), X, Y, c)


def tangent_binomial(
    X: Any, Y: Any = None, *, c: float, a: float, radius: float | None = None
) -> Any:
    """(1 − ⟨f, g⟩/radius²)^−a. Features longer than `radius` are shortened to just below it.

    The default radius is beyond the feature of any clipped point.
    """
    require(a > 0 and (radius is None or radius > 0), "a > 0 and radius > 0")

    def kernel(f: np.ndarray, g: np.ndarray) -> np.ndarray:
        length = radius or 1.1 * np.arctanh(1 - CLIP_MARGIN) / np.sqrt(c)
        return (1 - clip_to_ball(f / length) @ clip_to_ball(g / length).T) ** -a

    return _tangent(kernel, X, Y, c)


def klein_poly(X: Any, Y: Any = None, *, degree: int) -> Any:
    """(⟨u, v⟩^d − 1)/√((1 − ‖u‖^2d)(1 − ‖v‖^2d)) in Klein coordinates at c = 1; indefinite."""
    require_degree(degree)

    def kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        u, v = convert(x, "ball", "klein"), convert(y, "ball", "klein")
        left, right = (np.maximum(1 - squared_norm(w) ** degree, 1e-16) for w in (u, v))
        return ((u @ v.T) ** int(degree) - 1) / np.sqrt(left * right.T)

    return _real(kernel, X, Y, 1.0)
