"""The near field: Gaussian weights on the kNN graph, one block of rows at a time."""

import numpy as np
import scipy.sparse as sp

# Keeps a far neighbour an edge, and a bandwidth of zero from dividing.
_LEAST_WEIGHT = 1e-30
_LEAST_WIDTH = 1e-18


def bandwidths(distance: np.ndarray) -> np.ndarray:
    """The distance to the middle neighbour."""
    return np.maximum(distance[:, max(distance.shape[1] // 2 - 1, 0)], _LEAST_WIDTH)


def gaussian_weights(
    index: np.ndarray, distance: np.ndarray, their_widths: np.ndarray, n_nodes: int
) -> sp.csr_matrix:
    """`their_widths` are the bandwidths of the neighbours."""
    exponent = (distance / bandwidths(distance)[:, None]).astype(float) * (distance / their_widths)
    weights = np.maximum(np.exp(-exponent), _LEAST_WEIGHT).astype(np.float32)
    pointers = np.arange(len(index) + 1) * index.shape[1]
    return sp.csr_matrix((weights.ravel(), index.ravel(), pointers), (len(index), n_nodes))


def symmetric_rows(outgoing: sp.csr_matrix, incoming: sp.csr_matrix) -> sp.csr_matrix:
    """Rows of max(W, Wᵀ), from the same rows of W and of Wᵀ."""
    outgoing.sum_duplicates()
    return outgoing.maximum(incoming).tocsr()


def diagonal_block(rows: slice, n_nodes: int, values: np.ndarray) -> sp.csr_matrix:
    columns = np.arange(rows.start, rows.stop)
    return sp.csr_matrix((values, columns, np.arange(len(columns) + 1)), (len(columns), n_nodes))


def with_loops(weights: sp.csr_matrix, rows: slice, loop: float | None) -> sp.csr_matrix:
    """Give each node a loop: of this weight, or as heavy as its heaviest edge."""
    heaviest = weights.max(axis=1).toarray().ravel() if loop is None else np.zeros(weights.shape[0])
    loops = np.where(heaviest > 0, heaviest, loop or 1).astype(np.float32)
    return weights.maximum(diagonal_block(rows, weights.shape[1], loops)).tocsr()


def row_sums(matrix: sp.csr_matrix) -> np.ndarray:
    """In double precision."""
    found, filled = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    found[filled] = np.add.reduceat(matrix.data, matrix.indptr[:-1][filled], dtype=float)
    return found


def with_values(matrix: sp.csr_matrix, values: np.ndarray) -> sp.csr_matrix:
    """Other values in the same places."""
    return sp.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


def row_of_entry(matrix: sp.csr_matrix) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def normalised_rows(matrix: sp.csr_matrix) -> sp.csr_matrix:
    data = matrix.data / np.repeat(row_sums(matrix), np.diff(matrix.indptr))
    return with_values(matrix, data)


def density_corrected(
    weights: sp.csr_matrix, degree: np.ndarray, their_degree: np.ndarray
) -> sp.csr_matrix:
    """Rows of S⁻¹WS⁻¹, which takes out how densely each region was sampled.

    The degrees are those of the rows, and of each entry's column.
    """
    own = np.repeat(degree.astype(float), np.diff(weights.indptr))
    return with_values(weights, weights.data / (own * their_degree))


def pooled_columns(matrix: sp.csr_matrix, group: np.ndarray, n_groups: int) -> sp.csr_matrix:
    """The entries summed by row and `group`, which is given for each entry."""
    content = (matrix.data.copy(), group.astype(matrix.indptr.dtype), matrix.indptr.copy())
    pooled = sp.csr_matrix(content, (matrix.shape[0], n_groups))
    pooled.sum_duplicates()
    return pooled
