"""Differential abundance as an output keeps it, so that a report can show it."""

import numpy as np
import pandas as pd

from cellarbor._analyses.clades import clade_table
from cellarbor._io.additions import Additions
from cellarbor._io.columns import as_stored
from cellarbor._model import fields
from cellarbor._model.result import Result

_FROM_THE_TREE = ["parent", "name"]


def additions_for(
    result: Result, table: pd.DataFrame, design: dict[str, str], warnings: list[str]
) -> Additions:
    """What stores the table, with its design and with the warnings that it gave."""
    stored = {
        "table": as_stored(table.drop(columns=_FROM_THE_TREE, errors="ignore").reset_index()),
        "design": design,
        "warnings": "\n".join(warnings),
        "n_obs": result.dataset.n_obs,
        **table.attrs,
    }
    return fields.additions_of(result.key, {fields.ABUNDANCE: stored})


def stored_abundance(result: Result) -> pd.DataFrame | None:
    """The table as the test gave it, with today's names; the rest is in its `attrs`."""
    stored = result.stored(fields.ABUNDANCE)
    if stored is None:
        return None
    table = clade_table(result).filter(_FROM_THE_TREE).join(stored["table"].set_index("clade"))
    warnings = str(stored["warnings"]).splitlines()
    if stored["n_obs"] != result.dataset.n_obs:
        warnings.append(f"it was made on {stored['n_obs']:,} cells, which are not those at hand")
    table.attrs = {name: stored[name] for name in ("comparison", "fdr", "design")}
    table.attrs["warnings"] = warnings
    return table


def directions(table: pd.DataFrame) -> np.ndarray:
    """For each clade: 0 if it is selected as more, 1 as fewer, and 2 if it is not selected."""
    return np.where(table["selected"], (table["log2_fold_change"] <= 0).astype(int), 2)
