"""Scanpy's way from a file to groups and a tree, as a program that can be timed."""

import sys

import numpy as np

CELLS_FOR_RECALL = 300


def main(source: str, output: str, rep: str) -> None:
    """`rep` is X for counts."""
    import scanpy as sc

    sc.settings.n_jobs = -1
    adata = sc.read_h5ad(source)
    if rep == "X":
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
        sc.pp.highly_variable_genes(adata, n_top_genes=2000)
        adata = adata[:, adata.var["highly_variable"]].copy()
        sc.pp.scale(adata, max_value=10)
        # Far quicker than the default solver where cells outnumber genes, and as exact.
        solver = "covariance_eigh" if adata.n_obs > 10 * adata.n_vars else None
        sc.pp.pca(adata, 50, svd_solver=solver)
        rep = "X_pca"
    sc.pp.neighbors(adata, use_rep=rep, metric="cosine")
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    tree = sc.tl.dendrogram(adata, "leiden", use_rep=rep, inplace=False)["linkage"]
    checked = np.random.default_rng(0).choice(adata.n_obs, CELLS_FOR_RECALL, replace=False)
    np.savez(
        output,
        linkage=tree,
        groups=adata.obs["leiden"].cat.codes.to_numpy(),
        points=adata.obsm[rep],
        checked=checked,
        found=[adata.obsp["distances"][cell].indices[-14:] for cell in checked],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
