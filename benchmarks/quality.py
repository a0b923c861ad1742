"""What quality control sets aside and keeps, beside other doublet finders; and what it costs.

Run nothing else during the part `speed`.
"""

import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score, average_precision_score

import cellarbor as ca
from benchmarks import common
from cellarbor._fit.quality_control import screen
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.config import Config
from cellarbor._model.quality import samples_of
from cellarbor._numerics.quality.screening import REASONS
from cellarbor._simulation import dirt
from cellarbor._tasks.session import session

_SHALLOW_TYPES = ("CD14+ Monocyte", "CD19+ B", "CD56+ NK", "CD8+/CD45RA+ Naive Cytotoxic")
_CLEAN_SETS = ("paul", "zheng_sorted", "zeisel", "cbmc", "kang", "packer", "moffitt")


def _public(options: Namespace, name: str) -> anndata.AnnData:
    if options.data is None:
        raise SystemExit(f"{name} needs --data, the folder of the public data")
    adata = anndata.read_h5ad(options.data / "cells" / f"{name}.h5ad")
    adata.X = sp.csr_matrix(adata.X, dtype=np.float32)
    return adata


def _is_mito(adata: anndata.AnnData) -> np.ndarray:
    return np.asarray(adata.var_names.str.upper().str.startswith("MT-"))


