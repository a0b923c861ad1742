"""The large arrays of a zarr output, written chunk by chunk by the workers.

They grow in a folder that outlives a stopped run, and are moved into the output at its end.
"""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

import h5py
import numpy as np
import scipy.sparse as sp
import zarr
from zarr.storage import LocalStore

from cellarbor._io.anndata.containers import file_and_element, opened, reading
from cellarbor._io.anndata.writing import (
    copied_blocks,
    index_type,
    row_lengths,
    set_encoding,
    write_pointers,
)
from cellarbor._io.files import PARTIAL_SUFFIX, remove
from cellarbor._io.fingerprints import fingerprint
from cellarbor._io.matrix import Block, Matrix, Readers, dense, split_rows, stack

ENTRIES_IN_A_CHUNK = 2**22

Chunk = Callable[[], list[np.ndarray]]


def _write_chunk(paths: list[Path], rows: slice, chunk: Chunk) -> None:
    for path, values in zip(paths, chunk(), strict=True):
        array = zarr.open_array(path, mode="r+", zarr_format=2)
        array.with_config({"write_empty_chunks": True})[rows] = values


def _of_a_file(path: Path, element: str, rows: slice) -> list[np.ndarray]:
    with opened(path) as root:
        # The elements of a zipped store are named from the top of the archive.
        array = root[element.removeprefix(getattr(root, "path", "")).strip("/")]
        with reading(array):
            is_hdf5_text = isinstance(array, h5py.Dataset) and array.dtype.kind in "OS"
            values = (array.asstr("utf-8") if is_hdf5_text else array)[rows]
        return [values if values.dtype.kind in "biufc" else values.astype(object)]


def _dense_rows(pieces: Readers) -> list[np.ndarray]:
    return [np.concatenate([dense(read()) for read in pieces])]


def _entries(pieces: Readers, entries: slice) -> list[np.ndarray]:
    block = stack([sp.csr_matrix(read()) for read in pieces])
    return [block.data[entries], block.indices[entries]]


def _row_lengths(read: Callable[[], Block]) -> np.ndarray:
    return row_lengths(sp.csr_matrix(read()))


def _readers(matrix: Matrix, rows: slice, at_once: int) -> Readers:
    return [matrix.defer(piece) for piece in split_rows(rows, at_once)]


@dataclass
class ParallelWriter:
    folder: Path
    """It must belong to this content alone, as the chunks that it holds are kept."""
    map: Callable[[str, Callable[..., Any], Iterable[tuple]], list[Any]]
    _moves: dict[Path, Path] = field(default_factory=dict)

    def takes(self, group: Any, shape: tuple[int, ...], dtype: Any) -> bool:
        is_plain = dtype is str or np.dtype(dtype).kind in "biufc"
        return isinstance(group, zarr.Group) and is_plain and len(copied_blocks(shape, dtype)) > 1

    def copy(self, source: Any, group: zarr.Group, name: str, dtype: Any) -> zarr.Array:
        """An array of an open file."""
        place, blocks = file_and_element(source), copied_blocks(source.shape, dtype)
        chunks = [(rows, partial(_of_a_file, *place, rows)) for rows in blocks]
        return self._write(group, {name: dtype}, source.shape, chunks)[0]

    def matrix(
        self, group: zarr.Group, name: str, matrix: Matrix, first: Block, at_once: int
    ) -> None:
        """In the form and type of its `first` row, with at most `at_once` rows in a read."""
        if sp.issparse(first):
            self._sparse(group.create_group(name), matrix, first, at_once)
            return
        blocks = copied_blocks(matrix.shape, first.dtype)
        chunks = [(rows, partial(_dense_rows, _readers(matrix, rows, at_once))) for rows in blocks]
        [array] = self._write(group, {name: first.dtype}, matrix.shape, chunks)
        set_encoding(array, "array", "0.2.0")

    def finish(self) -> None:
        for source, target in self._moves.items():
            for leftover in source.glob(f"*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            shutil.move(source, target)
        remove(self.folder)

    def _sparse(self, element: zarr.Group, matrix: Matrix, first: Block, at_once: int) -> None:
        set_encoding(element, "csr_matrix", "0.1.0", shape=[int(size) for size in matrix.shape])
        blocks = split_rows(slice(0, matrix.shape[0]), at_once)
        tasks = [(matrix.defer(rows),) for rows in blocks]
        lengths = self.map(f"measuring {element.path}", _row_lengths, tasks)
        starts = np.cumsum([0, *(own.sum(dtype=np.int64) for own in lengths)])
        index = index_type(*matrix.shape, total := int(starts[-1]))
        chunks = []
        for entries in split_rows(slice(0, total), ENTRIES_IN_A_CHUNK):
            low = int(np.searchsorted(starts, entries.start, "right")) - 1
            pieces = [read for (read,) in tasks[low : np.searchsorted(starts, entries.stop)]]
            within = slice(entries.start - starts[low], entries.stop - starts[low])
            chunks.append((entries, partial(_entries, pieces, within)))
        self._write(element, {"data": first.dtype, "indices": index}, (total,), chunks)
        write_pointers(element, lengths, index)

    def _write(
        self, group: zarr.Group, dtypes: dict[str, Any], shape: tuple[int, ...], chunks: list
    ) -> list[zarr.Array]:
        paths = [self.folder / fingerprint([group.path, name]) for name in dtypes]
        size = (chunks[0][0].stop if chunks else 1, *shape[1:])
        arrays = []
        for path, (name, dtype) in zip(paths, dtypes.items(), strict=True):
            for metadata in (".zarray", ".zattrs"):
                (path / metadata).unlink(missing_ok=True)
            arrays.append(
                zarr.create_array(path, shape=shape, dtype=dtype, chunks=size, zarr_format=2)
            )
            self._moves[path] = cast(LocalStore, group.store).root / group.path / name
        # zarr writes a chunk aside and renames it, so one that is there is whole.
        missing = [
            (paths, rows, chunk)
            for number, (rows, chunk) in enumerate(chunks)
            if not all((path / (str(number) + ".0" * (len(shape) - 1))).exists() for path in paths)
        ]
        self.map(
            f"writing {group.path}/{next(iter(dtypes))}".replace(" /", " "), _write_chunk, missing
        )
        return arrays
