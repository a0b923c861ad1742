"""Files of format 2 must open in every later release. Never rewrite the fixtures."""

import json
import shutil
from io import StringIO
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

from cellarbor import get
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._model import fields

V2 = Path(__file__).parents[1] / "fixtures" / "v2"
READINGS = json.loads((V2 / "readings.json").read_text())
SETTINGS = ["--n-genes", "30", "--n-pcs", "8", "--n-landmarks", "12", "--n-neighbors", "5"]
OUTPUTS = ["atlas.h5ad", "slim.zarr", "exact.h5ad", "mapped.h5ad"]


def readings(source):
    """What a user reads out of an output."""
    tables = {"clades": get.clades(source).reset_index(), "markers": get.markers(source)}
    return {
        "distances": get.distances(source, range(8)).round(7).tolist(),
        "newick": get.newick(source, clades=True),
        "cells of C2": np.flatnonzero(get.cells(source, "C2")).tolist(),
        **{
            name: table.groupby("clade").head(2).to_csv(index=False)
            for name, table in tables.items()
        },
    }


def released(name, folder):
    if not name.endswith(".zarr"):
        return V2 / name
    shutil.unpack_archive(V2 / f"{name}.zip", folder / name)
    return folder / name


def assert_reads_as_released(source, name):
    now, then = readings(source), READINGS[name]
    np.testing.assert_allclose(now["distances"], then["distances"], atol=1e-5)
    assert (now["newick"], now["cells of C2"]) == (then["newick"], then["cells of C2"])
    for table in "clades", "markers":
        found, expected = (pd.read_csv(StringIO(each[table])) for each in (now, then))
        pd.testing.assert_frame_equal(found[expected.columns], expected)


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_reads_as_it_did_from_its_file_and_from_memory(tmp_path, name):
    path = released(name, tmp_path)
    read = anndata.read_zarr if name.endswith(".zarr") else anndata.read_h5ad
    for source in path, read(path):
        assert_reads_as_released(source, name)


def test_the_fixtures_hold_every_field_that_format_2_had():
    files = [FileDataset(path) for path in V2.glob("*.h5ad")]

    def is_in(field, file):
        if "queries" in field.pattern:
            return any(file.has(field.element("hdd", n)) for n in fields.query_tags(file, "hdd"))
        return field.found_in(file, "hdd")

    wanted = (field for field in fields.TABLE if field.since <= 2 <= field.until)
    assert [f.pattern for f in wanted if not any(is_in(f, file) for file in files)] == []


@pytest.mark.parametrize(
    ("name", "sections"),
    [("atlas.h5ad", ["scores", "audit", "abundance"]), ("mapped.h5ad", ["mapping"])],
)
def test_stored_findings_reach_the_report(cli, tmp_path, name, sections):
    cli("report", V2 / name, "-o", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert [section for section in sections if f'id="{section}"' not in page] == []


@pytest.mark.parametrize("name", ["atlas.h5ad", "slim.zarr"])
def test_next_years_cells_land_where_they_did(ca, tmp_path, name):
    reference, then = released(name, tmp_path), anndata.read_h5ad(V2 / "mapped.h5ad")
    now = ca.tl.map(anndata.read_h5ad(V2 / "query.h5ad"), reference, label="level_2", copy=True)
    for column in "hdd_clade", "hdd_label":
        found, expected = (adata.obs[column].astype(object).fillna("") for adata in (now, then))
        assert (found == expected).mean() > 0.97
    found, expected = (ca.get.distances(a, range(8), range(8), to=reference) for a in (now, then))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_typing_model_gives_the_labels_that_it_gave(ca):
    adata = anndata.read_h5ad(V2 / "atlas.h5ad")
    ca.tl.classify(adata, model=V2 / "model.npz", key_added="again")
    probabilities = (adata.obsm[f"{name}_probabilities"] for name in ("again", "hdd_type"))
    np.testing.assert_allclose(*probabilities, atol=1e-4)


def test_a_work_folder_keeps_its_stages_and_lends_them(ca, cli, tmp_path):
    shutil.unpack_archive(V2 / "work.zip", work := tmp_path / "work")
    stored, output = set((work / "stages").rglob("*")), tmp_path / "o.h5ad"
    options = ["--workdir", work, "--integrate", "sample", *SETTINGS]
    options += ["--preprocessing", "unscaled", "--no-own-genes"]
    cli("run", V2 / "counts.h5ad", "-o", output, *options)
    reused = anndata.read_h5ad(output).uns["hdd"]["stages"].query("reused")["stage"]
    assert {"genes", "axes", "neighbors", "operator", "distances"} <= set(reused)
    assert stored <= set((work / "stages").rglob("*"))
    expected = READINGS["slim.zarr"]["distances"]
    np.testing.assert_allclose(ca.get.distances(output, range(8)), expected, atol=1e-5)
