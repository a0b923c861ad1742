"""A Matrix Market file of genes × cells, read as cells × genes without holding it."""

import gzip
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import blamed
from cellarbor._io.anndata.file_matrix import FileMatrix

ENTRIES_AT_ONCE = 2**22

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Cells, genes and values."""


@dataclass(frozen=True)
class MarketMatrix(FileMatrix):
    """Each read scans the whole text, so a run first regroups it in the work folder."""

    @classmethod
    def of(cls, path: Path) -> "MarketMatrix":
        with blamed(f"{path} is not a Matrix Market file"):
            n_genes, n_cells, n_entries, form, field, symmetry = scipy.io.mminfo(path)
        if form != "coordinate" or symmetry != "general" or field not in ("integer", "real"):
            raise InputError(
                f"{path} is a Matrix Market file of the kind '{form} {field} {symmetry}'; "
                "counts are stored as 'coordinate integer general' or 'coordinate real general'"
            )
        return cls(path.absolute(), "X", (n_cells, n_genes), "matrix_market", n_entries)

    def read(self, rows: slice) -> sp.csr_matrix:
        return rows_of_entries(self.entries(), rows, self.shape[1])

    def entries(self) -> Iterator[Entries]:
        """In blocks of `ENTRIES_AT_ONCE`. SciPy's reader can give only the whole matrix."""
        n_read, types = 0, {0: np.int64, 1: np.int64, 2: np.float32}
        with (
            blamed(f"{self.path} is damaged"),
            self._after_the_header() as text,
            pd.read_csv(
                text, sep=r"\s+", names=list(types), dtype=types, chunksize=ENTRIES_AT_ONCE
            ) as blocks,
        ):
            for block in blocks:
                genes, cells = block[0].to_numpy() - 1, block[1].to_numpy() - 1
                n_read += len(block)
                if n_read > self.non_zeros:
                    break
                for index, size in (cells, self.shape[0]), (genes, self.shape[1]):
                    if len(index) and not 0 <= index.min() <= index.max() < size:
                        raise ValueError("an index is out of range")
                if len(block):
                    yield cells.astype(np.int32), genes.astype(np.int32), block[2].to_numpy()
            if n_read != self.non_zeros:
                raise ValueError(f"it does not hold the {self.non_zeros:,} values that it declares")

    def _after_the_header(self) -> IO[bytes] | gzip.GzipFile:
        text = gzip.GzipFile(self.path) if self.path.suffix == ".gz" else self.path.open("rb")
        next(line for line in text if line.strip() and not line.startswith(b"%"))
        return text


def rows_of_entries(blocks: Iterable[Entries], rows: slice, n_genes: int) -> sp.csr_matrix:
    kept: list[Entries] = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    for cells, genes, values in blocks:
        inside = (cells >= rows.start) & (cells < rows.stop)
        kept.append((cells[inside] - rows.start, genes[inside], values[inside]))
    cells, genes, values = map(np.concatenate, zip(*kept, strict=True))
    return sp.csr_matrix((values, (cells, genes)), (rows.stop - rows.start, n_genes))
