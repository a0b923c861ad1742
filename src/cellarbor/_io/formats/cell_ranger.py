"""Reading Cell Ranger's .h5 files, and sorting their features by kind as scanpy names them."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import is_group
from cellarbor._io.anndata.elements import check_sparse
from cellarbor._io.anndata.file_matrix import FileMatrix
from cellarbor._io.dataset import features_key
from cellarbor._io.formats.assembled_dataset import AssembledDataset, annotated
from cellarbor._io.formats.companions import with_metadata
from cellarbor._io.formats.modalities import choose_modality
from cellarbor._io.matrix import Densified, Matrix, StackedMatrix
from cellarbor._io.tables.table import fold

logger = logging.getLogger("cellarbor")

MOST_OTHER_FEATURES = 1000
_UNFILTERED = re.compile(r"raw_(feature|gene)_bc|(Gene\w*/raw|(DGE|counts)_unfiltered)/")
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
    return assemble(path, matrix, obs, var, None if fold(key) == fold(modality or "") else modality)


def _values(array: Any) -> np.ndarray:
    return array[:] if array.dtype.kind in "biuf" else array.asstr("utf-8")[:]


def _of_genome(var: pd.DataFrame, kinds: dict, modality: str | None) -> np.ndarray:
    """The genes of the genome that `modality` names, if it names one."""
    if modality is None or "genome" not in var:
        return np.empty(0, int)
    is_asked = var["genome"].astype(str).map(fold) == fold(modality)
    if len(kinds) > 1:
        is_asked &= var["feature_types"] == "Gene Expression"
    return np.flatnonzero(is_asked)


def assemble(
    path: Path, matrix: Matrix, obs: pd.DataFrame, var: pd.DataFrame, modality: str | None
) -> AssembledDataset:
    if matrix.shape != (len(obs), len(var)):
        raise InputError(
            f"{path} holds {matrix.shape[1]:,} features × {matrix.shape[0]:,} barcodes, but "
            f"{len(var):,} features and {len(obs):,} barcodes are named"
        )
    if _UNFILTERED.search("/".join(path.parts[-3:])):
        logger.warning(
            "%s holds empty droplets too; it needs --qc, unlike the filtered matrix", path
        )
    matrices, uns = {"X": matrix}, {}
    kinds = var.groupby("feature_types", sort=False).indices if "feature_types" in var else {}
    if len(genome := _of_genome(var, kinds, modality)):
        matrices["X"], var = StackedMatrix((matrix,), (genome,)), var.iloc[genome]
    elif len(kinds) > 1 or modality:
        kinds = kinds or {"Gene Expression": np.arange(len(var))}
        chosen = choose_modality(path, list(kinds), modality)
        for kind, columns in kinds.items():
            part, name = StackedMatrix((matrix,), (columns,)), re.sub(r"\W+", "_", kind.lower())
            if kind == chosen:
                matrices["X"] = part
            elif len(columns) <= MOST_OTHER_FEATURES:
                matrices[f"obsm/{name}"] = Densified(part)
                uns[features_key(name)] = var.iloc[columns]
            else:
                logger.warning("%s: its %d features of %s are left out", path, len(columns), kind)
        var = var.iloc[kinds[chosen]]
    dataset = AssembledDataset(
        annotated(obs=with_metadata(obs, path), var=var, uns=uns), path, matrices
    )
    dataset.has_bare_barcodes = True
    return dataset
