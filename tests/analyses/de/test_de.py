"""Differential expression from cells to its tables, files and pictures."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from support import saved

from cellarbor._analyses.de import sums
from cellarbor._analyses.pseudobulk.counts import CountCheck
from cellarbor._errors import InputError
from cellarbor._io.matrix import HeldMatrix

ASKED = {"sample": "sample", "condition": "state"}
PLANTED = {"everywhere": range(200, 210), "T": range(210, 220), "B": range(220, 230)}


def genes(where):
    return [f"G{number}" for number in PLANTED[where]]


@pytest.fixture(scope="module")
def planted(_atlas, counts, on_workers):
    """Four donors, well and ill. In the ill, some genes fall to a quarter, and T8 cells are fewer.

    The cells are new draws that carry the atlas's clades, so that the tree knows of no response.
    """
    import cellarbor as ca

    fresh, rng = (
        counts(dict.fromkeys(["T4", "T8", "B", "Mono"], 600), seed=3),
        np.random.default_rng(0),
    )
    kind = fresh.obs["type"].to_numpy()
    rows = [_atlas.obs["type"].tolist().index(name) for name in kind]
    is_ill = rng.random(len(kind)) < np.where(kind == "T8", 0.25, 0.5)
    donor, values = rng.integers(4, size=len(kind)), fresh.X.toarray().astype(int)
    for where, cells in {
        "everywhere": True,
        "T": np.isin(kind, ["T4", "T8"]),
        "B": kind == "B",
    }.items():
        at = np.ix_(is_ill & cells, PLANTED[where])
        values[at] = rng.binomial(values[at], 0.25)
    obs = _atlas.obs.iloc[rows].set_axis(fresh.obs_names)
    obs = obs.assign(
        sample=donor + 4 * is_ill,
        donor=donor,
        state=pd.Categorical.from_codes(1 * is_ill, ["well", "<ill>"]),
    )
    obsm = {name: values[rows] for name, values in _atlas.obsm.items()}
    adata = anndata.AnnData(sp.csr_matrix(values), obs, fresh.var, obsm=obsm, uns=_atlas.uns)
    with on_workers():
        return adata, ca.tl.de(adata, **ASKED, paired="donor")


@pytest.fixture
def study(planted):
    return planted[0].copy()


def clade_of(adata, *kinds):
    ids = adata.obs.loc[adata.obs["type"].isin(kinds), "hdd_clade"].unique()
    return ids[0][: len(ids[0]) + 1 - len(ids)]


def test_each_response_is_given_to_the_clade_that_it_was_planted_in(ca, study, planted):
    clades = {"everywhere": "C", "T": clade_of(study, "T4", "T8"), "B": clade_of(study, "B")}
    responses, table = ca.get.responses(study), planted[1].set_index(["group", "gene"])
    for where, clade in clades.items():
        own = responses[responses["gene"].isin(genes(where))]
        assert own["group"].tolist() == [clade] * 10
        assert own["log2_fold_change"].mean() == pytest.approx(-2, abs=0.2)
        assert set(own["scope"]) == {"all" if clade == "C" else "particular"}
    assert len(responses) <= 33
    assert table.loc[(clade_of(study, "T8"), "G210"), "shared_in"] == clades["T"]
    assert pd.isna(table.loc[(clades["B"], "G210"), "shared_in"])


def test_the_markers_of_a_part_that_shrinks_are_no_response(ca, study, planted):
    markers = [f"G{number}" for number in range(30, 40)]
    rows = planted[1].query("gene in @markers and group == 'C'")
    assert (rows["q"] < 0.05).all()
    assert rows["is_mixture"].all()
    assert not ca.get.responses(study)["gene"].isin(markers).any()


def test_labels_are_nested_as_their_clades_are_and_need_no_run(ca, study):
    table = ca.tl.de(study, **ASKED, groupby="type")
    assert set(table["group"]) == {"T4", "T8", "B", "Mono"}
    assert set(table.query("group == 'T8' and gene in @genes('T')")["shared_in"]) == {"T4 + T8"}
    bare = anndata.AnnData(study.X, study.obs[["sample", "state", "type"]], study.var)
    flat = ca.tl.de(bare, **ASKED, groupby="type").merge(table, on=["group", "gene"])
    assert len(flat) == len(table)
    np.testing.assert_allclose(flat["p_x"], flat["p_y"])
    assert not bare.uns


def test_a_number_and_several_conditions(ca, study):
    study = study[study.obs["type"] == "B"].copy()
    is_ill, third = study.obs["state"].cat.codes, np.arange(study.n_obs) % 2
    study.obs["dose"] = 1000.0 * is_ill + study.obs["donor"]
    table = ca.tl.de(study, sample="sample", condition="dose", groupby="type").set_index("gene")
    assert table.loc[genes("B"), "log2_fold_change"].mean() == pytest.approx(-0.002, rel=0.15)
    study.obs["arm"] = np.where(is_ill, "ill", np.where(third, "sham", "control"))
    table = ca.tl.de(study, sample="donor", condition="arm", paired="donor", groupby="type")
    passed = table[table["q"] <= 0.05].groupby("case")["gene"].agg(set)
    assert list(passed.index) == ["ill"]
    assert passed["ill"] >= set(genes("B"))
    assert "sham" in ca.pl.responses(study, case="sham", ax=Figure().add_subplot()).get_title(
        "left"
    )


def test_the_command_its_files_and_the_report(ca, cli, study, planted, tmp_path):
    words = ["de", saved(study, tmp_path / "in.h5ad"), "--sample", "sample", "--condition", "state"]
    words += ["--paired", "donor", "-o", tmp_path / "out.h5ad", "--responses", tmp_path / "r.csv"]
    assert "must end in" in cli(*words, "--plot", tmp_path / "r.doc", code=1)
    assert "10 responses are shared by all cells" in cli(*words, "--plot", tmp_path / "r.png")
    assert "--overwrite" in cli(*words, code=1)
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "r.csv"), ca.get.responses(study), check_dtype=False
    )
    cli("export", tmp_path / "out.h5ad", "--what", "de", "-o", tmp_path / "de.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "de.csv"), planted[1], check_dtype=False)
    cli("report", tmp_path / "out.h5ad", "-o", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert 'id="responses"' in page
    assert "<ill>" not in page


def test_the_picture_frames_the_clades_that_share_a_response(ca, study):
    ax = ca.pl.responses(study, ["G200", "G210", "G220"], ax=Figure().add_subplot())
    assert {round(frame.get_y()): round(frame.get_width()) for frame in ax.patches} == {
        0: 4,
        1: 2,
        2: 1,
    }


def test_refusals(ca, study):
    with pytest.raises(InputError, match="no group can be tested"):
        ca.tl.de(study[:, :5].copy(), **ASKED)
    with pytest.raises(InputError, match="holds no expression"):
        ca.tl.de(anndata.AnnData(obs=study.obs), **ASKED, groupby="type")
    study.X = study.X.log1p()
    with pytest.raises(InputError, match="not raw counts"):
        ca.tl.de(study, **ASKED)


def test_any_clades_sums_come_from_many_blocks_and_parts(context, monkeypatch):
    monkeypatch.setattr(sums, "_SUMS_HELD", 100)
    rng = np.random.default_rng(0)
    values, owner = rng.poisson(1, (40_000, 4)), rng.integers(-1, 15, 40_000)
    stored = sums.stored_sums(context, HeldMatrix(values), CountCheck("X", ""), owner, 7, 3)
    assert len(stored.parts) == 4
    for first, end in (0, 7), (1, 4), (6, 7):
        is_in = (owner // 3 >= first) & (owner // 3 < end)
        expected = [values[is_in & (owner % 3 == sample)].sum(axis=0) for sample in range(3)]
        np.testing.assert_array_equal(stored.of(first, end), expected)
