"""Naming clades, from what the user gives to the fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from cellarbor._analyses.labelling import labels_of
from cellarbor._analyses.naming.by_markers import gene_table, names_by_markers
from cellarbor._analyses.naming.pipeline import name_fields, name_table, names_by_labels
from cellarbor._engine.context import Context
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.features import spellings
from cellarbor._io.tables.marker_genes import (
    MarkerGenes,
    as_marker_genes,
    markers_of_frame,
    read_marker_genes,
)
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._model.storage import sparing_users_columns

MarkerSource: TypeAlias = Mapping[str, Any] | pd.DataFrame | str | PathLike[str] | None


@dataclass(frozen=True)
class Naming:
    result: Result
    labels: pd.Categorical | None
    markers: MarkerGenes | None

    @classmethod
    def checked(cls, result: Result, label: str | None, markers: MarkerSource) -> Self:
        has_own = len(result.clades) > 1 and result.has(fields.MARKERS)
        if not (label or markers is not None or has_own):
            raise InputError("this run has no markers of its own; give --label or --markers")
        if label == fields.NAME.name(result.key):
            raise InputError(f"naming writes {label!r} anew; copy it to another column first")
        if markers is None:
            genes = None
        elif isinstance(markers, Mapping):
            genes = as_marker_genes(markers)
        elif isinstance(markers, str | PathLike | pd.DataFrame):
            known = {n.casefold() for way in spellings(gene_table(result)) for n in way.dropna()}
            is_frame = isinstance(markers, pd.DataFrame)
            genes = (markers_of_frame if is_frame else read_marker_genes)(markers, known)
        else:
            raise InputError(
                "markers are a file, a DataFrame, or a dictionary from types to lists of genes"
            )
        return cls(result, labels_of(result, label) if label else None, genes)

    def run(self, context: Context) -> pd.DataFrame:
        return name_table(
            self.result,
            None if self.labels is None else names_by_labels(self.result, self.labels),
            names_by_markers(context, self.result, self.markers) if self.markers else None,
        )

    def additions(self, names: pd.DataFrame) -> Additions:
        result, tips = self.result, self.result.tips
        if result.has(fields.UNKNOWN):  # such a cell lies in a clade, and is not of its type
            is_unknown = result.dataset.column(fields.UNKNOWN.name(result.key)).notna()
            tips = np.where(is_unknown, -1, tips)
        return sparing_users_columns(
            result.dataset, result.key, name_fields(result.key, names, tips)
        )
