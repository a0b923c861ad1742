"""What an audit found, as it is stored and read back."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cellarbor._model import fields
from cellarbor._model.result import Result

DOUBTFUL = 0.9
"""From here on, another label is nine times as probable as the cell's own."""


@dataclass(frozen=True)
class Audit:
    """Each table has its most pressing row first. docs/audit.md explains the columns."""

    label: str
    """The column that was audited."""
    labels: pd.DataFrame
    """A row for each: label, n_cells, n_doubtful, share_doubtful, suggestion."""
    covering: pd.DataFrame
    """Labels that cover several distinct clades."""
    alike: pd.DataFrame
    """Pairs of labels that the data cannot tell apart."""
    unlabelled: pd.DataFrame
    """Clades that have no label."""
    misplaced: pd.DataFrame | None = None
    """None without a hierarchy."""

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def stored_audit(result: Result) -> Audit | None:
    stored = result.stored(fields.AUDIT)
    return None if stored is None else Audit(**stored)
