"""What the page shows in Chromium and Firefox, held against the output that it was made from."""

import json
import re
from itertools import combinations

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from defusedxml import ElementTree
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from report.outputs import GENES, LEVELS, STATES, TYPES, with_many_clades
from report.reader import POINTS
from scipy.spatial import KDTree
from selenium.webdriver.common.keys import Keys
from support import saved, wait_until

from cellarbor.cli.main import main

FIGURES = ["tree", "disk", "dots", "shares", "change", "type-tree", "type-distances", "scales"]


def reported(adata, folder):
    output = saved(adata, folder / "run.h5ad")
    assert main(["report", str(output)]) == 0
    return output.with_suffix(".html"), anndata.read_h5ad(output)


@pytest.fixture(scope="module")
def report(_study, tmp_path_factory):
    return reported(_study.copy(), tmp_path_factory.mktemp("report"))


@pytest.fixture
def output(report):
    return report[1]


@pytest.fixture
def page(browser, report):
    browser.open(report[0])
    yield browser
    assert browser.run("return window.errors") == []


def matched(drawn, places, tolerance=0.002):
    """For each drawn cell, the position of the one that it must be."""
    distance, cell = KDTree(places).query(drawn[["x", "y"]])
    assert distance.max() < tolerance
    return cell


def test_the_first_screen_and_the_sections_say_what_the_file_holds(ca, page, output):
    clades, stored = ca.get.clades(output), output.uns["hdd"]
    n_tips, n_distinct = output.obs["hdd_clade"].nunique(), (clades["split"] == "distinct").sum()
    assert page.one("h1").text == f"The 800 cells fall into {n_tips} clades."
    assert f"{n_distinct} are distinct" in page.one("#sure").text
    assert "6 of your 6 finest types" in page.one("#sure").text
    triplet = stored["scores"].query("score == 'triplet' and distance == 'hdd'")["value"].item()
    assert f"{triplet:.1%} of the time" in page.one("#verdict").text
    [change] = stored["abundance"]["table"].query("selected").itertuples()
    [row] = page.rows("#changes")
    assert row[0].endswith(change.clade)
    assert row[4:] == [f"{change.log2_fold_change:+.2f}", f"{change.q:.2g}"]
    assert f"{STATES[1]} (4 samples) against {STATES[0]} (4)" in page.one("#found").text
    page.click("#changes button")
    assert page.selected == change.clade
    assert page.facts["Abundance"].startswith(f"more: log₂ fold change {row[4]}")
    red = page.each("#type-tree text[style*='#b3261e']")
    assert [row[0] for row in page.rows("#misplaced")] == red
    assert TYPES[5] in red


def test_every_clade_has_the_details_of_the_file(ca, page, output):
    page.colour_by(LEVELS[1])
    for name, clade in ca.get.clades(output).iloc[1:].iterrows():
        page.find(name)
        facts, obs = page.facts, output.obs[ca.get.cells(output, name)]
        assert page.selected == name
        assert facts["Cells"].startswith(f"{len(obs)} (")
        assert facts["Against its sister"].startswith(clade["verdict"])
        assert facts["Effect"].startswith(f"{clade['effect']:.1f} ")
        assert facts["Samples"].startswith(f"{obs['sample'].nunique()} of 8")
        for level in LEVELS:
            counts = obs[level].astype(object).fillna("no label").value_counts().to_dict()
            assert {r[0]: int(r[1]) for r in page.rows(f"[data-colouring='{level}']")} == counts
        for against in "sister", "rest":
            page.run("arguments[0].click()", page.one(f"#against-{against}"))
            genes, rows = (
                ca.get.markers(output, name, against=against).head(8),
                page.rows("#markers"),
            )
            assert [row[0] for row in rows] == list(genes["gene"])
            assert [int(r[1][:-1]) for r in rows] == pytest.approx(100 * genes["share"], abs=0.51)


def test_the_disk_draws_the_stored_places_in_the_colours_of_the_plots(ca, page, output):
    size = page.boxes("#disk .shapelayer path")
    for column in (*LEVELS, "sample", "state"):
        page.colour_by(column)
        assert np.ptp(page.boxes("#disk .shapelayer path")[0, ::2]) == np.ptp(size[0, ::2])
        drawn, legend = page.cells, page.legend
        labels = output.obs[column].astype(object).fillna("no label")
        assert len(drawn) == 800
        assert len(set(legend.values())) == labels.nunique()
        expected = labels.iloc[matched(drawn, output.obsm["X_hdd_disk"])].map(legend)
        assert (drawn["colour"].to_numpy() == expected).mean() > 0.98  # some share a pixel
        plotted = ca.pl.disk(output, column, ax=Figure().add_subplot()).get_legend()
        colours = (to_hex(handle.get_color()) for handle in plotted.legend_handles)
        assert dict(zip((t.get_text() for t in plotted.texts), colours, strict=True)) == legend
    assert set(drawn["colour"].tail(40)) == set(legend.values())


def test_centring_fans_a_clade_out_as_the_plot_does(ca, page, output):
    for clade in output.obs["hdd_clade"].iloc[0], "C1":
        page.find(clade)
        page.click("#centre")
        plotted = ca.pl.disk(output, clade=clade, ax=Figure().add_subplot()).collections[0]
        assert len(matched(page.cells, plotted.get_offsets())) == ca.get.cells(output, clade).sum()
    page.find("C2")
    assert len(page.cells) == 800


