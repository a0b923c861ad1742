"""Writing files atomically, and checking that an output harms no input."""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cellarbor._errors import InputError, full_disk_behind

PARTIAL_SUFFIX = ".partial"
ZARR_MARKERS = ("zarr.json", ".zgroup")
_BESIDE_ZARR_NODES = (*ZARR_MARKERS, ".zarray", ".zattrs", ".zmetadata", ".DS_Store")


def remove(path: Path) -> None:
    """Remove a file, link or folder if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}{suffix}")


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Give a temporary path beside `path`, and rename it to `path` if the block succeeds."""
    path = Path(path).resolve()
    aside = _beside(path, PARTIAL_SUFFIX)
    try:
        yield aside
        if path.is_dir() or (aside.is_dir() and path.exists()):
            _swap(aside, path)
        else:
            aside.replace(path)
    except Exception as error:
        full = full_disk_behind(error)
        if full and (not full.filename or str(aside) in str(full.filename)):
            raise OSError(full.errno, full.strerror, str(path)) from error
        raise
    finally:
        remove(aside)


def _swap(new: Path, path: Path) -> None:
    # A folder cannot be renamed over another, so the old one steps aside until the new one is in.
    old = _beside(path, ".replaced")
    try:
        path.rename(old)
        new.rename(path)
    finally:
        if path.exists():
            remove(old)
        else:
            old.rename(path)


def remove_leftovers(path: Path) -> None:
    """Remove what killed writers of `path` left beside it."""
    path = Path(path).resolve()
    sample = _beside(path, PARTIAL_SUFFIX).name
    for entry in path.parent.glob(f".*{PARTIAL_SUFFIX}"):
        if len(entry.name) == len(sample) and entry.name.startswith(f".{path.name[:100]}."):
            remove(entry)


def write_json(path: Path, content: Any) -> None:
    with written_aside(path) as aside:
        aside.write_text(json.dumps(content, indent=1, default=plain_value), encoding="utf-8")


def plain_value(value: Any) -> Any:
    """NumPy values and paths as JSON takes them."""
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")


def lies_within(path: Path, other: Path) -> bool:
    """Whether `path` is `other` or inside it, by any spelling or link."""
    path, other = path.resolve(), other.resolve()
    if not other.exists():
        return path.is_relative_to(other)
    return any(step.exists() and step.samefile(other) for step in (path, *path.parents))


def check_output(path: Path, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse an output that would harm an input, replace something unasked, or cannot be made."""
    path = Path(path)
    for source in map(Path, inputs):
        if lies_within(path, source) or lies_within(source, path):
            raise InputError(
                f"the output {path} would overwrite the input {source}; choose another path"
            )
    if path.is_dir() and (other := _first_foreign_entry(path)):
        raise InputError(
            f"{path} is a folder of other files, such as {other.name}, so it is not replaced; "
            "choose another path"
        )
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: the folder {folder} is read-only")
    # Last, so that giving the flag never leads to another refusal.
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; give --overwrite to replace it")


def is_zarr_group(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in ZARR_MARKERS)


def _first_foreign_entry(folder: Path) -> Path | None:
    """What replacing this folder would delete, other than a zarr store."""
    is_store = is_zarr_group(folder)
    for entry in sorted(folder.iterdir()):
        is_node = is_zarr_group(entry) or (entry / ".zarray").exists()
        if not (is_store and (is_node or entry.name in _BESIDE_ZARR_NODES)):
            return entry
    return None
