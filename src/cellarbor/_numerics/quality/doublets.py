"""Doublet scores: a classifier tells a sample's cells from simulated sums of two of them.

The scheme is that of scDblFinder (Germain et al. 2021). The classifier is a ridge logistic
regression on random features, whose odds are smooth enough to be read as probabilities.
"""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit

from cellarbor._numerics.knn.brute_force import nearest_roughly
from cellarbor._numerics.preprocessing.expression_rows import of_genes, row_totals
from cellarbor._numerics.quality import thresholds
from cellarbor._numerics.quality.components import SamplePCA, some_of

_MOST_CELLS_LEARNT_FROM = 4000
_ROUNDS = 2


def _standardised(values: np.ndarray) -> np.ndarray:
    return ((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6)).astype(np.float32)


def _sums(
    chosen: sp.csr_matrix, molecules: np.ndarray, n_sums: int, rng: np.random.Generator
) -> tuple[sp.csr_matrix, np.ndarray]:
    """Simulated doublets: their counts of the chosen genes, and their molecules of all genes."""
    first, second = rng.integers(len(molecules), size=(2, n_sums))
    sums, n_thinned = chosen[first] + chosen[second], int(thresholds.THINNED_SHARE * n_sums)
    others = molecules[first] + molecules[second] - row_totals(sums)
    kept = rng.uniform(*thresholds.THINNED_TO, n_thinned)
    thinned = sums.data[: sums.indptr[n_thinned]]
    whole = np.ceil(thinned)  # corrected counts have fractions
    chance = np.repeat(kept, np.diff(sums.indptr[: n_thinned + 1]))
    thinned *= rng.binomial(whole.astype(np.int64), chance) / whole
    others[:n_thinned] *= kept
    sums.eliminate_zeros()
    return sums, np.maximum(row_totals(sums) + others, 1)


def _share_of_sums(points: np.ndarray, known: np.ndarray, is_sum: np.ndarray) -> np.ndarray:
    """Among each point's nearest known points but the first, which may be itself."""
    near = is_sum[known][nearest_roughly(points, points[known], max(thresholds.NEIGHBORS) + 1)[0]]
    return np.column_stack([near[:, 1 : k + 1].mean(axis=1) for k in thresholds.NEIGHBORS])


def _random_features(
    points: np.ndarray, depth: np.ndarray, n_genes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The plain features, and rectified random projections that let a linear model bend."""
    trend = np.vander(depth, 3)
    richness = _standardised(n_genes - trend @ np.linalg.lstsq(trend, n_genes)[0])
    plain = np.column_stack([points / (points[:, :10].std() + 1e-6), depth, richness / 2])
    directions = rng.standard_normal((plain.shape[1], thresholds.RANDOM_FEATURES), np.float32)
    bends = 0.7 * rng.standard_normal(thresholds.RANDOM_FEATURES, np.float32)
    return np.hstack([np.maximum(_standardised(plain @ directions) - bends, 0), plain])


def _log_odds(
    features: np.ndarray, known: np.ndarray, is_sum: np.ndarray, first_guess: np.ndarray
) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression  # late: reading a result needs none

    model = LogisticRegression(solver="newton-cholesky", tol=1e-3, warm_start=True)
    odds, cells, sums = first_guess, known[~is_sum[known]], known[is_sum[known]]
    n_trusted = round((1 - thresholds.UNTRUSTED_SHARE) * len(cells))
    for _ in range(_ROUNDS):
        rows = np.concatenate([cells[np.argsort(odds[cells], kind="stable")[:n_trusted]], sums])
        # Weights stand for the penalty, whose argument scikit-learn 1.10 has renamed.
        weights = np.full(len(rows), 1 / thresholds.RIDGE)
        odds = model.fit(features[rows], is_sum[rows], weights).decision_function(features)
    return odds


def _rate(of_cells: np.ndarray, of_sums: np.ndarray) -> float:
    """Hardly a single cell outscores the best third of the sums, and a third of doublets do."""
    n_doublets = 3 * np.count_nonzero(of_cells > np.quantile(of_sums, 2 / 3))
    weight, usual = thresholds.WEIGHT_OF_USUAL_RATE, thresholds.USUAL_RATE
    found = (n_doublets + weight * usual) / (len(of_cells) + weight)
    return float(np.clip(found, *thresholds.DOUBLET_RATES))


def doublet_scores(counts: sp.csr_matrix, rng: np.random.Generator) -> np.ndarray:
    """For the cells of one sample, the chance that each is a doublet."""
    pca, molecules = SamplePCA.fit(counts, rng), row_totals(counts)
    chosen, n_cells = of_genes(counts, pca.genes), len(molecules)
    cells = some_of(n_cells, _MOST_CELLS_LEARNT_FROM, rng)
    both = (chosen, molecules), _sums(chosen, molecules, len(cells), rng)
    points = np.vstack([pca.embed(*part) for part in both])
    depth = _standardised(np.log(np.concatenate([part[1] for part in both])))
    n_genes = np.log1p(np.concatenate([np.diff(part[0].indptr) for part in both]))
    is_sum = np.arange(len(points)) >= n_cells
    known = np.concatenate([cells, np.flatnonzero(is_sum)])

    with_depth = np.column_stack([points, thresholds.DEPTH_WEIGHT * points[:, :5].std() * depth])
    shares = _share_of_sums(with_depth, known, is_sum)
    # Weighted up, so that the ridge holds them back less than the many random features.
    votes = 3 * _standardised(logit((shares + 0.05) / 1.1))
    features = np.hstack([_random_features(points, depth, n_genes, rng), votes])
    odds = _log_odds(features, known, is_sum, shares[:, 1:].sum(axis=1)).astype(float)
    return expit(odds[:n_cells] + logit(_rate(odds[:n_cells], odds[n_cells:])))
