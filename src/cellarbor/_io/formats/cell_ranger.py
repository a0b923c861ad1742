"""Cell Ranger's .h5 files and matrix folders, with the names that scanpy gives their parts."""

import logging
import re
import warnings
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import blamed, is_group
from cellarbor._io.anndata.elements import check_sparse
from cellarbor._io.anndata.file_matrix import FileMatrix
from cellarbor._io.formats.assembled_dataset import AssembledDataset
from cellarbor._io.formats.cell_ranger_paths import beside
from cellarbor._io.formats.matrix_market import MarketMatrix
from cellarbor._io.formats.modalities import choose_modality
from cellarbor._io.matrix import Densified, Matrix, StackedMatrix
from cellarbor._io.tables.labels import read_labels, with_numbers
from cellarbor._io.tables.table import cleaned

logger = logging.getLogger("cellarbor")

METADATA = "metadata.csv"
MOST_OTHER_FEATURES = 1000
_VAR_NAMES = {"id": "gene_ids", "genes": "gene_ids", "feature_type": "feature_types"}


def matrix_groups(root: Any) -> list[str]:
    """One group named matrix or, before Cell Ranger 3, one for each genome."""
    parts = ("barcodes", "data", "indices", "indptr", "shape")
    return [key for key in root if is_group(root[key]) and all(p in root[key] for p in parts)]


def read_h5(path: Path, root: Any, modality: str | None) -> AssembledDataset:
    groups = matrix_groups(root)
    key = groups[0] if len(groups) == 1 else choose_modality(path, groups, modality)
    group = root[key]
    n_genes, n_cells = map(int, group["shape"][:])
    # Genes × cells by columns is cells × genes by rows.
    check_sparse(group, n_cells, n_genes)
    matrix = FileMatrix(path.absolute(), key, (n_cells, n_genes), "csr_matrix", len(group["data"]))
    if "features" in group:
        features = group["features"]
        names = [n for n in features if not is_group(features[n]) and not n.startswith("_")]
        var = pd.DataFrame({name: _values(features[name]) for name in names}).set_index("name")
    else:
        var = pd.DataFrame({"genes": _values(group["genes"])}, _values(group["gene_names"]))
    obs = pd.DataFrame(index=_values(group["barcodes"]))
    var = var.rename(columns=_VAR_NAMES).rename_axis(None)
    return _assemble(path, matrix, obs, var, modality if len(groups) == 1 else None)


def _values(array: Any) -> np.ndarray:
    return array[:] if array.dtype.kind in "biuf" else array.asstr("utf-8")[:]


def read_folder(path: Path, modality: str | None) -> AssembledDataset:
    """`path` is the matrix.mtx."""
    matrix = MarketMatrix.of(path)
    obs = pd.DataFrame(index=_names_beside(path, "barcodes.tsv")[0].to_numpy())
    features = _names_beside(path, "features.tsv", "genes.tsv")
    if features.shape[1] == 1 and features[0].str.contains("[,;]").all():
        raise InputError(
            f"the features beside {path} are separated by commas or semicolons; save them with "
            "tabs, as Cell Ranger does"
        )
    var = features.reindex(columns=[0, 2]).dropna(axis=1)
    var = var.rename(columns={0: "gene_ids", 2: "feature_types"})
    var.index = features[min(1, features.shape[1] - 1)].to_numpy()
    if (metadata := beside(path, METADATA)) and metadata.suffix == ".csv":
        obs = with_numbers(read_labels(metadata, obs.index, "cells").reindex(obs.index))
    return _assemble(path, matrix, obs, var, modality)


def _names_beside(matrix: Path, *names: str) -> pd.DataFrame:
    path = beside(matrix, *names)
    if path is None:
        raise InputError(f"{matrix} needs its {' or '.join(names)} beside it")
    with blamed(f"{path} is not a readable table of names"):
        table = pd.read_csv(path, sep="\t", header=None, dtype=object, na_filter=False)
        return table.map(cleaned).astype(object)


def _assemble(
    path: Path, matrix: Matrix, obs: pd.DataFrame, var: pd.DataFrame, modality: str | None
) -> AssembledDataset:
    if matrix.shape != (len(obs), len(var)):
        raise InputError(
            f"{path} holds {matrix.shape[1]:,} features × {matrix.shape[0]:,} barcodes, but "
            f"{len(var):,} features and {len(obs):,} barcodes are named"
        )
    if re.search("raw_(feature|gene)_bc", "/".join(path.parts[-3:])):
        logger.warning("%s holds empty droplets too; the cells are in the filtered matrix", path)
    matrices, uns = {"X": matrix}, {}
    kinds = var.groupby("feature_types", sort=False).indices if "feature_types" in var else {}
    if len(kinds) > 1 or (kinds and modality):
        chosen = choose_modality(path, list(kinds), modality)
        for kind, columns in kinds.items():
            part, name = StackedMatrix((matrix,), (columns,)), re.sub(r"\W+", "_", kind.lower())
            if kind == chosen:
                matrices["X"] = part
            elif len(columns) <= MOST_OTHER_FEATURES:
                matrices[f"obsm/{name}"] = Densified(part)
                uns[f"{name}_features"] = var.iloc[columns]
            else:
                logger.warning("%s: its %d features of %s are left out", path, len(columns), kind)
        var = var.iloc[kinds[chosen]]
    with warnings.catch_warnings(action="ignore"):  # about the repeated names, mended below
        annotations = anndata.AnnData(obs=obs, var=var.copy(), uns=uns)
        annotations.var_names_make_unique()
    dataset = AssembledDataset(annotations, path, matrices)
    dataset.has_bare_barcodes = True
    return dataset
