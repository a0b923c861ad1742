"""Negative binomial regression and Cox-Reid dispersions, for many genes at once.

These are the estimates of DESeq2 (Love et al. 2014). Counts and means are genes × samples.
"""

import numpy as np
from scipy.optimize.elementwise import find_minimum
from scipy.special import gammaln

_RIDGE = 1e-6
_LARGEST_COEFFICIENT = 30
_MOST_ROUNDS = 60
# Below this the likelihood is flat to rounding, and the gene is taken as Poisson.
_LEAST_DISPERSION_SEARCHED = 1e-5
_GRID_POINTS = 8


def information(design: np.ndarray, mu: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """Genes × terms × terms."""
    return (design.T * (mu / (1 + mu * dispersion[:, None]))[:, None]) @ design


def _loss_of_means(counts: np.ndarray, mu: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """The terms of the negative log likelihood that hold the means."""
    scaled = mu * dispersion[:, None]
    return ((counts + 1 / dispersion[:, None]) * np.log1p(scaled) - counts * np.log(scaled)).sum(1)


def fit_coefficients(
    counts: np.ndarray, sizes: np.ndarray, design: np.ndarray, dispersion: np.ndarray, min_mu: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By iteratively reweighted least squares: the coefficients, leverages, and which settled."""
    ridge = _RIDGE * np.eye(design.shape[1])
    beta = np.log(counts / sizes + 0.1) @ np.linalg.pinv(design).T
    active, before = np.arange(len(counts)), np.full(len(counts), np.inf)
    mu = np.maximum(sizes * np.exp(beta @ design.T), min_mu)
    for _ in range(_MOST_ROUNDS):
        y, m, alpha = counts[active], mu[active], dispersion[active]
        working = (np.log(m / sizes) + (y - m) / m) * m / (1 + m * alpha[:, None])
        solved = np.linalg.solve(
            information(design, m, alpha) + ridge, (working @ design)[..., None]
        )
        step = solved[..., 0] - beta[active]
        # With a large dispersion, a full step may overshoot and never come back.
        step /= np.maximum(np.abs(step @ design.T).max(axis=1, keepdims=True) / 2, 1)
        beta[active] = (beta[active] + step).clip(-_LARGEST_COEFFICIENT, _LARGEST_COEFFICIENT)
        mu[active] = np.maximum(sizes * np.exp(beta[active] @ design.T), min_mu)
        loss = _loss_of_means(y, mu[active], alpha)
        is_moving = np.abs(loss - before[active]) > 1e-5
        before[active], active = loss, active[is_moving]
        if not len(active):
            break
    inverse = np.linalg.inv(information(design, mu, dispersion) + ridge)
    leverage = ((design @ inverse) * design).sum(axis=2) * mu / (1 + mu * dispersion[:, None])
    return beta, leverage, ~np.isin(np.arange(len(counts)), active)


def fit_dispersions(
    counts: np.ndarray,
    mu: np.ndarray,
    design: np.ndarray,
    bounds: tuple[float, float],
    prior_mean: np.ndarray,
    prior_variance: float,
) -> np.ndarray:
    """The mode of the adjusted likelihood, times a normal prior on the log dispersion."""

    def loss(log_dispersion: np.ndarray, genes: np.ndarray) -> np.ndarray:
        genes, alpha = genes.astype(int), np.exp(log_dispersion)
        y, m = counts[genes], mu[genes]
        of_size = y.shape[1] * gammaln(1 / alpha) - gammaln(y + 1 / alpha[:, None]).sum(axis=1)
        adjustment = np.linalg.slogdet(information(design, m, alpha))[1] / 2
        prior = (log_dispersion - prior_mean[genes]) ** 2 / (2 * prior_variance)
        return _loss_of_means(y, m, alpha) + of_size + adjustment + prior

    grid = np.linspace(np.log(_LEAST_DISPERSION_SEARCHED), np.log(bounds[1]), _GRID_POINTS)
    grid, genes = np.insert(grid, -1, grid[-1] - 0.05), np.arange(len(counts))
    best = np.argmin([loss(np.full(len(genes), point), genes) for point in grid], axis=0)
    found = np.where(best == 0, *bounds)
    if len(inner := genes[(best > 0) & (best < len(grid) - 1)]):
        bracket = tuple(grid[best[inner] + offset] for offset in (-1, 0, 1))
        mode = find_minimum(loss, bracket, args=(inner,), tolerances={"xatol": 0.01}).x
        found[inner] = np.exp(np.where(np.isnan(mode), bracket[1], mode))
    return found
