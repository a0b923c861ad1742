"""The report and the plots, without a browser."""

import json
import re

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from report.outputs import LEVELS, TYPES, mapped_sample
from scipy.spatial import KDTree
from support import ROOT, saved

from cellarbor._errors import InputError
from cellarbor._report import colours
from cellarbor._report.disk_view import cells_to_draw, drawing_order
from cellarbor._report.verdict import verdict


def page_of(ca, adata, folder):
    """Its text without the scripts, and its data."""
    ca.tl.report(adata, folder / "r.html", overwrite=True)
    text, data = (folder / "r.html").read_text(encoding="utf-8").split('json" id="data">')
    return text, json.loads(data.partition("</script>")[0])


def drawn(plot, *arguments, **options):
    ax = plot(*arguments, ax=Figure().add_subplot(), **options)
    ax.figure.draw_without_rendering()
    return ax


def test_a_part_of_the_cells_without_labels(ca, study, tmp_path):
    for name in ("reference", "scores", "types"):
        del study.uns["hdd"][name]
    study.obs = study.obs.drop(columns=LEVELS)
    study.obs["sample"] = np.where(ca.get.cells(study, "C21"), "odd one", study.obs["sample"])
    text, data = page_of(ca, study[ca.get.cells(study, "C2")].copy(), tmp_path)
    assert "No held-out labels" in text
    assert 'id="types"' not in text
    assert "it was made on 800 cells" in text
    assert re.search(r'nine in ten cells[^<]*<button[^>]*data-clade="C21', text)
    assert data["clades"]["id"] == list(ca.get.clades(study).index)
    assert not any(name in json.dumps(data, ensure_ascii=False) for name in TYPES)


def test_the_command_stores_the_abundance_test_in_a_copy(ca, cli, study, tmp_path):
    del study.uns["hdd"]["abundance"]
    study.uns["hdd"]["health"]["batch"] = "state"
    with pytest.raises(InputError, match=r"run ca\.tl\.abundance first"):
        ca.pl.abundance(study)
    words = ["--sample", "sample", "--condition", "state", "--fdr", 0.1, "-o", tmp_path / "o.h5ad"]
    cli("abundance", saved(study, tmp_path / "i.h5ad"), *words)
    copy = anndata.read_h5ad(tmp_path / "o.h5ad")
    stored = copy.uns["hdd"]["abundance"]
    table = ca.tl.abundance(study, sample="sample", condition="state", fdr=0.1)
    np.testing.assert_array_equal(stored["table"]["q"], table["q"])
    assert (stored["design"], stored["fdr"]) == ({"sample": "sample", "condition": "state"}, 0.1)
    assert "confounded" in stored["warnings"]
    rows = [drawn(ca.pl.abundance, x).child_axes[1].get_yticklabels() for x in (copy, table)]
    assert [row.get_text() for row in rows[0]] == [row.get_text() for row in rows[1]]


@pytest.mark.parametrize("is_scored", [True, False])
def test_a_type_and_a_clade_have_one_colour_in_all_plots(ca, study, is_scored):
    def on_the_disk(column):
        points = drawn(ca.pl.disk, study, column).collections[0]
        distance, cell = KDTree(study.obsm["X_hdd_disk"]).query(points.get_offsets())
        assert distance.max() < 1e-5
        fills = pd.Series(map(to_hex, points.get_facecolors()), study.obs[column].iloc[cell])
        return fills.groupby(level=0, observed=True).agg(lambda own: np.unique(own).item())

    if not is_scored:
        del study.uns["hdd"]["reference"]
    dots = drawn(ca.pl.type_tree, study).collections[0].get_facecolors()
    names = study.uns["hdd"]["types"]["names"]
    assert list(map(to_hex, dots)) == list(on_the_disk(LEVELS[1])[names])
    dots = drawn(ca.pl.clades, study).collections[0].get_facecolors()
    assert list(map(to_hex, dots)) == list(on_the_disk("hdd_clade"))


def test_format_1_gets_a_disk(ca):
    adata = anndata.read_h5ad(ROOT / "tests/fixtures/v1/output.h5ad")
    places = drawn(ca.pl.disk, adata, "level_1").collections[0].get_offsets()
    # Some cells share their place in the ball, and only rounding can set those apart.
    assert len(np.unique(places, axis=0)) >= len(np.unique(adata.obsm["X_hdd"], axis=0)) > 50
    assert np.hypot(*places.T).max() < 1
    with pytest.raises(InputError, match="no clade 'D'"):
        ca.pl.disk(adata, clade="D")


