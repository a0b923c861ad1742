import json
import subprocess
import sys
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata_support import assert_same
from support import QUICK, ROOT, cells, saved, some_distances

from cellarbor._model.config import Config, load_config


@pytest.fixture
def source(tmp_path):
    return saved(cells(300, n_genes=30), tmp_path / "in.h5ad")


def rich_data():
    adata = cells(300, n_genes=30)
    adata.obs["text"], adata.obs["flag"] = [f"γδ {i}" for i in range(300)], np.arange(300) % 2 == 0
    adata.obs["count"] = pd.array([None, *range(299)], "Int32")
    adata.raw, adata.layers["csc"], adata.layers["dense"] = (
        adata.copy(),
        adata.X.tocsc(),
        adata.X.toarray(),
    )
    adata.obsm["table"] = adata.obs[["flag"]].copy()
    adata.obsp["own"], adata.varm["axes"] = sp.identity(300, format="csr"), np.ones((30, 2))
    adata.uns = {
        "nested": {"name": "x", "n": 3, "empty": {}},
        "genes": np.array(["a", "b"], object),
    }
    adata.uns["ranks"] = np.rec.fromarrays(
        [np.array(["g1", "g2"], object), [1.0, 2.0]], names="a,b"
    )
    return adata


@pytest.mark.parametrize("suffixes", [("h5ad", "zarr"), ("zarr", "h5ad")], ids="-".join)
def test_the_output_keeps_the_input(cli, ca, tmp_path, suffixes):
    paths = [tmp_path / f"{name}.{suffix}" for name, suffix in zip("ab", suffixes, strict=True)]
    with warnings.catch_warnings(action="ignore"):
        getattr(rich_data(), f"write_{suffixes[0]}")(paths[0])
    cli("run", paths[0], "-o", paths[1], *QUICK)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        before, after = (getattr(anndata, f"read_{p.suffix[1:]}")(p) for p in paths)
    in_memory = ca.tl.hdd(before, use_rep="X_pca", n_landmarks=48, copy=True)
    for result in after, paths[1]:
        np.testing.assert_array_equal(some_distances(result), some_distances(in_memory))
    for group in (after.obs, after.obsm, after.obsp, after.uns):
        for key in [key for key in group if "hdd" in key]:
            del group[key]
    for adata in before, after:
        assert adata.uns.pop("ranks").tolist() == [("g1", 1), ("g2", 2)]
    for name in ("obs", "var", "X", "layers", "obsm", "obsp", "varm", "uns"):
        assert_same(getattr(after, name), getattr(before, name))
    assert_same(after.raw.X, before.raw.X)
    assert sorted(tmp_path.iterdir()) == paths


def test_a_second_run_replaces_the_first_and_slim_drops_the_expression(cli, source, tmp_path):
    first, second = tmp_path / "1.h5ad", tmp_path / "2.h5ad"
    assert "triplet agreement" in cli(
        "run", source, "-o", first, *QUICK, "--levels", "level_1,level_2"
    )
    cli("run", first, "-o", second, *QUICK, "--cuts", "3,5", "--slim")
    adata = anndata.read_h5ad(second)
    assert [c for c in adata.obs if "hdd" in c] == [
        "hdd_clade",
        "hdd_leaf",
        "hdd_cut_3",
        "hdd_cut_5",
        "hdd_molecules",
        "hdd_genes",
    ]
    assert adata.X is None
    assert adata.shape == (300, 30)
    assert "scores" not in adata.uns["hdd"]


def test_several_files_run_as_one_atlas(cli, tmp_path):
    whole = cells(400, n_genes=60, non_zeros=40)
    first, second = whole[:250].copy(), whole[250:, :4:-1].copy()
    first.obs["age"], second.X = 3, second.X.toarray()
    second.obs["level_1"] = second.obs["level_1"].astype(str) + "'"
    paths = [saved(first, tmp_path / "a.h5ad"), saved(second, tmp_path / "b.h5ad")]
    printed = cli("run", *paths, "-o", tmp_path / "out.h5ad", "--n-genes", 30, "--n-landmarks", 32)
    assert "share 55 of up to 60 genes" in printed
    atlas = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert (atlas.X != whole[:, 5:].X).nnz == 0
    assert atlas.obs_names.equals(whole.obs_names)
    assert atlas.obs["input_file"].value_counts().to_dict() == {"a.h5ad": 250, "b.h5ad": 150}
    assert (atlas.obs["age"].count(), atlas.obs["level_1"].nunique()) == (250, 4)
    assert "one batch" not in printed


def test_branches_that_are_batches_are_warned_of(cli, tmp_path):
    adata = cells(400)
    adata.obs["donor"] = pd.Categorical(np.arange(400) % 2)
    adata.obsm["X_pca"][::2] += 8
    printed = cli(
        "run",
        saved(adata, tmp_path / "in.h5ad"),
        "-o",
        tmp_path / "o.h5ad",
        *QUICK,
        "--batch",
        "donor",
    )
    assert "each come from one batch of 'donor'" in printed
    assert "--rep" in printed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rep", "X_pcaa"], "no obsm key 'X_pcaa'; there are X_pca"),
        (["--levels", "level_1,level1"], "no obs column 'level1'; there are level_"),
        (["--layer", "counts"], "no layer 'counts'; there are none"),
        (["--batch", "donor"], "no obs column 'donor'"),
        (["-k", "1"], "n_neighbors: input should be greater"),
        (["--metric", "cos"], "metric: input should be 'auto'"),
        (["--hierarchy", "none.csv", "--label", "level_1"], "none.csv does not exist"),
        (["--within", "level_1=T9"], "the values are T1, T2"),
    ],
)
def test_a_wrong_option_is_refused_before_any_work(cli, source, tmp_path, options, message):
    printed = cli("run", source, "-o", tmp_path / "out.h5ad", *options, code=1)
    assert message in printed
    assert printed.count("\n") == 1
    assert list(tmp_path.iterdir()) == [source]


