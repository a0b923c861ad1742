"""Reading loom files in blocks. anndata's reader holds all, and takes `spliced` for X."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import is_group, opened, reading
from cellarbor._io.anndata.elements import is_numeric
from cellarbor._io.anndata.file_matrix import FileMatrix
from cellarbor._io.features import ID_HEADINGS, NAME_HEADINGS, SYMBOL_HEADINGS, are_row_numbers
from cellarbor._io.formats.assembled_dataset import AssembledDataset, annotated
from cellarbor._io.matrix import split_rows
from cellarbor._io.tables.labels import CELL_HEADINGS
from cellarbor._io.tables.table import fold

_GENE_HEADINGS = ("gene", "varnames", *SYMBOL_HEADINGS, *NAME_HEADINGS, *ID_HEADINGS)
_CELLS_DENSE_AT_ONCE = 512


@dataclass(frozen=True)
class LoomMatrix(FileMatrix):
    """Stored dense, as genes × cells, and read sparse."""

    def read(self, rows: slice) -> sp.csr_matrix:
        with opened(self.path) as root, reading(array := root[self.key]):
            dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
            pieces = split_rows(rows, _CELLS_DENSE_AT_ONCE)
            return sp.vstack([sp.csr_matrix(array[:, p].T.astype(dtype)) for p in pieces], "csr")


def is_loom(root: Any) -> bool:
    return "matrix" in root and "col_attrs" in root and not is_group(root["matrix"])


def read_loom(path: Path, root: Any) -> AssembledDataset:
    n_genes, n_cells = root["matrix"].shape
    keys = {"X": "matrix"} | {f"layers/{n}": f"layers/{n}" for n in root.get("layers", ())}
    for key in keys.values():
        if not is_numeric(root[key]) or root[key].shape != (n_genes, n_cells):
            raise InputError(f"{key} in {path} is not a matrix of numbers for every gene and cell")
    obs, obsm = _annotations(root["col_attrs"], CELL_HEADINGS, n_cells)
    var, varm = _annotations(root.get("row_attrs", {}), _GENE_HEADINGS, n_genes)
    attributes = {**root.attrs, **{k: v[()] for k, v in root.get("attrs", {}).items()}}
    annotations = annotated(
        obs=obs,
        var=var,
        obsm=obsm,
        varm=varm,
        obsp=_graphs(root.get("col_graphs", {}), n_cells),
        varp=_graphs(root.get("row_graphs", {}), n_genes),
        uns={"loom": {name: _decoded(value)[()] for name, value in attributes.items()}},
    )
    matrices = {
        element: LoomMatrix(path.absolute(), key, (n_cells, n_genes), "loom", n_cells * n_genes)
        for element, key in keys.items()
    }
    return AssembledDataset(annotations, path, matrices)


def _decoded(values: Any) -> np.ndarray:
    values = np.asarray("" if isinstance(values, h5py.Empty) else values)
    return np.vectorize(_text, [object])(values) if values.dtype.kind in "SOU" else values


def _text(value: bytes | str) -> str:
    """Loom 2 writes what is not ASCII as XML entities."""
    text = value.decode() if isinstance(value, bytes) else value
    return html.unescape(text) if "&#" in text else text


def _key(columns: dict[str, np.ndarray], headings: tuple[str, ...]) -> str | None:
    """The attribute that names the rows. anndata writes an index under whatever name it has."""
    headed = [name for heading in headings for name in columns if fold(name) == heading]
    text = [name for name, values in columns.items() if values.dtype == object]
    usual = [name for name in headed if 2 * len(set(columns[name])) > len(columns[name])]
    distinct = [name for name in text if len(set(columns[name])) == len(columns[name])]
    candidates = usual + distinct
    return next((n for n in candidates if not are_row_numbers(columns[n])), next(iter(usual), None))


def _annotations(group: Any, names: tuple[str, ...], size: int) -> tuple[pd.DataFrame, dict]:
    """The columns, and apart from them what has several values for each row."""
    columns, wide = {}, {}
    for key, array in group.items():
        with reading(array):
            values = _decoded(array[()])
        if values.shape[:1] != (size,):
            raise InputError(f"{array.name[1:]} in {array.file.filename} has not {size:,} rows")
        if values.dtype.names:
            wide[key] = pd.DataFrame({name: _decoded(values[name]) for name in values.dtype.names})
        elif values.ndim > 1:
            wide[key] = values
        else:
            columns[key] = values
    key = _key(columns, names)
    named = np.arange(size) if key is None else columns.pop(key)
    index = pd.Index(list(map(str, named)), dtype=object)
    wide = {k: v.set_axis(index) if isinstance(v, pd.DataFrame) else v for k, v in wide.items()}
    return pd.DataFrame(columns, index), wide


def _graphs(group: Any, size: int) -> dict[str, sp.csr_matrix]:
    return {
        name: sp.csr_matrix(
            (edges["w"][:], (edges["a"][:].astype(int), edges["b"][:].astype(int))), (size, size)
        )
        for name, edges in group.items()
    }
