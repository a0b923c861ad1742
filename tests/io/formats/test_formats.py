"""Cell Ranger, loom and MuData files."""

import gzip
import io
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.io
import scipy.sparse as sp
from anndata_support import assert_same, passed_through, quietly, read
from support import cells

from cellarbor import InputError
from cellarbor._engine.regrouping import row_major
from cellarbor._io.anndata.writing import write_small
from cellarbor._io.formats import matrix_market
from cellarbor._io.opening import open_dataset

COUNTS = np.random.default_rng(0).poisson(1.0, (14, 6)).astype(np.int32)
BARCODES = [f"AC{i}-1" for i in range(14)]
FEATURES = {
    "id": [f"ENSG{i}" for i in range(6)],
    "name": ["CD4", "NA", "CD4", "anti-CD8", "MARCH1", "Wnt"],
    "feature_type": ["Antibody Capture" if i == 3 else "Gene Expression" for i in range(6)],
}
GENES = [0, 1, 2, 4, 5]


def ranger_h5(path, groups=("matrix",)):
    path.parent.mkdir(parents=True, exist_ok=True)
    matrix = sp.csc_matrix(COUNTS.T)
    with h5py.File(path, "w") as file:
        for name in groups:
            group = file.create_group(name)
            group.update(
                {part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
            )
            places = {f"features/{key}": key for key in FEATURES}
            for place, key in (
                places if name == "matrix" else {"genes": "id", "gene_names": "name"}
            ).items():
                group[place] = np.array(FEATURES[key], "S")
            group["barcodes"] = np.array(BARCODES, "S")
    return path


def ranger_folder(folder, counts=COUNTS, prefix="", packed=True, form=sp.csc_matrix):
    folder.mkdir(parents=True, exist_ok=True)
    scipy.io.mmwrite(market := io.BytesIO(), form(counts.T))
    contents = {
        "matrix.mtx": market.getvalue(),
        "barcodes.tsv": "\r\n".join(BARCODES).encode(),
        "features.tsv": pd.DataFrame(FEATURES).to_csv(sep="\t", header=False, index=False).encode(),
    }
    for name, content in contents.items():
        path = folder / f"{prefix}{name}{'.gz' * packed}"
        path.write_bytes(gzip.compress(content) if packed else content)
    return folder


@pytest.mark.parametrize("form", ["h5", "outs", "folder", "file", "prefixed"])
def test_every_form_of_cell_rangers_output_gives_the_same_cells(tmp_path, form):
    path = {
        "h5": lambda: ranger_h5(tmp_path / "a.h5"),
        "outs": lambda: ranger_h5(tmp_path / "a/outs/filtered_feature_bc_matrix.h5").parents[1],
        "folder": lambda: ranger_folder(tmp_path),
        "file": lambda: ranger_folder(tmp_path, packed=False) / "matrix.mtx",
        "prefixed": lambda: ranger_folder(tmp_path, prefix="GSM1_", form=sp.csr_matrix),
    }[form]()
    found = passed_through([path], tmp_path / "out.h5ad")
    assert (found.X.toarray() == COUNTS[:, GENES]).all()
    assert found.obs_names.tolist() == BARCODES
    assert found.var_names.tolist() == ["CD4", "NA", "CD4-1", "MARCH1", "Wnt"]
    assert found.var["gene_ids"].tolist() == [f"ENSG{i}" for i in GENES]
    assert (found.obsm["antibody_capture"] == COUNTS[:, [3]]).all()
    assert found.uns["antibody_capture_features"].index.tolist() == ["anti-CD8"]
    assert open_dataset([path], "antibody_capture").var_names().tolist() == ["anti-CD8"]


def test_cell_ranger_2_has_a_matrix_for_each_genome(tmp_path, caplog):
    path = ranger_h5(tmp_path / "raw_gene_bc_matrices_h5.h5", ["hg19", "mm10"])
    assert (open_dataset([path]).matrix("X").read(slice(0, 14)).toarray() == COUNTS).all()
    assert "holds hg19, mm10; the run uses hg19 (--modality" in caplog.text
    assert "empty droplets" in caplog.text
    assert open_dataset([path], "mm10").matrix("X").key == "mm10"


def test_samples_of_mixed_formats_run_as_one_atlas(cli, tmp_path):
    first = ranger_h5(tmp_path / "day1/outs/filtered_feature_bc_matrix.h5")
    second = ranger_folder(tmp_path / "day2", COUNTS + 1)
    cli("run", first, second, "-o", second / "out.h5ad")
    found = read(second / "out.h5ad")
    assert (found.X.toarray() == np.vstack([COUNTS, COUNTS + 1])[:, GENES]).all()
    assert found.obs["sample"].tolist() == ["day1"] * 14 + ["day2"] * 14
    assert found.obs_names[[0, 14]].tolist() == ["AC0-1_day1", "AC0-1_day2"]
    assert open_dataset([first, second], samples=["x", "y"]).column("sample").iloc[-1] == "y"
    assert "one name for each" in cli(
        "run", first, second, "--samples", "x", "-o", tmp_path / "x.h5ad", code=1
    )


def test_a_folder_from_geo_holds_several_samples_and_their_labels(tmp_path):
    for prefix in ("GSM1_", "GSM2_"):
        ranger_folder(tmp_path, prefix=prefix)
    rows = "".join(f'"{name}",{i},"0{i}",{"NA" if i else "T"}\n' for i, name in enumerate(BARCODES))
    (tmp_path / "GSM2_metadata.csv").write_text('"","depth","well","type"\n' + rows)
    obs = passed_through([tmp_path], tmp_path / "out.h5ad").obs
    assert obs.loc["AC1-1_GSM2", ["depth", "well", "sample"]].tolist() == [1, "01", "GSM2"]
    assert obs["type"].dropna().to_dict() == {"AC0-1_GSM2": "T"}


@pytest.mark.parametrize("form", [sp.csc_matrix, sp.csr_matrix])
def test_matrix_market_is_parsed_once_in_blocks(context, tmp_path, monkeypatch, form):
    monkeypatch.setattr(matrix_market, "ENTRIES_AT_ONCE", 20)
    path = ranger_folder(tmp_path / "in", form=form) / "matrix.mtx.gz"
    matrix = row_major(context, matrix_market.MarketMatrix.of(path))
    path.unlink()
    assert len(matrix.cell_ranges) > 2
    for start in range(12):
        assert (matrix.read(slice(start, start + 3)).toarray() == COUNTS[start : start + 3]).all()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("matrix.mtx", lambda lines: lines[:-3], "does not hold the .* values that it declares"),
        ("matrix.mtx", lambda lines: [*lines, lines[-1]], "does not hold the"),
        ("matrix.mtx", lambda lines: [*lines[:-1], "7 1 1"], "out of range"),
        ("matrix.mtx", lambda lines: [*lines[:-1], "1 1 x"], "is damaged"),
        ("barcodes.tsv", lambda lines: lines[1:], "14 barcodes, but 6 features and 13 barcodes"),
        ("features.tsv", lambda lines: [], "not a readable table of names"),
        ("features.tsv", lambda lines: [s.replace("\t", ";") for s in lines], "or semicolons"),
    ],
)
def test_a_damaged_matrix_folder_is_refused(tmp_path, name, change, message):
    path = ranger_folder(tmp_path, packed=False) / name
    path.write_text("\n".join(change(path.read_text().splitlines())))
    with pytest.raises(InputError, match=message):
        open_dataset([tmp_path]).matrix("X").read(slice(0, 14))


