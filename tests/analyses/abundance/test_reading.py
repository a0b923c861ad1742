"""What makes an abundance test readable: shares, the cells compared with, and other groupings."""

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from support import saved

from cellarbor._errors import InputError

ASKED = {"sample": "sample", "condition": "state"}
CONDITIONS = ["well", "ill/$1$", "=cured"]


@pytest.fixture
def dealt(atlas):
    """Draws samples from the atlas's cells, with these weights of its types in each condition."""
    kinds = {name: np.flatnonzero(atlas.obs["type"] == name) for name in ("T4", "T8", "B", "Mono")}

    def deal(*weights, n=6, size=400):
        rng, number = np.random.default_rng(0), np.arange(n * len(weights))
        shares = np.repeat(weights, n, axis=0) * rng.lognormal(0, 0.1, (len(number), 4))
        counts = rng.multinomial(size, shares / shares.sum(axis=1, keepdims=True))
        rows = np.concatenate(
            [rng.choice(c, k) for row in counts for c, k in zip(kinds.values(), row, strict=True)]
        )
        obs, sample = atlas.obs.iloc[rows].set_axis(map(str, range(len(rows)))), number.repeat(size)
        obs = obs.assign(
            sample=sample,
            donor=sample % n,
            state=pd.Categorical.from_codes(sample // n, CONDITIONS),
        )
        obsm = {name: values[rows] for name, values in atlas.obsm.items()}
        return anndata.AnnData(obs=obs, obsm=obsm, uns=atlas.uns)

    return deal


def clade_of(adata, kind):
    return adata.obs.loc[adata.obs["type"] == kind, "hdd_clade"].mode()[0]


@pytest.mark.parametrize("paired", [None, "donor"])
def test_the_plain_change_is_that_of_a_t_test_on_each_samples_share(ca, dealt, caplog, paired):
    adata = dealt([1, 1, 0.3, 1], [1, 1, 1, 1])
    table, clade = ca.tl.abundance(adata, **ASKED, paired=paired), clade_of(adata, "B")
    shares = (adata.obs["hdd_clade"] == clade).groupby(adata.obs["sample"]).mean().to_numpy()
    np.testing.assert_allclose(ca.get.shares(adata).query("clade == @clade")["share"], shares)
    test = (
        stats.ttest_rel(shares[6:], shares[:6])
        if paired
        else stats.ttest_ind(shares[6:], shares[:6], equal_var=False)
    )
    np.testing.assert_allclose(
        table.loc[clade, ["share_change_low", "share_change_high"]].astype(float),
        test.confidence_interval(),
    )
    np.testing.assert_allclose(
        table["share_change"], table["share_case"] - table["share_control"], atol=1e-9
    )
    steady = np.any([ca.get.cells(adata, name) for name in table.attrs["reference"]], axis=0)
    np.testing.assert_array_equal(steady, adata.obs["hdd_clade"] != clade)
    assert caplog.text == ""


def test_it_says_when_the_cells_compared_with_decide(ca, dealt, caplog):
    adata = dealt([1, 1, 1, 1], [1, 1, 6, 1])
    table = ca.tl.abundance(adata, **ASKED, groupby="type")
    assert list(table.index[table["selected"]]) == ["B"]
    assert list(table.index[table["depends_on_reference"]]) == ["Mono", "T4", "T8"]
    assert table.attrs["compared_with"].startswith("Mono, T4, T8 (7")
    assert "decides this result: those taken as steady are only 3" in caplog.text
    table = ca.tl.abundance(adata, **ASKED, groupby="type", relative_to="B")
    assert list(table.index[table["selected"]]) == ["Mono", "T4", "T8"]
    assert "without --relative-to, the selected would be: B" in caplog.text


def test_cells_that_one_condition_lacks_cannot_be_compared_with(ca, dealt):
    adata = dealt([1, 1, 1, 1], [1, 1, 0.005, 1])
    with pytest.raises(InputError, match="cannot serve to compare with"):
        ca.tl.abundance(adata, **ASKED, relative_to=clade_of(adata, "B"))
    named = f"{clade_of(adata, 'T4')}, {clade_of(adata, 'Mono')}"
    table = ca.tl.abundance(adata, **ASKED, relative_to=named)
    assert list(table.index[table["selected"]]) == [clade_of(adata, "B")]


@pytest.mark.parametrize(
    ("cases", "traded"), [([1.7, 0.3, 3, 3], ["T4", "T8"]), ([3, 1, 3, 3], []), ([3, 1, 1, 3], [])]
)
def test_sisters_that_trade_cells_may_be_one_type(ca, dealt, caplog, cases, traded):
    adata = dealt([1, 1, 3, 3], cases)
    table = ca.tl.abundance(adata, **ASKED)
    assert set(table.index[table["may_be_state"]]) == {clade_of(adata, kind) for kind in traded}
    assert ("one type changing its state" in caplog.text) == bool(traded)


def test_several_conditions_through_a_file_to_the_report(ca, cli, dealt, tmp_path):
    adata = dealt([1, 1, 0.3, 1], [1, 1, 1, 1], [1, 1, 0.3, 0.3], n=4, size=300)
    table, grown = ca.tl.abundance(adata, **ASKED), clade_of(adata, "B")
    assert table["case"][table["selected"]].to_dict() == {
        grown: CONDITIONS[1],
        clade_of(adata, "Mono"): CONDITIONS[2],
    }
    assert table.loc[grown, "log2_fold_change:=cured"] == pytest.approx(0, abs=0.5)
    words = ["--sample", "sample", "--condition", "state", "--shares", tmp_path / "shares.csv"]
    words += ["--plot-shares", tmp_path / "shares.svg", "-o", tmp_path / "out.h5ad"]
    assert "Fold changes are against" in cli(
        "abundance", saved(adata, tmp_path / "in.h5ad"), *words
    )
    assert "'=cured" in (tmp_path / "shares.csv").read_text()
    cli("export", tmp_path / "out.h5ad", "--what", "abundance", "-o", tmp_path / "table.csv")
    assert list(pd.read_csv(tmp_path / "table.csv")) == ["clade", *table]
    cli("report", tmp_path / "out.h5ad", "-o", tmp_path / "r.html")
    assert 'id="both-ways"' in (tmp_path / "r.html").read_text(encoding="utf-8")
    [panel] = ca.pl.shares(adata, grown, ax=Figure().add_subplot()).child_axes
    shares = ca.get.shares(tmp_path / "out.h5ad").query("clade == @grown")["share"]
    np.testing.assert_allclose(panel.collections[-1].get_offsets()[:, 1], 100 * shares)


def test_labels_need_no_run(ca, dealt):
    adata = dealt([1, 1, 0.3, 1], [1, 1, 1, 1])
    bare = anndata.AnnData(obs=adata.obs[["sample", "state", "type"]])
    table = ca.tl.abundance(bare, **ASKED, groupby="type")
    assert table["selected"].to_dict() == {"B": True, "Mono": False, "T4": False, "T8": False}
    assert not bare.uns
    pd.testing.assert_frame_equal(table, ca.tl.abundance(adata, **ASKED, groupby="type"))
    ax = ca.pl.abundance(adata, ax=Figure().add_subplot())
    assert len(ax.child_axes[1].get_yticklabels()) == 4


def test_a_type_that_the_reference_lacks_is_the_change(ca, mapped):
    adata = mapped[mapped.obs["type"] != "NK"].copy()
    rng, is_new = np.random.default_rng(0), (adata.obs["type"] == "X").to_numpy()
    adata.obs["state"] = is_new | (rng.random(adata.n_obs) < 0.5)
    adata.obs["sample"] = rng.integers(4, size=adata.n_obs) + 4 * adata.obs["state"]
    table = ca.tl.abundance(adata, **ASKED)
    assert list(table.index[table["selected"]]) == [adata.obs["hdd_unknown"][is_new].mode()[0]]
    assert table.loc[table.index.str.startswith("C"), "log2_fold_change"].abs().max() < 1
    assert len(ca.pl.abundance(adata, ax=Figure().add_subplot()).child_axes) == 3
