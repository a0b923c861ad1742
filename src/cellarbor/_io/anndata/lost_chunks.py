"""Detecting missing zarr chunks, which would otherwise be read as zeros."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.storage import ZipStore

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import place_of


def absent_chunks(array: Any) -> dict[str, slice]:
    """The name and the rows of each chunk that is not stored."""
    if not isinstance(array, zarr.Array) or not array.shape or not array.size:
        return {}
    sizes, is_stored = array.shards or array.chunks, _storage_test(array.store)
    grid = [-(-length // size) for length, size in zip(array.shape, sizes, strict=True)]
    return {
        name: slice(at[0] * sizes[0], min((at[0] + 1) * sizes[0], array.shape[0]))
        for at in np.ndindex(*grid)
        if not is_stored(name := f"{array.path}/{array.metadata.encode_chunk_key(at)}")
    }


def _storage_test(store: Any) -> Callable[[str], bool]:
    if isinstance(store, ZipStore):
        with zipfile.ZipFile(store.path) as archive:
            return set(archive.namelist()).__contains__
    return lambda name: (Path(store.root) / name).exists()


def incomplete(array: Any, chunk: str) -> InputError:
    return InputError(
        f"{place_of(array)} is incomplete: the chunk {chunk} is missing; copy the store again"
    )


def check_all_stored(array: Any) -> None:
    """For an array in which a chunk of zeros or of empty text cannot be meant."""
    for chunk in absent_chunks(array):
        raise incomplete(array, chunk)


def check_sparse_chunks(element: Any, read_pointers: Callable[[], np.ndarray], width: int) -> None:
    check_all_stored(element["data"])
    absent = {name: absent_chunks(element[name]) for name in ("indices", "indptr")}
    if not any(absent.values()):
        return
    pointers = read_pointers()
    for chunk, entries in absent["indices"].items():
        # Indices that are all zero are possible only if each belongs to another row.
        if np.diff(np.clip(pointers, entries.start, entries.stop)).max() > 1:
            raise incomplete(element["indices"], chunk)
    for chunk, rows in absent["indptr"].items():
        # Pointers that are all zero are possible only before the first value.
        following = pointers[rows.stop] if rows.stop < len(pointers) else element["data"].shape[0]
        if pointers[: rows.start].any() or following > (width if rows.stop < len(pointers) else 0):
            raise incomplete(element["indptr"], chunk)
