"""A first guess of each batch's overall shift, for batches too far apart to share clusters.

Centring each batch would be wrong where batches hold different types. So a batch moves only
towards batches whose cells spread along the same directions as its own, which shows that they
have types in common; and hardly along those directions, where a mean follows the mix of types.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellarbor._numerics.batches.harmony import rows_by_batch
from cellarbor._numerics.batches.thresholds import GAP_SHARE, LEAST_KIN

_MOST_AXES = 30
# The cosines between two batches' covariances at which they count as unrelated, and as related.
_UNRELATED, _RELATED = 0.15, 0.3
_NOISE_MARGIN = 2
_FEWEST_CELLS_FOR_A_SHAPE = 50
_TINY = 1e-30


@dataclass(frozen=True)
class Start:
    offsets: np.ndarray
    """Batches × columns."""
    is_lone: np.ndarray
    """The batches that show no types in common with most other cells, as if sorted for one."""


@dataclass(frozen=True)
class Moments:
    """Sums over the cells of each batch. Those of blocks add up."""

    counts: np.ndarray
    points: np.ndarray
    products: np.ndarray
    """Batches × axes × axes, along the main axes of a covariance."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.counts + other.counts, self.points + other.points, self.products + other.products
        )

    @property
    def means(self) -> np.ndarray:
        return self.points / np.maximum(self.counts, 1)[:, None]


def _main_axes(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(covariance)[1][:, -_MOST_AXES:]


def moments(
    points: np.ndarray, batch: np.ndarray, n_batches: int, covariance: np.ndarray
) -> Moments:
    axes = _main_axes(covariance)
    totals = np.zeros((n_batches, points.shape[1]))
    products = np.zeros((n_batches, axes.shape[1], axes.shape[1]))
    for number, rows in rows_by_batch(batch):
        along = points[rows] @ axes
        totals[number] += points[rows].sum(axis=0, dtype=float)
        products[number] += along.T @ along
    return Moments(np.bincount(batch[batch >= 0], minlength=n_batches), totals, products)


def _shapes(covariances: np.ndarray) -> np.ndarray:
    """Unit vectors, without the part that is the same in all directions and so says nothing."""
    width = covariances.shape[1]
    round_part = np.einsum("bii->b", covariances)[:, None, None] * np.eye(width) / width
    flat = (covariances - round_part).reshape(len(covariances), -1)
    return flat / (np.linalg.norm(flat, axis=1, keepdims=True) + _TINY)


def _batch_shapes(found: Moments, covariance: np.ndarray) -> np.ndarray:
    along = found.means @ _main_axes(covariance)
    return _shapes(found.products - np.einsum("b,bi,bj->bij", found.counts, along, along))


def _kinship(shapes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.clip((shapes @ others.T - _UNRELATED) / (_RELATED - _UNRELATED), 0, 1)


def _technical_part(gaps: np.ndarray, counts: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    variances, squared = np.maximum(variances, 0), (gaps**2).sum(axis=1, keepdims=True) + _TINY
    by_chance = variances.sum() / np.maximum(counts, 1)[:, None]
    real = np.maximum(1 - _NOISE_MARGIN * by_chance / squared, 0)
    return (gaps @ axes * real / (1 + variances / (GAP_SHARE * squared))) @ axes.T


def _start(gaps: np.ndarray, kin: np.ndarray, counts: np.ndarray, covariance: np.ndarray) -> Start:
    is_lone = (kin < LEAST_KIN) & (counts >= _FEWEST_CELLS_FOR_A_SHAPE)
    return Start(_technical_part(gaps, counts, covariance), is_lone)


def start_among(
    points: np.ndarray, batch: np.ndarray, n_batches: int, are_alike: bool = False
) -> Start:
    """The shifts that bring related batches together; or all, if they are known to be alike."""
    means = np.zeros((n_batches, points.shape[1]))
    np.add.at(means, batch, points)
    means /= np.maximum(np.bincount(batch, minlength=n_batches), 1)[:, None]
    if are_alike:
        return Start(means, np.zeros(n_batches, bool))
    within = np.atleast_2d(np.cov(points - means[batch], rowvar=False, bias=True))
    found = moments(points, batch, n_batches, within)
    shapes = _batch_shapes(found, within)
    weights = _kinship(shapes, shapes)
    np.fill_diagonal(weights, 1)
    weights *= np.maximum(found.counts, _TINY)
    gaps = means - weights @ means / weights.sum(axis=1, keepdims=True)
    kin = (weights.sum(axis=1) - found.counts) / np.maximum(len(batch) - found.counts, 1)
    return _start(gaps, kin, found.counts, within)


def start_onto(found: Moments, covariance: np.ndarray) -> Start:
    """The shifts that bring new batches to a reference of this covariance and of mean zero."""
    axes = _main_axes(covariance)
    reference = _shapes((axes.T @ covariance @ axes)[None])
    kin = _kinship(_batch_shapes(found, covariance), reference)
    return _start(found.means * kin, kin[:, 0], found.counts, covariance)
