"""Writing the output: the input's content and the additions, in blocks."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cellarbor._io.additions import Additions, Streamed
from cellarbor._io.anndata.containers import is_group, opened
from cellarbor._io.anndata.copying import begin_copy, copy_element
from cellarbor._io.anndata.elements import column_names, is_old_table, read_element
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.anndata.full_disk import new_hdf5
from cellarbor._io.anndata.matrix_writing import MatrixWriter
from cellarbor._io.anndata.new_file import check_suffix, is_anndata_path, new_anndata
from cellarbor._io.anndata.parallel_zarr import ParallelWriter
from cellarbor._io.anndata.writing import (
    add_columns,
    begin_raw,
    mapping_at,
    write_small,
)
from cellarbor._io.blocks import block_rows_for
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._io.files import remove_leftovers, written_aside
from cellarbor._io.formats.assembled_dataset import AssembledDataset
from cellarbor._io.joining.output import write_joined
from cellarbor._io.joining.stacked_dataset import StackedDataset
from cellarbor._io.matrix import Matrix, rows_read_at_once

__all__ = [
    "EXPRESSION",
    "begin_output",
    "check_suffix",
    "is_anndata_path",
    "new_anndata",
    "write_output",
]

EXPRESSION = ("X", "layers", "raw")
_MAPPINGS = ("obsm", "obsp", "uns")


def write_output(
    path: Path,
    dataset: Dataset,
    additions: Additions,
    *,
    slim: bool = False,
    row_major: Callable[[Matrix], Matrix] = lambda matrix: matrix,
    spreading: ParallelWriter | None = None,
    begun: Path | None = None,
) -> None:
    """With `slim`, X, the layers and raw are left out. `begun` is from `begin_output`."""
    if begun and any(map(dataset.has, additions.changed)):
        begun = None
    writer = MatrixWriter(row_major, spreading)

    is_kept = partial(_is_kept, additions, slim)
    with new_anndata(path, begun) as root:
        for name in (*_MAPPINGS, "layers", "varm", "varp"):  # R's readers expect them all
            mapping_at(root, name)
        if isinstance(dataset, FileDataset):
            if not begun:
                _copy_file(dataset.path, root, additions, is_kept, spreading)
        elif isinstance(dataset, StackedDataset):
            write_joined(dataset, root, is_kept, writer)
        else:
            assert isinstance(dataset, HeldDataset)
            _write_held(dataset, root, is_kept, writer)
        add_columns(root["obs"], additions.obs.items())
        for group in ("obsm", "obsp"):
            for name, matrix in getattr(additions, group).items():
                writer.write(root, f"{group}/{name}", matrix, block_rows_for(dataset.n_obs))
        for name, value in additions.uns.items():
            _add_entry(root["uns"], name, value, writer)
        if spreading:
            spreading.finish()


def _is_kept(additions: Additions, slim: bool, element: str) -> bool:
    return not (additions.replaces(element) or (slim and element.split("/")[0] in EXPRESSION))


def begin_output(source: Path, begun: Path, slim: bool) -> Path:
    """Copy a file into the start of an h5ad, before the additions are known."""
    if not begun.exists():
        begun.parent.mkdir(parents=True, exist_ok=True)
        remove_leftovers(begun)
        with written_aside(begun) as aside, new_hdf5(aside) as root:
            _copy_file(source, root, nothing := Additions(), partial(_is_kept, nothing, slim), None)
    return begun


def _add_entry(uns: Any, path: str, value: Any, writer: MatrixWriter) -> None:
    if not isinstance(value, Streamed):
        write_small(uns, path, value)
        return
    n_rows, n_columns = value.matrix.shape
    is_dense = isinstance(value.matrix.read(slice(0, 1)), np.ndarray)
    at_once = rows_read_at_once(8 * n_columns) if is_dense else block_rows_for(n_rows)
    writer.write(uns, path, value.matrix, at_once)


def _copy_kept(
    source: Any, group: Any, element: str, additions: Additions, spreading: ParallelWriter | None
) -> None:
    """Copy a group, less whatever the additions replace at any depth."""
    target = begin_copy(source, group, element.rpartition("/")[2])
    for key in source:
        if additions.replaces(f"{element}/{key}"):
            continue
        if additions.reaches_into(f"{element}/{key}") and element.startswith("uns"):
            _copy_kept(source[key], target, f"{element}/{key}", additions, spreading)
        else:
            copy_element(source[key], target, key, spreading)


def _copy_file(
    path: Path,
    root: Any,
    additions: Additions,
    is_kept: Callable[[str], bool],
    spreading: ParallelWriter | None,
) -> None:
    with opened(path) as source:
        columns = [name for name in column_names(source["obs"]) if is_kept(f"obs/{name}")]
        if is_old_table(source["obs"]):
            write_small(root, "obs", read_element(source["obs"])[columns])
        else:
            _copy_kept(source["obs"], root, "obs", additions, None)
            root["obs"].attrs["column-order"] = columns
        for name in source:
            if name in _MAPPINGS and is_group(source[name]):
                _copy_kept(source[name], root, name, additions, spreading)
            elif name not in ("obs", *_MAPPINGS) and is_kept(name):
                copy_element(source[name], root, name, spreading)


def _write_held(
    dataset: HeldDataset,
    root: Any,
    is_kept: Callable[[str], bool],
    writer: MatrixWriter,
) -> None:
    adata = dataset.adata
    write_small(root, "obs", adata.obs[[name for name in adata.obs if is_kept(f"obs/{name}")]])
    write_small(root, "var", adata.var)
    if is_kept("raw") and "raw/X" in dataset.keys(""):
        begin_raw(root, dataset.var("raw/X"))
    held = {"X": adata.X}
    if adata.raw is not None:
        held |= {"raw/X": adata.raw.X, "raw/varm": dict(adata.raw.varm)}
    for group in ("layers", "obsm", "obsp", "varm", "varp", "uns"):
        held |= {f"{group}/{key}": value for key, value in getattr(adata, group).items() if key}
    for element, value in held.items():
        if value is not None and is_kept(element):
            write_small(root, element, value)
    if isinstance(dataset, AssembledDataset):
        for element in filter(is_kept, dataset.matrices):
            writer.write(root, element, writer.row_major(dataset.matrices[element]))
