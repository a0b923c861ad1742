"""Finding the matrices in the folders that Cell Ranger and GEO give."""

import re
from pathlib import Path

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import INPUT_SUFFIXES
from cellarbor._io.files import is_zarr_group

_MATRIX = re.compile(r"(.*)matrix\.mtx(?:\.gz)?")
_FILTERED = ("*filtered_feature_bc_matrix.h5", "*filtered_gene_bc_matrices_h5.h5")
_INNER_FOLDERS = ("outs", "count", "*filtered_feature_bc_matrix", "filtered_gene_bc_matrices/*")


def beside(matrix: Path, *names: str) -> Path | None:
    """A companion of a matrix.mtx, under the same prefix."""
    prefix = match[1] if (match := _MATRIX.fullmatch(matrix.name)) else ""
    found = (matrix.with_name(f"{prefix}{name}{end}") for name in names for end in ("", ".gz"))
    return next((path for path in found if path.is_file()), None)


def is_count_matrix(path: Path) -> bool:
    """Whether it is Matrix Market that holds genes × cells, and not a graph."""
    is_named_so = _MATRIX.fullmatch(path.name) is not None
    has_names = is_named_so and beside(path, "barcodes.tsv", "features.tsv", "genes.tsv")
    return bool(has_names) or (is_named_so and path.suffix == ".gz")


def files_in(path: Path) -> list[Path]:
    """The input itself or, for a folder of Cell Ranger's, the matrix of each sample in it."""
    if not path.is_dir() or is_zarr_group(path) or path.suffix.lower() == ".zarr":
        return [path]
    found = _matrices_in(path)
    if found:
        return found
    inner = sorted(path.iterdir())
    patterns = [f"*{entry.suffix}" for entry in inner if entry.suffix in INPUT_SUFFIXES]
    patterns += ["*/" for entry in inner if entry.is_dir() and _matrices_in(entry)]
    advice = (
        f"; to run the samples in it, name them, as in {path}/{patterns[0]}" if patterns else ""
    )
    raise InputError(
        f"{path} is a folder with neither a zarr store nor Cell Ranger's matrix.mtx or "
        f"filtered_feature_bc_matrix.h5{advice}"
    )


def _matrices_in(folder: Path) -> list[Path]:
    # By prefix, as a matrix that was unpacked beside its .gz is the same sample.
    market = {
        match[1]: path
        for path in sorted(folder.iterdir())
        if (match := _MATRIX.fullmatch(path.name)) and not path.name.startswith(".")
    }
    found = list(market.values()) or sorted(p for name in _FILTERED for p in folder.glob(name))
    inner = (path for name in _INNER_FOLDERS for path in sorted(folder.glob(name)) if path.is_dir())
    return found or [matrix for path in inner for matrix in _matrices_in(path)]
