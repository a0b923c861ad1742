"""Copying AnnData elements in blocks, between h5ad and zarr in either direction."""

from typing import Any

import h5py
import numpy as np

from cellarbor._io.anndata.containers import attribute, is_group, reading
from cellarbor._io.anndata.elements import (
    SPARSE,
    check_sparse,
    encoding_of,
    is_old_table,
    read_element,
    shape_of,
)
from cellarbor._io.anndata.parallel_zarr import ParallelWriter
from cellarbor._io.anndata.writing import (
    copied_blocks,
    create_array,
    index_type,
    set_encoding,
    write_small,
)
from cellarbor._io.files import plain_value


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
    elif name == attribute(group, "_index") and _is_default_text_of_pandas_3(source):
        copy_element(source["values"], group, name)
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


def _is_default_text_of_pandas_3(source: Any) -> bool:
    """It is stored as nullable even if nothing is missing, and R fails on such an index."""
    is_default = attribute(source, "na-value") == "NaN"
    return (
        is_default
        and encoding_of(source) == "nullable-string-array"
        and not (source["mask"][:].any())
    )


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
        group.copy(source, name)  # which keeps its compression
        return group[name]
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
    return target
