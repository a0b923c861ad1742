"""Genes by clade, and ordinary columns, without a browser."""

import base64
import zlib

import numpy as np
import pytest
from report.outputs import GENES, LEVELS, TYPES
from report.test_links import logged
from report.test_page import drawn, page_of

from cellarbor import InputError
from cellarbor._report import explorer_data
from cellarbor._report.genes import GeneTable


@pytest.mark.parametrize("source", ["stored sums", "cells", "a subset"])
def test_the_dot_plot_has_each_gene_s_mean_and_share(ca, study, source):
    if source == "stored sums":
        values, study.X = logged(study.X), None
    else:
        study = study[::2].copy() if source == "a subset" else study
        values = logged(study.X)
    if source == "cells":
        del study.uns["hdd"]["profiles"]
    ax = drawn(ca.pl.dotplot, study, ["GAD1", "g30"])
    rows = [label.get_text().split(":")[0].split()[-1] for label in ax.get_yticklabels()]
    own = [values[ca.get.cells(study, clade)][:, [3, 36]] for clade in rows]
    assert rows == list(study.obs["hdd_clade"].cat.categories)
    [dots] = ax.collections
    np.testing.assert_allclose(dots.get_array(), np.ravel([v.mean(axis=0) for v in own]), 1e-4)
    shares = np.ravel([(v > 0).mean(axis=0) for v in own])
    np.testing.assert_allclose(dots.get_sizes() / dots.get_sizes().max(), shares / shares.max())
    means = {v[:, 0].mean() for v in own}
    on_the_disk = np.unique(drawn(ca.pl.disk, study, "Gad1").collections[0].get_array())
    np.testing.assert_allclose(on_the_disk, sorted(means), 1e-4)
    on_the_tree = drawn(ca.pl.clades, study, gene="Gad1").collections[0].get_array()
    assert on_the_tree[0] == pytest.approx(values[:, 3].mean(), 1e-4)


def test_a_gene_that_is_not_there_is_named(ca, study):
    with pytest.raises(InputError, match="no gene 'Gad2'; did you mean Gad1"):
        ca.pl.dotplot(study, [GENES[0], "Gad2"])
    with pytest.raises(InputError, match="no obs column 'donor', and there is no gene"):
        ca.pl.disk(study, "donor")


def test_past_its_room_the_page_keeps_the_clearest_genes():
    rng, n = np.random.default_rng(0), np.full(50, 100)
    sums = 100 * rng.random((50, 400)) * np.linspace(0.1, 4, 400)
    names, seen = np.arange(400).astype(str), rng.integers(101, size=sums.shape)
    table = GeneTable(names, sums, seen, n, np.arange(50), np.zeros(50, bool), False, 400)
    about, text = explorer_data.gene_data(table, 10_000)
    assert len(content := base64.b64decode(text)) <= 10_000
    assert (
        len(zlib.decompress(content))
        == 100 * len(about["names"])
        == 100 * (400 - about["nLeftOut"])
    )
    assert min(map(int, about["names"])) > 200


def test_any_column_describes_clades_that_have_no_name(ca, study, tmp_path):
    for name in ("markers", "reference", "scores", "types"):
        del study.uns["hdd"][name]
    study.obs = study.obs.rename(columns={LEVELS[1]: "Cell Type"}).assign(
        depth=np.where(np.arange(800) % 9, np.linspace(0, 1, 800), np.inf),
        nothing=np.nan,
        lists=[[1]] * 800,
    )
    text, data = page_of(ca, study, tmp_path)
    names = dict(zip(data["clades"]["id"], data["clades"]["name"], strict=True))
    own = study.obs.groupby("Cell Type", observed=True)["hdd_clade"].first()
    assert [names[own[name]] for name in TYPES] == [f"mostly {name}" for name in TYPES]
    kinds = {colouring["title"]: colouring["kind"] for colouring in data["colourings"]}
    assert [kinds.get(name) for name in ("family", "depth", "nothing")] == [
        "column",
        "measure",
        None,
    ]
    assert "it is empty" in text
    labels = drawn(ca.pl.abundance, study, describe_by="family").child_axes[1].get_yticklabels()
    assert any("mostly A&B" in label.get_text() for label in labels)
    with pytest.raises(InputError, match="no obs column 'families'"):
        ca.tl.report(study, tmp_path / "other.html", describe_by="families")


def test_an_earlier_version_is_compared_and_never_overwritten(ca, cli, study, tmp_path):
    study.write_h5ad(old := tmp_path / "old.h5ad")
    ca.tl.drop_clades(study, study.obs["hdd_clade"].iloc[0])
    study.write_h5ad(new := tmp_path / "new.h5ad")
    cli("report", new, "--compare", old, "--describe-by", "state")
    assert "Narrowest clades since old.h5ad: 5 kept, 1 gone." in new.with_suffix(".html").read_text(
        "utf-8"
    )
    with pytest.raises(InputError):
        ca.tl.report(study, old, compare=old, overwrite=True)
