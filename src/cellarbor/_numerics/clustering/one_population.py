"""Whether groups predict held-out cells better than one population does.

The parts of one elongated population differ too, and two of them alone cannot tell. So the null
is fitted to all the groups' cells together: one ellipsoid, with Gaussian or heavier tails.
"""

import numpy as np
import scipy.linalg
from scipy.special import gammaln, ndtr

from cellarbor._numerics.clustering.thresholds import LIKELIHOOD_MARGIN
from cellarbor._numerics.kmeans import indicator

_TAILS = np.array([3, 6, 15, 1e6])
"""Degrees of freedom of Student's t; the last is a Gaussian."""
_N_FOLDS = 5
_ROUNDS = 6


def _distances(cells: np.ndarray, means: np.ndarray, covariance: np.ndarray) -> tuple:
    """Means × cells of squared Mahalanobis distances, and half the log of the determinant."""
    ridge = 1e-6 * np.trace(covariance) / len(covariance) + 1e-30
    root = np.linalg.cholesky(covariance + ridge * np.eye(len(covariance)))
    inverse = np.linalg.inv(root)
    cells, means = inverse @ cells.T, means @ inverse.T
    squared = (cells**2).sum(axis=0) - 2 * means @ cells + (means**2).sum(axis=1)[:, None]
    return np.maximum(squared, 0), np.log(np.diag(root)).sum()


def _normalised(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis but one: the shares, and the log of the total."""
    top = logs.max(axis=-2, keepdims=True)
    shares = np.exp(np.maximum(logs - top, -50))
    total = shares.sum(axis=-2, keepdims=True)
    return shares / total, (top + np.log(total)).squeeze(-2)


def _log_likelihoods(cells: np.ndarray, model: tuple[np.ndarray, ...]) -> np.ndarray:
    """Tails × cells, for Student's t with the model's covariance, up to a constant."""
    (shares, means, covariance), width = model, cells.shape[1]
    (squared, half_log), tail = _distances(cells, means, covariance), _TAILS[:, None, None]
    level = gammaln((tail + width) / 2) - gammaln(tail / 2) - width / 2 * np.log(tail - 2)
    logs = shares[:, None] + level - (tail + width) / 2 * np.log1p(squared / (tail - 2))
    return _normalised(logs)[1] - half_log


def _mixture(cells: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The logarithms of the shares, the means and the shared covariance."""
    sizes = weights.sum(axis=0) + 1e-9
    means = weights.T @ cells / sizes[:, None]
    covariance = (cells.T @ cells - (means.T * sizes) @ means) / len(cells)
    return np.log(sizes / sizes.sum()), means, covariance


def _discriminating_axes(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Along all other axes the groups' means agree, and both models would say the same."""
    _, means, covariance = _mixture(cells, weights)
    level = np.trace(covariance) / len(covariance) + 1e-30
    ridge = 2 * len(covariance) / len(cells) * level
    axes = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), (means[1:] - means[0]).T)
    return scipy.linalg.orth(axes)


def _likelihoods(train: np.ndarray, groups: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Tails × 2 × test cells: the log-likelihood under one population, and under the groups."""
    groups = np.unique(groups, return_inverse=True)[1]
    weights = indicator(groups, groups.max() + 1).toarray().astype(float)
    axes = _discriminating_axes(train, weights) if groups.max() else np.zeros((0, 0))
    if axes.size == 0:
        return np.zeros((len(_TAILS), 2, len(test)))
    train, test = train @ axes, test @ axes
    # Hard borders make groups look tighter than they are; soft ones undo that.
    for _ in range(_ROUNDS):
        shares, means, covariance = _mixture(train, weights)
        weights = _normalised(shares[:, None] - _distances(train, means, covariance)[0] / 2)[0].T
    models = _mixture(train, np.ones((len(train), 1))), _mixture(train, weights)
    return np.stack([_log_likelihoods(test, model) for model in models], axis=1)


def support_for_groups(cells: np.ndarray, groups: np.ndarray) -> float:
    """How sure the gain in held-out log-likelihood is. Rows come in random order."""
    cells, fold = cells - cells.mean(axis=0), np.arange(len(cells)) % _N_FOLDS
    found = np.concatenate(
        [
            _likelihoods(cells[fold != f], groups[fold != f], cells[fold == f])
            for f in range(_N_FOLDS)
        ],
        axis=2,
    )
    one, several = (found[found[:, model].sum(axis=1).argmax(), model] for model in (0, 1))
    gain = several - one
    return float(
        ndtr(gain.mean() * np.sqrt(len(gain)) / max(gain.std(), 1e-12) - LIKELIHOOD_MARGIN)
    )
