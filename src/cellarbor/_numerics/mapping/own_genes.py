"""Soft assignment of new cells to the clades that were found in their own genes, by the LDA rules.

The shared embedding hardly sees those clades. So the neighbours' vote for the group above them is
dealt out among them by the rules' probabilities.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp, softmax

from cellarbor._numerics.clustering.gene_rules import GeneRule, GeneRules
from cellarbor._numerics.kmeans import indicator
from cellarbor._numerics.mapping import thresholds
from cellarbor._numerics.preprocessing.expression_rows import of_genes

Offsets = dict[int, np.ndarray]
"""For each rule, batches × its axes."""

_EM_ROUNDS = 10
_NEGLIGIBLE = 0.01


def for_columns(rule: GeneRule, of_features: np.ndarray) -> GeneRule:
    """For cells that have the run's features there, or −1. Missing genes make it less sure."""
    at = of_features[rule.genes]
    axes = rule.axes * (at >= 0)[:, None]
    share = np.sqrt(max((axes**2).sum() / (rule.axes**2).sum(), 1e-6), dtype=np.float32)
    return replace(rule, genes=np.maximum(at, 0), axes=axes / share, centres=rule.centres * share)


def _settled(
    rule: GeneRule, coordinates: np.ndarray, offset: np.ndarray
) -> tuple[float, np.ndarray]:
    """The offset that EM reaches from this one, and its mean log likelihood."""
    rule = replace(rule, log_shares=np.zeros_like(rule.log_shares))  # the query's mix is its own
    for _ in range(_EM_ROUNDS):
        expected = softmax(rule.log_odds(coordinates - offset), axis=1) @ rule.centres
        offset = (coordinates - expected).sum(axis=0) / (len(expected) + thresholds.OFFSET_PRIOR)
    left = coordinates - offset
    fits = logsumexp(rule.log_odds(left), axis=1) - (left**2).sum(axis=1) / 2
    return float(fits.mean()), offset


def _batch_offset(rule: GeneRule, coordinates: np.ndarray) -> np.ndarray:
    """A batch of one part fits any other as well, so it stays unless moving clearly helps."""
    centring = coordinates.mean(axis=0) - np.exp(rule.log_shares) @ rule.centres
    stays, moves = (_settled(rule, coordinates, start) for start in (0 * centring, centring))
    return moves[1] if moves[0] > stays[0] + thresholds.CLEARLY_LIKELIER else stays[1]


def fit_offsets(
    rules: GeneRules, logged: sp.csr_matrix, groups: np.ndarray, batch: np.ndarray, n_batches: int
) -> Offsets:
    """From a sample of cells, each with its group of the shared embedding."""
    groups, found = groups.copy(), {}
    for group, rule in sorted(rules.rules.items()):
        found[group] = offsets = np.zeros((n_batches, rule.axes.shape[1]), np.float32)
        if len(rows := np.flatnonzero(groups == group)):
            coordinates, own = rule.coordinates(of_genes(logged[rows], rule.genes)), batch[rows]
            offsets[:] = _batch_offset(rule, coordinates)
            sizes = np.bincount(own)
            for number in np.flatnonzero(sizes >= thresholds.FEWEST_CELLS_FOR_AN_EFFECT):
                offsets[number] = _batch_offset(rule, coordinates[own == number])
            groups[rows] = rule.choose(coordinates - offsets[own])
    return found


def group_probabilities(
    rules: GeneRules, logged: sp.csr_matrix, groups: np.ndarray, batch: np.ndarray, offsets: Offsets
) -> sp.csr_matrix:
    """Cells × groups: of the narrowest groups within each cell's group of the shared embedding."""
    reached = {g: (np.flatnonzero(groups == g), 1.0) for g in np.unique(groups).tolist()}
    for group, rule in sorted(rules.rules.items()):
        if group not in reached:
            continue
        rows, before = reached.pop(group)
        coordinates = rule.coordinates(of_genes(logged[rows], rule.genes))
        if group in offsets:
            coordinates -= offsets[group][batch[rows]]
        names, of_part = np.unique(rule.groups, return_inverse=True)
        shares = softmax(rule.log_odds(coordinates), axis=1) @ indicator(of_part, len(names))
        for name, share in zip(names.tolist(), shares.T * before, strict=True):
            if (is_kept := share > _NEGLIGIBLE).any():
                reached[name] = rows[is_kept], share[is_kept]
    entries = [(r, np.full(len(r), g), p * np.ones(len(r))) for g, (r, p) in reached.items()]
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    return sp.csr_matrix((values, (rows, columns)), (len(groups), len(rules.parent)))


def likeliest(probabilities: sp.csr_matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells × `count`: groups, and their probabilities, which are 0 where a cell has no more."""
    entries = probabilities.tocoo()
    order = np.lexsort((-entries.data, entries.row))
    rank = np.arange(len(order)) - probabilities.indptr[entries.row[order]]
    order, rank = order[rank < count], rank[rank < count]
    groups, shares = np.zeros((2, probabilities.shape[0], count))
    at = entries.row[order], rank
    groups[at], shares[at] = entries.col[order], entries.data[order]
    return groups.astype(int), shares


def dealt_out(
    weights: np.ndarray,
    voters: np.ndarray,
    is_within: np.ndarray,
    groups: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    """New weights of the voters, and then of one deputy for each of the likeliest `groups`.

    `voters` are their narrowest groups. The weight of those `is_within` the divided group goes to
    each group by its share: to its voters or, if it has none, to its deputy.
    """
    belongs = (voters[:, :, None] == groups[:, None, :]) * weights[:, :, None]
    had, due = belongs.sum(axis=1), shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-30)
    due *= (weights * is_within).sum(axis=1, keepdims=True)
    own = np.einsum("ijk,ik->ij", belongs, due / np.maximum(had, 1e-300))
    return np.hstack([np.where(is_within, own, weights), due * (had == 0)])
