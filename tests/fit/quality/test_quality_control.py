import re

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dirty_samples import IS_MITO, MARKERS, dirty, drawn, rates
from support import saved

from cellarbor._analyses.quality import cautions
from cellarbor._fit.quality import screening
from cellarbor._fit.quality_control import check_quality_settings, screen
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.config import Config
from cellarbor._model.quality import samples_of
from cellarbor._model.result import Result
from cellarbor._numerics.quality.screening import REASONS

QUICK = {"n_landmarks": 32, "n_pcs": 10}
NO_DIRT = {"doublets": 0, "dying": 0, "empty": 0}


def joined(**samples):
    return anndata.concat(samples, label="sample")


def screened(context, adata, **settings):
    dataset, config = HeldDataset(adata), Config(qc=True, **settings)
    check_quality_settings(dataset, config)
    return screen(context, dataset, config, samples_of(dataset, config))


@pytest.fixture(scope="module")
def _cleaned(on_workers):
    import cellarbor

    adata = dirty(doublets=0.1, dying=0.1, empty=8)
    adata.X = sp.csr_matrix(adata.X.multiply(np.arange(adata.n_obs)[:, None] < adata.n_obs - 5))
    with on_workers():
        cellarbor.tl.hdd(adata, qc=True, **QUICK)
    return adata


@pytest.fixture
def cleaned(_cleaned):
    """A raw matrix, whose last barcodes are all zero, after a run with quality control."""
    return _cleaned.copy()


@pytest.fixture(scope="module")
def _uncleaned(on_workers):
    import cellarbor

    adata, rng = dirty(200, doublets=0, dying=0.1, empty=0.15), np.random.default_rng(0)
    more = {
        "doublet": drawn(rates("A"), 60, rng) + drawn(rates("B"), 60, rng),
        "cell": drawn(rates("D"), 60, rng, depth=150),
    }
    obs = pd.DataFrame({"truth": np.repeat(list(more), 60)}).rename(index=str)
    adata = anndata.concat([adata, anndata.AnnData(sp.vstack([*more.values()]), obs, adata.var)])
    with on_workers():
        cellarbor.tl.hdd(adata, **QUICK)
    return adata


@pytest.fixture
def uncleaned(_uncleaned):
    """With a shallow type and a group of doublets, after a run without quality control."""
    return _uncleaned.copy()


def test_cells_that_are_set_aside_stay_and_shape_nothing(ca, cleaned):
    passes = (cleaned.obs["hdd_qc"] == "pass").to_numpy()
    assert (cleaned.obs["hdd_clade"].notna() == passes).all()
    assert (cleaned.obs["hdd_qc"][-5:] == "empty droplet").all()
    assert passes[cleaned.obs["truth"] == "cell"].mean() > 0.97
    assert not passes[cleaned.obs["truth"] == "empty droplet"].any()
    assert ((cleaned.obs["hdd_doublet_score"] > 0.5) == (cleaned.obs["hdd_qc"] == "doublet")).all()
    alone = ca.tl.hdd(cleaned[passes].copy(), copy=True, **QUICK)
    assert list(alone.obs["hdd_clade"]) == list(cleaned.obs["hdd_clade"][passes])
    assert list(ca.get.markers(alone)["gene"]) == list(ca.get.markers(cleaned)["gene"])
    assert "hdd_qc" not in alone.obs
    assert np.isnan(ca.get.distances(cleaned, [0, -1])[0, 1])


def test_the_tables_agree_with_the_cells(ca, cleaned):
    counts, obs = cleaned.X.toarray(), cleaned.obs
    molecules = counts.sum(axis=1)
    figures = pd.DataFrame(
        {
            "molecules": molecules,
            "genes": (counts > 0).sum(axis=1),
            "mito_share": counts[:, IS_MITO].sum(axis=1) / np.maximum(molecules, 1),
        }
    )
    for clade, row in ca.get.clades(cleaned).iterrows():
        expected = figures[ca.get.cells(cleaned, clade)].median()
        assert np.allclose(row[list(figures)].astype(float), expected)
        assert row["quality"] == "pass"
    sample, kinds = ca.get.quality(cleaned).iloc[0], ca.get.thresholds(cleaned)
    for reason, count in obs["hdd_qc"].value_counts().items():
        assert sample[f"n_{reason.replace(' ', '_')}"] == count
    assert (kinds["n_cells"] - kinds["n_set_aside"]).sum() == sample["n_pass"]
    assert obs["hdd_mito_share"][obs["hdd_qc"] == "dying"].min() > kinds["max_mito"].min()


