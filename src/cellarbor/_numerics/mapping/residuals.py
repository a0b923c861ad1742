"""Residual PCA: what a query expresses beyond the reference's axes and its batch effect.

A type that the reference lacks differs in genes that did not vary there, and so its principal
components hardly see it. The residuals do. But they also hold the query's batch effect, which
adds to some genes and scales others. Both are fitted on known cells, and taken out.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.kmeans import indicator
from cellarbor._numerics.mapping import thresholds

_SPARE_AXES = 6
_POWER_ROUNDS = 2


@dataclass(frozen=True)
class Residuals:
    """Coordinates on the axes along which the query leaves the reference the most."""

    axes: np.ndarray
    """Genes × extra axes."""
    explained: np.ndarray
    """Components × extra axes: what a cell's place in the embedding accounts for."""
    offsets: np.ndarray
    """Batches × extra axes."""

    def of(self, along_axes: np.ndarray, embedding: np.ndarray, batch: np.ndarray) -> np.ndarray:
        """From `values @ axes` and the corrected embedding."""
        return (along_axes - embedding @ self.explained - self.offsets[batch]).astype(np.float32)

    @classmethod
    def none(cls, n_components: int, n_batches: int) -> Self:
        return cls(np.empty((0, 0)), np.empty((n_components, 0)), np.empty((n_batches, 0)))


def gene_gains(values: sp.csr_matrix, expected: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """For each gene, the slope of its values on those that the reference has at `expected`."""
    centred = expected - expected.mean(axis=0)
    xx = np.einsum("gi,ij,gj->g", axes, centred.T @ centred, axes, optimize=True)
    xy = np.einsum("gi,gi->g", axes, values.T @ centred)
    sums, squares = (np.asarray(v.sum(axis=0, dtype=float))[0] for v in (values, values.power(2)))
    noise = np.maximum(squares - sums**2 / len(expected) - 2 * xy + xx, 0) / len(expected)
    return np.clip(
        1 + (xy - xx) / (xx + thresholds.GAIN_RIDGE * noise + 1e-12),
        thresholds.LEAST_GAIN,
        thresholds.MOST_GAIN,
    )


def fit_residuals(
    values: sp.csr_matrix,
    embedding: np.ndarray,
    batch: np.ndarray,
    n_batches: int,
    is_known: np.ndarray,
    *,
    means: np.ndarray,
    axes: np.ndarray,
    gains: np.ndarray,
    rng: np.random.Generator,
) -> Residuals:
    """`means` and `axes` are the reference's. No cells × genes array is made."""
    n_extra = min(
        thresholds.EXTRA_AXES,
        len(axes) - axes.shape[1],
        len(embedding) // thresholds.CELLS_FOR_AN_AXIS,
    )
    if n_extra < 1:
        return Residuals.none(axes.shape[1], n_batches)
    loadings, spanned = axes * gains[:, None], np.linalg.qr(axes)[0]
    members = indicator(batch, n_batches).astype(float)

    # A batch with few known cells takes the offset of all known cells, if those are enough.
    counts = np.bincount(batch[is_known], minlength=n_batches)
    has_own = counts >= thresholds.FEWEST_CELLS_FOR_AN_EFFECT
    pooled = (
        is_known
        / max(is_known.sum(), 1)
        * (is_known.sum() >= thresholds.FEWEST_CELLS_FOR_AN_EFFECT)
    )
    averaging = members.multiply(
        (is_known * has_own[batch] / np.maximum(counts, 1)[batch])[:, None]
    )
    averaging = sp.csr_matrix(averaging)

    def outside(directions: np.ndarray) -> np.ndarray:
        return directions - spanned @ (spanned.T @ directions)

    def along(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals times directions, and each batch's offset along them."""
        raw = values @ directions - means @ directions - embedding @ (loadings.T @ directions)
        offsets = averaging.T @ raw + np.outer(~has_own, pooled @ raw)
        return raw - offsets[batch], offsets

    def back(scores: np.ndarray) -> np.ndarray:
        """The transposed residuals times scores."""
        totals = members.T @ scores
        scores = scores - averaging @ totals - np.outer(pooled, totals[~has_own].sum(axis=0))
        found = values.T @ scores - np.outer(means, scores.sum(axis=0))
        return outside(found - loadings @ (embedding.T @ scores))

    width = min(n_extra + _SPARE_AXES, len(axes) - axes.shape[1])
    directions = outside(rng.standard_normal((len(axes), width)))
    for _ in range(_POWER_ROUNDS + 1):
        directions = outside(np.linalg.qr(back(along(directions)[0]))[0])
    _, spreads, turn = np.linalg.svd(along(directions)[0], full_matrices=False)
    # The spare axes show how far noise alone reaches.
    signal = np.sqrt(1 - np.minimum(spreads[-1] / np.maximum(spreads[:n_extra], 1e-30), 1) ** 2)
    trust = np.maximum(signal, min(np.sqrt(len(embedding) / thresholds.CELLS_FOR_FULL_TRUST), 1))
    directions = directions @ turn[:n_extra].T
    if len(axes) > thresholds.MOST_GENES_OF_A_PANEL:
        leverage = np.maximum((directions**2).sum(axis=1, keepdims=True), thresholds.MOST_LEVERAGE)
        directions = outside(directions * thresholds.MOST_LEVERAGE / leverage)
    directions = directions * trust
    return Residuals(directions, loadings.T @ directions, along(directions)[1] + means @ directions)
