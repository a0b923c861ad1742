"""Empty droplets: shallow barcodes are a multinomial mixture of ambient RNA and kinds of cell.

EmptyDrops (Lun et al. 2019) asks whether a barcode differs from ambient RNA in any way. Asking
which known profile it is most like needs far fewer molecules.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter1d
from scipy.special import gammaln

from cellarbor._numerics.diffusion.graph import row_of_entry
from cellarbor._numerics.kmeans import indicator
from cellarbor._numerics.preprocessing.expression_rows import row_totals
from cellarbor._numerics.quality import thresholds
from cellarbor._numerics.quality.components import find_kinds

_MOST_CLUSTERED = 2000
_REASSIGNMENTS = 4
_EM_ROUNDS = 100
_BINS_IN_A_DOUBLING = 8


def usual_depth(molecules: np.ndarray) -> float:
    """The median molecules of the barcodes that are surely cells, however many are empty."""
    ordered = np.sort(molecules[molecules > 0])
    if len(ordered) == 0:
        return 0.0
    top = ordered[-min(len(ordered) // 20 + 1, 20)]
    for _ in range(2):
        cells = ordered[np.searchsorted(ordered, top / thresholds.ORDER_OF_MAGNITUDE) :]
        top = np.quantile(cells, 0.99)
    return float(np.median(cells))


def depth_floor(usual: float) -> float:
    return min(thresholds.FLOOR * usual, thresholds.HIGHEST_FLOOR)


def surely_ambient(molecules: np.ndarray, usual: float) -> np.ndarray:
    return (molecules > 0) & (molecules < min(thresholds.AMBIENT * usual, thresholds.HIGHEST_FLOOR))


def shallow_limit(molecules: np.ndarray, usual: float) -> float:
    """Below it, barcodes are judged by their genes. It rises where ambient RNA is plentiful."""
    limit = thresholds.SHALLOW * usual
    molecules = molecules[molecules > 0]
    if 2 * np.count_nonzero(molecules < limit) <= len(molecules):
        return limit
    edges = np.geomspace(limit / 2, usual, int(_BINS_IN_A_DOUBLING * np.log2(2 * usual / limit)))
    density = gaussian_filter1d(np.histogram(molecules, edges)[0].astype(float), 1, mode="nearest")
    valley = edges[np.argmax(density <= density.min() + np.sqrt(density.min() + 1))]
    return float(np.clip(2 * valley, limit, usual))


def sums_of_kinds(counts: sp.csr_matrix, kind: np.ndarray) -> np.ndarray:
    """Kinds × genes."""
    return (indicator(kind, kind.max() + 1).T.tocsr() @ counts).toarray().astype(float)


def _log_ratios(sums: np.ndarray, ambient: np.ndarray) -> np.ndarray:
    """Kinds × genes: the log of a gene's share in the kind over its ambient share."""
    prior = thresholds.PRIOR_MOLECULES
    ratios = (sums + prior) / (sums.sum(axis=1, keepdims=True) * ambient + prior)
    return np.log(ratios / (ratios @ ambient)[:, None]).astype(np.float32)


def _gains_left_out(counts: sp.csr_matrix, kind: np.ndarray, ambient: np.ndarray) -> np.ndarray:
    """Barcodes × kinds of log likelihood ratios, with each barcode left out of its own kind."""
    sums, prior, row = sums_of_kinds(counts, kind), thresholds.PRIOR_MOLECULES, row_of_entry(counts)
    gains, own = counts @ _log_ratios(sums, ambient).T, sums[kind[row], counts.indices] + prior
    expected = sums.sum(axis=1)[kind[row]] * ambient[counts.indices] + prior
    its_part = row_totals(counts)[row] * ambient[counts.indices]
    change = np.log(np.maximum(own - counts.data, prior) / own) - np.log1p(-its_part / expected)
    gains[np.arange(len(kind)), kind] += np.bincount(row, counts.data * change, len(kind))
    return gains


def _least_ambient(counts: sp.csr_matrix, ambient: np.ndarray) -> np.ndarray:
    """The barcodes that ambient RNA explains worst, among those of like depth."""
    if counts.shape[0] <= _MOST_CLUSTERED:
        return np.arange(counts.shape[0])
    molecules = np.maximum(row_totals(counts), 1)
    terms = gammaln(counts.data + 1) - counts.data * np.log(ambient).astype("f")[counts.indices]
    surprise = np.bincount(row_of_entry(counts), terms, len(molecules)) / molecules
    trend = np.vander(np.log(molecules), 3)
    excess = (surprise - trend @ np.linalg.lstsq(trend, surprise)[0]) * np.sqrt(molecules)
    return np.sort(np.argsort(-excess, kind="stable")[:_MOST_CLUSTERED])


