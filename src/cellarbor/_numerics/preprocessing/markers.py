"""Marker scores: the fold change and the shares of a gene, in one group against another."""

import numpy as np

from cellarbor._numerics.preprocessing.thresholds import LEAST_EXPRESSION


def marker_scores(mean: np.ndarray, other: np.ndarray, is_scaled: bool) -> np.ndarray:
    """The difference in mean log expression, times the square of its share of their sum.

    By the difference alone, or by a t-test, genes that every cell expresses come first.
    """
    difference = mean - other
    return difference if is_scaled else difference**3 / np.maximum(mean + other, 1e-12) ** 2


def log2_fold_change(mean: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.log2((np.expm1(mean) + LEAST_EXPRESSION) / (np.expm1(other) + LEAST_EXPRESSION))
