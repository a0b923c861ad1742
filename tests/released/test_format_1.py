"""Files of format 1 must open in every later release. Never rewrite the fixtures."""

import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

V1 = Path(__file__).parents[1] / "fixtures" / "v1"


def assert_has_the_released_distances(ca, source, name="distances.txt"):
    expected = np.loadtxt(V1 / name)
    np.testing.assert_allclose(ca.get.distances(source, range(8)), expected, atol=1e-5)


def test_a_version_1_output_and_model(ca, tmp_path):
    adata = anndata.read_h5ad(V1 / "output.h5ad")
    for source in (V1 / "output.h5ad", adata):
        assert_has_the_released_distances(ca, source)
    ca.tl.report(adata, tmp_path / "report.html")
    assert "agrees" in (tmp_path / "report.html").read_text(encoding="utf-8")
    ca.tl.classify(adata, model=V1 / "model.npz")
    assert (adata.obs["hdd_type"].astype(str) == adata.obs["level_2"]).mean() > 0.9
    assert (ca.get.step(adata) != adata.obsm["hdd_step"]).nnz == 0
    assert (ca.get.neighborhood(adata) != adata.obsm["hdd_neighborhood"]).nnz == 0


@pytest.mark.parametrize("name", ["landmarks.zarr", "exact.h5ad", "exact.zarr"])
def test_version_1_outputs_go_through_every_command(ca, cli, tmp_path, name):
    source, distances = V1 / name, f"{Path(name).stem}-distances.txt"
    if name.endswith("zarr"):
        shutil.unpack_archive(V1 / f"{name}.zip", source := tmp_path / name)
    assert_has_the_released_distances(ca, source, distances)
    cli("report", source, "-o", tmp_path / "r.html")
    assert 'id="scores"' in (tmp_path / "r.html").read_text(encoding="utf-8")
    cli("export", source, "-o", tmp_path / "t.nwk")
    assert len(ca.read_hierarchy(tmp_path / "t.nwk").leaves) == 12
    cli("export", source, "-o", tmp_path / "then.csv")
    levels = ["--levels", "level_1,level_2", "--sample-size", 100]
    cli("score", source, *levels, "-o", tmp_path / "scored.h5ad")
    then = pd.read_csv(tmp_path / "then.csv")
    now = anndata.read_h5ad(tmp_path / "scored.h5ad").uns["hdd"]["scores"]
    both = then.merge(now, on=["score", "distance"])
    assert len(both) == len(then)
    is_scale = both["distance"].str.contains("t=")  # these draw fewer pairs now
    for rows, tolerance in (both[~is_scale], 2e-3), (both[is_scale], 0.03):
        np.testing.assert_allclose(rows["value_x"], rows["value_y"], atol=tolerance)
    cli("classify", tmp_path / "scored.h5ad", "--label", "level_1", "-o", tmp_path / "typed.h5ad")
    assert_has_the_released_distances(ca, tmp_path / "typed.h5ad", distances)
    assert anndata.read_h5ad(tmp_path / "typed.h5ad").obs["hdd_type"].nunique() == 2


@pytest.mark.parametrize(
    ("archive", "options", "unchanged", "distances"),
    [
        ("work.zip", "input.h5ad --rep X_pca", {"points"}, "distances.txt"),
        (
            "counts-work.zip",
            "counts.h5ad --n-genes 20 --n-pcs 6 --preprocessing unscaled",
            set(),
            "landmarks-distances.txt",
        ),
    ],
)
def test_a_version_1_work_folder_keeps_its_stages_and_lends_those_that_have_not_changed(
    ca, cli, tmp_path, archive, options, unchanged, distances
):
    shutil.unpack_archive(V1 / archive, tmp_path / "work")
    stored = set((tmp_path / "work/stages").rglob("*"))
    source, *options = options.split()
    places = ["-o", tmp_path / "o.h5ad", "--workdir", tmp_path / "work"]
    cli("run", V1 / source, *places, *options, "--n-landmarks", 12, "--n-neighbors", 5)
    stages = anndata.read_h5ad(tmp_path / "o.h5ad").uns["hdd"]["stages"]
    assert set(stages.query("reused")["stage"]) == unchanged
    assert stored <= set((tmp_path / "work/stages").rglob("*"))
    assert_has_the_released_distances(ca, tmp_path / "o.h5ad", distances)


def test_a_new_run_on_a_version_1_output_leaves_nothing_sparse_in_obsm(ca):
    adata = anndata.read_h5ad(V1 / "output.h5ad")
    step, neighborhood = adata.obsm["hdd_step"], adata.obsm["hdd_neighborhood"]
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=12, n_neighbors=5)
    assert {type(value) for value in adata.obsm.values()} == {np.ndarray}
    assert abs(ca.get.step(adata) - step).max() < 1e-6
    assert abs(ca.get.neighborhood(adata) - neighborhood).max() < 1e-6
