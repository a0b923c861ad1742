"""The experiments of Lin et al. (ICML 2023), with the exact method."""

import time
import tracemalloc
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import shortest_path
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import scale

import cellarbor as ca
from benchmarks import common, tree_baselines
from benchmarks.datasets import read_cells
from cellarbor._io.edges.reading import read_edges
from cellarbor._numerics.metrics.diagnostics import fit_thresholded_power, gromov_delta
from cellarbor._numerics.metrics.pairs import distortion
from cellarbor._numerics.metrics.ranking import graph_map, held_out_splits, nearest_class

GRAPHS = {"balanced_tree": 3, "phylogenetic_tree": 3, "diseases": 3, "cs_phd": 4, "gr_qc": 10}
CELLS = {"zeisel": 9, "cbmc": 13}
UCI = {"zoo": 4, "iris": 6, "glass": 5, "image_segmentation": 8}
CELLS_SAMPLED = 4000


def _graph(data: Path, name: str) -> sp.csr_matrix:
    weights = read_edges(data / "graphs" / f"{name}.edges")[1]
    return ((weights - sp.diags(weights.diagonal())) > 0).astype(float).tocsr()


def _ablations(embedding: ca.exact.Embedding) -> dict[str, np.ndarray]:
    """The sum, each scale, and the Euclidean distance between the same half-space points."""
    each = {
        f"scale {k}": embedding.scale_distances(k).astype("f") for k in range(embedding.n_scales)
    }
    lengths = (np.sinh(d / 2) / 2 ** (1 - k * embedding.alpha) for k, d in enumerate(each.values()))
    return {"HDD": sum(each.values()), "Euclidean": np.sqrt(sum(v**2 for v in lengths)), **each}


def _on_graph(data: Path, name: str) -> dict[str, Any]:
    graph = _graph(data, name)
    hops, embedding = (
        shortest_path(graph, unweighted=True),
        ca.exact.embed_graph(graph, n_scales=GRAPHS[name] + 1),
    )
    found = _ablations(embedding)
    found["hyperbolic MDS"] = tree_baselines.hyperbolic_mds(hops)
    found["neighbour joining"] = tree_baselines.neighbour_joining(hops)
    if name.endswith("tree"):
        found["Sarkar"] = tree_baselines.sarkar(graph)
    pairs, rows = np.triu_indices(len(hops), 1), {}
    for method, values in found.items():
        rows[method] = {"MAP": graph_map(values, graph)}
        if not method.startswith("scale"):
            scaled, unscaled = distortion(values[pairs], hops[pairs])
            rows[method] |= {"distortion": scaled, "unscaled": unscaled}
    # Another reading: both distances divided by their largest value.
    relative = found["HDD"][pairs] / found["HDD"].max(), hops[pairs] / hops.max()
    rows["HDD"]["by diameters"] = distortion(*relative)[1]
    return rows


def _centroid(distances: np.ndarray, classes: np.ndarray) -> dict[str, float]:
    right = [
        np.mean(nearest_class(distances[~train], classes, train) == classes[~train])
        for train in held_out_splits(len(classes), 10, seed=0)
    ]
    return {"centroid": np.mean(right), "sd": np.std(right)}


def _logged(data: Path, name: str) -> anndata.AnnData:
    adata = read_cells(data, name)
    adata.X = np.log1p(adata.X.toarray())
    return adata


def _on_cells(data: Path, name: str) -> dict[str, Any]:
    adata = _logged(data, name)
    adata = adata[np.sort(np.random.default_rng(0).permutation(adata.n_obs)[:CELLS_SAMPLED])].copy()
    cells, groups = common.scored_cells(adata.obs[common.LEVELS])
    ablations = _ablations(ca.exact.embed_points(adata.X, n_scales=CELLS[name]))
    found = {method: values[np.ix_(cells, cells)] for method, values in ablations.items()}
    ca.tl.hdd(adata, use_rep="X_pca")
    found["default"] = ca.get.distances(adata, cells)
    found["PCA cosine"] = pairwise_distances(adata.obsm["X_pca"][cells], metric="cosine")
    classes = groups[:, 2 if name == "zeisel" else 3]
    rows = {}
    for method, values in found.items():
        nearest = np.where(np.eye(len(cells)), np.inf, values).argmin(axis=1)
        rows[method] = common.accuracy(values, groups) | _centroid(values, classes)
        rows[method]["nearest shares level 1"] = np.mean(groups[nearest, 0] == groups[:, 0])
    return rows


