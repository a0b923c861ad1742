"""Runs the tutorial's code. With CELLARBOR_PICTURES=1 it also redraws the tutorial's pictures."""

import os
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from support import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```(python|sh)\n(.*?)```(?:\n\n!\[.*?\]\((.*?)\))?", PAGE, re.S)


def _arguments(line):
    """As a shell would expand them."""
    program, *words = shlex.split(line)
    assert program == "cellarbor"
    return [found for w in words for found in (sorted(Path().glob(w)) if "*" in w else [w])]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.xdist_group("numba")
def test_the_tutorial_runs_and_finds_what_it_says(ca, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    names = {}
    for language, code, picture in BLOCKS:
        if language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                cli(*_arguments(line))
        if picture and os.environ.get("CELLARBOR_PICTURES"):
            plt.gcf().savefig(ROOT / "docs" / picture, dpi=100, bbox_inches="tight")
        assert not picture or (plt.get_fignums() and (ROOT / "docs" / picture).exists())
        plt.close("all")
    adata, later, change = names["adata"], names["later"], names["change"]
    assert set(adata.obs["cell_type"]) == {"T", "NK", "B", "Monocyte", "Dendritic"}
    samples = ca.get.quality(adata)
    assert samples["n_pass"].between(385, 420).all()  # of 400 cells among 536 barcodes
    assert (samples[["n_empty_droplet", "n_dying", "n_doublet"]].mean() > [78, 28, 15]).all()
    assert list(change["name"][change["selected"]]) == ["NK"]
    name = ca.get.clades(adata)["name"].fillna("all")
    assert dict(zip(names["clearest"]["gene"], name[names["clearest"]["group"]], strict=True)) == (
        dict.fromkeys(["IRF7", "ISG20", "LY6E"], "all")
        | dict.fromkeys(["NFKBIA", "SOD2"], "Myeloid")
    )
    assert ca.get.clades(adata, key="branch")["is_narrowest"].sum() == 2
    assert "PRSS57" in ca.get.unknown(later)["name"]["U1"]
    assert list(ca.get.unknown(later).index) == ["U1"]
    assert 0.07 < later.obs["hdd_label"][later.obs["hdd_qc"] == "pass"].isna().mean() < 0.16
    assert list(names["audit"].covering["label"]) == ["APC"]
    assert (tmp_path / "atlas.html").stat().st_size < 10_000_000
    assert "need a new folder" in cli("demo", "--practice", "-o", "samples", code=1)


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_reference_lists_every_public_name(ca):
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    modules = (ca.tl, ca.pl, ca.get, ca.exact, ca.geometry, ca.kernels, ca.learn)
    assert [
        name for m in modules for name in m.__all__ if not re.search(rf"`{name}[`(]", page)
    ] == []


def test_the_demo(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cellarbor-demo").mkdir()
    assert "model-labelled" in cli("demo")
    written = sorted(path.name for path in (tmp_path / "cellarbor-demo-2").iterdir())
    assert written == ["pbmc.h5ad", "report.html", "tree.h5ad"]
