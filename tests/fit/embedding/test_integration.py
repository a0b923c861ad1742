"""`integrate` from the input to the stored result."""

import logging

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import QUICK, cells, saved

from cellarbor._errors import InputError
from cellarbor._fit.embedding import integration
from cellarbor._fit.embedding.survey import open_source
from cellarbor._fit.pipeline import diffuse
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.batches import batches_in, batches_to_correct
from cellarbor._model.config import Config
from cellarbor._model.result import Result


def shifted(n=600, n_batches=2, **options):
    adata, rng = cells(n, separation=2, **options), np.random.default_rng(0)
    batch = rng.integers(n_batches, size=n)
    adata.obs["run"] = pd.Categorical([f"run {number}" for number in batch])
    adata.obsm["X_true"] = adata.obsm["X_pca"]
    adata.obsm["X_pca"] = adata.obsm["X_true"] + rng.normal(0, 2, (n_batches, 20))[batch]
    return adata


def share_left(adata, points):
    """Of the batches' squared shifts."""
    before, after = (values - adata.obsm["X_true"] for values in (adata.obsm["X_pca"], points))
    return after.var(axis=0).sum() / before.var(axis=0).sum()


def corrected(context, adata, columns="run"):
    dataset, config = HeldDataset(adata), Config(rep="X_pca", integrate=columns)
    source = open_source(context, dataset, config)
    batches = batches_to_correct(dataset, config, source.chosen)
    return integration.integrate(context, source, batches, config)


def test_a_run_stores_what_repeats_its_correction(cli, ca, tmp_path):
    adata, output = shifted(), tmp_path / "out.h5ad"
    source = saved(adata, tmp_path / "in.h5ad")
    assert "batches mix" in cli("run", source, "-o", output, *QUICK, "--integrate", "run")
    result = Result(FileDataset(output))
    stored = result.dataset.matrix("obsm/hdd_integrated").read(slice(0, 600))
    assert share_left(adata, stored) < 0.03
    correction = result.model.correction
    batch = pd.Index(correction.batches[:, 0]).get_indexer(adata.obs["run"])
    assert correction.columns == ("run",)
    np.testing.assert_array_equal(correction.apply(adata.obsm["X_pca"], batch), stored)
    assert ca.get.clades(output)["batch_mixing"].min() > 0.75


def test_mixing_is_the_share_of_foreign_neighbours_over_that_by_chance(ca):
    adata = shifted()
    adata.obs.loc[adata.obs["level_2"] == adata.obs["level_2"].iloc[0], "run"] = "run 0"
    ca.tl.hdd(adata, use_rep="X_pca", integrate="run", n_landmarks=32)
    batch, (cell, near) = adata.obs["run"].cat.codes.to_numpy(), adata.obsp["hdd_knn"].nonzero()
    table = ca.get.clades(adata)
    assert table["batch_mixing"].isna().any()
    for clade, row in table.iterrows():
        inside = ca.get.cells(adata, clade)
        pairs = (batch[inside][:, None] != batch[inside])[~np.eye(inside.sum(), dtype=bool)]
        found = (batch[cell] != batch[near])[inside[cell]].mean()
        expected = min(found / pairs.mean(), 1) if pairs.any() else np.nan
        assert row["batch_mixing"] == pytest.approx(expected, abs=1e-4, nan_ok=True)
        assert row["n_batches"] == len(set(batch[inside]))


def test_from_counts_the_axes_follow_types_and_the_transform_repeats_them(context):
    adata = shifted(n_genes=300)
    batch, rng = adata.obs["run"].cat.codes.to_numpy(), np.random.default_rng(0)
    kept = rng.uniform(0.1, 1, (2, 300))[batch]
    adata.X = sp.csr_matrix(rng.binomial(adata.X.toarray().astype(int), kept))
    config = Config(integrate="run", n_genes=150, n_pcs=10, n_landmarks=16)
    run = diffuse(context, HeldDataset(adata), config)
    transform, plain = run.model.transform, run.components.array.read()
    np.testing.assert_allclose(transform.embed(adata.X), plain, atol=1e-3)

    dense = adata.X.toarray()
    logged = np.log1p(dense / dense.sum(axis=1, keepdims=True) * transform.depth)
    logged = pd.DataFrame(logged[:, transform.columns])
    logged = (logged / (logged.var(ddof=0) + 0.02) ** 0.25).clip(
        upper=transform.ceilings * transform.weights, axis=1
    )
    centred = logged - 0.7 * logged.groupby(batch).transform("mean")
    axes = np.linalg.svd(centred - centred.mean(), full_matrices=False)[2][:10]
    np.testing.assert_allclose(np.abs(axes @ transform.axes), np.eye(10), atol=1e-2)

    after = run.points.plain.read(slice(None))
    before, left = (np.linalg.norm(values[batch == 0].mean(axis=0)) for values in (plain, after))
    assert left < before / 3


def test_a_random_column_and_a_single_batch_change_nothing(context, caplog):
    adata = cells(400, n_genes=200)
    adata.obs["random"], adata.obs["one"] = np.arange(400) % 4, "a"
    plain, random, one = (
        diffuse(context, HeldDataset(adata), Config(integrate=name, n_genes=80, n_landmarks=16))
        for name in ("", "random", "one")
    )
    np.testing.assert_array_equal(random.points.array.read(), plain.points.array.read())
    assert (one.model.run, one.model.correction) == (plain.model.run, None)
    assert "no cell is moved" in caplog.text
    assert "one batch of 'one'" in caplog.text


