"""A neighbour graph by HDD: each cell's neighbours and theirs, ranked anew."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.embeddings import plain_embedding
from cellarbor._engine.context import Context
from cellarbor._engine.placing import placed_diffusion
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.blocks import row_blocks
from cellarbor._io.matrix import HeldMatrix, dense
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._numerics.diffusion.graph import row_of_entry
from cellarbor._numerics.diffusion.scales import CellState, Scale, hyperbolic

MOST_CELLS = 5_000_000
_CELLS_IN_A_TASK = 512
_TASKS_AT_ONCE = 64


def _candidates(knn: sp.csr_matrix, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    reached = (knn[cells] + knn[cells] @ knn).tocsr()
    row = row_of_entry(reached)
    is_other = reached.indices != cells[row]
    return row[is_other], reached.indices[is_other]


def _rank(
    scales: Sequence[Scale],
    states: CellState,
    points: np.ndarray | None,
    own: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest candidates of each of `own`, as positions among the pairs, with distances."""
    row, other = pairs
    total = np.zeros(len(row))
    for scale in scales:
        roots = scale.root_density(states)
        products = dense(roots[own] @ roots.T)[row, other]
        squares = roots.multiply(roots) if sp.issparse(roots) else roots**2
        norms = np.asarray(squares.sum(axis=1)).ravel()
        squared = norms[own[row]] + norms[other] - 2 * products
        total += hyperbolic(np.sqrt(np.maximum(squared, 0)), scale.factor)
    total[states.node[own[row]] == states.node[other]] = 0
    plain = np.zeros(len(row))
    if points is not None:
        plain = np.linalg.norm(points[own[row]] - points[other], axis=1)
    order = np.lexsort((plain, total.round(6), row))
    kept = order[np.arange(len(row)) - np.searchsorted(row, row) < k]
    return kept, total[kept]


def _connectivities(distances: sp.csr_matrix) -> sp.csr_matrix:
    """As in UMAP: the nearest neighbour weighs 1, the rest decay, and directions join by union."""
    row, counts = row_of_entry(distances), np.diff(distances.indptr)
    nearest = np.full(distances.shape[0], np.inf)
    np.minimum.at(nearest, row, distances.data)
    beyond = distances.data - nearest[row]
    width = np.bincount(row, beyond, len(counts)) / np.maximum(counts, 1)
    weights = distances.copy()
    weights.data = np.exp(-beyond / np.maximum(width[row], 1e-12)).astype(np.float32)
    return (weights + weights.T - weights.multiply(weights.T)).tocsr()


def neighbor_fields(context: Context, result: Result, k: int) -> Additions:
    """The candidates' state is held by the driver, as scanpy will hold the graph."""
    dataset, key, n_cells = result.dataset, result.key, result.dataset.n_obs
    if n_cells > MOST_CELLS or not 2 <= k <= 200:
        raise InputError(f"this graph takes up to {MOST_CELLS:,} cells and 2 to 200 neighbours")
    source = result.model.health.input if result.model.params.graph else fields.KNN.element(key)
    everyone, plain = slice(0, n_cells), plain_embedding(result)
    knn = sp.csr_matrix(dataset.matrix(source).read(everyone), copy=True)
    knn.data = np.ones(len(knn.data), np.float32)
    if not (included := result.nodes >= 0).all():
        knn = (knn @ sp.diags(included.astype(np.float32))).tocsr()
    states, points = result.states.take(np.arange(n_cells)), None
    if plain is not None:
        points = dense(plain.matrix.read(everyone)).astype(np.float32)
        if plain.metric == "cosine":
            points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    diffusion = placed_diffusion(context, result.model)
    # Cells that are near in the tree share most candidates.
    place = result.tree.places[result.leaves[included]]
    order = np.flatnonzero(included)[np.argsort(place, kind="stable")]
    edges: list[Any] = []
    for stretch in row_blocks(len(order), _CELLS_IN_A_TASK * _TASKS_AT_ONCE):
        tasks, pairs = [], []
        for cells in np.array_split(order[stretch], -(-len(order[stretch]) // _CELLS_IN_A_TASK)):
            row, other = _candidates(knn, cells)
            needed = np.union1d(cells, other)
            own, local = np.searchsorted(needed, cells), np.searchsorted(needed, other)
            at = None if points is None else points[needed]
            tasks.append((diffusion.scales, states.take(needed), at, own, (row, local), k))
            pairs.append((cells[row], other))
        ranked = context.map("ranking neighbours", _rank, tasks)
        edges += [(d, p[0][kept], p[1][kept]) for p, (kept, d) in zip(pairs, ranked, strict=True)]
    values, rows, columns = map(np.concatenate, zip(*edges, strict=True))
    distances = sp.csr_matrix((values.astype(np.float32), (rows, columns)), (n_cells, n_cells))
    params = {"n_neighbors": k + 1, "method": "umap", "metric": "euclidean", "use_rep": f"X_{key}"}
    entry = {
        "distances_key": fields.DISTANCES.name(key),
        "connectivities_key": fields.CONNECTIVITIES.name(key),
        "params": params,
    }
    stored = {
        fields.DISTANCES: HeldMatrix(distances),
        fields.CONNECTIVITIES: HeldMatrix(_connectivities(distances)),
        fields.NEIGHBORS: entry,
    }
    return fields.additions_of(key, stored)
