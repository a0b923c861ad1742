"""Accuracy of cellarbor and its peers, from one embedding and by the same scores, over seeds."""

import warnings
from contextlib import suppress
from functools import partial
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import anndata
import numpy as np
import pandas as pd
from scipy.sparse.linalg import ArpackNoConvergence, eigsh
from sklearn.metrics import adjusted_mutual_info_score, pairwise_distances

import cellarbor as ca
from benchmarks import common, peers, tree_peers
from benchmarks.datasets import DATASETS, EMBEDDED_SETS, MAIN_SETS, SIMULATIONS


def _ours(source: np.ndarray, seed: int) -> tuple[anndata.AnnData, np.ndarray]:
    points = np.ascontiguousarray(source, np.float32)
    adata = anndata.AnnData(shape=(len(points), 0), obsm={"X_pca": points})
    ca.tl.hdd(adata, use_rep="X_pca", random_state=seed)
    return adata, points


def _peers(points: np.ndarray, cells: np.ndarray, seed: int, is_real: bool) -> tuple[dict, dict]:
    """Their distances and their trees. Leiden runs for every seed, the others for the first."""
    graph = peers.with_neighbors(points, seed, transformer="sklearn")
    trees = {"Leiden": tree_peers.leiden(graph, cells, seed)}
    if seed > 0:
        return {}, trees
    distances = {
        "PCA cosine": pairwise_distances(points[cells], metric="cosine"),
        "PHATE": pairwise_distances(peers.phate_potential(points, cells, seed)),
    }
    # On a graph of many components scanpy's solver may never converge; it is then left out.
    bounded = partial(eigsh, maxiter=1000)
    with suppress(ArpackNoConvergence), patch("scipy.sparse.linalg.eigsh", bounded):
        distances["scanpy"] = pairwise_distances(peers.scanpy_diffusion(graph, seed)[cells])
    # Bonsai takes many minutes on a simulation.
    if is_real and (bonsai := tree_peers.bonsai(points, cells)):
        trees["Bonsai"] = bonsai
    return distances, trees | {
        "Ward": tree_peers.agglomerative(points, cells, "ward"),
        "average": tree_peers.agglomerative(points, cells, "average"),
        "TooManyCells": tree_peers.too_many_cells(points, cells),
    }


def compare(name: str, data: Path | None, seed: int) -> dict:
    source, levels = DATASETS[name](data, seed)
    (cells, groups), (adata, points) = common.scored_cells(levels), _ours(source, seed)
    distances, trees = _peers(points, cells, seed, name not in SIMULATIONS)
    distances = {"cellarbor": ca.get.distances(adata, cells)} | distances
    heights = tree_peers.cophenetic(adata.uns["hdd"]["linkage"], adata.obs["hdd_leaf"].iloc[cells])
    trees = {"cellarbor": (heights, adata.obs["hdd_clade"].cat.codes.to_numpy())} | trees
    found = {method: common.accuracy(values, groups) for method, values in distances.items()}
    labels = pd.Categorical(levels.iloc[:, -1]).codes
    for method, (values, flat) in trees.items():
        scores = found.setdefault(method, {})
        scores["tree"] = common.triplet(values, groups)
        if flat is not None:
            known = labels >= 0
            scores["AMI"] = adjusted_mutual_info_score(labels[known], flat[known])
            scores["best F1"] = common.best_f1(flat[known], labels[known])
            scores["groups"] = len(np.unique(flat))
    return {"scores": found, "groups": {m: trees[m][1] for m in ("cellarbor", "Leiden")}}


def _between_seeds(runs: list[dict]) -> dict[str, float]:
    found = {}
    for method in runs[0]["groups"]:
        pairs = combinations([run["groups"][method] for run in runs], 2)
        agreement = [adjusted_mutual_info_score(*pair) for pair in pairs]
        found |= {method: np.mean(agreement), f"{method}, least": min(agreement)}
    return found


def main() -> None:
    parser = common.parser(
        __doc__, [n for n in DATASETS if n in EMBEDDED_SETS or n not in MAIN_SETS]
    )
    parser.add_argument("--seeds", type=int, default=5, help="for the four main sets")
    options, rows, stability = parser.parse_args(), [], {}
    warnings.simplefilter("ignore")
    for name in options.only:
        runs = [
            common.remembered(
                options.results / "accuracy",
                f"{name}-{seed}",
                partial(compare, name, options.data, seed),
            )
            for seed in range(options.seeds if name in EMBEDDED_SETS else 1)
        ]
        for run in runs:
            for method, scores in run["scores"].items():
                rows += [(name, method, score, value) for score, value in scores.items()]
        if len(runs) > 1:
            stability[name] = _between_seeds(runs)
    table = pd.DataFrame(rows, columns=["data", "method", "score", "value"])
    for score, values in table.groupby("score", sort=False):
        means = values.pivot_table("value", "data", "method", sort=False)
        means.loc["mean of the main sets"] = means[means.index.isin(MAIN_SETS)].mean()
        common.show(f"{score}: mean over seeds", means)
    ours = table.query("method == 'cellarbor'").groupby(["data", "score"], sort=False)["value"]
    worst = (ours.mean() - ours.min()).unstack(sort=False)
    common.show("cellarbor's worst seed, below its mean", worst.loc[list(stability)])
    common.show("AMI between the groups of two seeds", pd.DataFrame(stability).T)


if __name__ == "__main__":
    main()
