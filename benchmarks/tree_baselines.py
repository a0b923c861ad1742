"""Baselines that embed a graph's hop distances. Each gives a distance matrix."""

import decimal

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh
from scipy.sparse.csgraph import breadth_first_order


def neighbour_joining(hops: np.ndarray) -> np.ndarray:
    from skbio import DistanceMatrix
    from skbio.tree import nj

    names = list(map(str, range(len(hops))))
    return nj(DistanceMatrix(hops, names)).cophenet(names).data


def hyperbolic_mds(hops: np.ndarray, n_dimensions: int = 10) -> np.ndarray:
    """Scaled to a diameter of 14, so that cosh stays within double precision's reach."""
    scale = min(1, 14 / hops.max())
    values, vectors = eigh(np.cosh(scale * hops), subset_by_index=(0, n_dimensions - 1))
    space = vectors * np.sqrt(np.maximum(-values, 0))
    time = np.sqrt(1 + (space**2).sum(axis=1))
    return np.arccosh(np.maximum(np.outer(time, time) - space @ space.T, 1)) / scale


def sarkar(tree: sp.csr_matrix, edge_length: float = 10) -> np.ndarray:
    """Sarkar's construction in the plane: each node's edges leave it at equal angles.

    Each node carries an isometry of the half-plane, in enough digits for the deepest path.
    """
    order, parent = breadth_first_order(tree, int(np.diff(tree.indptr).argmax()))
    with decimal.localcontext(prec=400):
        stretch = decimal.Decimal(edge_length / 2).exp()

        def turned(angle: float) -> np.ndarray:
            cos, sin = decimal.Decimal(np.cos(angle / 2)), decimal.Decimal(np.sin(angle / 2))
            return np.array([[cos, sin], [-sin, cos]]) / (cos * cos + sin * sin).sqrt()

        frames, step = {order[0]: turned(0)}, np.array([[stretch, 0], [0, 1 / stretch]])
        for node in order:
            children = [other for other in tree[node].indices if other != parent[node]]
            for number, child in enumerate(children, start=1):
                angle = np.pi + 2 * np.pi * number / tree[node].nnz
                frames[child] = frames[node] @ turned(angle) @ step
        a, b, c, d = np.array([frames[node].ravel() for node in range(len(order))]).T
        y = 1 / (c * c + d * d)
        x = (a * c + b * d) * y
        squared_sinh = ((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2) / (4 * np.outer(y, y))
        sinh = np.array(
            [float(value.sqrt(decimal.Context(prec=20))) for value in squared_sinh.flat]
        )
    return 2 * np.arcsinh(sinh).reshape(squared_sinh.shape) / edge_length
