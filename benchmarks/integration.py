"""The correction of batches beside harmonypy: accuracy, over-correction, time and memory.

harmonypy runs at its defaults on all cores, and its embedding then gets the same HDD as ours.
"""

import json
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import cellarbor as ca
from benchmarks import common
from benchmarks.datasets import read_cells
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._simulation import simulate

# The column of batches, and the embedding where the file has no expression.
SETS = {
    "kang": ("batch", None),
    "cellbench": ("batch", None),
    "cell_lines": ("batch", "X_pca"),
    "packer": ("batch", None),
    "melanoma": ("donor", "X_pca"),
    "hipc_flow": ("batch", "X_markers"),
}
# Types that are left in one batch only; with None they are made a batch of their own.
PRIVATE = {
    "kang, B in one batch": ("kang", ["B", "B Activated"], "ctrl"),
    "kang, NK in one batch": ("kang", ["NK"], "stim"),
    "kang, B as a batch": ("kang", ["B", "B Activated"], None),
    "cellbench, H1975 in one batch": ("cellbench", ["H1975"], "dropseq"),
    "cellbench, A549 as a batch": ("cellbench", ["A549"], None),
}
MOST_CELLS = 20_000
SCIB_CELLS = 4000
N_BATCHES = 100


def _load(data: Path | None, name: str) -> anndata.AnnData:
    adata = read_cells(data, name)
    cells = np.sort(np.random.default_rng(0).permutation(adata.n_obs)[:MOST_CELLS])
    return adata[cells].copy()


def _scores(adata: anndata.AnnData) -> dict[str, float]:
    levels = sorted(name for name in adata.obs if name.startswith("level_")) or ["cell_type"]
    cells, groups = common.scored_cells(adata.obs[levels])
    found = common.accuracy(ca.get.distances(adata, cells), groups)
    return {name: found[name] for name in ("MAP", "triplet")}


def _harmonypy(points: np.ndarray, batches: pd.Series, seed: int = 0) -> np.ndarray:
    import harmonypy

    table = pd.DataFrame({"batch": batches.astype(str).to_numpy()})
    fitted = harmonypy.run_harmony(points, table, "batch", verbose=False, random_state=seed)
    return np.asarray(fitted.Z_corr, np.float32)


def _scib(points: np.ndarray, types: pd.Series, batches: pd.Series) -> dict[str, float]:
    import scib_metrics as scib
    from scib_metrics.nearest_neighbors import NeighborsResults

    cells = np.random.default_rng(0).permutation(np.flatnonzero(types.notna()))[:SCIB_CELLS]
    points = points[cells]
    types, batches = (pd.factorize(column.iloc[cells])[0] for column in (types, batches))
    distances, indices = NearestNeighbors(n_neighbors=90).fit(points).kneighbors(points)
    neighbors = NeighborsResults(indices, distances)
    found = {
        "NMI": scib.nmi_ari_cluster_labels_kmeans(points, types)["nmi"],
        "type ASW": scib.silhouette_label(points, types),
        "cLISI": scib.clisi_knn(neighbors, types),
        "batch ASW": scib.silhouette_batch(points, types, batches),
        "iLISI": scib.ilisi_knn(neighbors, batches),
        "connectivity": scib.graph_connectivity(neighbors.subset_neighbors(15), types),
    }
    return {name: float(value) for name, value in found.items()}


def _runs(adata: anndata.AnnData, column: str, rep: str | None, seed: int) -> Iterator[tuple]:
    """Each method's name and embedding, while `adata` holds the HDD of that embedding."""
    run = partial(ca.tl.hdd, adata, random_state=seed, n_markers=0)
    run(use_rep=rep)
    starts = {"harmonypy": np.array(adata.obsm[rep or "hdd_pca"])}
    yield "uncorrected", starts["harmonypy"]
    run(use_rep=rep, integrate=column)
    yield "cellarbor", adata.obsm["hdd_integrated"]
    if rep is None:
        starts["harmonypy on our PCA"] = adata.obsm["hdd_pca"]
    for method, points in starts.items():
        adata.obsm["X_harmony"] = _harmonypy(points, adata.obs[column], seed)
        run(use_rep="X_harmony")
        yield method, adata.obsm["X_harmony"]


def _compare(data: Path | None, name: str, seed: int) -> list[dict]:
    adata, (column, rep) = _load(data, name), SETS[name]
    return [
        {"data": name, "method": method}
        | _scores(adata)
        | _scib(points, adata.obs["cell_type"], adata.obs[column])
        for method, points in _runs(adata, column, rep, seed)
    ]


def accuracy(options: Namespace) -> None:
    rows = [
        row
        for name in SETS
        for seed in range(options.seeds)
        for row in common.remembered(
            options.results, f"{name}-{seed}", partial(_compare, options.data, name, seed)
        )
    ]
    means = pd.DataFrame(rows).groupby(["data", "method"], sort=False).mean()
    common.show(f"Against the cell types, over {options.seeds} seeds", means)


