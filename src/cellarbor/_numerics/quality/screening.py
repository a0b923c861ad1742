"""Quality control of one sample: empty droplets, then dying and shallow cells, then doublets."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.preprocessing.expression_rows import of_genes, row_totals
from cellarbor._numerics.quality import droplets, limits, thresholds
from cellarbor._numerics.quality.components import find_kinds, gene_totals
from cellarbor._numerics.quality.doublets import doublet_scores

REASONS = ("pass", "empty droplet", "few molecules", "few genes", "dying", "doublet")
PASS, EMPTY, FEW_MOLECULES, FEW_GENES, DYING, DOUBLET = range(len(REASONS))
_GENES_OF_A_KIND, _CELLS_FOR_MARKERS = 3, 100


@dataclass(frozen=True)
class Overrides:
    """The user's limits for one sample. Each replaces the rule that would have adapted."""

    min_molecules: float | None = None
    min_genes: float | None = None
    max_mito: float | None = None
    max_doublet_score: float = thresholds.DOUBLET_SCORE


@dataclass(frozen=True)
class _Barcodes:
    counts: sp.csr_matrix
    """Without the mitochondrial genes, so that a dying cell stays among its own kind."""
    molecules: np.ndarray
    others: np.ndarray
    """The molecules that are not mitochondrial."""
    share: np.ndarray
    usual: float


def _kinds_and_droplets(
    found: _Barcodes, floor: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each barcode's kind, or −1 below the floor; which are empty; and the shallow limit."""
    kind, is_empty = np.full(len(found.others), -1), np.ones(len(found.others), bool)
    is_counted = (found.molecules >= floor) & (found.molecules > 0)
    limit = droplets.shallow_limit(found.others, found.usual) if found.usual else np.inf
    is_deep = is_counted & (found.others >= limit)
    if not is_deep.any():
        return is_counted.astype(int) - 1, ~is_counted, floor
    deep, is_shallow = found.counts[is_deep], is_counted & ~is_deep
    n_kinds = min(deep.shape[0] // thresholds.CELLS_IN_A_KIND, thresholds.MOST_KINDS)
    kind[is_deep], is_empty[is_deep] = find_kinds(deep, n_kinds, rng), False
    if is_shallow.any():
        sums = droplets.sums_of_kinds(deep, kind[is_deep])
        pool = droplets.surely_ambient(found.others, found.usual)
        # A few shallow barcodes may be a type of their own. Only a raw matrix has so many.
        ambient = gene_totals(found.counts[pool]) if pool.sum() > is_deep.sum() else sums.sum(0)
        called = droplets.call_droplets(found.counts[is_shallow], sums, ambient, rng)
        kind[is_shallow], is_empty[is_shallow] = called.kind, called.is_empty
    return kind, is_empty, limit


def _dying(
    found: _Barcodes, kind: np.ndarray, is_empty: np.ndarray, asked: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Which barcodes are dying cells, and each kind's limit."""
    share, others, n_kinds = found.share, found.others, kind.max() + 1
    if asked is not None:
        of_kinds, is_above = np.full(n_kinds, asked), share > asked
    else:
        of_sample = limits.mito_limit(share[~is_empty], others[~is_empty])
        members = (~is_empty & (kind == number) for number in range(n_kinds))
        of_kinds = np.array(
            [
                limits.mito_limit_of_kind(share[m], others[m], found.usual, of_sample)
                for m in members
            ]
        )
        is_above = limits.is_above(share, found.molecules, of_kinds[kind])
    # What has hardly any but mitochondrial molecules was a cell, though the rest looks ambient.
    was_a_cell = ~is_empty | (share > thresholds.DYING_MITO_SHARE)
    return is_above & was_a_cell & (kind >= 0), of_kinds


def _marker_genes(counts: sp.csr_matrix, kind: np.ndarray) -> np.ndarray:
    """Kinds × 3 genes that a reader can know each kind by."""
    some = [np.flatnonzero(kind == number)[:_CELLS_FOR_MARKERS] for number in range(kind.max() + 1)]
    sums = np.array([gene_totals(counts[rows]) for rows in some])
    expected = sums.sum(axis=1, keepdims=True) * sums.sum(axis=0) / max(sums.sum(), 1)
    scores = np.sqrt(sums) * np.log((sums + 1) / (expected + 1))
    return np.argsort(-scores, axis=1, kind="stable")[:, :_GENES_OF_A_KIND]


def _medians(values: np.ndarray, kind: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    return np.array([np.median(values[kind == number]) for number in kinds])


def screen_sample(
    counts: sp.csr_matrix, mitochondrial: np.ndarray, asked: Overrides, seed: int
) -> dict[str, np.ndarray]:
    """Each barcode's `reason`, `score` and `kind`; and the figures and limits of each kind."""
    rng, genes = np.random.default_rng(seed), np.setdiff1d(range(counts.shape[1]), mitochondrial)
    molecules, n_genes = row_totals(counts), np.diff(counts.indptr)
    counts = of_genes(counts, genes) if len(mitochondrial) else counts
    others = row_totals(counts)
    share = (molecules - others) / np.maximum(molecules, 1e-9)
    found = _Barcodes(counts, molecules, others, share, droplets.usual_depth(others))

    fixed = asked.min_molecules
    floor = droplets.depth_floor(found.usual) if fixed is None else fixed
    kind, is_empty, tested_below = _kinds_and_droplets(found, floor, rng)
    if fixed is not None:
        is_empty, tested_below = kind < 0, fixed
    reason = np.where(is_empty, EMPTY if fixed is None else FEW_MOLECULES, PASS).astype(np.int8)
    score = np.zeros(len(reason), np.float32)
    if is_empty.all():
        return {"reason": reason, "score": score, "kind": np.full(len(reason), -1, np.int16)}

    is_dying, max_mito = _dying(found, kind, is_empty, asked.max_mito)
    reason[is_dying] = DYING
    min_molecules = np.full(len(max_mito), float(floor))
    for number in range(len(max_mito) if fixed is None else 0):
        own = molecules[(kind == number) & (reason == PASS)]
        min_molecules[number] = max(limits.molecule_limit(own), floor)
    reason[(reason == PASS) & (molecules < min_molecules[kind])] = FEW_MOLECULES
    reason[(reason == PASS) & (n_genes < (asked.min_genes or 0))] = FEW_GENES

    is_scored, max_score = (reason == PASS) & (others > 0), np.nan
    if is_scored.sum() >= thresholds.FEWEST_CELLS_FOR_DOUBLETS:
        score[is_scored] = doublet_scores(counts[is_scored], rng)
        max_score = asked.max_doublet_score
        reason[score > max_score] = DOUBLET

    kind[is_empty & ~is_dying] = -1
    kinds = np.unique(kind[kind >= 0])
    kind[kind >= 0] = np.searchsorted(kinds, kind[kind >= 0])
    each = np.arange(len(kinds))
    return {
        "reason": reason,
        "score": score,
        "kind": kind.astype(np.int16),
        "markers": genes[_marker_genes(counts, kind)],
        "molecules": _medians(molecules, kind, each),
        "mito_share": _medians(share, kind, each),
        "min_molecules": min_molecules[kinds],
        "tested_below": np.full(len(kinds), tested_below),
        "min_genes": np.full(len(kinds), asked.min_genes or 0),
        "max_mito": max_mito[kinds] if len(mitochondrial) else np.full(len(kinds), np.nan),
        "max_doublet_score": np.full(len(kinds), max_score, float),
    }
