"""Reading a Matrix Market file as cells × genes, in blocks."""

import gzip
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
_TYPES = {"row": np.int64, "column": np.int64, "value": np.float32}
_FIELDS = {"coordinate": tuple(_TYPES), "pattern": ("row", "column"), "array": ("value",)}

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Cells, genes and values."""


@dataclass(frozen=True)
class MarketMatrix(FileMatrix):
    """Each read scans the whole text, so a run first regroups it in the work folder."""

    declared: tuple[int, int]
    """The file's rows and columns. If the matrix is narrower, further genes fold onto the first."""
    form: str
    has_cells_in_rows: bool = False

    @classmethod
    def of(cls, path: Path) -> "MarketMatrix":
        with blamed(f"{path} is not a Matrix Market file"):
            n_genes, n_cells, n_entries, form, field, symmetry = scipy.io.mminfo(path)
        if symmetry != "general" or field == "complex":
            raise InputError(
                f"{path} is a Matrix Market file of the kind '{form} {field} {symmetry}'; "
                "counts are stored as 'coordinate integer general' or 'coordinate real general'"
            )
        sizes = (n_cells, n_genes), "matrix_market", n_entries, (n_genes, n_cells)
        return cls(path.absolute(), "X", *sizes, field if field == "pattern" else form)

    def transposed(self) -> "MarketMatrix":
        return replace(self, shape=self.shape[::-1], has_cells_in_rows=not self.has_cells_in_rows)

    def read(self, rows: slice) -> sp.csr_matrix:
        return rows_of_entries(self.entries(), rows, self.shape[1])

    def entries(self) -> Iterator[Entries]:
        """In blocks of `ENTRIES_AT_ONCE`. SciPy's reader can give only the whole matrix."""
        n_read, types = 0, {name: _TYPES[name] for name in _FIELDS[self.form]}
        with (
            blamed(f"{self.path} is damaged"),
            self._after_the_header() as text,
            pd.read_csv(
                text, sep=r"\s+", names=list(types), dtype=types, chunksize=ENTRIES_AT_ONCE
            ) as blocks,
        ):
            for block in blocks:
                if self.form == "array":
                    columns, rows = np.divmod(n_read + np.arange(len(block)), self.declared[0])
                else:
                    rows, columns = block["row"].to_numpy() - 1, block["column"].to_numpy() - 1
                n_read += len(block)
                if n_read > self.non_zeros:
                    break
                for index, size in zip((rows, columns), self.declared, strict=True):
                    if len(index) and not 0 <= index.min() <= index.max() < size:
                        raise ValueError("an index is out of range")
                cells, genes = (rows, columns) if self.has_cells_in_rows else (columns, rows)
                values = np.asarray(block.get("value", np.ones(len(block))), np.float32)
                if len(block):
                    yield cells.astype(np.int32), genes.astype(np.int32) % self.shape[1], values
            if n_read != self.non_zeros:
                raise ValueError(f"it does not hold the {self.non_zeros:,} values that it declares")

    def _after_the_header(self) -> IO[bytes] | gzip.GzipFile:
        text = (
            gzip.GzipFile(self.path) if self.path.suffix.lower() == ".gz" else self.path.open("rb")
        )
        next(line for line in text if line.strip() and not line.startswith(b"%"))
        return text


def rows_of_entries(blocks: Iterable[Entries], rows: slice, n_genes: int) -> sp.csr_matrix:
    kept: list[Entries] = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    for cells, genes, values in blocks:
        inside = (cells >= rows.start) & (cells < rows.stop) & (values != 0)
        kept.append((cells[inside] - rows.start, genes[inside], values[inside]))
    cells, genes, values = map(np.concatenate, zip(*kept, strict=True))
    return sp.csr_matrix((values, (cells, genes)), (rows.stop - rows.start, n_genes))
