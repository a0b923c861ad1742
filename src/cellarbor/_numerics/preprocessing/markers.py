"""How well a gene marks one group of cells against another."""

import numpy as np

# Keeps the fold change finite for a gene that the other side lacks.
_LEAST_EXPRESSION = 0.01


def marker_scores(mean: np.ndarray, other: np.ndarray, is_scaled: bool) -> np.ndarray:
    """The difference in mean log expression, times the square of its share of their sum.

    By the difference alone, or by a t-test, genes that every cell expresses come first.
    """
    difference = mean - other
    return difference if is_scaled else difference**3 / np.maximum(mean + other, 1e-12) ** 2


def log2_fold_change(mean: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.log2((np.expm1(mean) + _LEAST_EXPRESSION) / (np.expm1(other) + _LEAST_EXPRESSION))
