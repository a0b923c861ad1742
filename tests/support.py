"""Data and helpers that many tests share."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

from cellarbor._simulation import simulate

ROOT = Path(__file__).resolve().parents[1]
LEVELS = ["level_1", "level_2", "level_3", "level_4"]
COMMAND = [sys.executable, "-m", "cellarbor"]
QUICK = ["--rep", "X_pca", "--n-landmarks", "48"]


def cells(n=400, **options):
    made = simulate(n, **{"children": (2, 2), "n_dimensions": 20} | options)
    var = pd.DataFrame(index=[f"g{i}" for i in range(options.get("n_genes", 0))])
    return anndata.AnnData(made.counts, made.labels, var, obsm={"X_pca": made.embedding})


def saved(adata, path):
    adata.write_h5ad(path)
    return path


def some_distances(source):
    import cellarbor as ca

    return ca.get.distances(source, np.arange(0, 300, 3))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def start(*arguments, log, **options):
    """The command as a process of its own, writing to `log`."""
    # Tests started in a shell's background ignore Ctrl-C, and a child would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with log.open("w") as file:
            return subprocess.Popen(
                [*COMMAND, *map(str, arguments)], stdout=file, stderr=file, **options
            )
    finally:
        signal.signal(signal.SIGINT, before)


def subtyped_counts(n=1200, n_types=4, n_genes=600, seed=0):
    """Types that differ in many genes. A third of the first is a subtype, by a dozen weak ones."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(n_types, size=n)
    rates = np.exp(rng.normal(-0.5, 1, n_genes) + rng.normal(0, 0.8, (n_types, n_genes)))
    rates[:, :12] = 0.1
    rates, is_subtype = rates[kind], (kind == 0) & (rng.random(n) < 1 / 3)
    rates[is_subtype, :12] = 2
    counts = rng.poisson(rates * rng.lognormal(0, 0.3, (n, 1))).astype(np.float32)
    obs = pd.DataFrame({"type": np.where(is_subtype, n_types, kind)}, [f"c{i}" for i in range(n)])
    return anndata.AnnData(counts, obs, pd.DataFrame(index=[f"g{i}" for i in range(n_genes)]))
