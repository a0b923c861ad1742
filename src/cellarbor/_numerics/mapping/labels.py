"""Label transfer by neighbours' votes and a logistic regression on the embedding.

The regression pools the evidence of all cells, which tells close types apart. The votes follow
types that are curved or scattered. Cells that were held out decide how much each counts.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from cellarbor._numerics.mapping import thresholds

N_FOLDS = 3
_ROUNDS = 100
_LINEAR_SHARES = np.linspace(0.1, 0.9, 9)
_NEVER = -1e4


def _regression(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_labels: int
) -> np.ndarray:
    """(Columns + 1) × labels; the last row holds the intercepts."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    found, present = np.zeros((points.shape[1] + 1, n_labels)), np.unique(labels)
    found[-1] = np.where(np.isin(np.arange(n_labels), present), 0, _NEVER)
    if len(present) < 2:
        return found
    centre, spread = points.mean(axis=0), points.std(axis=0)
    unit = np.maximum(spread, 1e-3 * spread.max() + 1e-12) ** thresholds.WHITENING
    unit *= max(np.sqrt(np.mean((spread / unit) ** 2)), 1e-12)
    # It also warns when most labels are those of a single cell.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        warnings.simplefilter("ignore", ConvergenceWarning)
        # Weights stand for the penalty, whose argument scikit-learn 1.10 has renamed.
        weights = weights / weights.mean() * thresholds.INVERSE_PENALTY
        fitted = LogisticRegression(max_iter=_ROUNDS, tol=3e-4)
        fitted.fit((points - centre) / unit, labels, weights)
    slopes, columns = fitted.coef_.T / unit[:, None], present[-len(fitted.coef_) :]
    found[:, columns] = np.vstack([slopes, fitted.intercept_ - centre @ slopes])
    return found


def _linear(points: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    return softmax(points @ coefficients[:-1] + coefficients[-1], axis=1)


def _mixed(linear: np.ndarray, votes: np.ndarray, linear_share: np.ndarray) -> np.ndarray:
    """Neighbours without a label leave their part to the regression."""
    votes = (1 - linear_share) * votes
    return votes + linear * (1 - votes.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Labeller:
    coefficients: np.ndarray
    """One regression without each fold."""
    linear_share: np.ndarray
    accuracy: np.ndarray
    """On cells that were held out."""

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        labels: np.ndarray,
        votes: sp.csr_matrix,
        folds: np.ndarray,
        weights: np.ndarray,
    ) -> Self:
        """`votes` are those of other cells. `weights` undo the way in which cells were sampled."""
        n_labels, each = votes.shape[1], np.arange(len(labels))
        coefficients, linear = [], np.empty((len(labels), n_labels), np.float32)
        for fold in range(N_FOLDS):
            seen = folds != fold
            coefficients.append(_regression(points[seen], labels[seen], weights[seen], n_labels))
            linear[~seen] = _linear(points[~seen], coefficients[-1])
        voted = votes.astype(np.float32).toarray()

        def fitness(share: np.ndarray) -> float:
            own = _mixed(linear, voted, share)[each, labels]
            return weights @ np.log(own + thresholds.LEAST_PROBABILITY)

        share = max(_LINEAR_SHARES, key=fitness)
        is_right = _mixed(linear, voted, share).argmax(axis=1) == labels
        return cls(np.array(coefficients), share, np.average(is_right, weights=weights))

    def probabilities(
        self, points: np.ndarray, votes: sp.csr_matrix, folds: np.ndarray | None = None
    ) -> np.ndarray:
        """With `folds`, a cell is judged by the regression that has not seen it."""
        if folds is None:
            # A regression that lacked a label has no say in that label's intercept.
            knows = self.coefficients[:, -1:] > _NEVER
            mean = (self.coefficients * knows).sum(axis=0) / np.maximum(knows.sum(axis=0), 1)
            mean[-1, knows.sum(axis=0)[0] == 0] = _NEVER
            linear = _linear(points, mean)
        else:
            linear = np.empty(votes.shape)
            for fold, coefficients in enumerate(self.coefficients):
                linear[folds == fold] = _linear(points[folds == fold], coefficients)
        return _mixed(linear, votes.toarray(), self.linear_share)