def test_beyond_the_sample_all_blocks_refine_it_and_a_restart_resumes(context, monkeypatch):
    from cellarbor._engine.context import Context
    from cellarbor._engine.workers import Cluster

    monkeypatch.setattr(integration, "_MOST_SAMPLED_CELLS", 1500)
    adata, refine = shifted(9000, 20), integration._refine

    def failing(*_):
        raise RuntimeError("stopped")

    monkeypatch.setattr(integration, "_refine", failing)
    with pytest.raises(RuntimeError, match="stopped"):
        corrected(context, adata)
    monkeypatch.setattr(integration, "_refine", refine)
    monkeypatch.setattr(integration, "_fit_sample", failing)
    points = corrected(context, adata).array.read()
    assert share_left(adata, points) < 0.02
    later = Context(Cluster(context.client), context.work)
    np.testing.assert_array_equal(corrected(later, adata).array.read(), points)
    assert [cost.reused for cost in later.costs if cost.stage != "input"] == [True, True]


def test_a_thousand_batches(context):
    adata = shifted(10_000, 1000)
    assert share_left(adata, corrected(context, adata).array.read()) < 0.5


def test_three_cells_missing_values_and_excluded_cells(ca, caplog):
    adata = shifted()
    adata.obs["run"] = ["tiny"] * 3 + [None] * 30 + list(adata.obs["run"][33:])
    adata.obsm["X_pca"][40] = 0
    adata.obsm["X_pca"][50], adata.obs.loc[adata.obs_names[[50, 51]], "run"] = 1, "run 0"
    adata.obsm["X_pca"][51] = 1
    with caplog.at_level(logging.WARNING):
        ca.tl.hdd(adata, use_rep="X_pca", integrate=["run"], n_landmarks=32)
    assert "30 cells have no 'run'" in caplog.text
    assert "1 of 4 batches have fewer than 20 cells" in caplog.text
    assert np.flatnonzero(np.isnan(adata.obsm["hdd_integrated"]).any(axis=1)).tolist() == [40]
    assert adata.uns["hdd"]["health"]["n_duplicates"] == 1
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=32)
    assert "hdd_integrated" not in adata.obsm
    assert "batch_mixing" not in ca.get.clades(adata)


def test_two_columns_make_a_batch_of_each_combination():
    obs = pd.DataFrame({"donor": list("aabbcc") * 2, "kit": [1, 1, 1, 2, 2, 2] * 2})
    dataset = HeldDataset(anndata.AnnData(obs=obs.set_axis(list("abcdefghijkl"))))
    batches = batches_in(dataset, ["donor", "kit"], np.arange(12) > 0, 50)
    assert batches.names.tolist() == [["a", "1"], ["b", "1"], ["b", "2"], ["c", "2"]]
    assert batches.of_cell[:6].tolist() == [-1, 0, 1, 2, 3, 3]
    assert batches.levels.tolist() == [[0, 0, 1, 1], [0, 1, 1, 2], [0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"integrate": "runs"}, "no obs column 'runs'; there are run"),
        ({"integrate": "empty"}, "has no values"),
        ({"integrate": "barcode"}, "makes 2,600 batches"),
        ({"integrate": "run", "use_rep": None, "graph": "knn"}, "a graph has none"),
        ({"integrate": "run", "use_rep": "hdd_integrated"}, "hdd_integrated"),
        ({"integrate": "run", "use_rep": "X_wide"}, "at most 1,000 dimensions"),
    ],
)
def test_refusals(ca, options, message):
    adata = shifted(2600)
    adata.obs["empty"], adata.obs["barcode"] = np.nan, adata.obs_names
    adata.obsm["X_wide"] = sp.csr_matrix((2600, 1001))
    if options.get("use_rep") == "hdd_integrated":
        adata.obsm["hdd_integrated"] = adata.obsm["X_pca"]
    with pytest.raises(InputError, match=message):
        ca.tl.hdd(adata, **{"use_rep": "X_pca"} | options)


def test_cell_lines_of_two_technologies_meet(ca, public_data):
    from benchmarks.common import accuracy, scored_cells

    adata = anndata.read_h5ad(public_data / "cells" / "cellbench.h5ad")
    ca.tl.hdd(adata, integrate="batch", n_markers=0)
    some, groups = scored_cells(adata.obs[["level_1"]])
    assert accuracy(ca.get.distances(adata, some), groups)["MAP"] >= 0.95


def test_a_strong_correction_joins_the_donors_of_one_population(ca, caplog):
    rng = np.random.default_rng(0)
    donor = rng.integers(6, size=900)
    rates = np.exp(rng.normal(0.8, 1.2, 400) + rng.normal(0, 0.25, (6, 400))[donor])
    counts = sp.csr_matrix(rng.poisson(rates * rng.lognormal(0, 0.4, (900, 1))), dtype=np.float32)
    adata = anndata.AnnData(counts)
    adata.obs["donor"] = pd.Categorical(donor)
    settings = {"integrate": "donor", "n_landmarks": 16, "n_markers": 0, "copy": True}
    assert ca.tl.hdd(adata, **settings).obs["hdd_clade"].nunique() > 1
    assert "left apart: give --integration-strength strong" in caplog.text
    strong = ca.tl.hdd(adata, integration_strength="strong", **settings)
    assert strong.obs["hdd_clade"].nunique() == 1
