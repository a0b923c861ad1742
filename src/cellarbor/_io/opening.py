"""Opening the files that a user names, as one data set. Content tells the format."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anndata
import h5py

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import check_exists, opened
from cellarbor._io.anndata.file_dataset import FileDataset, is_read_by_element
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._io.formats import cell_ranger, conversions, loom, matrix_folder, mudata
from cellarbor._io.formats.assembled_dataset import AssembledDataset
from cellarbor._io.formats.companions import is_market
from cellarbor._io.formats.folders import Search
from cellarbor._io.joining.stacked_dataset import StackedDataset

logger = logging.getLogger("cellarbor")

MOST_CELLS = 2**31 - 1
_CONTAINER_SUFFIXES = (".h5ad", ".h5", ".h5mu", ".loom", ".zip")
_FORMATS = "h5ad, zarr, h5mu, loom, Cell Ranger's .h5, Matrix Market, and edge lists"


def input_files(paths: Sequence[Path]) -> list[Path]:
    return [file for path in paths for file in Search().files_in(Path(path))]


def _found_in(path: Path, modality: str | None) -> list[tuple[Path, str | None]]:
    """Each file, with the modality that is still to be chosen in it."""
    search = Search(modality)
    files = search.files_in(path)
    for note in search.notes:
        logger.warning("%s", note)
    return [(file, None if search.is_modality_used else modality) for file in files]


def open_dataset(
    paths: Sequence[Path], modality: str | None = None, samples: Sequence[str] = ()
) -> Dataset:
    found = [file for path in paths for file in _found_in(Path(path), modality)]
    paths = [path for path, _ in found]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("an input file is named twice")
    if samples and (len(samples) != len(paths) or len(paths) == 1 or not all(samples)):
        raise InputError(
            f"--samples takes one name for each of several inputs; it has {len(samples)} for "
            f"{', '.join(map(str, paths))}"
        )
    files = [_open_file(*file) for file in found]
    if modality and not any(isinstance(file, AssembledDataset) for file in files):
        raise InputError("--modality goes with MuData or Cell Ranger input")
    dataset = files[0] if len(files) == 1 else StackedDataset(files, samples)
    if dataset.n_obs > MOST_CELLS:
        raise InputError(f"{dataset.n_obs:,} cells are more than the limit of {MOST_CELLS:,}")
    return dataset


def _open_file(path: Path, modality: str | None) -> Dataset:
    check_exists(path)
    suffix = path.suffix.lower()
    if suffix in conversions.R_SUFFIXES:
        raise conversions.refusal_of_r(path)
    if is_market(path):
        return matrix_folder.read_folder(path, modality)
    if path.is_file() and suffix not in _CONTAINER_SUFFIXES and not h5py.is_hdf5(path):
        advice = "; unpack it first" if suffix in (".gz", ".tar", ".tgz", ".bz2", ".xz") else ""
        if {".csv", ".tsv", ".txt"} & {*path.suffixes[-2:]} and ".tar" not in path.suffixes:
            advice += f" if it lists edges. {conversions.advice_on_a_table(path)}"
        raise InputError(f"{path} is none of the formats that are read, {_FORMATS}{advice}")
    with opened(path) as root:
        if mudata.is_mudata(root):
            return mudata.read_mudata(path, root, modality)
        if is_read_by_element(root):
            return FileDataset(path)
        if loom.is_loom(root):
            return loom.read_loom(path, root)
        if cell_ranger.matrix_groups(root):
            return cell_ranger.read_h5(path, root, modality)
        if "obs" not in root:
            raise InputError(
                f"{path} is none of the formats that are read, {_FORMATS}; "
                f"it holds {', '.join(sorted(root)[:10]) or 'nothing'}"
            )
        return _read_whole(path, root)


def _read_whole(path: Path, root: Any) -> Dataset:
    """Such as a file from before anndata 0.7, whose tables are single arrays."""
    logger.info("%s is in a layout of AnnData that can only be read whole", path)
    with warnings.catch_warnings(action="ignore"):  # about the old format
        if isinstance(root, h5py.File):
            with path.open("rb") as file:  # by its name, HDF5 would want a lock on it
                adata = anndata.read_h5ad(file)
        else:
            adata = anndata.read_zarr(root)
    dataset = HeldDataset(adata, path)
    dataset.paths = (path.absolute(),)
    return dataset
