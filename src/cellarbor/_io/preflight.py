"""Checking the input files for damage before a run starts."""

import logging
from collections.abc import Collection

from cellarbor._io.anndata.containers import opened, place_of
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.anndata.file_matrix import FileMatrix
from cellarbor._io.anndata.lost_chunks import absent_chunks, check_all_stored
from cellarbor._io.anndata.reading_back import check_anndata
from cellarbor._io.dataset import Dataset
from cellarbor._io.joining.stacked_dataset import StackedDataset

logger = logging.getLogger("cellarbor")


def check_files(dataset: Dataset, source: str, skip: Collection[str] = ()) -> None:
    """`source` is the element that the run starts from, and `skip` what the output will lack."""
    for file in dataset.files if isinstance(dataset, StackedDataset) else [dataset]:
        if isinstance(file, FileDataset):
            check_anndata(file.path, skip)
        matrix = file.matrix(source)
        if isinstance(matrix, FileMatrix) and matrix.layout == "array":
            _check_dense(matrix, is_embedding=source.startswith("obsm/"))


def _check_dense(matrix: FileMatrix, is_embedding: bool) -> None:
    """Zarr leaves out a chunk of zeros. Counts may have one, and real coordinates do not."""
    with opened(matrix.path) as root:
        array = root[matrix.key]
        if is_embedding and array.dtype.kind == "f":
            check_all_stored(array)
        if absent := absent_chunks(array):
            logger.warning(
                "%s lacks %d of its chunks, such as %s; they held only zeros or were lost, "
                "and are read as zeros",
                *(place_of(array), len(absent), next(iter(absent))),
            )
