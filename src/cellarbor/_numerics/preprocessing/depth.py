"""The depth covariate: how sequencing depth moves a cell, so that a test can leave that out."""

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.diffusion.graph import with_values
from cellarbor._numerics.logarithms import log1p
from cellarbor._numerics.preprocessing.expression_rows import least_values, row_totals
from cellarbor._numerics.preprocessing.thresholds import DEPTH_DEGREE, DEPTHS_APART, LONE_SHARE

_NEARLY_ALL = 1 - 2**-23  # in single precision


def log_depth(linear: sp.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """Of each cell, and the value of one molecule in it, which is taken to be its least."""
    totals, least = row_totals(linear), least_values(linear)
    molecule = np.where(np.isinf(least), 1, np.maximum(least, 1e-30))
    return np.log(np.maximum(totals / molecule, 1)), molecule


def drift(logged: sp.csr_matrix, molecule: np.ndarray) -> sp.csr_matrix:
    """How log values would change with fewer molecules.

    It is the expected change when each molecule is lost with a small probability, divided by that.
    """
    kept, one = (
        np.exp(-logged.data),
        np.repeat(molecule.astype(logged.dtype), np.diff(logged.indptr)),
    )
    # With v for the linear value, `kept` is 1 / (1 + v). A cell cannot lose more than it has.
    lost = np.minimum(one * kept, np.minimum(1 - kept, _NEARLY_ALL))
    return with_values(logged, (1 - kept) * (1 + log1p(-lost) / (one * kept)))


def across(values: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The values without their part along a direction."""
    unit = direction / max(float(np.linalg.norm(direction)), 1e-30)
    return values - np.outer(values @ unit, unit)


def lone_genes(axes: np.ndarray) -> np.ndarray:
    """The directions of genes that have one to themselves. Along it, a count of 0 makes a gap.

    A panel that the components hold whole was picked gene by gene, and has none.
    """
    is_lone = (axes**2).sum(axis=1) > LONE_SHARE
    return axes[is_lone & (len(axes) > axes.shape[1])]


def most_aligned(directions: np.ndarray, difference: np.ndarray) -> np.ndarray:
    lengths = np.maximum(np.linalg.norm(directions, axis=1), 1e-30)
    return directions[np.argmax(np.abs(directions @ difference) / lengths)]


def differ(first: tuple[float, float], second: tuple[float, float]) -> bool:
    """Whether depth could be what divides two groups, by their log depths' means and deviations."""
    return bool(abs(first[0] - second[0]) > DEPTHS_APART * (first[1] + second[1]) / 2)


def at_one_depth(values: np.ndarray, logs: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Without the shift that follows depth within the groups, as types may differ in depth."""
    powers = np.vander((logs - logs.mean()) / max(logs.std(), 1e-6), DEPTH_DEGREE + 1)[:, :-1]
    design = np.column_stack([powers, groups[:, None] == np.unique(groups)])
    return values - powers @ np.linalg.lstsq(design, values)[0][:DEPTH_DEGREE]