def test_oklab_gives_the_published_coordinates():
    expected = [[1, 0, 0], [0.628, 0.225, 0.126], [0.452, -0.032, -0.312]]
    np.testing.assert_allclose(
        colours.oklab(["#ffffff", "#ff0000", "#0000ff"]), expected, atol=1e-3
    )


@settings(max_examples=10)
@given(st.integers(2, 200), st.integers(1, 12))
def test_no_two_names_share_a_colour_and_neighbours_differ_clearly(n_fine, n_broad):
    broad = colours.extended({}, [f"broad {number}" for number in range(n_broad)])
    row = ["broad 0", *map(str, range(n_fine))]
    found = colours.extended(broad, row)
    assert broad.items() <= found.items()
    assert len(set(found.values())) == n_fine + n_broad
    seen = colours.oklab([found[name] for name in row])
    assert np.linalg.norm(seen - np.roll(seen, 1, axis=0), axis=1).min() > 0.05


@given(st.integers(0, 1000))
def test_every_group_is_drawn_and_none_is_buried(seed):
    rng = np.random.default_rng(seed)
    tips, labels = (rng.geometric(0.4, (2, 5000)) - 2).clip(max=15)
    cells = cells_to_draw(tips, [labels], 100)
    assert len(set(cells)) == 100
    assert set(tips[cells]) == set(tips) - {-1}
    assert set(labels[cells]) == set(labels[tips >= 0])
    in_order = labels[drawing_order(labels)]
    is_rare = pd.Series(in_order).groupby(in_order).transform("size") < 50
    assert is_rare.is_monotonic_increasing
    assert pd.Series(in_order >= 0).is_monotonic_increasing
    assert {0, 1} <= set(in_order[~is_rare][-100:])


@pytest.mark.parametrize(
    ("ours", "plain", "words"),
    [
        (0.95, 0.8, "HDD helped"),
        (0.8, 0.9, "did not help"),
        (0.8, 0.805, "no clear"),
        (0.505, 0.5, "than chance"),
    ],
)
def test_the_verdict_is_candid(ours, plain, words):
    rows = [
        ["triplet", name, v, v - 0.01, v + 0.01, 0.5]
        for name, v in (("hdd", ours), ("embedding", plain))
    ]
    headline, sentences = verdict(
        pd.DataFrame(rows, columns=["score", "distance", "value", "low", "high", "null"])
    )
    assert words in " ".join([headline, *sentences])


def test_an_unknown_group_has_a_colour_that_no_clade_has(ca, study, tmp_path):
    _, data = page_of(ca, mapped_sample(study), tmp_path)
    by_clade = next(c for c in data["colourings"] if c["kind"] == "clade")
    colour = dict(zip(by_clade["names"], by_clade["colours"], strict=True))
    own = {colour.pop("U1"), colour.pop("U2")}
    assert len(own) == 2
    assert not own & set(colour.values())


def test_the_headline_on_the_tree_goes_by_the_trees_own_score():
    rows = [
        ["triplet", name, v, v - 0.01, v + 0.01, 0.5] for name, v in (("hdd", 0.95), ("tree", 0.7))
    ]
    headline, sentences = verdict(
        pd.DataFrame(rows, columns=["score", "distance", "value", "low", "high", "null"])
    )
    assert "agrees weakly" in headline
    assert "70.0%" in sentences[1]


def test_the_table_of_quality_has_each_samples_counts_and_says_what_was_not_looked_for(
    ca, study, tmp_path
):
    text, _ = page_of(ca, study, tmp_path)
    table = text.partition('id="sample-quality"')[2].partition("</table>")[0]
    rows = [re.findall(r'value="(.*?)"', row) for row in table.split("<tr>")[2:]]
    samples = ca.get.quality(study).eval("share = n_pass / n_barcodes")
    expected = samples[["n_barcodes", "n_pass", "share"]]
    np.testing.assert_allclose(np.array(rows, float)[:, :3], expected)
    assert "dying cells were not looked for" in text
    assert "mitochondrial" not in table


def test_of_many_cells_those_drawn_still_show_every_rare_group(monkeypatch):
    monkeypatch.setattr("cellarbor._report.disk_view._MOST_CELLS_RANKED", 1000)
    tips, labels = np.repeat([-1, 0, 1, 2], [50, 40_000, 400, 1]), np.zeros(40_451, np.int8)
    labels[[3, 77]] = 1
    cells = cells_to_draw(tips, [labels], 221)
    assert np.bincount(tips[cells]).tolist() == [200, 20, 1]
    assert 77 in cells
