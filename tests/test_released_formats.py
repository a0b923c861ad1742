"""Files of each released format must open in every later release. Never rewrite the fixtures."""

import shutil
from pathlib import Path

import anndata
import numpy as np

V1 = Path(__file__).parent / "fixtures" / "v1"


def assert_has_the_released_distances(ca, source):
    expected = np.loadtxt(V1 / "distances.txt")
    np.testing.assert_allclose(ca.get.distances(source, range(8)), expected, atol=1e-5)


def test_a_version_1_output_and_model(ca, tmp_path):
    adata = anndata.read_h5ad(V1 / "output.h5ad")
    for source in (V1 / "output.h5ad", adata):
        assert_has_the_released_distances(ca, source)
    ca.tl.report(adata, tmp_path / "report.html")
    assert "agrees" in (tmp_path / "report.html").read_text(encoding="utf-8")
    ca.tl.classify(adata, model=V1 / "model.npz")
    assert (adata.obs["hdd_type"].astype(str) == adata.obs["level_2"]).mean() > 0.9


def test_a_version_1_work_folder_is_reused(ca, cli, tmp_path):
    shutil.unpack_archive(V1 / "work.zip", tmp_path / "work")
    options = ["--rep", "X_pca", "--n-landmarks", 12, "--n-neighbors", 5]
    cli(
        "run",
        V1 / "input.h5ad",
        "-o",
        tmp_path / "o.h5ad",
        "--workdir",
        tmp_path / "work",
        *options,
    )
    stages = anndata.read_h5ad(tmp_path / "o.h5ad").uns["hdd"]["stages"]
    assert stages.query("not reused")["stage"].tolist() == ["input"]
    assert_has_the_released_distances(ca, tmp_path / "o.h5ad")
