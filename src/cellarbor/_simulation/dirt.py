"""Doublets, dying cells and empty droplets, made from clean counts."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp


def thinned(
    counts: sp.csr_matrix, kept: np.ndarray | float, rng: np.random.Generator
) -> sp.csr_matrix:
    """Each molecule stays with the chance `kept`, which may be one for each cell."""
    chance = np.repeat(np.broadcast_to(kept, counts.shape[0]), np.diff(counts.indptr))
    found = sp.csr_matrix(counts, dtype=np.float32, copy=True)
    found.data[:] = rng.binomial(found.data.astype(np.int64), chance)
    found.eliminate_zeros()
    return found


def droplets(rates: np.ndarray, molecules: np.ndarray, rng: np.random.Generator) -> sp.csr_matrix:
    """Barcodes with so many molecules, drawn in proportion to the genes' `rates`."""
    genes = rng.choice(len(rates), molecules.sum(), p=rates / rates.sum())
    content = np.ones(len(genes), np.float32), genes, np.append(0, molecules.cumsum())
    found = sp.csr_matrix(content, (len(molecules), len(rates)))
    found.sum_duplicates()
    return found


@dataclass(frozen=True)
class DirtySample:
    counts: sp.csr_matrix
    """The clean cells come first."""
    truth: np.ndarray
    """For each barcode: cell, doublet, dying or empty droplet."""
    parents: np.ndarray
    """2 × doublets."""


def with_dirt(
    counts: sp.csr_matrix,
    is_mitochondrial: np.ndarray,
    rng: np.random.Generator,
    *,
    doublets: float = 0.06,
    dying: float = 0.05,
    empty: float = 0.04,
) -> DirtySample:
    """The amounts are shares of the clean cells.

    A dying cell keeps its mitochondrial molecules and 5% to 20% of the others, and takes up more
    mitochondrial ones. An empty droplet has 1% to 10% of the median cell's molecules.
    """
    n_cells, rates = counts.shape[0], np.asarray(counts.sum(axis=0), float).ravel()
    parents = rng.integers(n_cells, size=(2, int(doublets * n_cells)))
    doomed = counts[rng.integers(n_cells, size=int(dying * n_cells))]
    kept = sp.csr_matrix(doomed.multiply(is_mitochondrial))
    broken = kept + thinned(doomed - kept, rng.uniform(0.05, 0.2, doomed.shape[0]), rng)
    if broken.shape[0]:
        more = np.asarray(broken.sum(axis=1)).ravel() * rng.uniform(0.1, 0.5, broken.shape[0])
        broken += droplets(rates * is_mitochondrial, more.astype(int), rng)
    depths = np.median(np.asarray(counts.sum(axis=1))) * rng.uniform(
        0.013, 0.1, int(empty * n_cells)
    )
    parts = {
        "cell": counts,
        "doublet": counts[parents[0]] + counts[parents[1]],
        "dying": broken,
        "empty droplet": droplets(rates, np.ceil(depths).astype(int), rng),
    }
    truth = np.repeat(list(parts), [part.shape[0] for part in parts.values()])
    return DirtySample(sp.vstack(list(parts.values()), "csr", np.float32), truth, parents)
