import numpy as np
import pandas as pd
from support import subtyped_counts

from cellarbor._numerics.preprocessing.variable_genes import genes_above_the_trend


def test_the_components_are_those_of_scaled_and_clipped_log_values(ca):
    adata = subtyped_counts(600, n_genes=600)
    adata.X[:, 20] = np.where(np.arange(600) < 4, 500, 0)
    ca.tl.hdd(adata, n_genes=100, n_pcs=4, n_landmarks=16, own_genes=False, n_markers=0)
    columns, totals = adata.uns["hdd"]["transform"]["columns"], adata.X.sum(axis=1, keepdims=True)
    logged = np.log1p(adata.X / totals * np.median(totals))[:, columns].astype(float)
    scaled = (logged - logged.mean(axis=0)) / np.sqrt(logged.var(axis=0) + 0.02)
    assert scaled.max() > 11
    clipped = np.minimum(scaled, 10)
    left, values, _ = np.linalg.svd(clipped - clipped.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(
        np.abs(adata.obsm["hdd_pca"]), np.abs(left * values)[:, :4], atol=0.01
    )


def test_genes_that_vary_within_batches_go_before_those_that_only_tell_the_batch():
    rng, batch, kind = np.random.default_rng(0), np.arange(2000) % 2, np.arange(2000) // 2 % 2
    rates = np.tile(rng.lognormal(0, 1, 1000), (2000, 1))
    rates[:, :20] *= 0.2 + 3 * kind[:, None]
    rates[:, 20:60] *= 0.1 + 6 * batch[:, None]
    logged = pd.DataFrame(np.log1p(rng.poisson(rates)))

    def chosen(groups):
        sums, squares = (v.groupby(groups).sum().to_numpy() for v in (logged, logged**2))
        return genes_above_the_trend(np.bincount(groups), sums, squares, 20)

    assert (chosen(batch) < 20).sum() >= 16
    assert (chosen(0 * batch) >= 20).sum() >= 16
