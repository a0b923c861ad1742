"""Runs the tutorial's code. With CELLARBOR_PICTURES=1 it also redraws the tutorial's pictures."""

import os
import re

import matplotlib.pyplot as plt
import pytest
from support import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.xdist_group("numba")
def test_the_tutorial_runs(ca, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    names = {}
    for code, picture in re.findall(r"```python\n(.*?)```(?:\n\n!\[.*?\]\((.*?)\))?", PAGE, re.S):
        exec(code, names)
        if picture and os.environ.get("CELLARBOR_PICTURES"):
            plt.gcf().savefig(ROOT / "docs" / picture, dpi=100, bbox_inches="tight")
        assert not picture or (plt.get_fignums() and (ROOT / "docs" / picture).exists())
        plt.close("all")
    assert names["scores"]["value"].iloc[0] > 0.75
    assert (names["adata"].obs["hdd_type"].astype(str) == names["label"]).mean() > 0.7
    assert (tmp_path / "report.html").stat().st_size < 10_000_000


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