def test_pointing_names_the_cell_and_a_click_selects_its_clade(page, output):
    drawn = page.cells
    loneliest = KDTree(drawn[["x", "y"]]).query(drawn[["x", "y"]], 2)[0][:, 1].argmax()
    cell = output.obs.iloc[matched(drawn, output.obsm["X_hdd_disk"])[loneliest]]
    point = page.driver.find_elements("css selector", POINTS)[loneliest]
    page.point_at(point).perform()
    name, clade, label = wait_until(lambda: page.one("#tooltip").text, 10).splitlines()
    assert (name, clade.split()[-1]) == (cell.name, cell["hdd_clade"])
    assert label == f"<type>: {'no label' if pd.isna(cell['<type>']) else cell['<type>']}"
    page.point_at(point).click().perform()
    wait_until(lambda: page.selected == cell["hdd_clade"], 10)


def test_labels_and_genes_are_found_and_stay_text(page, output):
    for name, gene in zip(TYPES, GENES, strict=False):
        own = output.obs.loc[output.obs["<type>"] == name, "hdd_clade"]
        page.find(name)
        assert page.selected == own.mode().item()
        assert page.each("#legend [aria-pressed=true]") == [name]
        assert (page.cells["colour"] == page.legend[name]).sum() == len(own)
        page.find("C")
        page.find(gene.lower())
        assert (page.selected, page.each("#markers .sought td")[0]) == (own.mode().item(), gene)
    assert set(TYPES) <= set(page.each("#type-tree text"))
    page.colour_by(LEVELS[1])
    assert all(name in page.each("#tree")[0] for name in TYPES)
    page.colour_by("clade")
    assert set(page.each("#disk .annotation-text")) == set(GENES[:6])
    assert page.each("img, i, u, body > :not(header, main, script, svg)") == []
    page.find("nothing like it")
    assert "No clade, label or gene" in page.one("#matches").text


def test_the_keyboard_reaches_everything(ca, page, output):
    page.one("#search").click()
    page.press("c2", Keys.ENTER)
    assert page.selected == "C2"
    reached = []
    while "tree" not in reached:
        page.press(Keys.TAB)
        reached.append(page.driver.switch_to.active_element.get_attribute("id"))
        assert len(reached) < 9
    tips, visited = list(output.obs["hdd_clade"].cat.categories), []
    for key in (Keys.HOME, *[Keys.DOWN] * (len(tips) - 1), Keys.LEFT, Keys.RIGHT, Keys.LEFT):
        page.press(key)
        visited.append(page.selected)
    assert visited == [*tips, (parent := tips[-1][:-1]), f"{parent}1", parent]
    page.press(" ", Keys.ENTER)
    assert page.each("#tree [aria-selected=true]", "e.ariaExpanded") == ["false"]
    assert len(page.cells) == ca.get.cells(output, parent).sum()
    page.run("document.querySelector('#legend button').focus()")
    page.press(Keys.RIGHT, Keys.ENTER)
    assert page.each("#legend [aria-pressed=true]") == page.each("#legend button")[1:2]


def test_every_figure_saves_whole(page):
    page.run("document.querySelectorAll('details').forEach(folded => folded.open = true)")
    assert set(page.each("[data-save]", "e.dataset.save")) == set(FIGURES)
    for name in FIGURES:
        figure = ElementTree.parse(page.save(name, "svg")).getroot()
        texts = {"".join(text.itertext()) for text in figure.iterfind(".//{*}text")}
        assert set(TYPES) <= texts or name in ("dots", "shares", "change", "scales")
        assert not any("Save" in text for text in texts)
        picture = plt.imread(page.save(name, "png"))[..., :3]
        assert picture.shape[1] > 1000
        assert picture.min() < 0.3
        assert picture[:, -1].min() == picture[-1].min() == 1


@pytest.mark.parametrize("width", [1280, 600, 390])
def test_it_is_legible_at_any_width(browser, report, width):
    browser.open(report[0], width)
    assert browser.run("return document.documentElement.scrollWidth") <= width
    assert np.ptp(browser.boxes("#disk")[0, ::2]) >= min(0.85 * width, 500)
    for texts in "#tree text", "#type-tree text", "#change text", "#legend button":
        boxes = browser.boxes(texts)
        assert (boxes[:, 3] - boxes[:, 1]).min() >= 9
        for a, b in combinations(boxes, 2):
            assert (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).min() < 2


def test_it_asks_the_network_for_nothing(browser, report):
    browser.open(report[0])
    assert browser.run("return performance.getEntriesByType('resource').length") == 0
    if browser.driver.name == "chrome":  # only Chromium hands over its logs
        log = browser.driver.get_log
        events = [json.loads(entry["message"])["message"]["params"] for entry in log("performance")]
        asked = [event["request"]["url"] for event in events if "request" in event]
        assert report[0].as_uri() in asked
        assert [url for url in asked if re.match("http|ws", url)] == []
        assert [entry for entry in log("browser") if entry["level"] == "SEVERE"] == []


def test_two_thousand_clades(ca, browser, study, tmp_path):
    path, output = reported(with_many_clades(study, 2000, 12_000, n_markers=3), tmp_path)
    browser.open(path)
    drawn = matched(browser.cells, output.obsm["X_hdd_disk"])
    assert output.obs["hdd_clade"].iloc[drawn].nunique() > 1950  # neighbours may share a pixel
    assert len(browser.each("#tree text")) == 80
    deepest = max(output.obs["hdd_clade"], key=len)
    browser.find(deepest)
    assert browser.facts["Cells"].startswith(f"{ca.get.cells(output, deepest).sum()} (")
    [row], [frame] = browser.boxes("#tree [aria-selected=true]"), browser.boxes("#tree-scroll")
    assert frame[1] < row[1] < frame[3]
    browser.click("#open-all")
    assert len(browser.each("#tree text")) == 2000
