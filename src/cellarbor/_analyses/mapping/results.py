"""What a mapping found, as it is stored and read back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._model import fields
from cellarbor._model.result import Result


@dataclass(frozen=True)
class Mapping:
    """The counts are those of the whole query, whatever part of it is at hand."""

    reference: str
    n_cells: int
    n_excluded: int
    n_unsure: int
    """Known cells that stopped at a clade that has parts."""
    n_unknown: int
    n_batches: int
    """That were corrected; 0 if none was."""
    n_genes: int
    """That the reference uses; 0 if it was built on an embedding."""
    missing_genes: np.ndarray
    groups: pd.DataFrame
    """Of unknown cells: group, n_cells, clade, beside, novelty and name."""
    markers: pd.DataFrame | None = None
    """Of those groups: group, and the columns of a clade's markers. None without expression."""
    label: str | None = None
    label_accuracy: float | None = None
    """On reference cells that were held out."""

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def stored_mapping(result: Result) -> Mapping | None:
    stored = result.stored(fields.MAPPING)
    return None if stored is None else Mapping(**stored)


def mapping_of(result: Result) -> Mapping:
    if (found := stored_mapping(result)) is None:
        raise InputError(f"{result.dataset.name} holds no mapped cells; use `cellarbor map` first")
    return found


def unknown_markers(result: Result, group: str | None = None) -> pd.DataFrame:
    found = mapping_of(result)
    if found.markers is None:
        cause = "no markers were sought in this query" if found.n_unknown else "no cell is unknown"
        raise InputError(f"there are no markers of unknown cells, as {cause}")
    chosen = found.markers if group is None else found.markers[found.markers["group"] == group]
    return chosen.reset_index(drop=True)
