"""The abundance test from a finished run to its table, picture and refusals."""

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import saved

from cellarbor._errors import InputError

ASKED = {"sample": "sample", "condition": "state"}


@pytest.fixture(scope="module")
def _study(on_workers):
    """Six donors, each well and ill. In the ill, one type of six is three times as common."""
    import cellarbor

    rng, sample = np.random.default_rng(0), np.repeat(np.arange(12), 250)
    weights = rng.lognormal(0, 0.1, (12, 6)) * [0.4, 1, 1, 1, 1, 1]
    weights[6:, 0] *= 3
    kind = np.concatenate([rng.choice(6, 250, p=row / row.sum()) for row in weights])
    obs = pd.DataFrame(
        {
            "sample": [f"s{number}" for number in sample],
            "state": pd.Categorical.from_codes(sample // 6, ["well", "$ill_$"]),
            "donor": [f"d{number % 6}" for number in sample],
            "age": rng.uniform(20, 80, 12)[sample],
            "lab": np.array(list("aaaaaabbbbba"))[sample],
            "grows": kind == 0,
        },
        index=[f"c{number}" for number in range(len(kind))],
    )
    points = rng.normal(0, 4, (6, 10))[kind] + rng.standard_normal((len(kind), 10))
    adata = anndata.AnnData(obs=obs, obsm={"X_pca": points})
    with on_workers():
        cellarbor.tl.hdd(adata, use_rep="X_pca", n_landmarks=48)
    return adata


@pytest.fixture
def study(_study):
    return _study.copy()


def the_change(table):
    (clade,) = table.index[table["selected"]]
    return clade, table.loc[clade, "log2_fold_change"]


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ({}, 1),
        ({"control": "$ill_$"}, -1),
        ({"paired": "donor", "covariates": "age"}, 1),
        ({"sample": "donor", "paired": "donor"}, 1),
        ({"covariates": ["age", "donor"]}, 1),
    ],
)
def test_the_type_that_grows_is_the_one_selected_clade(ca, study, options, sign):
    table = ca.tl.abundance(study, **ASKED | options)
    clade, change = the_change(table)
    np.testing.assert_array_equal(ca.get.cells(study, clade), study.obs["grows"])
    assert change == pytest.approx(sign * np.log2(3), abs=0.4)
    assert table.index.equals(ca.get.clades(study).index)
    assert table["q"].between(0, 1).all()


def test_shares_are_means_over_samples(ca, study):
    study = study[np.arange(study.n_obs) >= 150]
    table = ca.tl.abundance(study, **ASKED)
    shares = study.obs.groupby(["state", "sample"], observed=True)["grows"].mean()
    found = table.loc[the_change(table)[0], ["share_control", "share_case"]]
    np.testing.assert_allclose(found.astype(float), shares.groupby("state", observed=True).mean())


def test_a_number_as_condition_gives_the_change_for_each_unit(ca, study):
    study.obs["dose"] = 10.0 * study.obs["state"].cat.codes + study.obs["age"] / 1000
    table = ca.tl.abundance(study, sample="sample", condition="dose")
    assert the_change(table)[1] == pytest.approx(np.log2(3) / 10, abs=0.04)


def test_other_values_missing_values_and_tiny_samples_are_left_out(ca, study, caplog):
    study.obs["state"] = ["other"] * 250 + [None] * 20 + list(study.obs["state"][270:])
    study.obs["sample"] = [*study.obs["sample"][:-4], *["tiny"] * 4]
    table = ca.tl.abundance(study, **ASKED, control="well", case="$ill_$")
    assert table.loc["C", "n_cells"] == 3000 - 250 - 20 - 4
    assert "20 cells have no 'state'" in caplog.text
    assert "1 samples have fewer than 10 cells" in caplog.text


@pytest.mark.parametrize(
    ("batch", "warning"),
    [("lab", "Add --covariates lab"), ("state", "explain 100%"), ("donor", None), ("sample", None)],
)
def test_a_batch_that_goes_with_the_condition_is_named(ca, study, caplog, batch, warning):
    study.uns["hdd"]["health"]["batch"] = batch
    ca.tl.abundance(study, **ASKED)
    assert warning in caplog.text if warning else "confounded" not in caplog.text


def test_correcting_each_sample_is_warned_of(ca, study, caplog):
    study = study[::4].copy()
    ca.tl.hdd(study, use_rep="X_pca", integrate="sample", n_landmarks=16)
    ca.tl.abundance(study, **ASKED)
    assert "each batch of 'sample' is one sample" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": "few"}, "at least 3 samples, and 'well' has 2. Cells of one sample"),
        ({"sample": "barcode"}, "fewer than 10 cells"),
        ({"sample": "donor"}, "donor 'd0' have several values of 'state'.*--paired donor"),
        ({"sample": "state"}, "cannot also be the sample"),
        ({"sample": "samples"}, "no obs column 'samples'"),
        ({"condition": "donor"}, "has 6 values.*--control and --case"),
        ({"condition": "same"}, "needs two values"),
        ({"control": "healthy"}, "no value 'healthy'; it has well"),
        ({"covariates": "grows"}, "describes a whole sample"),
        ({"covariates": "copy"}, "'state' is confounded with 'copy'"),
        ({"covariates": "donor,age,a1,a2,a3"}, "too few for these covariates"),
        ({"paired": "lab"}, "at least 3 values of 'lab'"),
        ({"relative_to": "X"}, "no clade 'X'"),
        ({"relative_to": "C"}, "holds every cell"),
        ({"fdr": 5}, "between 0 and 1"),
    ],
)
def test_refusals(ca, study, options, message):
    obs, number = study.obs, np.arange(study.n_obs) // 250
    obs["few"], obs["barcode"], obs["same"], obs["copy"] = number // 3, obs.index, 1, obs["state"]
    obs[["a1", "a2", "a3"]] = np.random.default_rng(0).random((12, 3))[number]
    with pytest.raises(InputError, match=message):
        ca.tl.abundance(study, **ASKED | options)


def test_the_picture_marks_the_selected_clade(ca, study):
    table = ca.tl.abundance(study, **ASKED)
    ax = ca.pl.abundance(table, ax=Figure().add_subplot())
    labels = [label.get_text() for label in ax.child_axes[1].get_yticklabels()]
    assert [text.split(":")[0] for text in labels if "q =" in text] == [the_change(table)[0]]
    assert sum(int(text.split()[1].replace(",", "")) for text in labels) == study.n_obs
    with pytest.raises(InputError, match="whole abundance table"):
        ca.pl.abundance(table.sort_values("q"))


def test_the_command_writes_the_same_table_and_overwrites_nothing(ca, cli, study, tmp_path):
    words = ["abundance", saved(study, tmp_path / "in.h5ad"), "--sample", "sample"]
    words += ["--condition", "state", "--paired", "donor", "-o", tmp_path / "table.csv"]
    assert "must end in" in cli(*words, "--plot", tmp_path / "tree.doc", code=1)
    printed = cli(*words, "--plot", tmp_path / "tree.png")
    assert "$ill_$ (6 samples) against well (6), paired by donor" in printed
    table = pd.read_csv(tmp_path / "table.csv", index_col="clade")
    expected = ca.tl.abundance(study, **ASKED, paired="donor")
    pd.testing.assert_frame_equal(table.drop(columns="parent"), expected.drop(columns="parent"))
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in cli(*words, code=1)
