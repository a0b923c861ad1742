"""A new AnnData file: written aside, read back, and only then renamed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import zarr

from cellarbor._errors import CellarborError, InputError
from cellarbor._io.anndata.reading_back import check_anndata
from cellarbor._io.anndata.writing import set_encoding
from cellarbor._io.files import remove_leftovers, written_aside


def is_anndata_path(path: Path) -> bool:
    return path.suffix.lower() in (".h5ad", ".zarr")


def check_suffix(path: Path) -> None:
    if not is_anndata_path(path):
        raise InputError(f"the output must end in .h5ad or .zarr, unlike {path}")


@contextmanager
def new_anndata(path: Path) -> Iterator[Any]:
    """The root of an empty AnnData file, which appears at `path` once it has been read back."""
    check_suffix(path)
    remove_leftovers(path)
    with written_aside(path) as aside:
        if path.suffix.lower() == ".zarr":
            # Version 2 is what every release of anndata, and R's readers, can open.
            root = zarr.open_group(aside, mode="w", zarr_format=2)
            set_encoding(root, "anndata", "0.1.0")
            yield root
            zarr.consolidate_metadata(aside)
        else:
            with _new_hdf5(aside) as file:
                set_encoding(file, "anndata", "0.1.0")
                yield file
        try:
            check_anndata(aside)
        except InputError as error:
            cause = str(error).replace(str(aside), "the new file")
            raise CellarborError(f"{path} was not written, as it would not open: {cause}") from None


class _PatientFile(io.FileIO):
    """Keeps a failed write's error for later, as HDF5 would fail to close and then crash."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


@contextmanager
def _new_hdf5(path: Path) -> Iterator[h5py.File]:
    with _PatientFile(path, "w+") as target:
        try:
            with h5py.File(target, "w") as file:
                yield file
        finally:
            if target.error:
                raise OSError(target.error.errno, target.error.strerror, str(path.parent))