def test_poor_clades_never_take_a_types_name(ca, uncleaned):
    uncleaned.obs["label"] = "T cell"
    for source in {"markers": MARKERS}, {"label": "label"}:
        ca.tl.name_clades(uncleaned, **source)
        names = uncleaned.obs.groupby("truth")["hdd_name"].agg(lambda own: own.mode()[0])
        assert names["dying"] == "dying cells"
        assert names["empty droplet"] == "empty droplets"
        a, b = (uncleaned.obs["hdd_clade"].iloc[at] for at in (0, 200))
        assert names["doublet"] == f"doublets of {' + '.join(sorted([a, b]))}"
    assert (uncleaned.obs["hdd_name"][-60:] == "T cell").mean() > 0.9


def test_a_verdict_outlasts_an_edit(ca, uncleaned):
    ca.tl.drop_clades(uncleaned, [uncleaned.obs["hdd_clade"].iloc[400]])
    table = ca.get.clades(uncleaned)
    parents = " + ".join(sorted(uncleaned.obs["hdd_clade"].iloc[[0, 200]]))
    assert {"dying cells", "empty droplets", f"doublets of {parents}"} <= set(table["name"])


def test_the_report_and_the_exports_tell_of_quality(cli, cleaned, uncleaned, tmp_path):
    cli("report", saved(uncleaned, tmp_path / "u.h5ad"), "-o", tmp_path / "u.html")
    page = (tmp_path / "u.html").read_text("utf-8")
    for words in "like dying cells", "like empty droplets", "like doublets", "--qc sets them aside":
        assert words in page
    export = "-o", tmp_path / "t.csv", "--what", "thresholds"
    assert "without --qc" in cli("export", tmp_path / "u.h5ad", *export, code=1)
    cli("export", saved(cleaned, tmp_path / "c.h5ad"), *export)
    assert (pd.read_csv(tmp_path / "t.csv")["max_doublet_score"] == 0.5).all()


def test_a_raw_matrix_is_noticed_by_its_counts_and_poor_samples_are_named(ca, caplog):
    adata = joined(
        good=dirty(60, 0, **NO_DIRT),
        raw=dirty(30, 1, **NO_DIRT | {"empty": 3}),
        sick=dirty(60, 2, **NO_DIRT | {"dying": 0.3}),
        failed=dirty(10, 3, depth=40, **NO_DIRT),
        dead=dirty(20, 4, depth=400, mito=0.4, **NO_DIRT),
    )
    ca.tl.hdd(adata, n_markers=0, **QUICK)
    assert "most barcodes of sample raw hold next to no molecules" in caplog.text
    assert re.search(r"look like dying cells: .*2\d% in sick", caplog.text)
    assert re.search(r"Sample .*failed.* looks empty", caplog.text)
    assert (adata.obs["hdd_suspect"][adata.obs["sample"] == "dead"] == "dying").mean() > 0.9
    assert "good" not in caplog.text


def test_mapped_dirt_is_no_new_type(ca, cli, cleaned, tmp_path):
    query = saved(dirty(60, 5, "ABCD", dying=0.2, empty=0.2), tmp_path / "query.h5ad")
    onto, output = saved(cleaned, tmp_path / "atlas.h5ad"), tmp_path / "mapped.h5ad"
    assert "Quality control set aside" in cli("map", query, "--onto", onto, "-o", output, "--qc")
    obs = anndata.read_h5ad(output).obs
    assert (obs["hdd_clade"].notna() == (obs["hdd_qc"] == "pass")).all()
    assert list(ca.get.unknown(output).index) == ["U1"]
    assert (obs["type"][obs["hdd_unknown"].notna()] == "D").mean() > 0.9
    plain = ca.tl.map(anndata.read_h5ad(query), cleaned, copy=True)
    assert ca.get.quality(plain)["n_dying"].sum() > 30