def is_mixture(totals: np.ndarray, of_kinds: np.ndarray) -> bool:
    """Whether these summed counts have, at about the pooled rate, whatever genes a kind lacks.

    Ambient RNA has, even if it is richer in the cells that burst easily. A cell type has not.
    """
    pooled = of_kinds.sum(axis=0) / of_kinds.sum()
    expected, of_each = totals.sum() * pooled, of_kinds.sum(axis=1, keepdims=True) * pooled
    lacks = (of_kinds + 1 < thresholds.LACKED * of_each) & (expected >= 1)
    wanted, found = lacks @ expected, lacks @ np.minimum(totals, 1.5 * expected + 1)
    tells = wanted >= thresholds.FEWEST_TELLING_MOLECULES
    return bool(tells.sum() > 1 and (found >= thresholds.PRESENT * wanted)[tells].all())


def _shallow_kinds(
    counts: sp.csr_matrix, ambient: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    n_kinds = counts.shape[0] // thresholds.FEWEST_CELLS_FOR_A_LIMIT
    kind = find_kinds(counts, min(n_kinds, thresholds.MOST_SHALLOW_KINDS), rng)
    for _ in range(_REASSIGNMENTS):
        best = _gains_left_out(counts, kind, ambient).argmax(axis=1)
        kind = np.unique(best, return_inverse=True)[1]
    return kind


def _gains(
    counts: sp.csr_matrix, of_kinds: np.ndarray, ambient: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Log likelihood ratios over ambient RNA, as barcodes × kinds.

    After the deep kinds come those that only shallow barcodes show, such as platelets.
    """
    ratios, rows = _log_ratios(of_kinds, ambient), _least_ambient(counts, ambient)
    rows = rows[np.diff(counts.indptr)[rows] > 0]
    if len(rows) < thresholds.FEWEST_CELLS_FOR_A_LIMIT:
        return counts @ ratios.T
    kind = _shallow_kinds(some := counts[rows], ambient, rng)
    sums, left_out = sums_of_kinds(some, kind), _gains_left_out(some, kind, ambient)
    own = counts @ _log_ratios(sums, ambient).T
    own[rows] = left_out
    gain = np.bincount(kind, left_out[np.arange(len(kind)), kind])
    usual = np.median((of_kinds * ratios).sum(axis=1) / np.maximum(of_kinds.sum(axis=1), 1))
    distinctness = gain / sums.sum(axis=1) / max(usual, 1e-9)
    is_ambient = np.array([is_mixture(totals, of_kinds) for totals in sums])
    is_ambient &= distinctness < thresholds.MOST_DISTINCT_MIXTURE
    is_own = ~is_ambient & (gain >= thresholds.LEAST_GAIN * np.bincount(kind))
    is_own &= distinctness >= thresholds.LEAST_DISTINCTNESS
    gains = np.hstack([counts @ ratios.T, own[:, is_own]])
    return gains - own[:, is_ambient].max(axis=1, initial=0, keepdims=True)


def _posteriors(gains: np.ndarray) -> np.ndarray:
    """Of a mixture whose weights are fitted by EM. The first column is ambient RNA's."""
    gains = np.column_stack([np.zeros(len(gains), np.float32), gains])
    likelihoods = np.exp(np.maximum(gains - gains.max(axis=1, keepdims=True), -30))
    weights = np.full(gains.shape[1], 1 / (gains.shape[1] - 1), np.float32)
    weights[0] = 1
    for _ in range(_EM_ROUNDS):
        weights = np.maximum(weights * (1 / (likelihoods @ weights) @ likelihoods), 1e-3)
        weights /= weights.sum()
    return likelihoods * weights / (likelihoods @ weights)[:, None]


@dataclass(frozen=True)
class Droplets:
    is_empty: np.ndarray
    kind: np.ndarray
    """The likeliest, even for an empty droplet."""


def call_droplets(
    shallow: sp.csr_matrix, of_kinds: np.ndarray, of_ambient: np.ndarray, rng: np.random.Generator
) -> Droplets:
    """From the summed counts of the deep cells' kinds, and of what is taken for ambient RNA."""
    # Few molecules say little of rare genes, so the cells' own shares fill in.
    ambient = of_ambient + 0.5 + len(of_ambient) * of_kinds.sum(axis=0) / of_kinds.sum()
    gains = _gains(shallow, of_kinds, ambient / ambient.sum(), rng)
    # How many barcodes are empty depends on the depth, so each doubling has its own weights.
    doubling = np.log2(np.maximum(row_totals(shallow), 1)).astype(int)
    is_empty, kind = np.empty(len(gains), bool), np.empty(len(gains), int)
    for rows in (doubling == value for value in np.unique(doubling)):
        chances = _posteriors(gains[rows])
        is_empty[rows] = chances[:, 0] >= thresholds.CHANCE_OF_AMBIENT
        kind[rows] = chances[:, 1:].argmax(axis=1)
    return Droplets(is_empty, kind)
