"""Copying AnnData elements in blocks, between h5ad and zarr in either direction."""

import logging
from typing import Any

import h5py
import numpy as np

from cellarbor._io.anndata.containers import attribute, is_group, place_of, reading
from cellarbor._io.anndata.elements import (
    SPARSE,
    check_sparse,
    encoding_of,
    is_old_table,
    read_element,
    shape_of,
)
from cellarbor._io.anndata.full_disk import raise_if_full
from cellarbor._io.anndata.parallel_zarr import ParallelWriter
from cellarbor._io.anndata.writing import (
    copied_blocks,
    create_array,
    index_type,
    set_encoding,
    write_small,
)
from cellarbor._io.files import plain_value

logger = logging.getLogger("cellarbor")


def copy_attributes(source: Any, target: Any) -> None:
    for key, value in source.attrs.items():
        if isinstance(target, h5py.HLObject):
            target.attrs[key] = value
        elif hasattr(value, "tolist") and np.asarray(value).dtype.kind != "S":
            target.attrs[key] = plain_value(value)
        elif isinstance(value, bytes | np.ndarray):
            target.attrs[key] = np.char.decode(value).tolist()
        else:
            target.attrs[key] = [] if isinstance(value, h5py.Empty) else value


def copy_element(
    source: Any, group: Any, name: str, spreading: ParallelWriter | None = None
) -> None:
    """Copy a group or an array with all below it, never holding more than a block.

    What an old release or another program wrote comes out in today's encoding.
    """
    encoding = encoding_of(source)
    if encoding in SPARSE:
        _copy_sparse(source, group, name, spreading)
    elif is_old_table(source):
        write_small(group, name, read_element(source))
    elif encoding == "nullable-string-array":
        _copy_nullable_text(source, group, name)
    elif is_group(source):
        target = begin_copy(source, group, name)
        for key in source:
            copy_element(source[key], target, key, spreading)
    elif source.shape and (source.dtype.kind in "biufc" or encoding == "string-array"):
        target = _copy_array(source, group, name, spreading)
        if not encoding:
            set_encoding(target, "array", "0.2.0")
    elif encoding and isinstance(source, h5py.Dataset) and isinstance(group, h5py.Group):
        group.copy(source, name)
    else:
        write_small(group, name, read_element(source))


def begin_copy(source: Any, group: Any, name: str) -> Any:
    """An empty group of the same kind."""
    target = group.require_group(name)
    copy_attributes(source, target)
    if not encoding_of(source):
        set_encoding(target, "raw" if target.name == "/raw" else "dict", "0.1.0")
    return target


def _copy_nullable_text(source: Any, group: Any, name: str) -> None:
    """pandas 3 stores all text so, and marks it by its missing value. R's readers fail on it."""
    if not np.any(source["mask"][:]):
        copy_element(source["values"], group, name)
        set_encoding(group[name], "string-array", "0.2.0")
    elif attribute(source, "na-value") == "NaN" and name != attribute(group, "_index"):
        write_small(group, name, read_element(source))
    else:
        message = "%s is nullable text, on which R's readers may fail; for R, make it a category"
        logger.warning(message, place_of(source))
        target = begin_copy(source, group, name)
        for part in source:
            copy_element(source[part], target, part)


def _copy_sparse(source: Any, group: Any, name: str, spreading: ParallelWriter | None) -> None:
    shape, encoding = shape_of(source) or (), encoding_of(source)
    check_sparse(source, *(shape if encoding == "csr_matrix" else shape[::-1]))
    target = group.create_group(name)
    set_encoding(target, encoding, "0.1.0", shape=list(shape))
    _copy_array(source["data"], target, "data", spreading)
    stored = {source[part].dtype for part in ("indices", "indptr")}
    is_usable = stored in ({np.dtype(np.int32)}, {np.dtype(np.int64)})
    dtype = None if is_usable else index_type(*shape, source["data"].shape[0])
    for part in ("indices", "indptr"):
        _copy_array(source[part], target, part, spreading, dtype)


def _copy_array(
    source: Any, group: Any, name: str, spreading: ParallelWriter | None, dtype: Any = None
) -> Any:
    is_hdf5 = isinstance(source, h5py.Dataset)
    if is_hdf5 and isinstance(group, h5py.Group) and (dtype is None or source.dtype == dtype):
        if len(copied_blocks(source.shape, str if source.dtype.kind == "O" else source.dtype)) <= 1:
            group.copy(source, name)  # which keeps its compression
            raise_if_full()
            return group[name]
        if source.chunks and source.dtype.kind != "O":
            return _copy_chunks(source, group, name)
    dtype = dtype or (source.dtype if source.dtype.kind in "biufc" else str)
    if spreading and spreading.takes(group, source.shape, dtype):
        target = spreading.copy(source, group, name, dtype)
        copy_attributes(source, target)
        return target
    target = create_array(group, name, source.shape, dtype, grows=False)
    copy_attributes(source, target)
    reader = source.asstr("utf-8") if dtype is str and is_hdf5 else source
    for rows in copied_blocks(source.shape, dtype):
        with reading(source):
            block = reader[rows]
        target[rows] = block.astype(object) if dtype is str else block
        raise_if_full()
    return target


def _copy_chunks(source: h5py.Dataset, group: h5py.Group, name: str) -> h5py.Dataset:
    """As they are stored, and one by one: HDF5's own copy could not be stopped on a full disk."""
    form = source.id.get_type().copy(), source.id.get_space(), source.id.get_create_plist()
    group[name] = h5py.Dataset(h5py.h5d.create(group.id, None, *form))
    target, corners = group[name], []
    copy_attributes(source, target)
    with reading(source):
        source.id.chunk_iter(lambda chunk: corners.append(chunk.chunk_offset))
    for corner in corners:
        with reading(source):
            filters, stored = source.id.read_direct_chunk(corner)
        target.id.write_direct_chunk(corner, stored, filters)
        raise_if_full()
    return target
