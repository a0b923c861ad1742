"""A kernel with every parameter settled on training data, and its way of entering the ball."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np

from cellarbor import kernels
from cellarbor._errors import InputError
from cellarbor.geometry import clip_to_ball, exp_map, log_map

INDEFINITE = ("chsig", "sigmoid", "klein_poly")
_EUCLIDEAN = ("linear", "poly", "rbf", "laplace", "sigmoid")
_ROWS_FOR_A_SCALE = 500


@dataclass(frozen=True)
class FittedKernel:
    name: str
    c: float
    params: dict[str, Any]
    outside: str
    tangent_scale: float = 1.0
    unit: float = 1.0
    """Values are divided by this, so that an SVM's C means about the same for every kernel."""

    def place(self, X: np.ndarray) -> np.ndarray:
        if self.name in _EUCLIDEAN or self.outside == "raise":
            return X
        if self.outside == "map":
            X = exp_map(X * self.tangent_scale, c=self.c)
        return clip_to_ball(X, c=self.c)

    def __call__(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The Gram matrix of rows that have been placed."""
        function = getattr(kernels, self.name)
        curvature = {"c": self.c} if "c" in signature(function).parameters else {}
        return function(x, y, **curvature, **self.params) / self.unit


def _typical(values: np.ndarray) -> float:
    positive = values[values > 1e-12]
    return float(np.median(positive)) if len(positive) else 1.0


def _default_params(name: str, x: np.ndarray, c: float, klein: bool) -> dict[str, Any]:
    """Widths follow the median distance in the kernel's own geometry."""
    if name.startswith("ch"):
        products = kernels.chl(x, c=c, klein=klein)
    else:
        products = kernels.tangent_linear(x, c=c) if name.startswith("tangent") else x @ x.T
    own = np.diag(products)
    squared, size = _typical(own[:, None] + own - 2 * products), _typical(np.abs(products).ravel())
    gaussian, laplacian = {"tau": np.sqrt(squared / 2)}, {"tau": np.sqrt(squared)}
    return {
        "chpoly": {"b": size, "degree": 2},
        "poly": {"b": _typical(own), "degree": 2},
        "chrbf": gaussian,
        "rbf": gaussian,
        "chlap": laplacian,
        "laplace": laplacian,
        "chsig": {"gamma": 1 / size, "theta": -1.0},
        "sigmoid": {"gamma": 1 / _typical(own), "theta": -1.0},
        "tangent_rbf": {"xi": 1 / squared},
        "tangent_laplace": {"xi": 1 / np.sqrt(squared)},
        "tangent_binomial": {"a": 2.0, "radius": 1.2 * np.sqrt(max(own.max(), 1e-12))},
        "klein_poly": {"degree": 3},  # an even degree cannot tell x from −x
    }.get(name, {})


def fit_kernel(
    X: np.ndarray,
    name: str,
    c: float,
    params: Mapping[str, Any] | None,
    outside: str,
    width: float = 1.0,
) -> FittedKernel:
    if name not in kernels.__all__:
        raise InputError(f"kernel must be one of {', '.join(kernels.__all__)}, not {name!r}")
    if outside not in ("auto", "raise", "clip", "map"):
        raise InputError(f"outside must be auto, raise, clip or map, not {outside!r}")
    if not (c > 0 and width > 0):
        raise InputError(f"c and width must be positive, not {c} and {width}")
    c = 1.0 if name == "klein_poly" else c
    params, norms = dict(params or {}), np.linalg.norm(X, axis=1)
    if outside == "auto":
        outside = "clip" if norms.max() < 1 else "map"
    kernel = FittedKernel(name, c, params, outside, tangent_scale=0.5 / _typical(norms))
    if outside == "raise" and name not in _EUCLIDEAN:
        log_map(X, c=c)  # for its error, which names the row among all
    sample = kernel.place(X[:: -(-len(X) // _ROWS_FOR_A_SCALE)])
    defaults = _default_params(name, sample, c, params.get("klein", False))
    powers = {"tau": 1, "gamma": -1, "xi": -2 if name == "tangent_rbf" else -1}
    defaults = {k: float(v * width ** powers[k]) if k in powers else v for k, v in defaults.items()}
    kernel = replace(kernel, params=defaults | params)
    values = kernel(sample, sample)
    spread = np.abs(np.diag(values)[:, None] + np.diag(values) - 2 * values)
    return replace(kernel, unit=_typical(spread.ravel()))
