"""Cells from a format other than AnnData: annotations in memory, matrices left in the file."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anndata
import pandas as pd

from cellarbor._io.dataset import HeldDataset
from cellarbor._io.features import has_ids
from cellarbor._io.matrix import Matrix


def annotated(var: pd.DataFrame, **parts: Any) -> anndata.AnnData:
    """A repeated gene gets -1, as in scanpy. If no ID tells them apart, a column says so."""
    if var.index.has_duplicates and not has_ids(var):
        var = var.assign(gene_symbols=var.index)
    with warnings.catch_warnings(action="ignore"):  # about the repeated names
        annotations = anndata.AnnData(var=var.copy(), **parts)
        annotations.var_names_make_unique()
    return annotations


class AssembledDataset(HeldDataset):
    """`matrices` are by element, such as X or layers/spliced."""

    def __init__(
        self,
        annotations: anndata.AnnData,
        source: Path,
        matrices: Mapping[str, Matrix],
        raw_var: pd.DataFrame | None = None,
    ) -> None:
        super().__init__(annotations, source)
        self.matrices, self.raw_var, self.paths = matrices, raw_var, (source.absolute(),)

    def keys(self, group: str) -> list[str]:
        if not group:
            return [key for key in ("X", "raw/X") if key in self.matrices]
        in_file = (key.split("/", 1)[1] for key in self.matrices if key.startswith(f"{group}/"))
        return [*super().keys(group), *in_file]

    def var(self, matrix: str = "X") -> pd.DataFrame:
        return self.raw_var if matrix == "raw/X" else self.adata.var

    def element(self, key: str) -> Any:
        if key in self.matrices:
            return self.matrices[key].read(slice(0, self.n_obs))
        return super().element(key)

    def table_columns(self, key: str) -> list[str] | None:
        return None if key in self.matrices else super().table_columns(key)

    def _matrix(self, key: str) -> Matrix:
        return self.matrices[key] if key in self.matrices else super()._matrix(key)