def _screened(adata: anndata.AnnData, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The reasons and doublet scores that a run would store, without its tree."""
    with session(in_process=True) as context:
        dataset, config = HeldDataset(adata), Config(qc=True, seed=seed)
        found = screen(context, dataset, config, samples_of(dataset, config))
    return np.array(REASONS)[found.reason], found.score


def _over_seeds(options: Namespace, name: str, measure: Callable[[int], dict]) -> pd.DataFrame:
    folder = options.results / "quality"
    return pd.DataFrame(
        common.remembered(folder, f"{name}-{seed}", partial(measure, seed))
        for seed in range(options.seeds)
    )


def _scrublet(adata: anndata.AnnData, seed: int) -> np.ndarray:
    import scanpy as sc

    return sc.pp.scrublet(adata, random_state=seed, copy=True).obs["doublet_score"].fillna(0)


def _scdblfinder(adata: anndata.AnnData, seed: int) -> np.ndarray:
    from pyscdblfinder import ScDblFinder

    ScDblFinder(adata := adata.copy(), random_state=seed).run()
    return adata.obs["scDblFinder_score"]


def _ranked(adata: anndata.AnnData, seed: int) -> dict[str, float]:
    counts = anndata.AnnData(adata.X, var=adata.var[[]])
    scores = {"cellarbor": _screened(counts, seed)[1]}
    with warnings.catch_warnings(action="ignore"):
        scores |= {"pyscdblfinder": _scdblfinder(counts, seed), "scrublet": _scrublet(counts, seed)}
    return {tool: average_precision_score(adata.obs["doublet"], s) for tool, s in scores.items()}


def doublets(options: Namespace) -> None:
    table = pd.DataFrame(
        {
            name: _over_seeds(options, name, partial(_ranked, _public(options, name))).mean()
            for name in ("doublets_pbmc_a", "doublets_hashing")
        }
    )
    common.show("Area under the precision-recall curve", table.assign(mean=table.mean(axis=1)))


def _f1(adata: anndata.AnnData, labels: pd.Series) -> float:
    """Of the clean cells, which come first. One that was set aside counts as missed."""
    groups = adata.obs["hdd_clade"].cat.codes.to_numpy(int)[: len(labels)]
    return common.best_f1(np.where(groups < 0, -1 - np.arange(len(groups)), groups), labels)


def _dirtied(clean: anndata.AnnData, seed: int) -> dict[str, float]:
    made = dirt.with_dirt(clean.X, _is_mito(clean), np.random.default_rng(seed))
    truth, lineages = made.truth.astype(object), clean.obs["level_2"].to_numpy()[made.parents]
    truth[truth == "doublet"] = np.where(lineages[0] == lineages[1], "within", "between")
    dirty, labels = anndata.AnnData(made.counts, var=clean.var), clean.obs["cell_type"].to_numpy()
    runs = {
        name: ca.tl.hdd(adata, qc=name == "--qc", random_state=seed, copy=True)
        for name, adata in {"clean": clean, "dirty": dirty, "--qc": dirty}.items()
    }
    aside = (runs["--qc"].obs["hdd_qc"] != "pass").groupby(truth).mean()
    names = {"between": "doublets between lineages", "within": "doublets within a lineage"}
    return aside.rename(names).add_prefix("set aside: ").to_dict() | {
        f"F1, {name}": _f1(run, labels) for name, run in runs.items()
    }


def dirty(options: Namespace) -> None:
    found = _over_seeds(options, "dirty", partial(_dirtied, _public(options, "zheng_sorted")))
    common.show("zheng_sorted with dirt", found.agg(["mean", "min", "max"]).T)


def unfiltered(options: Namespace) -> None:
    adata = _public(options, "unfiltered_indrops")
    share = np.asarray(adata.X[:, _is_mito(adata)].sum(axis=1) / adata.X.sum(axis=1)).ravel()
    groups = np.where(
        share > 0.5, "mostly mitochondrial", "authors: " + adata.obs["qc"].astype(str)
    )
    common.show("unfiltered_indrops", pd.crosstab(groups, _screened(adata, 0)[0]))


def published(options: Namespace) -> None:
    """Sets that their authors had filtered. Paul's cells were sorted into wells, one in each."""
    rows = {
        name: pd.Series(_screened(_public(options, name), 0)[0]).value_counts(normalize=True)
        for name in _CLEAN_SETS
    }
    common.show("Published sets", pd.DataFrame(rows).T.fillna(0))


def _kept_when_shallow(clean: anndata.AnnData, seed: int) -> dict[str, float]:
    rng, found = np.random.default_rng(seed), {}
    for name in _SHALLOW_TYPES:
        is_own = (clean.obs["cell_type"] == name).to_numpy()
        counts = dirt.thinned(clean.X, np.where(is_own, 0.1, 1), rng)
        made = dirt.with_dirt(counts, _is_mito(clean), rng)
        passes = _screened(anndata.AnnData(made.counts, var=clean.var), seed)[0] == "pass"
        found[f"{name}: kept"] = passes[: len(is_own)][is_own].mean()
        found[f"{name}: droplets set aside"] = 1 - passes[made.truth == "empty droplet"].mean()
    return found


def shallow(options: Namespace) -> None:
    measure = partial(_kept_when_shallow, _public(options, "zheng_sorted"))
    found = _over_seeds(options, "shallow", measure)
    common.show("One type at a tenth of its molecules", found.agg(["mean", "min"]).T)


def _raw_matrix(kang: anndata.AnnData, n_barcodes: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    cells = kang[rng.permutation(np.flatnonzero(kang.obs["batch"] == kang.obs["batch"].iloc[0]))]
    cells = anndata.AnnData(cells.X[:5000], cells.obs[["cell_type"]][:5000], kang.var[[]])
    rates = np.asarray(cells.X.sum(axis=0), float).ravel() * rng.lognormal(0, 0.5, cells.n_vars)
    # A tenth of the barcodes are droplets with ambient RNA, and the rest are sequencing errors.
    n_empty = n_barcodes - cells.n_obs
    molecules = np.where(
        rng.random(n_empty) < 0.1,
        rng.lognormal(np.log(60), 0.6, n_empty),
        rng.poisson(1.5, n_empty),
    )
    order = rng.permutation(n_barcodes)
    counts = sp.vstack([cells.X, dirt.droplets(rates, molecules.astype(int), rng)], "csr")[order]
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "raw.h5ad"), Path(folder, "tree.h5ad")
        anndata.AnnData(counts, var=cells.var).write_h5ad(source)
        common.measured("-m", "cellarbor", "run", source, "-o", output, "--qc")
        with h5py.File(output) as file:
            found = anndata.AnnData(obs=anndata.io.read_elem(file["obs"]).iloc[np.argsort(order)])
    alone, labels = ca.tl.hdd(cells, qc=True, copy=True), cells.obs["cell_type"].to_numpy()
    other_seed = ca.tl.hdd(cells, qc=True, random_state=1, copy=True)
    of_cells, of_droplets = np.split(found.obs["hdd_qc"].to_numpy(object), [cells.n_obs])
    clades = [run.obs["hdd_clade"].cat.codes[: cells.n_obs] for run in (alone, found, other_seed)]
    return {
        "droplets that pass": np.sum(of_droplets == "pass"),
        "cells taken for droplets": np.sum(of_cells == "empty droplet"),
        "F1, raw": _f1(found, labels),
        "F1, the cells alone": _f1(alone, labels),
        "ARI, raw against the cells alone": adjusted_rand_score(*clades[:2]),
        "ARI, the cells alone under two seeds": adjusted_rand_score(*clades[::2]),
    }


def raw(options: Namespace) -> None:
    measure = partial(_raw_matrix, _public(options, "kang"), options.barcodes)
    found = common.remembered(options.results / "quality", f"raw-{options.barcodes}", measure)
    common.show(f"5,000 cells of kang among {options.barcodes:,} barcodes", pd.Series(found))


def speed(options: Namespace) -> None:
    """Simulated cells of 20,000 genes, in samples of 10,000."""
    with tempfile.TemporaryDirectory() as folder:
        source, output, rows = Path(folder, "in.h5ad"), Path(folder, "out.h5ad"), []
        simulate = "simulate", "-o", source, "-n", options.cells, "--genes", 20_000
        common.measured("-m", "cellarbor", *simulate)
        with h5py.File(source, "a") as file:
            obs, var = (anndata.io.read_elem(file[name]) for name in ("obs", "var"))
            lanes = np.arange(options.cells) // 10_000
            obs["sample"] = pd.Categorical(lanes)
            obs["mixed"] = pd.Categorical(np.random.default_rng(0).permutation(lanes))
            var.index = pd.Index(
                [f"MT-{i}" for i in range(13)] + list(var.index[13:]), dtype=object
            )
            for name, table in ("obs", obs), ("var", var):
                anndata.io.write_elem(file, name, table)
        runs = {"plain": (), "--qc": ("--qc",), "--qc, rows mixed": ("--qc", "--sample", "mixed")}
        for turn in range(options.turns):
            for name, flags in runs.items():
                command = "-m", "cellarbor", "run", source, "-o", output, "--overwrite", *flags
                key, run = (
                    f"speed-{options.cells}-{name}-{turn}",
                    partial(common.measured, *command),
                )
                rows.append(
                    common.remembered(options.results / "quality", key, run) | {"run": name}
                )
    table = pd.DataFrame(rows).groupby("run", sort=False).median()
    common.show("Speed", table.assign(ratio=table["seconds"] / table["seconds"].iloc[0]))


def main() -> None:
    parts = {p.__name__: p for p in (doublets, dirty, unfiltered, published, shallow, raw, speed)}
    parser = common.parser(__doc__, list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--turns", type=int, default=3, help="of each timed run")
    parser.add_argument("--cells", type=int, default=500_000, help="in the timed runs")
    parser.add_argument("--barcodes", type=int, default=1_000_000, help="in the raw matrix")
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
