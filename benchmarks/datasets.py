"""The labelled data of the accuracy benchmark: an embedding or counts, and the levels."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

from benchmarks.common import LEVELS
from cellarbor._simulation import simulate
from cellarbor._tasks import demo

Labelled = tuple[np.ndarray | anndata.AnnData, pd.DataFrame]

N_SIMULATED = 4000
EMBEDDED_SETS = ("zeisel", "cbmc", "moffitt", "melanoma")
MAIN_SETS = ("zeisel", "cbmc", "moffitt", "zheng_sorted", "melanoma", "kang", "cellbench")


def read_cells(data: Path | None, name: str) -> anndata.AnnData:
    if data is None:
        raise SystemExit(f"{name} needs --data, the folder of the public data")
    return anndata.read_h5ad(data / "cells" / f"{name}.h5ad")


def _published(name: str, data: Path | None, seed: int) -> Labelled:
    adata = read_cells(data, name)
    levels = adata.obs[[level for level in LEVELS if level in adata.obs]]
    return adata.obsm["X_pca"] if "X_pca" in adata.obsm else anndata.AnnData(adata.X), levels


def _cell_lines(data: Path | None, seed: int) -> Labelled:
    adata = read_cells(data, "cell_lines")
    return adata.obsm["X_pca"], adata.obs[["cell_type"]]


def _packer(data: Path | None, seed: int) -> Labelled:
    import scanpy as sc

    adata = read_cells(data, "packer")
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.pp.pca(adata, 50)
    lineage = adata.obs["lineage"].astype(object).str.split("/").str[0]
    return adata.obsm["X_pca"], pd.DataFrame({n: lineage.str[:n] for n in (4, 6, 8, 20)})


def _tasic(data: Path | None, seed: int) -> Labelled:
    adata = read_cells(data, "tasic_7genes")
    adata = adata[adata.X.any(axis=1)][::4]
    return np.asarray(adata.X - adata.X.mean(axis=0)), adata.obs[["class", "cluster"]]


def _pbmc(data: Path | None, seed: int) -> Labelled:
    import scanpy as sc

    return sc.datasets.pbmc68k_reduced().obsm["X_pca"], demo.blood_cells().obs


def _simulated(data: Path | None, seed: int, **options: float) -> Labelled:
    cells = simulate(N_SIMULATED, seed=seed, **options)
    return cells.embedding, cells.labels


def _lineages(data: Path | None, seed: int) -> Labelled:
    """Cells spread evenly along the branches of a binary tree, labelled by their branch."""
    rng = np.random.default_rng(seed)
    branch = rng.integers(2, 16, N_SIMULATED)  # numbered as in a heap
    steps = rng.standard_normal((16, 50)) * 1.5
    points = steps[branch] * rng.random((N_SIMULATED, 1)) + rng.standard_normal((N_SIMULATED, 50))
    for up in (1, 2):
        points += steps[branch >> up] * (branch >> up > 1)[:, None]
    paths = pd.Series([f"{number:b}"[1:] for number in branch])
    return points - points.mean(axis=0), pd.DataFrame({n: paths.str[:n] for n in (1, 2, 3)})


def _rare_types(data: Path | None, seed: int) -> Labelled:
    """Every second type is cut down to twelve cells."""
    cells = simulate(2 * N_SIMULATED, seed=seed)
    types = cells.labels["level_4"]
    kept = (
        (types.cat.codes % 2 == 0) | (types.groupby(types, observed=True).cumcount() < 12)
    ).to_numpy()
    return cells.embedding[kept], cells.labels[kept]


def _uneven_depth(data: Path | None, seed: int) -> Labelled:
    """A ladder: at each of seven levels, one type leaves the branch that divides on."""
    rng = np.random.default_rng(seed)
    leaves_at, sizes = rng.integers(8, size=N_SIMULATED), 0.85 ** np.arange(8)[:, None]
    onward, aside = rng.standard_normal((2, 8, 50)) * sizes
    means = np.cumsum(onward, axis=0) - onward + aside
    points = means[leaves_at] + rng.standard_normal((N_SIMULATED, 50))
    levels = pd.DataFrame({depth: np.minimum(leaves_at, depth) for depth in range(1, 8)})
    return points - points.mean(axis=0), levels


def _batch_effect(data: Path | None, seed: int) -> Labelled:
    """Three batches, each shifted about as far as a third-level type is from its parent."""
    points, levels = _simulated(data, seed)
    shifts = np.random.default_rng(seed).standard_normal((3, 50)) * 0.5
    return points + shifts[np.arange(len(points)) % 3], levels


SIMULATIONS: dict[str, Callable[[Path | None, int], Labelled]] = {
    "separated": partial(_simulated, separation=2),
    "overlapping": partial(_simulated, separation=0.6),
    "lineages": _lineages,
    "rare_types": _rare_types,
    "uneven_depth": _uneven_depth,
    "batch_effect": _batch_effect,
}
DATASETS = {
    **{name: partial(_published, name) for name in MAIN_SETS},
    "cell_lines": _cell_lines,
    "packer": _packer,
    "tasic": _tasic,
    "pbmc": _pbmc,
    **SIMULATIONS,
}
