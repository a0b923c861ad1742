"""Files of formats 2 and 3 must open in every later release. Never rewrite the fixtures."""

import json
import shutil
from io import StringIO
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from freeze import SETTINGS, readings

from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._model import fields

FOLDERS = {n: Path(__file__).parents[1] / "fixtures" / f"v{n}" for n in (2, 3)}
READINGS = {n: json.loads((own / "readings.json").read_text()) for n, own in FOLDERS.items()}
OUTPUTS = [(version, name) for version, own in READINGS.items() for name in own]
each_format = pytest.mark.parametrize("version", FOLDERS)


def released(version, name, folder):
    if not name.endswith(".zarr"):
        return FOLDERS[version] / name
    shutil.unpack_archive(FOLDERS[version] / f"{name}.zip", folder / name)
    return folder / name


def assert_reads_as_released(source, version, name):
    now, then = readings(source), READINGS[version][name]
    np.testing.assert_allclose(now["distances"], then["distances"], atol=1e-5)
    assert (now["newick"], now["cells of C2"]) == (then["newick"], then["cells of C2"])
    for table in "clades", "markers":
        found, expected = (pd.read_csv(StringIO(each[table])) for each in (now, then))
        pd.testing.assert_frame_equal(found[expected.columns], expected)


@pytest.mark.parametrize(("version", "name"), OUTPUTS)
def test_an_output_reads_as_it_did_from_its_file_and_from_memory(tmp_path, version, name):
    path = released(version, name, tmp_path)
    read = anndata.read_zarr if name.endswith(".zarr") else anndata.read_h5ad
    for source in path, read(path):
        assert_reads_as_released(source, version, name)


@each_format
def test_the_fixtures_hold_every_field_that_their_format_had(version):
    files = [FileDataset(path) for path in FOLDERS[version].glob("*.h5ad")]

    def is_in(field, file):
        if "queries" in field.pattern:
            return any(file.has(field.element("hdd", n)) for n in fields.query_tags(file, "hdd"))
        return field.found_in(file, "hdd")

    wanted = (field for field in fields.TABLE if field.since <= version <= field.until)
    assert [f.pattern for f in wanted if not any(is_in(f, file) for file in files)] == []


@each_format
@pytest.mark.parametrize(
    ("name", "sections"),
    [("atlas.h5ad", ["scores", "audit", "abundance"]), ("mapped.h5ad", ["mapping"])],
)
def test_stored_findings_reach_the_report(cli, tmp_path, version, name, sections):
    cli("report", FOLDERS[version] / name, "-o", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert [section for section in sections if f'id="{section}"' not in page] == []


@each_format
@pytest.mark.parametrize("name", ["atlas.h5ad", "slim.zarr"])
def test_next_years_cells_land_where_they_did(ca, tmp_path, version, name):
    reference, then = (
        released(version, name, tmp_path),
        anndata.read_h5ad(FOLDERS[version] / "mapped.h5ad"),
    )
    now = ca.tl.map(
        anndata.read_h5ad(FOLDERS[version] / "query.h5ad"), reference, label="level_2", copy=True
    )
    for column in "hdd_clade", "hdd_label":
        found, expected = (adata.obs[column].astype(object).fillna("") for adata in (now, then))
        assert (found == expected).mean() > 0.97
    found, expected = (ca.get.distances(a, range(8), range(8), to=reference) for a in (now, then))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@each_format
def test_a_typing_model_gives_the_labels_that_it_gave(ca, version):
    adata = anndata.read_h5ad(FOLDERS[version] / "atlas.h5ad")
    ca.tl.classify(adata, model=FOLDERS[version] / "model.npz", key_added="again")
    probabilities = (adata.obsm[f"{name}_probabilities"] for name in ("again", "hdd_type"))
    np.testing.assert_allclose(*probabilities, atol=1e-4)


@each_format
def test_a_work_folder_keeps_its_stages_and_lends_them(ca, cli, tmp_path, version):
    shutil.unpack_archive(FOLDERS[version] / "work.zip", work := tmp_path / "work")
    stored, output = set((work / "stages").rglob("*")), tmp_path / "o.h5ad"
    options = ["--workdir", work, "--integrate", "sample", *SETTINGS]
    options += ["--preprocessing", "unscaled", "--no-own-genes"] if version == 2 else []
    cli("run", FOLDERS[version] / "counts.h5ad", "-o", output, *options)
    reused = anndata.read_h5ad(output).uns["hdd"]["stages"].query("reused")["stage"]
    assert {"genes", "axes", "neighbors", "operator", "distances"} <= set(reused)
    assert stored <= set((work / "stages").rglob("*"))
    expected = READINGS[version]["slim.zarr"]["distances"]
    np.testing.assert_allclose(ca.get.distances(output, range(8)), expected, atol=1e-5)


def test_stored_edits_are_undone_and_made_again(ca, cli, tmp_path):
    edited, found = FOLDERS[3] / "edited.h5ad", tmp_path / "found.h5ad"
    cli("edit", edited, "--undo", "all", "-o", found)
    assert ca.get.newick(found, clades=True) == READINGS[3]["atlas.h5ad"]["newick"]
    cli("edit", found, edited, "-o", again := tmp_path / "again.h5ad")
    columns = ["accession", "name", "n_cells"]
    pd.testing.assert_frame_equal(*(ca.get.clades(own)[columns] for own in (again, edited)))


def test_stored_rules_still_lead_new_cells_to_a_subtype(ca):
    reference = anndata.read_h5ad(FOLDERS[3] / "subtypes.h5ad")
    clade_of_type = reference.obs.groupby("type")["hdd_clade"].agg(lambda own: own.mode()[0])
    assert clade_of_type.nunique() == 5
    later = ca.tl.map(anndata.read_h5ad(FOLDERS[3] / "later.h5ad"), reference, copy=True).obs
    is_right = later["hdd_clade"].astype(object) == later["type"].map(clade_of_type).astype(object)
    assert is_right.groupby(later["type"]).mean().min() > 0.85
