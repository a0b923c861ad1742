"""From the same counts: cellarbor's clades and tree beside scanpy's and scranpy's clusters."""

import warnings
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.preprocessing import normalize

import cellarbor as ca
from benchmarks import common, tree_peers
from benchmarks.datasets import read_cells
from cellarbor._numerics.clustering.average_linkage import average_linkage
from cellarbor._numerics.kmeans import group_means

SIX = ("zeisel", "cbmc", "moffitt", "zheng_sorted", "kang", "cellbench")
THINNED = " thinned"
# Moffitt's panel has fewer molecules than that to begin with.
SETS = (*SIX, "paul", *(name + THINNED for name in (*SIX, "paul") if name != "moffitt"))
_MOLECULES = 500


def counts_of(name: str, data: Path | None) -> tuple[anndata.AnnData, pd.DataFrame]:
    """The counts alone, and the labels from coarse to fine."""
    adata = read_cells(data, name.removesuffix(THINNED))
    counts = sp.csr_matrix(adata.X, dtype=np.float32)
    if name.endswith(THINNED):
        kept = np.minimum(_MOLECULES / np.asarray(counts.sum(axis=1)).ravel(), 1)
        each = np.repeat(kept, np.diff(counts.indptr))
        counts.data[:] = np.random.default_rng(0).binomial(np.rint(counts.data).astype(int), each)
        counts.eliminate_zeros()
    levels = [level for level in common.LEVELS if level in adata.obs] or ["cell_type"]
    return anndata.AnnData(counts), adata.obs[levels]


def ours(adata: anndata.AnnData, scored: np.ndarray, seed: int, **settings: object) -> dict:
    ca.tl.hdd(adata, random_state=seed, n_markers=0, **settings)
    clade, leaf = adata.obs["hdd_clade"].cat.codes.to_numpy(), adata.obs["hdd_leaf"].to_numpy()
    means = group_means(normalize(adata.obsm["hdd_pca"]), clade, clade.max() + 1)
    by_cosine = average_linkage(1 - means @ means.T, np.bincount(clade))
    return {
        "": (tree_peers.cophenetic(adata.uns["hdd"]["linkage"], leaf[scored]), clade),
        ", linked by cosine": (tree_peers.cophenetic(by_cosine, clade[scored]), None),
    }


def scanpy(adata: anndata.AnnData, scored: np.ndarray, seed: int) -> dict:
    """Its tutorial, with the genes scaled and the cosine metric, which both serve it better."""
    import scanpy as sc

    sc.pp.filter_genes(adata, min_cells=3)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    if adata.n_vars > 2000:
        sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, 50, random_state=seed)
    sc.pp.neighbors(adata, metric="cosine", random_state=seed, transformer="sklearn")
    return {"": tree_peers.leiden(adata, scored, seed)}


def scranpy(adata: anndata.AnnData, scored: np.ndarray, seed: int) -> dict:
    """At its defaults. It has no tree, so its clusters are linked as scanpy links its own."""
    import scranpy as scran

    factors = scran.center_size_factors(np.asarray(adata.X.sum(axis=1), float).ravel())
    logged = scran.normalize_counts(sp.csc_matrix(adata.X.T, dtype=float), factors)
    residuals = scran.model_gene_variances(logged)["statistics"]["residual"]
    genes = np.sort(scran.choose_highly_variable_genes(np.asarray(residuals)))
    components = scran.run_pca(logged[genes, :])["components"]
    found = scran.cluster_graph(scran.build_snn_graph(components), seed=seed)
    groups = np.unique(np.asarray(found["membership"]), return_inverse=True)[1]
    means = group_means(components.T, groups, groups.max() + 1)
    tree = linkage(means, "complete", "correlation")
    return {"": (tree_peers.cophenetic(tree, groups[scored]), groups)}


METHODS = {
    "cellarbor": ours,
    "no own genes": partial(ours, own_genes=False),
    "Leiden": scanpy,
    "scranpy": scranpy,
}
ON_REQUEST = {"integrated": partial(ours, integrate="batch")}


def measure(name: str, method: str, data: Path | None, seed: int) -> list[tuple]:
    adata, levels = counts_of(name, data)
    (scored, truth), rows = common.scored_cells(levels), []
    labels = pd.Categorical(levels.iloc[:, -1]).codes
    if method == "integrated":
        adata.obs["batch"] = read_cells(data, name.removesuffix(THINNED)).obs["batch"].to_numpy()
    for suffix, (heights, groups) in (METHODS | ON_REQUEST)[method](adata, scored, seed).items():
        scores = {"tree": common.triplet(heights, truth)}
        if groups is not None:
            known = groups[labels >= 0], labels[labels >= 0]
            scores |= {"AMI": adjusted_mutual_info_score(*known), "F1": common.best_f1(*known)}
            scores["groups"] = len(np.unique(groups))
        rows += [(name, method + suffix, *item) for item in scores.items()]
    return rows


def main() -> None:
    parser = common.parser(__doc__, SETS)
    parser.add_argument("--methods", nargs="+", choices=METHODS | ON_REQUEST, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=1)
    options, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for name in options.only:
        for method in options.methods:
            for seed in range(options.seeds):
                compute = partial(measure, name, method, options.data, seed)
                key = f"{name}-{method}-{seed}"
                rows += common.remembered(options.results / "from_counts", key, compute)
    table = pd.DataFrame(rows, columns=["data", "method", "score", "value"])
    for score, values in table.groupby("score", sort=False):
        means = values.pivot_table("value", "data", "method", sort=False)
        means.loc["mean of the six"] = means[means.index.isin(SIX)].mean()
        common.show(str(score), means)


if __name__ == "__main__":
    main()
