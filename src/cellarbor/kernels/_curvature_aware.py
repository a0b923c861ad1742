"""The five curvature-aware kernels.

For real rows the published forms read the ball as the Klein model. With ``klein=True`` rows are
first sent through x ↦ 2x/(1 + c‖x‖²), so that the kernels' geometry is that of the Poincaré ball.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cellarbor.geometry._ball import inside
from cellarbor.kernels._gram import gram, require, require_degree

# Each step then works on rows that are still in the processor's cache.
_VALUES_IN_A_TILE = 2**17


def _with_margins(points: np.ndarray, c: float, klein: bool) -> tuple[np.ndarray, np.ndarray]:
    margin = inside(points, c, "the points")[1]
    return (2 * points / (2 - margin), (margin / (2 - margin)) ** 2) if klein else (points, margin)


def _tiled(
    X: Any, Y: Any, c: float, klein: bool, finish: Callable[[np.ndarray], Any], of_distance: bool
) -> Any:
    """`finish` is applied to k(x, y), or to δ²(x, y)."""

    def kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        (x, x_margin), (y, y_margin) = _with_margins(x, c, klein), _with_margins(y, c, klein)
        right = np.ascontiguousarray(-c * y.conj().T)
        found = np.empty((len(x), len(y)), float if of_distance else np.result_type(x, y))
        step, y_own = max(_VALUES_IN_A_TILE // max(len(y), 1), 8), 1 / y_margin.T
        for rows in (slice(at, at + step) for at in range(0, len(x), step)):
            tile = x[rows] @ right
            tile += 1
            if not np.iscomplexobj(tile):
                # Its true lower bound, which rounding at the boundary can undercut.
                np.maximum(tile, (x_margin[rows] + y_margin.min(initial=1)) / 2, out=tile)
            if of_distance:
                tile = np.divide(-2, tile, out=tile).real
                tile += 1 / x_margin[rows]
                tile += y_own
                # What is left of δ² below this is rounding, which a square root would magnify.
                tile[tile < 4e-15 / x_margin[rows] ** 2] = 0
            else:
                np.reciprocal(tile, out=tile)
            found[rows] = finish(tile)
        return found

    return gram(kernel, X, Y, c)


def chl(X: Any, Y: Any = None, *, c: float, klein: bool = False) -> Any:
    """k(x, y) = 1/(1 − c⟨x, y⟩)."""
    return _tiled(X, Y, c, klein, lambda k: k, of_distance=False)


def chpoly(X: Any, Y: Any = None, *, c: float, b: float, degree: int, klein: bool = False) -> Any:
    """(k + b)^degree."""
    require(b > 0, f"b > 0, not {b}")
    require_degree(degree)
    return _tiled(X, Y, c, klein, lambda k: (k + b) ** int(degree), of_distance=False)


def chrbf(X: Any, Y: Any = None, *, c: float, tau: float, klein: bool = False) -> Any:
    """exp(−δ²/2τ²), where δ² = k(x, x) + k(y, y) − 2·Re k(x, y)."""
    require(tau > 0, f"tau > 0, not {tau}")
    return _tiled(X, Y, c, klein, lambda d: np.exp(d * (-0.5 / tau**2)), of_distance=True)


def chlap(X: Any, Y: Any = None, *, c: float, tau: float, klein: bool = False) -> Any:
    """exp(−δ/τ)."""
    require(tau > 0, f"tau > 0, not {tau}")
    return _tiled(X, Y, c, klein, lambda d: np.exp(np.sqrt(d) / -tau), of_distance=True)


def chsig(
    X: Any, Y: Any = None, *, c: float, gamma: float, theta: float, klein: bool = False
) -> Any:
    """tanh(γk + θ). It is indefinite."""
    require(gamma > 0 and theta < 0, f"gamma > 0 and theta < 0, not {gamma} and {theta}")
    return _tiled(X, Y, c, klein, lambda k: np.tanh(gamma * k + theta), of_distance=False)