def _own_neighbors(data: Path | None, case: str) -> dict[str, float]:
    name, types, only_in = PRIVATE[case]
    adata = _load(data, name)
    batch, is_private = adata.obs["batch"].astype(str), adata.obs["cell_type"].isin(types)
    adata.obs["batch"] = batch if only_in else batch.mask(is_private, "own")
    source = only_in or batch[is_private].mode()[0]
    adata = adata[~is_private | (batch == source)].copy()
    is_private = adata.obs["cell_type"].isin(types).to_numpy()
    ca.tl.hdd(adata, integrate="batch", n_markers=0)
    plain = adata.obsm["hdd_pca"]
    embeddings = {"uncorrected": plain, "cellarbor": adata.obsm["hdd_integrated"]}
    embeddings["harmonypy"] = _harmonypy(plain, adata.obs["batch"])
    shares = {}
    for method, points in embeddings.items():
        near = NearestNeighbors(n_neighbors=15).fit(normalize(points)).kneighbors()[1]
        shares[method] = float(is_private[near[is_private]].mean())
    return shares


def private(options: Namespace) -> None:
    rows = {
        case: common.remembered(
            options.results, f"private-{number}", partial(_own_neighbors, options.data, case)
        )
        for number, case in enumerate(PRIVATE)
    }
    title = "A type in one batch: the share of its cells' 15 neighbours that are of that type"
    common.show(title, pd.DataFrame(rows).T)


def _random_columns(data: Path | None, name: str) -> dict[str, float]:
    adata, rep, found = _load(data, name), SETS[name][1], {}
    for count in (1, 2, 10, 100):
        adata.obs["random"] = np.random.default_rng(count).integers(count, size=adata.n_obs)
        ca.tl.hdd(adata, use_rep=rep, integrate="random" if count > 1 else None, n_markers=0)
        found[f"{count} groups" if count > 1 else "none"] = _scores(adata)["MAP"]
    return found


def random(options: Namespace) -> None:
    rows = {
        name: common.remembered(
            options.results, f"random-{name}", partial(_random_columns, options.data, name)
        )
        for name in list(SETS)[:4]
    }
    common.show("MAP after integrating on a random column", pd.DataFrame(rows).T)


def _batched_atlas(n_cells: int) -> anndata.AnnData:
    """Each batch has a shift of its own, and a smaller one for each main lineage."""
    made, rng = simulate(n_cells), np.random.default_rng(0)
    batch, lineage = rng.integers(N_BATCHES, size=n_cells), made.labels["level_1"].cat.codes
    shifts = rng.normal(0, 0.7, (N_BATCHES, 1, 50)) + rng.normal(0, 0.2, (N_BATCHES, 16, 50))
    points = made.embedding + shifts.astype(np.float32)[batch, lineage]
    obs = made.labels.assign(batch=pd.Categorical(batch.astype(str)))
    return anndata.AnnData(obs=obs, obsm={"X_pca": points})


def time_harmonypy(source: str, output: str) -> None:
    adata = anndata.read_h5ad(source)
    started = time.monotonic()
    points = _harmonypy(adata.obsm["X_pca"], adata.obs["batch"])
    Path(output).write_text(json.dumps(time.monotonic() - started))
    np.save(f"{output}.npy", points)


def _cosine_map(points: np.ndarray, groups: np.ndarray) -> float:
    return common.accuracy(1 - normalize(points) @ normalize(points).T, groups)["MAP"]


def _at_scale(n_cells: int) -> dict[str, dict]:
    with tempfile.TemporaryDirectory() as folder:
        source, output, peer = (Path(folder, name) for name in ("in.h5ad", "out.h5ad", "peer"))
        adata = _batched_atlas(n_cells)
        adata.write_h5ad(source)
        cells, groups = common.scored_cells(adata.obs[common.LEVELS])
        settings = ("--rep", "X_pca", "--integrate", "batch")
        ours = common.measured("-m", "cellarbor", "run", source, "-o", output, *settings)
        result = FileDataset(output)
        stages = result.uns("hdd/stages").set_index("stage")["seconds"]
        ours["correction seconds"] = stages[["correction", "integrated"]].sum()
        ours["cosine MAP"] = _cosine_map(
            result.matrix("obsm/hdd_integrated").read(slice(0, n_cells))[cells], groups
        )
        call = "import sys, benchmarks.integration as b; b.time_harmonypy(*sys.argv[1:])"
        theirs = common.measured("-c", call, source, peer)
        theirs["correction seconds"] = json.loads(peer.read_text())
        theirs["cosine MAP"] = _cosine_map(np.load(f"{peer}.npy")[cells], groups)
    return {"cellarbor, the whole run": ours, "harmonypy, the correction alone": theirs}


def million(options: Namespace) -> None:
    """Run nothing else meanwhile."""
    runs = common.remembered(
        options.results, f"scale-{options.cells}", partial(_at_scale, options.cells)
    )
    table = pd.DataFrame(runs).T
    table["correction ratio"] = table["correction seconds"] / table["correction seconds"].iloc[0]
    common.show(f"{options.cells:,} cells in {N_BATCHES} batches", table)


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, private, random, million)}
    parser = common.parser(__doc__, list(parts))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--cells", type=int, default=1_000_000, help="for the part `million`")
    options = parser.parse_args()
    options.results /= "integration"
    warnings.simplefilter("ignore")
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