def test_a_loom_file_with_its_layers_embeddings_and_graphs(tmp_path):
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file["matrix"], file["layers/spliced"] = COUNTS.T, 2 * COUNTS.T
        file["col_attrs/CellID"], file["row_attrs/Gene"] = BARCODES, FEATURES["name"]
        file["col_attrs/Class"] = np.array(["&#947;&#948; T"] * 14, "S")
        file["col_attrs/tSNE"], file["attrs/LOOM_SPEC_VERSION"] = COUNTS[:, :2], "3.0.0"
        file.create_group("col_graphs/KNN").update({"a": [0.0], "b": [5.0], "w": [0.5]})
    found = passed_through([tmp_path / "a.loom"], tmp_path / "out.zarr")
    assert (found.X.toarray() == COUNTS).all()
    assert (found.layers["spliced"].toarray() == 2 * COUNTS).all()
    assert found.obs["Class"].to_dict() == dict.fromkeys(BARCODES, "γδ T")
    assert found.var_names[2] == "CD4-1"
    assert (found.obsm["tSNE"] == COUNTS[:, :2]).all()
    assert dict(found.obsp["KNN"].todok()) == {(0, 5): 0.5}
    assert found.uns["loom"] == {"LOOM_SPEC_VERSION": "3.0.0"}