def _on_uci(data: Path, name: str) -> dict[str, Any]:
    if name == "iris":
        points, classes = load_iris(return_X_y=True)
    else:
        table = pd.read_csv(data / "uci" / f"{name}.csv").drop(
            columns=["name", "split"], errors="ignore"
        )
        points, classes = table.iloc[:, :-1].to_numpy(float), pd.factorize(table.iloc[:, -1])[0]
    rows = {}
    for metric, values in ("cosine", points), ("euclidean", scale(points)):
        rows[f"HDD {metric}"] = _centroid(
            ca.exact.from_points(values, n_scales=UCI[name] + 1, metric=metric), classes
        )
        rows[f"plain {metric}"] = _centroid(pairwise_distances(values, metric=metric), classes)
    return rows


def _theory(data: Path, name: str) -> dict[str, Any]:
    shapes = {
        "binary tree": nx.balanced_tree(2, 7),
        "random tree": nx.random_labeled_tree(256, seed=0),
        "grid": nx.grid_2d_graph(16, 16),
        "lattice of subsets": nx.hypercube_graph(8),
    }
    graph = sp.csr_matrix(nx.to_scipy_sparse_array(shapes[name], dtype=float))
    hops = shortest_path(graph, unweighted=True)
    rows = {"hops": dict(zip(("delta max", "delta mean"), gromov_delta(hops), strict=True))}
    for alpha, most_k in product((0.1, 0.2, 0.3, 0.5, 0.7, 0.9), (3, 10)):
        found = ca.exact.from_graph(graph, n_scales=most_k + 1, alpha=alpha)
        values = *gromov_delta(found), *fit_thresholded_power(found, hops)
        names = "delta max", "delta mean", "exponent", "radius"
        rows[f"α={alpha} K={most_k}"] = dict(zip(names, values, strict=True))
    return rows


def _speed(data: Path, name: str) -> dict[str, Any]:
    """Against one eigendecomposition, and for each scale the two symmetric products."""
    is_graph, n_scales = name in GRAPHS, 11 if name in GRAPHS else 9
    source = _graph(data, name) if is_graph else _logged(data, name).X.astype(float)
    function, started = ca.exact.from_graph if is_graph else ca.exact.from_points, time.monotonic()
    matrix = sp.csgraph.laplacian(source).toarray() if is_graph else source @ source.T
    vectors = scipy.linalg.eigh(matrix, driver="evd")[1]
    for _ in range(n_scales):
        density = vectors @ vectors.T
        density @ density.T
    bare, rows = time.monotonic() - started, {}
    for count in (n_scales, 2):
        tracemalloc.start()
        started = time.monotonic()
        function(source, n_scales=count)
        rows[f"{count} scales"] = {
            "seconds": time.monotonic() - started,
            "GiB": tracemalloc.get_traced_memory()[1] / 2**30,
        }
        tracemalloc.stop()
    rows[f"{n_scales} scales"]["ratio to bare"] = rows[f"{n_scales} scales"]["seconds"] / bare
    return rows


PARTS = {
    "graphs": (_on_graph, GRAPHS),
    "cells": (_on_cells, CELLS),
    "uci": (_on_uci, UCI),
    "theory": (_theory, ["binary tree", "random tree", "grid", "lattice of subsets"]),
    "speed": (_speed, ["zeisel", "gr_qc"]),
}


def main() -> None:
    parser = common.parser(__doc__, list(PARTS))
    options = parser.parse_args()
    if options.data is None and options.only != ["theory"]:
        parser.error("--data is needed")
    for part in options.only:
        function, names = PARTS[part]
        for name in names:
            rows = common.remembered(
                options.results / "paper", f"{part}-{name}", partial(function, options.data, name)
            )
            common.show(f"{part}: {name}", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
