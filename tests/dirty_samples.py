"""Counts of a few plain types, with mitochondrial genes, to which tests add dirt."""

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._simulation.dirt import with_dirt

GENES = pd.Index([f"MT-ND{i}" for i in range(1, 6)] + [f"G{i}" for i in range(395)], dtype=object)
IS_MITO = np.asarray(GENES.str.startswith("MT-"))
MARKERS = {name: [f"G{20 * at + i}" for i in range(20)] for at, name in enumerate("ABCDE")}


def rates(name, mito=0.03):
    found = np.random.default_rng(0).lognormal(0, 1, len(GENES))
    for other, genes in MARKERS.items():
        found[GENES.isin(genes)] *= 6 if other == name else 0.1
    return np.where(IS_MITO, mito / IS_MITO.sum(), (1 - mito) * found / found[~IS_MITO].sum())


def drawn(shares, n_cells, rng, depth=1500):
    means = shares * rng.lognormal(np.log(depth), 0.25, (n_cells, 1))
    return sp.csr_matrix(rng.poisson(means * rng.gamma(8, 1 / 8, means.shape)), dtype=np.float32)


def clean(n_each, rng, types="ABC", depth=1500, mito=0.03):
    return sp.vstack([drawn(rates(t, mito), n_each, rng, depth) for t in types], "csr")


def dirty(n_each=150, seed=0, types="ABC", depth=1500, mito=0.03, **amounts):
    """obs has the `truth` of each barcode, and the `type` of each cell."""
    rng = np.random.default_rng(seed)
    made = with_dirt(clean(n_each, rng, types, depth, mito), IS_MITO, rng, **amounts)
    names = np.repeat(list(types), n_each)
    obs = pd.DataFrame({"truth": made.truth.astype(object), "type": None})
    obs.loc[: len(names) - 1, "type"] = names
    first, second = names[made.parents]
    obs.loc[np.flatnonzero(made.truth == "doublet")[first == second], "truth"] = "like doublet"
    obs.index = pd.Index([f"b{seed}-{i}" for i in obs.index], dtype=object)
    return anndata.AnnData(made.counts, obs.astype("category"), pd.DataFrame(index=GENES))