def test_rows_of_a_large_loom_file_are_read_in_little_memory(tmp_path):
    with h5py.File(tmp_path / "a.loom", "w") as file:
        file.create_dataset("matrix", (2000, 100_000), "f", chunks=(64, 64))[7, 1500] = 3
        file.create_group("col_attrs")
    tracemalloc.start()
    rows = open_dataset([tmp_path / "a.loom"]).matrix("X").read(slice(0, 8000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dict(rows.todok()) == {(1500, 7): 3}
    assert peak < 8000 * 2000 * 4 / 2


def test_a_modality_of_mudata_gets_the_shared_annotations_of_its_own_cells(tmp_path):
    path, rna = tmp_path / "a.h5mu", cells(12, n_genes=8)
    rna.raw, rna.layers["counts"], rna.uns["n"] = rna.copy(), rna.X, 1
    place = np.array([0, *range(12, 0, -1)], np.uint32)
    with h5py.File(path, "w") as file, quietly():
        for name, part in ("adt", cells(13, n_genes=3)), ("rna", rna):
            anndata.io.write_elem(file.require_group("mod"), name, part)
        obs = pd.DataFrame({"place": place, "level_1": 0}, ["other", *rna.obs_names[::-1]])
        write_small(file, "obs", obs)
        write_small(file, "obsmap", {"rna": place, "adt": np.arange(1, 14)})
        write_small(file, "obsm", {"X_mofa": place[:, None] / 2, "rna": place > 0})
        write_small(file, "obsp", {"wnn": sp.diags(place.astype(float), format="csr")})
    found, own = passed_through([path], tmp_path / "out.h5ad"), list(range(1, 13))
    assert found.obs.pop("place").tolist() == (2 * found.obsm.pop("X_mofa")[:, 0]).tolist() == own
    assert found.obsp.pop("wnn").diagonal().tolist() == own
    assert not found.obs.pop("mudata:level_1").any()
    with h5py.File(path) as file:
        assert_same(found, anndata.io.read_elem(file["mod/rna"]))
    assert open_dataset([path], "adt").matrix("X").shape == (13, 3)
    with pytest.raises(InputError, match="no modality 'atac'; there are adt, rna"):
        open_dataset([path], "atac")


@pytest.mark.parametrize(
    ("name", "reader"), [("10x_v3.h5", "read_10x_h5"), ("10x_v3_mtx", "read_10x_mtx")]
)
def test_published_cell_ranger_files_read_as_in_scanpy(public_data, tmp_path, name, reader):
    found = passed_through([public_data / "files" / name], tmp_path / "out.h5ad")
    with quietly():
        expected = getattr(sc, reader)(public_data / "files" / name)
    assert (found.X != expected.X).nnz == 0
    assert found.obs_names.tolist() == expected.obs_names.tolist()
    assert found.var.to_dict() == expected.var.to_dict()


@pytest.mark.slow
def test_every_published_file_runs(cli, public_data, tmp_path):
    paths = sorted((public_data / "files").iterdir())
    assert paths
    for path in paths:
        cli("run", path, "-o", tmp_path / "out.h5ad", "--overwrite")
        assert read(tmp_path / "out.h5ad").obs["hdd_leaf"].nunique() > 1


@pytest.mark.parametrize("heading", ["gene", "gene_symbol", "my_index", "Accession"])
def test_looms_are_joined_by_their_names_under_any_heading(tmp_path, heading):
    paths, names = [tmp_path / "a.loom", tmp_path / "b.loom"], np.array([*"ABCDEF"], "S")
    for path, order in zip(paths, (np.arange(6), np.arange(6)[::-1]), strict=True):
        with h5py.File(path, "w") as file:
            file["matrix"], file["col_attrs/barcode"] = COUNTS.T[order], BARCODES
            file[f"row_attrs/{heading}"], file["row_attrs/Chromosome"] = names[order], ["1"] * 6
    found = passed_through(paths, tmp_path / "out.h5ad")
    assert (found.X.toarray() == np.vstack([COUNTS, COUNTS])).all()
    assert (found.var_names.tolist(), found.obs_names[0]) == ([*"ABCDEF"], BARCODES[0])


def test_mudata_without_a_map_of_its_cells_matches_them_by_name(tmp_path):
    rna = cells(12, n_genes=8)
    with h5py.File(tmp_path / "a.h5mu", "w") as file, quietly():
        anndata.io.write_elem(file.require_group("mod"), "RNA", rna)
        write_small(file, "obs", pd.DataFrame({"n": range(13)}, ["other", *rna.obs_names[::-1]]))
    assert open_dataset([tmp_path / "a.h5mu"]).column("n").tolist() == list(range(12, 0, -1))
