"""A new AnnData file: written aside, read back, and only then renamed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zarr

from cellarbor._errors import CellarborError, InputError
from cellarbor._io.anndata.full_disk import HaltingStore, new_hdf5
from cellarbor._io.anndata.reading_back import check_anndata
from cellarbor._io.anndata.writing import set_encoding
from cellarbor._io.files import remove_leftovers, written_aside


def is_anndata_path(path: Path) -> bool:
    return path.suffix.lower() in (".h5ad", ".zarr")


def check_suffix(path: Path) -> None:
    if not is_anndata_path(path):
        raise InputError(f"the output must end in .h5ad or .zarr, unlike {path}")


@contextmanager
def new_anndata(path: Path, begun: Path | None = None) -> Iterator[Any]:
    """The root of an empty AnnData file, which appears at `path` once it has been read back.

    An h5ad may start from a `begun` HDF5 file on the same file system, which is moved.
    """
    check_suffix(path)
    remove_leftovers(path)
    with written_aside(path) as aside:
        if path.suffix.lower() == ".zarr":
            # Version 2 is what every release of anndata, and R's readers, can open.
            root = zarr.open_group(store := HaltingStore(aside), mode="w", zarr_format=2)
            set_encoding(root, "anndata", "0.1.0")
            yield root
            zarr.consolidate_metadata(store)
        else:
            if begun:
                begun.replace(aside)
            with new_hdf5(aside) as file:
                set_encoding(file, "anndata", "0.1.0")
                yield file
        try:
            check_anndata(aside)
        except InputError as error:
            cause = str(error).replace(str(aside), "the new file")
            raise CellarborError(f"{path} was not written, as it would not open: {cause}") from None
