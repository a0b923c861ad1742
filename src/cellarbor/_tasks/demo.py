"""The demo's cells: 700 blood cells of Zheng et al. 2017, which scanpy bundles."""

import warnings

import pandas as pd
from anndata import AnnData

from cellarbor._numerics.compiling import ensure_numba_cache

LEVELS = ("lineage", "family", "bulk_labels")
NOTE = "lineage and family are model-labelled groupings of the published bulk_labels"
_GROUPS = {
    "CD14+ Monocyte": ("myeloid", "mononuclear phagocyte"),
    "Dendritic": ("myeloid", "mononuclear phagocyte"),
    "CD34+": ("progenitor", "progenitor"),
    "CD19+ B": ("lymphoid", "B"),
    "CD56+ NK": ("lymphoid", "NK"),
    "CD4+/CD25 T Reg": ("lymphoid", "T"),
    "CD4+/CD45RA+/CD25- Naive T": ("lymphoid", "T"),
    "CD4+/CD45RO+ Memory": ("lymphoid", "T"),
    "CD8+ Cytotoxic T": ("lymphoid", "T"),
    "CD8+/CD45RA+ Naive Cytotoxic": ("lymphoid", "T"),
}


def blood_cells() -> AnnData:
    """Log-normalised expression of 765 genes, with three levels of labels."""
    ensure_numba_cache()
    with warnings.catch_warnings(action="ignore"):  # the bundled file is in an old format
        import scanpy as sc

        bundled = sc.datasets.pbmc68k_reduced()
    obs = bundled.obs[["bulk_labels"]].copy()
    for depth, level in enumerate(LEVELS[:2]):
        obs[level] = pd.Categorical([_GROUPS[label][depth] for label in obs["bulk_labels"]])
    var = pd.DataFrame(index=bundled.raw.var_names)
    return AnnData(bundled.raw.X, obs=obs[list(LEVELS)], var=var, uns={"labels": NOTE})