def test_samples_are_judged_apart_in_any_order(context, monkeypatch):
    samples = {
        f"s{i}": dirty(40, i, depth=d, mito=m)
        for i, (d, m) in enumerate([(1500, 0.03), (200, 0.03), (1500, 0.2), (6000, 0.01)])
    }
    adata = joined(**samples)
    found = screened(context, adata)
    passes = pd.Series(found.reason == 0)[(adata.obs["truth"] == "cell").to_numpy()]
    assert (passes.groupby(adata.obs["sample"].to_numpy()[passes.index]).mean() > 0.93).all()
    assert found.thresholds.groupby("sample")["max_mito"].min()["s2"] > 0.3
    assert (
        screened(context, samples["s1"]).score == found.score[adata.obs["sample"] == "s1"]
    ).all()
    order = np.arange(adata.n_obs).reshape(4, -1).T.ravel()
    monkeypatch.setattr(screening, "block_rows_for", lambda n: 12)  # so that files are joined
    assert (screened(context, adata[order].copy()).score == found.score[order]).all()


def test_a_large_sample_is_split_at_random(context, monkeypatch):
    monkeypatch.setattr(screening, "MOST_CELLS_IN_A_LANE", 300)
    adata = dirty(250)
    found = screened(context, adata)
    assert len(list(context.work.stages.glob("quality*/screening*/*.npz"))) == 3
    assert np.mean(found.reason[adata.obs["truth"] == "doublet"] == REASONS.index("doublet")) > 0.8


def test_wells_are_not_samples_and_a_dying_sample_is_told(context, cleaned):
    adata = dirty(40)
    adata.obs["sample"] = adata.obs_names
    assert set(screened(context, adata).thresholds["sample"]) == {"all"}
    cleaned.uns["hdd"]["sample_quality"]["mito_share"] = 0.4
    (caution,) = cautions(Result(HeldDataset(cleaned)))
    assert "median cell is 40% mitochondrial" in caution.text


def test_a_limit_may_be_for_one_sample(context):
    adata = joined(a=dirty(40, 0), b=dirty(40, 1))
    table = screened(context, adata, max_mito="0.5, b=0.25", min_molecules={"a": 700}).thresholds
    assert table.groupby("sample")["max_mito"].unique().map(list).to_dict() == {
        "a": [0.5],
        "b": [0.25],
    }
    assert ((table["min_molecules"] == 700) == (table["sample"] == "a")).all()


def test_counts_are_found_beside_logarithms_and_embeddings(context, caplog):
    adata = dirty(40)[:, ~IS_MITO].copy()
    expected = screened(context, adata).reason
    assert "no mitochondrial gene was found" in caplog.text
    adata.layers["counts"], adata.X = adata.X, adata.X.log1p()
    adata.obsm["X_pca"] = adata.X[:, :5].toarray()
    for settings in {}, {"rep": "X_pca"}:
        assert (screened(context, adata, **settings).reason == expected).all()
    del adata.layers["counts"]
    with pytest.raises(ValueError, match="--qc needs counts of molecules, and there are none in X"):
        screened(context, adata)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-mito", "0.2"], "give --qc too"),
        (["--qc", "--max-mito", "20"], "20% is 0.2"),
        (["--qc", "--max-mito", "0,2"], "give one number"),
        (["--qc", "--min-genes", "nan"], "a limit is from 0"),
        (["--qc", "--min-molecules", "lane9=5"], "names the sample 'lane9'"),
        (["--qc", "--sample", "lane"], "no obs column 'lane'"),
        (["--mito-genes", "nduo-*"], "matches none of the genes"),
        (["--qc", "--mito-genes", "none", "--max-mito", "0.1"], "needs mitochondrial genes"),
        (["--qc", "--min-molecules", "1e6"], "too few cells pass --qc (few molecules"),
    ],
)
def test_wrong_settings_are_refused(cli, tmp_path, flags, message):
    source, output = saved(dirty(10), tmp_path / "in.h5ad"), tmp_path / "out.h5ad"
    assert message in cli("run", source, "-o", output, *flags, code=1)
    assert not output.exists()
