"""The kernel paper's graphs, and three ways to embed their nodes without labels."""

from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp

import cellarbor as ca
from cellarbor._io.edges.reading import GRAPH_KEY, read_graph

# The number of largest classes, and of nodes, that the paper kept.
SUBSETS = {
    "cora_ml": (5, None),
    "wiki": (10, None),
    "amazon_computers": (3, 2500),
    "terrorist": (3, None),
    "facebook": (4, 2489),
}


def labelled_graph(data: Path, name: str) -> tuple[sp.csr_matrix, np.ndarray]:
    """A large graph is cut down by breadth-first search, which keeps it connected."""
    adata = read_graph(*(data / "graphs" / f"{name}.{part}.csv" for part in ("edges", "labels")))
    graph, labels = sp.csr_matrix(adata.obsp[GRAPH_KEY]), adata.obs["label"]
    graph = ((graph - sp.diags(graph.diagonal())) > 0).astype(float).tocsr()
    n_classes, n_nodes = SUBSETS[name]
    usable = graph.getnnz(axis=1) > 0 if name == "terrorist" else np.ones(len(labels), bool)
    kept = np.flatnonzero(usable & labels.isin(labels[usable].value_counts().index[:n_classes]))
    if n_nodes:
        inner, firsts = graph[kept][:, kept], []
        classes = pd.factorize(labels.iloc[kept])[0]
        for number in range(n_classes):  # from each class's hub, so that all are present
            hub = np.argmax(inner.getnnz(axis=1) * (classes == number))
            firsts.append(sp.csgraph.breadth_first_order(inner, hub)[0][:n_nodes])
        kept = kept[pd.unique(np.column_stack(firsts).ravel())[:n_nodes]]
    return graph[kept][:, kept], pd.factorize(labels.iloc[kept])[0]


def poincare(graph: sp.csr_matrix, n_dimensions: int) -> np.ndarray:
    from gensim.models.poincare import PoincareModel

    edges = [tuple(edge) for edge in np.argwhere(graph).tolist()]
    model = PoincareModel(
        edges, size=n_dimensions, negative=10, burn_in=2, alpha=0.3, regularization_coeff=0, seed=0
    )
    model.train(epochs=20, batch_size=64)
    return _by_node(model.kv, graph.shape[0])


def deepwalk(graph: sp.csr_matrix, n_dimensions: int) -> np.ndarray:
    from gensim.models import Word2Vec

    rng, degree = np.random.default_rng(0), graph.getnnz(axis=1)
    steps = [rng.permutation(np.tile(np.flatnonzero(degree), 10))]
    for _ in range(39):
        steps.append(graph.indices[graph.indptr[steps[-1]] + rng.integers(degree[steps[-1]])])
    walks = np.column_stack(steps).tolist()
    model = Word2Vec(
        walks, vector_size=n_dimensions, window=5, sg=1, min_count=0, epochs=2, workers=1, seed=0
    )
    return _by_node(model.wv, graph.shape[0])


def _by_node(vectors: Any, n_nodes: int) -> np.ndarray:
    points = np.zeros((n_nodes, vectors.vector_size))
    points[vectors.index_to_key] = vectors.vectors
    return points


def hdd(graph: sp.csr_matrix, n_dimensions: int) -> np.ndarray:
    adata = anndata.AnnData(shape=(graph.shape[0], 0), obsp={"graph": graph})
    ca.tl.hdd(adata, graph="graph", ball_dimensions=n_dimensions)
    return adata.obsm["X_hdd"].astype(float)
