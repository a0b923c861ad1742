"""Reading one modality of a MuData file, with the annotations that all modalities share."""

import logging
import warnings
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd

from cellarbor._io.anndata.containers import attribute_list, is_group
from cellarbor._io.anndata.elements import read_element
from cellarbor._io.anndata.file_matrix import FileMatrix, is_matrix
from cellarbor._io.anndata.reading_back import check_element
from cellarbor._io.formats.assembled_dataset import AssembledDataset
from cellarbor._io.formats.modalities import choose_modality
from cellarbor._io.matrix import CellRows, Matrix

logger = logging.getLogger("cellarbor")

_SHARED_PREFIX = "mudata:"


def is_mudata(root: Any) -> bool:
    return "mod" in root and is_group(root["mod"])


def read_mudata(path: Path, root: Any, modality: str | None) -> AssembledDataset:
    ordered = dict.fromkeys([*attribute_list(root["mod"], "mod-order"), *root["mod"]])
    names = [name for name in ordered if name in root["mod"]]
    name = choose_modality(path, names, modality)
    group, prefix = root["mod"][name], f"mod/{name}"
    check_element(group)
    parts = {
        key: read_element(group[key])
        for key in ("obs", "var", "varm", "varp", "uns")
        if key in group
    }
    matrices: dict[str, Matrix] = {}
    for key in ("X", "raw/X", *_entries(group, "layers", "obsm", "obsp")):
        if key in group and is_matrix(group[key]):
            matrices[key] = FileMatrix.open(path.absolute(), f"{prefix}/{key}")
        elif key not in ("X", "raw/X"):
            mapping, _, entry = key.partition("/")
            parts.setdefault(mapping, {})[entry] = read_element(group[key])
    with warnings.catch_warnings(action="ignore"):  # about repeated names, which do no harm
        annotations = anndata.AnnData(**parts)
    raw_var = read_element(group["raw/var"]) if "raw/X" in matrices else None
    dataset = AssembledDataset(annotations, path, matrices, raw_var)
    _add_shared(dataset, matrices, root, name)
    if len(names) > 1:
        logger.info("the output holds only %s and the annotations that the modalities share", name)
    return dataset


def _entries(group: Any, *mappings: str) -> list[str]:
    return [f"{name}/{key}" for name in mappings if name in group for key in group[name]]


def _places(root: Any, modality: str, everyone: pd.Index, own: pd.Index) -> np.ndarray:
    """For each cell of the whole, its position in the modality, from 1; 0 if it is not there."""
    if "obsmap" in root and modality in root["obsmap"]:
        return np.ravel(root["obsmap"][modality][:]).astype(np.int64)
    # MuDataSeurat writes no such map.
    if everyone.equals(own):
        return np.arange(1, len(own) + 1)
    is_plain = everyone.is_unique and own.is_unique
    return own.get_indexer(everyone) + 1 if is_plain else np.zeros(len(everyone), np.int64)


def _add_shared(
    dataset: AssembledDataset, matrices: dict[str, Matrix], root: Any, modality: str
) -> None:
    """Such as the cell types and a joint embedding, for the cells that this modality has."""
    adata, path = dataset.adata, dataset.paths[0]
    if "obs" not in root:
        return
    shared = read_element(root["obs"])
    place = _places(root, modality, shared.index, adata.obs_names)
    rows = np.argsort(place, kind="stable")[np.count_nonzero(place == 0) :]
    if len(rows) != dataset.n_obs:
        logger.warning("%s: the shared annotations are left out, as they lack some cells", path)
        return

    def free(group: str, name: str) -> str:
        return _SHARED_PREFIX + name if name in dataset.keys(group) else name

    for name, column in shared.iloc[rows].set_axis(adata.obs_names).items():
        if name not in adata.obs or not column.equals(adata.obs[name]):
            adata.obs[free("obs", name)] = column.array
    for name, value in (read_element(root["uns"]) if "uns" in root else {}).items():
        adata.uns[free("uns", name)] = value
    has_every_cell = np.array_equal(rows, np.arange(len(place)))
    for key in _entries(root, "obsm", "obsp"):
        group, _, name = key.partition("/")
        if group == "obsm" and name in root["mod"]:
            continue  # only says which cells a modality has
        if is_matrix(root[key]) and (has_every_cell or group == "obsm"):
            matrix = FileMatrix.open(path, key)
            matrices[f"{group}/{free(group, name)}"] = (
                matrix if has_every_cell else CellRows(matrix, rows)
            )
        elif group == "obsp":
            adata.obsp[free(group, name)] = read_element(root[key])[rows][:, rows]
        else:
            value = read_element(root[key])
            is_table = hasattr(value, "iloc")
            part = value.iloc[rows].set_axis(adata.obs_names) if is_table else value[rows]
            adata.obsm[free(group, name)] = part
