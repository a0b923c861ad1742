"""Each table of the page, and the cells that its links show, against the output file."""

import numpy as np
import pandas as pd
import pytest
from defusedxml import ElementTree
from report.outputs import GENES, curated_study, mapped_sample
from report.test_in_browsers import matched, reported
from scipy.spatial.distance import pdist
from selenium.webdriver.common.keys import Keys

GREY = "#dcdfe3"


@pytest.fixture(scope="module")
def curated(_study, on_workers, tmp_path_factory):
    with on_workers():
        return reported(curated_study(_study.copy()), tmp_path_factory.mktemp("curated"))


@pytest.fixture
def output(curated):
    return curated[1]


@pytest.fixture
def page(browser, curated):
    browser.open(curated[0])
    yield browser
    assert browser.run("return window.errors") == []


def assert_shows(page, output, wanted):
    drawn = page.cells.query("colour != @GREY")
    assert len(drawn) == wanted.sum() > 0
    matched(drawn, output.obsm["X_hdd_disk"][np.asarray(wanted)])


def as_text(column):
    """Without the apostrophe that keeps a spreadsheet from running it."""
    assert not column.str.startswith("=").any()
    return list(column.str.removeprefix("'"))


def logged(counts):
    totals = counts.sum(axis=1, keepdims=True)
    return np.log1p(counts * np.median(totals) / totals)


def test_the_audit_shows_exactly_the_cells_of_each_row(ca, page, output):
    audit, obs = output.uns["hdd"]["audit"], output.obs
    doubtful, table = audit["labels"].query("n_doubtful > 0"), page.csv("doubtful")
    assert as_text(table["Label"]) == list(doubtful["label"])
    assert list(table["Share"]) == pytest.approx(list(doubtful["share_doubtful"]))
    page.follow("#doubtful button", list(doubtful["label"]).index("both"))
    wrong = (obs["given"] == "both") & (obs["hdd_doubt"] >= 0.9)
    assert_shows(page, output, wrong)
    listed = page.csv("picked-cells").set_index("Cell")["Suggested label"]
    assert listed.to_dict() == obs.loc[wrong, "hdd_suggestion"].to_dict()
    page.colour_by("doubt")
    assert_shows(page, output, wrong)
    assert page.each("#veil path", "e.getAttribute('d')") == []

    [covering], table = audit["covering"].itertuples(), page.csv("covering")
    assert list(table["Clade ID"].dropna()) == covering.clades.split(", ")
    assert table.iloc[:, -1].sum() == covering.n_cells
    for row, clade in enumerate(covering.clades.split(", ")):
        own = ca.get.cells(output, clade) & (obs["given"] == covering.label)
        assert table.iloc[row, -1] == own.sum() == int(covering.n_in_clades.split(", ")[row])
        page.follow("#covering td:last-child button", row)
        assert_shows(page, output, own)

    [alike] = audit["alike"].itertuples()
    assert page.rows("#alike")[0][::2] == [alike.label, alike.other, f"{alike.auc:.2f}"]
    page.follow("#alike button", 1)
    assert_shows(page, output, obs["given"] == alike.other)
    assert as_text(page.csv("misplaced-in-audit")["Type"]) == list(audit["misplaced"]["type"])
    page.follow("#misplaced-in-audit button", 2 * list(audit["misplaced"]["type"]).index("f"))
    assert_shows(page, output, obs["given"] == "f")
    page.back()
    assert_shows(page, output, obs["given"] == alike.other)


def test_a_label_is_followed_to_all_its_clades_and_can_be_cleared(page, output):
    page.find("both")
    own = output.obs.loc[output.obs["given"] == "both", "hdd_clade"].value_counts()
    rows = {row[0].split()[-1]: int(row[1]) for row in page.rows("#picked-clades")}
    assert rows == own[own > 0].to_dict()
    page.press(Keys.ESCAPE)
    assert GREY not in set(page.cells["colour"])
    page.back()
    page.follow("#centre-root")
    assert GREY not in set(page.cells["colour"])
    page.back()
    page.follow(f"#details [data-clade='{own.index[0]}']")
    page.run("document.querySelector('#tree').focus()")
    page.run(
        "[...document.querySelectorAll('#tree [role=treeitem]')]"
        ".find(e => e.ariaLabel.includes(` ${arguments[0]},`))"
        ".dispatchEvent(new Event('click', {bubbles: true}))",
        own.index[-1],
    )
    page.press(Keys.ENTER)
    assert own.iloc[-1] == 0
    assert GREY not in set(page.cells["colour"])


