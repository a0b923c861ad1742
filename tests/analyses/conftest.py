"""One small atlas of counts, and a query that has a batch effect and two types of its own."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

N_GENES = 300
KNOWN = ["T4", "T8", "B", "Mono"]
# A type raises the genes of its lineage, and ten of its own. Numbers stand for ten genes each.
RAISED = {
    "T4": [0, 1, 2],
    "T8": [0, 1, 3],
    "B": [4, 5],
    "Mono": [6, 7],
    "NK": [0, 1, 8],
    "X": [9, 10],
}


def _counts(sizes, seed, batch_effect=0.0):
    rng, base = np.random.default_rng(seed), np.random.default_rng(0).lognormal(0, 0.5, N_GENES)
    base[:110] = 0.3
    types = rng.permutation(np.repeat(list(sizes), list(sizes.values())))
    is_raised = np.array([np.isin(np.arange(N_GENES) // 10, RAISED[name]) for name in types])
    means = base * np.where(is_raised, 20, 1) * rng.lognormal(0, batch_effect, N_GENES)
    counts = rng.poisson(means * rng.lognormal(0, 0.2, (len(types), 1))).astype(np.float32)
    obs = pd.DataFrame({"type": pd.Categorical(types)}, [f"{seed}-{i}" for i in range(len(types))])
    var = pd.DataFrame({"gene_ids": [f"ENSG{i:05}" for i in range(N_GENES)]})
    var.index = [f"G{i}" for i in range(N_GENES)]
    return anndata.AnnData(sp.csr_matrix(counts), obs, var)


@pytest.fixture(scope="session")
def counts():
    return _counts


@pytest.fixture(scope="session")
def _atlas(on_workers):
    import cellarbor as ca

    adata = _counts(dict.fromkeys(KNOWN, 120), seed=1)
    with on_workers():
        ca.tl.hdd(adata, n_landmarks=40, n_pcs=15)
    return adata


@pytest.fixture
def atlas(_atlas):
    return _atlas.copy()


@pytest.fixture(scope="session")
def _query():
    return _counts(dict.fromkeys(KNOWN, 60) | {"NK": 50, "X": 40}, seed=2, batch_effect=0.3)


@pytest.fixture
def query(_query):
    return _query.copy()


@pytest.fixture(scope="session")
def _mapped(on_workers, _atlas, _query):
    import cellarbor as ca

    with on_workers():
        return ca.tl.map(_query, _atlas, label="type", copy=True)


@pytest.fixture
def mapped(_mapped):
    return _mapped.copy()
