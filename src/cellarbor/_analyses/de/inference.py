"""PyDESeq2's `Inference`, with its fits done for many genes at once.

Its default calls an optimiser for each gene, which takes minutes for a tree of clades. The
arguments are those of `pydeseq2.inference.Inference`, with samples × genes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydeseq2.default_inference import DefaultInference
from scipy import stats

from cellarbor._io.blocks import row_blocks
from cellarbor._numerics.de.negative_binomial import fit_coefficients, fit_dispersions, information

_VALUES_AT_ONCE = 2**20


def _by_genes(fit: Callable[[slice], tuple], n_genes: int, design: np.ndarray) -> list[np.ndarray]:
    found = map(fit, row_blocks(n_genes, max(_VALUES_AT_ONCE // design.size, 1)))
    return [np.concatenate(values) for values in zip(*found, strict=True)]


class ManyGenes(DefaultInference):
    def lin_reg_mu(
        self, counts: np.ndarray, size_factors: np.ndarray, design_matrix: np.ndarray, min_mu: float
    ) -> np.ndarray:
        sizes = size_factors[:, None]
        slopes = np.linalg.pinv(design_matrix) @ (counts / sizes)
        return np.maximum(sizes * (design_matrix @ slopes), min_mu)

    def irls(  # type: ignore[override]
        self,
        counts: np.ndarray,
        size_factors: np.ndarray,
        design_matrix: np.ndarray,
        disp: np.ndarray,
        min_mu: float,
        **_: Any,
    ) -> tuple[np.ndarray, ...]:
        def fit(genes: slice) -> tuple:
            own = counts.T[genes].astype(float, order="C")
            return fit_coefficients(own, size_factors, design_matrix, disp[genes], min_mu)

        beta, leverage, settled = _by_genes(fit, len(disp), design_matrix)
        return beta, size_factors[:, None] * np.exp(design_matrix @ beta.T), leverage.T, settled

    def alpha_mle(  # type: ignore[override]
        self,
        counts: np.ndarray,
        design_matrix: np.ndarray,
        mu: np.ndarray,
        alpha_hat: np.ndarray,
        min_disp: float,
        max_disp: float,
        prior_disp_var: float = np.inf,
        **_: Any,
    ) -> tuple[np.ndarray, np.ndarray]:
        # If no gene varies more than counting makes it, PyDESeq2's trend and prior are NaN.
        centre = np.log(np.fmax(alpha_hat, min_disp))
        width = 0.25 if np.isnan(prior_disp_var) else prior_disp_var

        def fit(genes: slice) -> tuple:
            own, means = (values.T[genes].astype(float, order="C") for values in (counts, mu))
            bounds = min_disp, max_disp
            return (fit_dispersions(own, means, design_matrix, bounds, centre[genes], width),)

        [found] = _by_genes(fit, len(centre), design_matrix)
        return found, np.ones(len(found), bool)

    def wald_test(  # type: ignore[override]
        self,
        design_matrix: np.ndarray,
        disp: np.ndarray,
        lfc: np.ndarray,
        mu: np.ndarray,
        ridge_factor: np.ndarray,
        contrast: np.ndarray,
        **_: Any,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Two-sided, of no change."""

        def fit(genes: slice) -> tuple:
            known = information(design_matrix, mu.T[genes], disp[genes])
            solved = np.linalg.solve(known + ridge_factor, contrast)
            return (np.sqrt(np.einsum("gi,gij,gj->g", solved, known, solved)),)

        [error] = _by_genes(fit, len(disp), design_matrix)
        z = lfc @ contrast / error
        return 2 * stats.norm.sf(np.abs(z)), z, error