def test_the_tests_and_the_edits_are_tabled_as_stored(ca, page, output):
    stored, obs = output.uns["hdd"], output.obs
    changes, table = stored["abundance"]["table"].query("selected"), page.csv("changes")
    assert dict(zip(table["Clade ID"], table["q"], strict=True)) == pytest.approx(
        dict(zip(changes["clade"], changes["q"], strict=True))
    )
    shares = page.csv("sample-shares")
    assert len(shares) % 8 == 0 < len(shares)
    for clade, sample, age, share in shares[["Clade ID", "Sample", "age", "Share"]].to_numpy():
        own = (obs["sample"] == sample).to_numpy()
        assert share == pytest.approx(ca.get.cells(output, clade)[own].mean())
        assert age == obs["age"][own].iloc[0]
    responses = stored["de"]["responses"]
    assert set(page.csv("responding-genes")["Gene"]) == set(responses["gene"]) >= {GENES[10]}
    page.follow("#responses [data-cells]")
    assert_shows(page, output, obs["group"] == page.each("#responses [data-cells]")[0])

    clades = ca.get.clades(output)
    assert [row[1] for row in page.rows("#edit-list")] == ["rename", "merge"]
    merged = page.csv("versions").query("Change == 'merged'")
    assert set(merged["Now"]) == {"<merged>"}
    assert merged["Earlier cells"].sum() == ca.get.cells(output, "<merged>").sum()
    # A clade has one name: in every table, in the tree and in its details.
    links = page.each("button[data-clade]", "[e.dataset.clade, e.firstChild.textContent]")
    assert all(name == clades["name"].fillna("")[clade] for clade, name in links)
    page.follow("#edited-clades button")
    assert page.one("#selected").text == f"<merged> {page.selected}"
    assert page.each("#tree [aria-selected=true] .name") == ["<merged>"]
    assert list(page.csv("tree")["cells"]) == list(clades["n_cells"])
    # Any column describes it, with all its values.
    own = obs[ca.get.cells(output, "<merged>")]
    page.colour_by("sample")
    rows = page.rows("[data-colouring=sample]")
    assert {row[0]: int(row[1]) for row in rows} == own["sample"].value_counts().to_dict()
    page.colour_by("age")
    assert f"mean {own['age'].mean():.3g}" in page.each("#tree [aria-selected=true] text")[0]


def test_several_unknown_groups_and_any_gene(ca, browser, study, tmp_path):
    path, output = reported(mapped_sample(study), tmp_path)
    browser.open(path)
    obs, groups = output.obs, browser.csv("unknown")
    assert dict(zip(groups["Group ID"], groups["Cells"], strict=True)) == {"U1": 60, "U2": 40}
    for row, (group, marker) in enumerate([("U1", GENES[20]), ("U2", GENES[21])]):
        browser.follow("#unknown td:first-child button", row)
        assert (browser.selected, browser.rows("#markers")[0][0]) == (group, marker)
        assert browser.each("#tree [aria-selected=true] .name")[0].startswith("unknown")
        assert "reference" not in browser.one("#markers").text
    browser.colour_by("mapping")
    drawn = browser.cells
    patch = drawn.loc[drawn["colour"] == browser.legend["U1"], ["x", "y"]]
    assert len(patch) == (obs["hdd_unknown"] == "U1").sum()
    assert np.hypot(*patch.T.to_numpy()).min() > 0.4 < pdist(patch).max()
    labels = browser.csv("mapped-labels")
    counts = obs["hdd_label"].value_counts()
    expected = counts[counts > 0].to_dict() | {"unknown to the reference": 100}
    assert dict(zip(as_text(labels["Label"]), labels["Cells"], strict=True)) == expected
    empty = ca.get.clades(output).query("n_cells == 0 and is_narrowest").index[0]
    browser.find(empty)
    assert browser.facts["In the reference"] == f"{ca.get.cells(study, empty).sum()} cells"
    assert "reference" in browser.one("#markers").text

    browser.find("G30")
    assert browser.run("return document.querySelector('#matches .kind').textContent") == "gene"
    assert "clade's mean of g30" in browser.one("#disk-note").text
    browser.find(f"{GENES[0]}, g14, nothing, g30")
    assert browser.one("#dots-note").text == "Not in this report: nothing."
    dots, values = browser.csv("dots"), pd.DataFrame(logged(output.X), columns=GENES)
    assert set(dots["gene"]) == {GENES[0], "g14", "g30"}
    assert {"U1", "U2"} < set(dots["clade"])
    for clade, gene, mean, share in dots.iloc[:, [0, 3, 4, 5]].to_numpy():
        own = values.loc[ca.get.cells(output, clade), gene]
        assert [mean, share] == pytest.approx([own.mean(), (own > 0).mean()], abs=0.01, nan_ok=True)
    figure = ElementTree.parse(browser.save("disk", "svg")).getroot()
    text = " ".join("".join(text.itertext()).strip() for text in figure.iterfind(".//{*}text"))
    for words in "by g30", "mean log expression", "Warning: The tree is the reference's":
        assert words in text
    assert all(name in text for name in browser.each("#unknown td:first-child button"))


@pytest.mark.parametrize("width", [1024, 800, 390])
def test_a_row_fits_its_panel_and_a_click_brings_the_answer_into_view(browser, curated, width):
    browser.open(curated[0], width)
    assert browser.boxes("#tree text")[:, 2].max() <= browser.boxes("#tree-scroll")[0, 2]
    browser.run("document.querySelector('#tree-scroll').scrollIntoView({block: 'end'})")
    browser.run(
        "document.querySelector('#tree text').dispatchEvent(new Event('click', {bubbles: true}))"
    )
    for answer in "#disk", "#selected":
        [(_, top, _, bottom)] = browser.boxes(answer)
        assert 0 <= top < bottom <= 900
