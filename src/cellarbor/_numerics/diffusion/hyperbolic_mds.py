"""Poincaré-ball coordinates, by hyperbolic multidimensional scaling of the leaves."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cellarbor._numerics.diffusion.thresholds import LENGTH_SCALE

# Beyond this, float32 coordinates would round onto the boundary.
_GREATEST_DIAMETER = 14.0


def hyperboloid_points(distances: np.ndarray, n_dimensions: int) -> np.ndarray:
    """The time coordinate, then `n_dimensions` spatial ones, the most telling first."""
    scale = min(LENGTH_SCALE, _GREATEST_DIAMETER / max(float(distances.max()), 1e-12))
    n_found = min(n_dimensions, len(distances))
    values, vectors = scipy.linalg.eigh(
        np.cosh(scale * distances.astype(float)), subset_by_index=(0, n_found - 1)
    )
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(n_found)])
    space = np.zeros((len(distances), n_dimensions))
    space[:, :n_found] = vectors * np.sqrt(np.maximum(-values, 0))
    return np.column_stack([np.sqrt(1 + (space**2).sum(axis=1)), space])


def ball_coordinates(weights: sp.csr_matrix, points: np.ndarray) -> np.ndarray:
    """Each row's weighted centre of the points, in the unit ball; NaN for an empty row."""
    summed = weights @ points
    summed[np.diff(weights.indptr) == 0] = np.nan
    norm = np.sqrt(summed[:, 0] ** 2 - (summed[:, 1:] ** 2).sum(axis=1))
    return summed[:, 1:] / (norm + summed[:, 0])[:, None]
