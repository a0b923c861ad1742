"""What a Wald test needs in a small study: Student's t, and a spread for each condition."""

import numpy as np
from scipy import stats

from cellarbor._numerics.abundance.thresholds import FULL_DOMINANCE
from cellarbor._numerics.de.thresholds import FREEDOM_OF_A_DISPERSION, PRIOR_FREEDOM
from cellarbor._numerics.linear_models import Design, satterthwaite, weighted_fit


def corrected_test(
    change: np.ndarray,
    error: np.ndarray,
    counts: np.ndarray,
    mu: np.ndarray,
    dispersion: np.ndarray,
    design: Design,
) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's standard error and p, from those of a model with one dispersion for a gene.

    That dispersion is mostly the larger condition's, and the error mostly the smaller one's. As
    far as the sizes differ, the error grows by how much more the smaller condition varies.
    """
    fit = weighted_fit((counts - mu) / mu, mu / (1 + mu * dispersion[:, None]), design)
    typical, own = fit.variance.mean(axis=0), fit.variance
    variance = (PRIOR_FREEDOM * typical + fit.freedom * own) / (PRIOR_FREEDOM + fit.freedom)
    caution = np.minimum(np.median(fit.dominance, axis=0) / FULL_DOMINANCE, 1)
    variance += caution * (np.maximum(own, typical) - variance)
    terms = fit.influence * np.maximum(variance, 1e-12)
    pooled = np.maximum((fit.freedom * variance).sum(axis=1) / design.freedom, 1e-12)
    error = error * np.sqrt(np.maximum(terms.sum(axis=1) / fit.influence.sum(axis=1) / pooled, 1))
    # The part of the variance that comes from counting is known, and needs no freedom.
    estimated = (1 - 1 / (1 + mu * dispersion[:, None])).mean(axis=1).clip(0.01)
    prior = FREEDOM_OF_A_DISPERSION / estimated**2
    by_side = fit.freedom + prior[:, None] ** (1 - caution) * PRIOR_FREEDOM**caution
    freedom = np.minimum(satterthwaite(terms, by_side), design.freedom + prior)
    z = np.divide(np.abs(change), error, out=np.zeros(len(error)), where=error > 0)
    return error, 2 * stats.t.sf(z, freedom)
