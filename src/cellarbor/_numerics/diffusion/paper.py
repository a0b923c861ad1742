"""The paper's operators, for points and for graphs, in diagonal form."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._numerics.diffusion.spectrum import Spectrum, eigenpairs
from cellarbor._numerics.diffusion.thresholds import COSINE_EPSILON, EIGENVALUE_FLOOR

MOST_POINTS = 25_000
_ROWS_FOR_THE_MEDIAN = 1000


def check_size(n_points: int) -> None:
    if n_points > MOST_POINTS:
        raise InputError(
            f"the exact method takes at most {MOST_POINTS:,} points, not {n_points:,}; "
            "the default method (landmarks) has no such limit"
        )


def exact_times(n_scales: int) -> np.ndarray:
    return 2.0 ** -np.arange(n_scales)


def kernel_exponents(points: Any, metric: str) -> np.ndarray:
    """What the kernel divides by ε: 1 − cos, or a squared distance."""
    from sklearn.metrics import pairwise_distances  # late: most runs need none of scikit-learn

    if metric == "precomputed":
        return np.square(points, dtype=float)
    if metric == "cosine":
        return pairwise_distances(points.astype(float), metric="cosine")
    centred = points.astype(float) if sp.issparse(points) else points - points.mean(0, dtype=float)
    return pairwise_distances(centred, metric="euclidean", squared=True)


def default_epsilon(exponents: np.ndarray, metric: str) -> float:
    """The authors' 2 for the cosine metric, else the median of the positive exponents."""
    if metric == "cosine":
        return COSINE_EPSILON
    # Rows are thinned by the rank of their sums, so that the order of points does not matter.
    step = -(-len(exponents) // _ROWS_FOR_THE_MEDIAN)
    rows = exponents[np.argsort(exponents.sum(axis=1))[::step]]
    positive = rows[rows > 1e-12 * rows.max()]
    return float(np.median(positive)) if len(positive) else 1.0


def point_spectrum(exponents: np.ndarray, epsilon: float) -> Spectrum:
    """Fractional powers of the doubly normalised Gaussian kernel. The argument is overwritten."""
    kernel = exponents
    kernel /= -epsilon
    np.exp(kernel, out=kernel)
    _divide_both_sides(kernel, kernel.sum(axis=1))
    root = np.sqrt(kernel.sum(axis=1))
    _divide_both_sides(kernel, root)
    kernel *= -1  # so that the slowest mode comes first
    negated, vectors = eigenpairs(kernel)
    return Spectrum(-np.log(np.maximum(-negated, EIGENVALUE_FLOOR)), vectors, root)


def graph_spectrum(adjacency: Any) -> Spectrum:
    """The heat kernel of the Laplacian D − A. Loops cancel in it."""
    laplacian = -(adjacency.toarray() if sp.issparse(adjacency) else adjacency).astype(float)
    laplacian[np.diag_indices_from(laplacian)] -= laplacian.sum(axis=1)
    rates, vectors = eigenpairs(laplacian)
    return Spectrum(np.maximum(rates, 0), vectors, np.ones(len(rates)))


def _divide_both_sides(matrix: np.ndarray, by: np.ndarray) -> None:
    matrix /= by[:, None]
    matrix /= by


def all_root_densities(spectrum: Spectrum, time: float) -> np.ndarray:
    """Every point's √density, by one symmetric product."""
    half = spectrum.vectors * np.exp(-time * spectrum.rates / 2)
    density = half @ half.T
    density /= spectrum.root_mass[:, None]
    density *= spectrum.root_mass
    return np.sqrt(np.maximum(density, 0, out=density), out=density)
