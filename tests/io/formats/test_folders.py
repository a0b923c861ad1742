"""The folders of other programs, and the tables beside a matrix."""

import glob
import gzip
import io
import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from anndata_support import passed_through, quietly, read

from cellarbor import InputError
from cellarbor._engine.regrouping import row_major
from cellarbor._io.edges.reading import is_edge_list
from cellarbor._io.opening import open_dataset

COUNTS = np.random.default_rng(0).poisson(1.0, (12, 5))
CELLS = [f"AC{i}" for i in range(12)]
IDS = [f"ENSG{i}" for i in range(5)]
NAMES = ["CD4", "NA", "007", "2'-PDE", "1-Mar"]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, bytes) else content.encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def market(values):
    scipy.io.mmwrite(file := io.BytesIO(), values, symmetry="general")
    return file.getvalue()


def lines(form, head=""):
    rows = (form.format(n=n + 1, id=IDS[n], name=NAMES[n], chr=n // 2 + 1) for n in range(5))
    return head + "".join(f"{row}\n" for row in rows)


def make(root, *paths, counts=COUNTS):
    """A path that does not end in .h5 is the prefix of a matrix and its tables."""
    for path in paths:
        if not path.endswith(".h5"):
            put(root / f"{path}matrix.mtx", market(sp.coo_matrix(counts.T)))
            put(root / f"{path}barcodes.tsv", "\n".join(CELLS))
            put(root / f"{path}features.tsv", lines("{id}\t{name}"))
            continue
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(root / path, "w") as file:
            for part in ("data", "indices", "indptr", "shape"):
                file[f"matrix/{part}"] = getattr(sp.csc_matrix(counts.T), part)
            file["matrix/barcodes"], file["matrix/features/id"] = CELLS, IDS
            file["matrix/features/name"] = NAMES
            file["matrix/features/genome"] = ["hg19"] * 2 + ["mm10"] * 3


def values(dataset):
    return dataset.matrix("X").read(slice(0, dataset.n_obs)).toarray()


H5 = "filtered_feature_bc_matrix.h5"
# What is to be read, and what lies beside it.
FOLDERS = {
    "STARsolo": (
        ["Solo.out/Gene/filtered/"],
        ["Solo.out/Gene/raw/", "Solo.out/GeneFull/filtered/"],
    ),
    "multi": (
        [f"outs/per_sample_outs/{name}/count/sample_{H5}" for name in "AB"],
        ["outs/multi/count/raw_feature_bc_matrix.h5", f"outs/{H5}"],
    ),
    "Xenium": (["cell_feature_matrix.h5"], ["cell_feature_matrix/"]),
    "Visium HD": (
        [f"outs/binned_outputs/square_008um/{H5}"],
        [f"outs/binned_outputs/square_{size}um/{H5}" for size in ("002", "016")],
    ),
    "Visium HD with cells": (
        ["segmented_outputs/filtered_feature_cell_matrix.h5"],
        [f"binned_outputs/square_008um/{H5}"],
    ),
    "two genomes": (["filtered_gene_bc_matrices/hg19/"], ["filtered_gene_bc_matrices/mm10/"]),
    "a raw file beside a folder": (["filtered_feature_bc_matrix/"], ["raw_feature_bc_matrix.h5"]),
    "Parse": (["all-sample/DGE_filtered/"], ["all-sample/DGE_unfiltered/", "s1/DGE_filtered/"]),
    "two series": (["GSE1_", "GSE2_"], []),
    "GEO": (["GSM1_filtered_", f"GSM2_{H5}"], ["GSM1_raw_", f"GSM1_{H5}"]),
}


@pytest.mark.parametrize("layout", FOLDERS)
def test_each_sample_of_a_folder_is_read_once(tmp_path, layout):
    wanted, others = FOLDERS[layout]
    make(tmp_path, *wanted)
    make(tmp_path, *others, counts=COUNTS + 1)
    dataset = open_dataset([tmp_path])
    assert values(dataset).tolist() == COUNTS.tolist() * len(wanted)
    if len(wanted) > 1:
        assert dataset.samples in (["A", "B"], ["GSM1", "GSM2"], ["GSE1", "GSE2"])


def test_modality_chooses_a_folder_or_a_genome(tmp_path, caplog):
    make(tmp_path, "filtered_gene_bc_matrices/hg19/", "both.h5")
    make(tmp_path, "filtered_gene_bc_matrices/mm10/", counts=COUNTS + 1)
    assert (values(open_dataset([tmp_path], "mm10")) == COUNTS + 1).all()
    assert (values(open_dataset([tmp_path / "both.h5"], "mm10")) == COUNTS[:, 2:]).all()
    assert not caplog.text
    open_dataset([tmp_path])
    assert "holds hg19, mm10; the run uses hg19" in caplog.text
    with pytest.raises(InputError, match="no modality 'mm9'"):
        open_dataset([tmp_path], "mm9")


@pytest.mark.parametrize(
    ("samples", "others"),
    [
        (["a/outs/" + H5, "b/outs/" + H5], ["logs/run.txt"]),
        (["a/star/Solo.out/Gene/filtered/", "b/star/Solo.out/Gene/filtered/"], []),
        (["a.h5", "b.h5"], ["molecule_info.h5", "analysis.zarr.zip"]),
        (["a/", "my b/"], ["plots/a.png"]),
    ],
)
def test_the_advice_on_a_folder_of_samples_works(tmp_path, samples, others):
    make(tmp_path, *samples)
    for other in others:
        put(tmp_path / other, "")
    with pytest.raises(InputError, match="as in") as refusal:
        open_dataset([tmp_path])
    words = shlex.split(str(refusal.value).partition("as in ")[2])
    paths = [Path(path) for word in words for path in glob.glob(word)]  # noqa: PTH207
    assert values(open_dataset(paths)).tolist() == COUNTS.tolist() * 2


BARCODES = "\n".join(CELLS)
CELLS_IN_ROWS = {
    "Parse": {
        "count_matrix.mtx": sp.coo_matrix(COUNTS),
        "all_genes.csv": lines("{id},{name},hg38", "gene_id,gene_name,genome\n"),
        "cell_metadata.csv": "bc_wells,sample\n" + "".join(f"{name},s\n" for name in CELLS),
    },
    "kallisto": {
        "cells_x_genes.total.mtx": sp.coo_matrix(COUNTS),
        "cells_x_genes.nascent.mtx": sp.coo_matrix(COUNTS // 2),
        "cells_x_genes.barcodes.txt": BARCODES,
        "cells_x_genes.genes.txt": lines("{id}"),
        "cells_x_genes.genes.names.txt": lines("{name}"),
    },
    "alevin-fry": {
        "alevin/quants_mat.mtx": sp.coo_matrix(np.hstack([COUNTS // 2, COUNTS % 2, COUNTS // 2])),
        "alevin/quants_mat_rows.txt": BARCODES,
        "alevin/quants_mat_cols.txt": "".join(lines("{name}" + end) for end in ("", "-U", "-A")),
    },
    "SciPy, dense": {
        "GSM1_counts_day1.mtx.gz": COUNTS.astype(np.uint32),
        "GSM1_barcodes_day1.txt.gz": BARCODES,
        "GSE9_genes.txt.gz": lines("{name}"),
    },
    "pandas": {
        "matrix.mtx": sp.coo_matrix(COUNTS),
        "obs.csv": pd.DataFrame({"n": 1}, CELLS).to_csv(),
        "var.csv": pd.DataFrame({"gene_ids": IDS}, NAMES).to_csv(),
    },
}


@pytest.mark.parametrize("layout", CELLS_IN_ROWS)
def test_a_matrix_may_have_cells_in_rows(tmp_path, layout, context):
    for name, content in CELLS_IN_ROWS[layout].items():
        put(tmp_path / "in" / name, content if isinstance(content, str) else market(content))
    dataset = open_dataset([tmp_path / "in"])
    assert not is_edge_list(dataset.paths[0])
    assert (row_major(context, dataset.matrix("X")).read(slice(0, 12)).toarray() == COUNTS).all()
    assert (dataset.obs_names().tolist(), dataset.var_names().tolist()) == (CELLS, NAMES)


GENE_TABLES = {
    "chromosomes": lines("{id}\t{name}\t{chr}\t{n}00\t{n}50"),
    "and headings": lines("{id}\t{name}\tchr{chr}", "id\tsymbol\tchromosome\n"),
    "biotypes": lines("{id}\t{name}\ttype{chr}", "gene_id\tgene_name\tfeature_type\n"),
    "names first": lines("{name}\t{id}"),
    "names last": lines("{id}\t{chr}\t{name}", "Gene stable ID\tChromosome\tGene name\n"),
    "R": lines('"{n}"\t"{id}"\t"{name}"', '"V1"\t"V2"\n'),
    "R with spaces": lines('"{n}" "{id}" "{name}"', '"id" "gene"\n'),
    "pandas": lines("{n}\t{id}\t{name}", "\t0\t1\n"),
    "a title": lines("{id}\t{name}", "Table S1\n\ngene_id\tgene_name\n").replace("\n", "\r"),
    "Windows": "\ufeff" + lines("{id}\t{name}\tGene Expression\t\r") + "\t\t\r\n",
}


@pytest.mark.parametrize("form", GENE_TABLES)
def test_any_table_of_genes_gives_all_genes_their_names(tmp_path, form):
    make(tmp_path, "")
    put(tmp_path / "features.tsv", GENE_TABLES[form])
    var = open_dataset([tmp_path]).var()
    assert var["gene_ids"].to_dict() == dict(zip(NAMES, IDS, strict=True))


@pytest.mark.parametrize(
    "form", ["{name}", "{name}\tGene Expression", '"{name}"', "{name}\t{n}917"]
)
def test_genes_may_have_only_names(tmp_path, form):
    make(tmp_path, "")
    put(tmp_path / "features.tsv", lines(form))
    assert open_dataset([tmp_path]).var_names().tolist() == NAMES


@pytest.mark.parametrize(
    ("matrix", "name"),
    [
        ("", "metadata.csv.gz"),
        ("GSM1_", "GSM1_cell_metadata.tsv.gz"),
        ("GSM1_", "meta.data.txt"),
        (f"GSM1_{H5}", "GSM1_metadata.csv"),
    ],
)
def test_metadata_is_found_and_its_names_stay_text(tmp_path, matrix, name):
    make(tmp_path, matrix)
    written = {
        "well": (["1E3", "2E10"], ["1E3", "2E10"]),
        "cluster": (["1.1", "1.10"], ["1.1", "1.10"]),
        "factor": (['"0"', '"7"'], ["0", "7"]),
        "donor": (['"NA"', "NA"], ["NA", None]),
        "share": (["1e-04", "NA"], [1e-4, None]),
        "depth": (["2.50", "3.25"], [2.5, 3.25]),
    }
    rows = [["barcode", *written]]
    rows += [[cell, *(text[n % 2] for text, _ in written.values())] for n, cell in enumerate(CELLS)]
    separator = "," if ".csv" in name else "\t"
    put(tmp_path / name, "\n".join(map(separator.join, [rows[0], *rows[:0:-1]])))
    obs = passed_through([tmp_path], tmp_path / "out.h5ad").obs.astype(object)[:2]
    expected = {column: meant for column, (_, meant) in written.items()}
    assert obs.where(obs.notna(), None).to_dict("list") == expected


def test_metadata_that_is_not_read_is_named(tmp_path, caplog):
    make(tmp_path, "GSM1_", "GSM2_")
    put(tmp_path / "GSE9_metadata.csv", "barcode,type\nAC0,T\n")
    put(tmp_path / "GSM2_metadata.csv", "barcode,type\nother,T\n")
    assert "type" not in open_dataset([tmp_path]).keys("obs")
    assert "GSE9_metadata.csv is not read" in caplog.text
    assert "GSM2_metadata.csv is not read" in caplog.text


def test_a_missing_table_is_named_and_a_graph_stays_a_graph(tmp_path):
    make(tmp_path, "GSM1_", "GSM2_")
    put(tmp_path / "GSM1_snn.mtx", market(sp.eye(12)))
    assert is_edge_list(tmp_path / "GSM1_snn.mtx")
    assert open_dataset([tmp_path]).n_obs == 24
    (tmp_path / "GSM2_barcodes.tsv").unlink()
    with pytest.raises(InputError, match=r"GSM2_matrix.mtx needs its barcodes.tsv"):
        open_dataset([tmp_path])


@pytest.mark.parametrize("name", ["counts.csv", "counts.tsv.gz"])
def test_the_lines_that_convert_a_table_of_expression(cli, tmp_path, name):
    table = pd.DataFrame(COUNTS.T, [f"g{n}" for n in range(5)], CELLS)
    table.to_csv(tmp_path / name, sep="," if "csv" in name else "\t")
    printed = cli("run", tmp_path / name, "-o", tmp_path / "out.h5ad", code=1)
    with quietly():
        exec("\n".join(re.findall(r"^    (.*)", printed, re.M)).replace("(table)", "(table.T)"))
    assert (read(tmp_path / "counts.h5ad").X == COUNTS).all()
