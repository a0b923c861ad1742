"""Redraws the manual's pictures of public data. The tutorial's test draws its own."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import matplotlib.pyplot as plt

import cellarbor as ca
from benchmarks import common
from benchmarks.browsers import chromium
from cellarbor._tasks import demo

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def _save(name: str) -> None:
    plt.gcf().savefig(IMAGES / f"{name}.png", dpi=100, bbox_inches="tight")
    plt.close("all")


def _report(kang: anndata.AnnData) -> None:
    """The first screen, down to the end of the explorer."""
    with TemporaryDirectory() as folder, chromium(Path(folder)) as browser:
        page = Path(folder) / "report.html"
        ca.tl.report(kang, page, describe_by="cell_type")
        screen = {"width": 1400, "height": 1000, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(page.as_uri())
        bottom = "return document.getElementById('explorer').getBoundingClientRect().bottom"
        screen["height"] = int(browser.execute_script(bottom)) + 8
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        time.sleep(2)  # the disk is drawn again after a change of size
        browser.save_screenshot(IMAGES / "report.png")


def _kang(options) -> None:
    adata = anndata.read_h5ad(options.data / "cells" / "kang.h5ad")
    ca.tl.hdd(adata, qc=True, integrate="sample")
    _report(adata)
    ca.tl.de(adata, sample="sample", condition="condition", paired="donor", groupby="cell_type")
    ca.pl.responses(adata, show=False)
    _save("responses")


def _melanoma(options) -> None:
    adata = anndata.read_h5ad(options.data / "cells" / "melanoma.h5ad")
    ca.tl.hdd(adata, use_rep="X_pca")
    ca.tl.abundance(adata, sample="sample", condition="condition", donor="donor")
    for plot in ca.pl.abundance, ca.pl.shares:
        plot(adata, describe_by="cell_type", show=False)
        _save(plot.__name__)


def _demo(options) -> None:
    adata = demo.blood_cells()
    ca.tl.hdd(adata)
    ca.tl.score(adata, demo.LEVELS)
    ca.tl.type_tree(adata, demo.LEVELS)
    ca.pl.type_tree(adata, show=False)
    _save("types")


if __name__ == "__main__":
    parts = {"kang": _kang, "melanoma": _melanoma, "demo": _demo}
    common.run_quietly(parts, common.parser(__doc__, list(parts)).parse_args(), "pictures")
