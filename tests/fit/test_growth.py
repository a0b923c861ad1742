"""At a fixed size of block, more cells give more tasks, and no larger ones."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from growth import counted, fixed_blocks, what_grows
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import kneighbors_graph
from support import cells

from cellarbor._engine.inline import inline_context
from cellarbor._fit.pipeline import diffuse, fit
from cellarbor._io.anndata.output import write_output
from cellarbor._io.anndata.parallel_zarr import ParallelWriter
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.config import Config

BLOCK = 400
# So low that both sizes reach them, as atlases reach the real ones.
CAPS = {
    "_fit.clades.subclustering.sample_cap": lambda width, is_first: 300,
    "_fit.clades.own_genes._CELLS_IN_A_TASK": 300,
    "_fit.clades.own_genes._FEWEST_SAMPLED": 100,
    "_fit.clades.splits.CELLS_ON_A_SIDE": 100,
    "_fit.diffusion.landmarks.MOST_NODES_COARSENED": 1000,
    "_fit.diffusion.partitioned_search._MOST_SAMPLED": 1000,
    "_fit.embedding.integration._MOST_SAMPLED_CELLS": 1000,
    "_io.anndata.parallel_zarr.ENTRIES_IN_A_CHUNK": 8 * BLOCK,
    "_io.anndata.writing._BYTES_IN_A_ZARR_CHUNK": 32 * BLOCK,
    "_io.matrix._VALUES_IN_A_LONG_READ": 1,
    "_io.matrix._VALUES_READ_AT_ONCE": 1,
    "_numerics.counting.STRETCH": BLOCK,
    "_numerics.diffusion.landmarks.MOST_CANDIDATES": 64,
    "_numerics.disk.tsne.MOST_ANCHORS": 32,
}
SETTINGS = {"n_landmarks": 16, "n_neighbors": 6, "search": "ivf", "partition_size": 500}


def atlas(n, **options):
    adata = cells(n, children=(1, 2), separation=3, seed=1, **options)
    adata.obs["batch"] = pd.Categorical(np.arange(n) % 3)
    return adata


def from_counts(n):
    adata = atlas(n, n_genes=60)
    adata.X = sp.vstack([adata.X[:-1], adata.X[-2]], "csr")  # a repeated cell
    return adata, Config(integrate="batch", n_genes=40, n_pcs=6, **SETTINGS)


def from_a_graph(n):
    adata = atlas(n)
    adata.obsp["edges"] = kneighbors_graph(adata.obsm["X_pca"], 6)
    return adata, Config(graph="edges", within="batch=0,1", n_landmarks=16)


def from_an_embedding(n):
    return atlas(n), Config(rep="X_pca", **SETTINGS)


def run(adata, config, output, context):
    additions = fit(context, dataset := HeldDataset(adata), config)
    spreading = ParallelWriter(context.work.stages / "output", context.map)
    write_output(output, dataset, additions, slim=True, spreading=spreading)


def counts(source, n, fan_in, folder):
    """Of `n` cells and of four times as many. A first run loads what is imported late."""
    caps = CAPS | {"_engine.shuffle.MOST_FILES_GATHERED": fan_in}
    works = (partial(run, *source(size), folder / f"{size}.zarr") for size in (BLOCK, n, 4 * n))
    return [counted(work, BLOCK, caps) for work in works][1:]


@pytest.mark.parametrize(("source", "n"), [(from_counts, 4 * BLOCK), (from_a_graph, 6 * BLOCK)])
def test_four_times_the_cells_give_the_same_tasks(tmp_path, source, n):
    """With a fan-in of two, every task that reads several files reads as many as it ever will."""
    small, large = counts(source, n, 2, tmp_path)
    assert large.largest_task < 1.1 * small.largest_task
    assert large.most_read < 1.25 * small.most_read
    # A sample or a chunk of the output may by chance reach into one more block.
    assert [line for line in what_grows(small, large, slack=2) if "in all" not in line] == []
    files = {label: own.most_files for label, own in small.by_label.items()}
    more = {
        label: own.most_files - files[label]
        for label, own in large.by_label.items()
        if label in files
    }
    assert {label: n for label, n in more.items() if n > 5} == {}


def test_four_times_the_cells_take_at_most_five_times_the_bytes_and_files(tmp_path):
    """Both sizes need two rounds in a shuffle, as do 5 million cells and 130 million."""
    grown = what_grows(*counts(from_an_embedding, 8 * BLOCK, 6, tmp_path))
    assert [line for line in grown if "in all" in line] == []


@pytest.mark.parametrize("source", [from_counts, from_a_graph])
def test_shuffled_values_equal_those_that_are_read_whole(source):
    adata, config = source(3 * BLOCK + 100)
    found = []
    for fan_in in (2, 32):
        with (
            fixed_blocks(BLOCK, {"_engine.shuffle.MOST_FILES_GATHERED": fan_in}),
            inline_context() as context,
        ):
            steps = diffuse(context, HeldDataset(adata), config).steps
            found.append(steps.to_landmarks.read(slice(0, steps.to_nodes.shape[0])).toarray())
    np.testing.assert_allclose(*found, atol=1e-4)


def test_a_graph_that_is_coarsened_in_blocks_keeps_its_types():
    adata = cells(3000, separation=2)
    adata.obsp["edges"] = kneighbors_graph(adata.obsm["X_pca"], 10)
    config, scores = Config(graph="edges", n_landmarks=100), []
    for most in (1000, 3000):
        caps = {"_fit.diffusion.landmarks.MOST_NODES_COARSENED": most}
        with fixed_blocks(1000, caps), inline_context() as context:
            clades = fit(context, HeldDataset(adata), config).obs["hdd_clade"]
        scores.append(adjusted_mutual_info_score(adata.obs["level_4"], clades))
    assert scores[0] > max(scores[1] - 0.03, 0.85)
