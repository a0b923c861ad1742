"""Floors on accuracy, by a score that shares no code with the package's own."""

import anndata
import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform
from support import LEVELS, cells, saved

from benchmarks.common import accuracy, scored_cells, triplet
from cellarbor._numerics.clustering.linkage import summed_up

# Moffitt's tree scores .868 over five seeds from its stored embedding, which no choice of genes
# reaches. A floor of .87 would fail on the mean itself.
FLOORS = {"zeisel": (0.93, 0.79, 0.91), "cbmc": (0.935, 0.93, 0.92), "moffitt": (0.875, 0.79, 0.86)}


@pytest.mark.parametrize("name", FLOORS)
def test_public_data(ca, public_data, name):
    adata = anndata.read_h5ad(public_data / "cells" / f"{name}.h5ad")
    sample, groups = scored_cells(adata.obs[LEVELS])
    ca.tl.hdd(adata, use_rep="X_pca")
    found, leaves = (
        accuracy(ca.get.distances(adata, sample), groups),
        adata.obs["hdd_leaf"].iloc[sample],
    )
    tree = triplet(
        squareform(cophenet(adata.uns["hdd"]["linkage"]))[np.ix_(leaves, leaves)], groups
    )
    assert np.greater_equal([found["triplet"], found["MAP"], tree], FLOORS[name]).all()


def test_a_disconnected_simulation(ca):
    adata = cells(6000, separation=2, children=(2, 4), n_dimensions=50)
    ca.tl.hdd(adata, use_rep="X_pca")
    sample, groups = scored_cells(adata.obs[LEVELS], 600)
    found = accuracy(ca.get.distances(adata, sample), groups)
    assert adata.uns["hdd"]["health"]["n_components"] > 1
    assert found["triplet"] > 0.99
    assert found["MAP"] > 0.97


def test_a_rare_type_that_the_sample_misses_gets_a_branch(ca):
    adata = cells(20_000, rare_cells=20, n_dimensions=50)
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=24)
    linkage, leaves, is_rare = (
        adata.uns["hdd"]["linkage"],
        adata.obs["hdd_leaf"],
        adata.obs["level_4"] == "rare",
    )
    sizes, rare = (summed_up(linkage, np.bincount(leaves, w)) for w in (None, is_rare))
    assert (2 * rare / (sizes + 20)).max() > 0.9


def test_the_output_names_the_search_that_ran(ca):
    adata = cells(1500, n_dimensions=10)
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=16, search="ivf", partition_size=600)
    assert adata.uns["hdd"]["health"]["search"] == "ivf"
    assert adata.uns["hdd"]["health"]["recall"] > 0.8


@pytest.mark.slow
@pytest.mark.xdist_group("numba")
def test_pynndescent_in_partitions_gives_one_result_on_one_or_two_workers(ca, cli, tmp_path):
    adata = cells(3000, n_dimensions=10)
    source, options = saved(adata, tmp_path / "in.h5ad"), ["--rep", "X_pca", "--n-landmarks", 64]
    options += ["--search", "pynndescent", "--partition-size", 600]
    outputs = []
    for cores in (2, 1):
        (cluster := tmp_path / "cluster.yaml").write_text(f"cores: {cores}")
        printed = cli(
            "run", source, "-o", tmp_path / f"{cores}.h5ad", "--cluster", cluster, *options
        )
        outputs.append(anndata.read_h5ad(tmp_path / f"{cores}.h5ad"))
    np.testing.assert_array_equal(*(ca.get.distances(o, range(500)) for o in outputs))
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=64)
    found, health = outputs[0].obsp["hdd_knn"], outputs[0].uns["hdd"]["health"]
    recall = found.multiply(adata.obsp["hdd_knn"]).nnz / found.nnz
    assert health["n_partitions"] >= 6
    assert health["search"] == "pynndescent"
    assert 0.85 < recall < 1
    assert health["recall"] == pytest.approx(recall, abs=0.03)
    assert f"kNN recall {health['recall']:.2f}" in printed