def test_inputs_and_outputs_are_safe(cli, source, tmp_path):
    content, output = source.read_bytes(), tmp_path / "out.h5ad"
    (tmp_path / "soft.h5ad").symlink_to(source)
    (tmp_path / "hard.h5ad").hardlink_to(source)
    for spelling in ("in.h5ad", "soft.h5ad", "hard.h5ad", f"../{tmp_path.name}/in.h5ad"):
        assert "would overwrite the input" in cli(
            "run", source, "-o", tmp_path / spelling, "--overwrite", code=1
        )
    output.write_bytes(content[: len(content) // 2])
    assert "give --overwrite" in cli("run", source, "-o", output, code=1)
    assert "not a whole, readable h5ad file" in cli(
        "run", output, "-o", tmp_path / "x.h5ad", code=1
    )
    assert "that folder has hard.h5ad, in.h5ad" in cli(
        "run", tmp_path / "no.h5ad", "-o", tmp_path / "x.h5ad", code=1
    )
    assert source.read_bytes() == content


def test_a_zarr_input_with_a_missing_chunk_is_refused(cli, tmp_path):
    cli("simulate", "-n", 300, "--genes", 50, "-o", tmp_path / "in.zarr")
    (tmp_path / "in.zarr/X/data/0").unlink()
    assert "is missing" in cli("run", tmp_path / "in.zarr", "-o", tmp_path / "o.h5ad", code=1)


def test_simulate_streams_the_same_cells(cli, tmp_path):
    cli(
        "simulate",
        "-n",
        9000,
        "--genes",
        30,
        "--children",
        2,
        2,
        "--dimensions",
        20,
        "-o",
        tmp_path / "a.h5ad",
    )
    found, expected = anndata.read_h5ad(tmp_path / "a.h5ad"), cells(9000, n_genes=30)
    assert (found.X != expected.X).nnz == 0
    assert found.obs.to_csv() == expected.obs.to_csv()


def test_a_run_that_cannot_fit_is_refused_with_the_remedy(cli, source, tmp_path, monkeypatch):
    assert "memory a worker" in cli("plan", source)
    (tmp_path / "small.yaml").write_text("{cores: 2, memory: 500MB}")
    printed = cli(
        "run", source, "-o", tmp_path / "o.h5ad", "--cluster", tmp_path / "small.yaml", code=1
    )
    assert "`memory: 2GiB`" in printed
    monkeypatch.setattr("shutil.disk_usage", lambda path: pd.Series({"free": 1000}))
    assert "--slim" in cli("plan", source, code=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_neighbours: 5", "unknown key 'n_neighbours' (did you mean 'n_neighbors'?)"),
        ("alpha: 2", "alpha: input should be less than 1"),
        ("seed: 1\nseed: 2", "line 2: the key 'seed' is given twice"),
        ("- a", "must hold lines"),
        ("a: " + "[" * 5000, "nesting"),
    ],
    ids=lambda value: value[:10],
)
def test_config_errors_name_the_key(cli, source, tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    assert message in cli("plan", source, "--config", tmp_path / "c.yaml", code=1)


def test_the_shipped_configs_and_schema_are_current():
    assert load_config(ROOT / "pipeline/default.yaml", {}) == Config()
    assert json.loads((ROOT / "pipeline/schema.json").read_text()) == Config.model_json_schema()
    assert load_config(ROOT / "pipeline/paper.yaml", {"graph": "g"}).rep is None


def test_help_imports_no_heavy_library():
    code = (
        "import sys; from cellarbor.cli.main import main\n"
        "main(['--help']); main(['run', '--help'])\n"
        "print(sys.modules.keys() & {'numpy', 'pandas', 'dask', 'scanpy', 'anndata', 'zarr'})"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert printed.stdout.endswith("set()\n")


def test_score_export_and_diagnose_a_finished_run(cli, finished, tmp_path):
    finished.obsm["noise"] = np.random.default_rng(0).random((600, 5))
    path = saved(finished, tmp_path / "run.h5ad")
    options = ["--levels", "level_1,level_2", "--rep", "X_pca,noise", "--sample-size", 200]
    printed = cli("score", path, *options, "-o", tmp_path / "s.csv")
    triplets = (
        pd.read_csv(tmp_path / "s.csv").query("score == 'triplet'").set_index("distance")["value"]
    )
    assert triplets["embedding"] == triplets["X_pca"] > 0.8 > triplets["noise"]
    assert "neighbors" not in printed
    cli("export", path, "-o", tmp_path / "s.json")
    assert (
        json.loads((tmp_path / "s.json").read_text())[0]
        == finished.uns["hdd"]["scores"].iloc[0].to_dict()
    )
    cli("export", path, "-o", tmp_path / "t.nwk", "--types", "level_2")
    assert (tmp_path / "t.nwk").read_text().count(")1.00") == 3
    found = dict(
        line.split()
        for line in cli("diagnose", path, "--audit-cells", 300).splitlines()
        if ":" not in line and "," not in line
    )
    assert float(found["audit_spearman"]) > 0.9
    assert float(found["delta_mean"]) < float(found["embedding_delta_mean"])
    assert 0 < float(found["exponent"]) < 3
