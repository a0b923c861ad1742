"""The hyperbolic diffusion distance as published, for arrays that fit in memory.

Lin, Coifman, Mishne and Talmon, "Hyperbolic Diffusion Embedding and Distance for Hierarchical
Representation Learning", ICML 2023. The theory covers α < 1/4; the experiments use 1/2.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._numerics.diffusion import paper as _exact
from cellarbor._numerics.diffusion.scales import hellinger, hyperbolic, scale_factor
from cellarbor._numerics.diffusion.spectrum import Spectrum

__all__ = ["Embedding", "embed_graph", "embed_points", "from_graph", "from_points"]

MOST_SCALES = 64


class Embedding:
    """Points in a product of half-spaces, one for each scale k. A scale is computed when asked for.

    Made by :func:`embed_points` and :func:`embed_graph`.
    """

    def __init__(self, spectrum: Spectrum, n_scales: int, alpha: float) -> None:
        self._spectrum, self.n_scales, self.alpha = spectrum, n_scales, alpha

    def half_space(self, k: int) -> np.ndarray:
        """For each point, its √density at time 2^−k, then the height 2^(kα − 2)."""
        roots = self._roots(k)
        return np.column_stack([roots, np.full(len(roots), 2.0 ** (k * self.alpha - 2))])

    def scale_distances(self, k: int) -> np.ndarray:
        """The hyperbolic distances at scale k."""
        roots = self._roots(k)
        found = hyperbolic(hellinger(roots, roots), scale_factor(k, self.alpha))
        np.fill_diagonal(found, 0)
        return found

    def distances(self) -> np.ndarray:
        """The HDD: the sum over all scales."""
        total = self.scale_distances(0)
        for k in range(1, self.n_scales):
            total += self.scale_distances(k)
        return np.maximum(total, total.T)

    def _roots(self, k: int) -> np.ndarray:
        if not 0 <= k < self.n_scales:
            raise InputError(f"the scales are 0 to {self.n_scales - 1}, not {k}")
        return _exact.all_root_densities(self._spectrum, 2.0**-k)


def _checked(values: Any, name: str, n_scales: int, alpha: float) -> Any:
    if not (isinstance(n_scales, int | np.integer) and 1 <= n_scales <= MOST_SCALES):
        raise InputError(f"n_scales must be a whole number from 1 to {MOST_SCALES}, not {n_scales}")
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, not {alpha}")
    matrix = sp.csr_matrix(values) if sp.issparse(values) else np.asarray(values)
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a matrix of real numbers, not {matrix.dtype} {matrix.shape}"
        )
    _exact.check_size(matrix.shape[0])
    bad = ~np.isfinite(np.asarray(abs(matrix).sum(axis=1)).ravel())
    if bad.any():
        raise InputError(f"{name} has NaN or inf in {bad.sum()} rows; the first is {bad.argmax()}")
    return matrix.astype(float, copy=False)


def _check_symmetric(matrix: Any, name: str) -> None:
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be square, not {matrix.shape}")
    if matrix.min() < 0:
        row = int(matrix.argmin()) // matrix.shape[1]
        raise InputError(f"{name} has a negative entry in row {row}")
    if abs(matrix - matrix.T).max() > 1e-6 * matrix.max():
        raise InputError(f"{name} must be symmetric; for a directed graph, give A + A.T")


def embed_points(
    X: Any,
    *,
    n_scales: int,
    alpha: float = 0.5,
    metric: str = "cosine",
    epsilon: float | str | None = None,
) -> Embedding:
    """The half-space embedding of the rows of X, as given.

    Parameters
    ----------
    n_scales
        K + 1, for the times 1, 1/2, …, 2^−K.
    metric
        "cosine": W = exp(−(1 − cos)/ε). "euclidean" or "precomputed": W = exp(−d²/ε).
    epsilon
        A positive number, or "median" for the median of what it divides. By default the authors'
        2 for the cosine metric, and the median for the others.
    """
    points = _checked(X, "X", n_scales, alpha)
    if metric not in ("cosine", "euclidean", "precomputed"):
        raise InputError(f"metric must be cosine, euclidean or precomputed, not {metric!r}")
    if not (epsilon in (None, "median") or (not isinstance(epsilon, str) and 0 < epsilon < np.inf)):  # type: ignore[operator]
        raise InputError(f"epsilon must be positive or 'median', not {epsilon!r}")
    if metric == "precomputed":
        points = points.toarray() if sp.issparse(points) else points
        _check_symmetric(points, "a precomputed X")
    elif metric == "cosine" and (empty := np.asarray(abs(points).sum(axis=1)).ravel() == 0).any():
        raise InputError(f"row {empty.argmax()} of X is all zero, so it has no cosine distance")
    exponents = _exact.kernel_exponents(points, metric)
    if epsilon is None or isinstance(epsilon, str):
        epsilon = _exact.default_epsilon(exponents, metric if epsilon is None else "median")
    return Embedding(_exact.point_spectrum(exponents, epsilon), n_scales, alpha)


def embed_graph(adjacency: Any, *, n_scales: int, alpha: float = 0.5) -> Embedding:
    """The half-space embedding of a graph's nodes by the heat kernel of D − A.

    `adjacency` holds symmetric, non-negative weights, dense or sparse.
    """
    weights = _checked(adjacency, "adjacency", n_scales, alpha)
    _check_symmetric(weights, "adjacency")
    return Embedding(_exact.graph_spectrum(weights), n_scales, alpha)


def from_points(
    X: Any,
    *,
    n_scales: int,
    alpha: float = 0.5,
    metric: str = "cosine",
    epsilon: float | str | None = None,
) -> np.ndarray:
    """The HDD between all rows of X. The options are those of :func:`embed_points`."""
    return embed_points(
        X, n_scales=n_scales, alpha=alpha, metric=metric, epsilon=epsilon
    ).distances()


def from_graph(adjacency: Any, *, n_scales: int, alpha: float = 0.5) -> np.ndarray:
    """The HDD between all nodes of a graph. The options are those of :func:`embed_graph`."""
    return embed_graph(adjacency, n_scales=n_scales, alpha=alpha).distances()
