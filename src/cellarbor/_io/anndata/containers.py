"""Opening HDF5 files and zarr stores, so that a broken one gives one clear line."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import h5py
import numpy as np
import zarr
from zarr.storage import ZipStore

from cellarbor._errors import CellarborError, InputError
from cellarbor._io.files import ZARR_MARKERS

INPUT_SUFFIXES = (".h5ad", ".zarr", ".h5", ".loom", ".h5mu", ".zip")


def is_group(element: Any) -> bool:
    return isinstance(element, h5py.Group | zarr.Group)


def attribute(element: Any, name: str, default: str = "") -> str:
    """A text attribute, which R's writers store as bytes or as an array of one."""
    return next(iter(attribute_list(element, name)), default)


def attribute_list(element: Any, name: str) -> list[str]:
    value = element.attrs.get(name, [])
    values = [] if isinstance(value, h5py.Empty) else np.ravel(value).tolist()
    return [v.decode() if isinstance(v, bytes) else str(v) for v in values]


def check_exists(path: Path) -> None:
    if not path.exists():
        nearby = sorted(p.name for p in path.parent.glob("*") if p.suffix in INPUT_SUFFIXES)
        hint = f"; that folder has {', '.join(nearby[:10])}" if nearby else ""
        raise InputError(f"{path} does not exist{hint}")


@contextmanager
def blamed(complaint: str, path: Path | None = None) -> Iterator[None]:
    """Turn a failure to read into this complaint. Codecs and parsers each fail in their own way."""
    try:
        yield
    except (CellarborError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno and error.filename != str(path):
            raise  # not this file's fault: the block may be writing to a full disk
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"{complaint} ({cause})") from error


def reading(element: Any) -> Any:
    """Within this block, a failure names the element and its file."""
    return blamed(f"{place_of(element)} is damaged")


def file_and_element(element: Any) -> tuple[Path, str]:
    if isinstance(element, h5py.HLObject):
        return Path(element.file.filename), element.name.strip("/")
    store = element.store
    return Path(store.path if isinstance(store, ZipStore) else store.root), element.path


def place_of(element: Any) -> str:
    file, name = file_and_element(element)
    return f"{name} in {file}"


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The root group, read-only. Without locks, which many cluster file systems lack."""
    check_exists(path)
    is_zipped = path.suffix.lower() == ".zip"
    kind = "zarr store" if path.is_dir() or is_zipped else f"{path.suffix[1:] or 'HDF5'} file"
    with blamed(f"{path} is not a whole, readable {kind}", path):
        if path.is_dir():
            yield zarr.open_group(path, mode="r", use_consolidated=False)
        elif is_zipped:
            folder = _folder_of_the_root(path)
            with ZipStore(path, mode="r") as store:
                yield zarr.open_group(store, path=folder, mode="r", use_consolidated=False)
        else:
            with _open_hdf5(path) as file:
                yield file


def _folder_of_the_root(path: Path) -> str:
    """A store is zipped either from inside or together with its folder."""
    with zipfile.ZipFile(path) as archive:
        groups = [n for n in map(PurePosixPath, archive.namelist()) if n.name in ZARR_MARKERS]
    if not groups:
        raise InputError(f"{path} holds no zarr store; unzip it, and name the file that it holds")
    return "/".join(min(groups, key=lambda name: len(name.parts)).parts[:-1])


def _open_hdf5(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking flag" not in str(error):
            raise
        return h5py.File(path, "r")  # this process has it open already, as a backed AnnData
