"""The clades as a taxonomy for other tools: a table of parents, and a column for each level."""

import numpy as np
import pandas as pd

from cellarbor._analyses.clades import clade_table
from cellarbor._analyses.naming.pipeline import OWN_MARKERS, stored_names
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.result import Result
from cellarbor._numerics.counting import recoded

_MARKERS_LISTED = 10


def _ranks(clades: Clades, named: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which clades are listed; and for every clade, the listed one above it and its level."""
    is_listed = clades.is_tip | (clades.text("name") != "") | (not named)
    is_listed[0] = True
    above, level = np.full(len(clades), -1), np.zeros(len(clades), int)
    for clade, parent in list(enumerate(clades.parent))[1:]:
        above[clade] = parent if is_listed[parent] else above[parent]
        level[clade] = level[above[clade]] + 1
    return is_listed, above, level


def taxonomy_table(result: Result, named: bool = False) -> pd.DataFrame:
    clades, table = result.clades, clade_table(result)
    is_listed, above, level = _ranks(clades, named)
    markers = pd.Series("", clades.index)
    if (stored := result.stored(fields.MARKERS)) is not None:
        own = stored[stored["against"] == "rest"].astype({"clade": object, "gene": object})
        markers = own.groupby("clade").head(_MARKERS_LISTED).groupby("clade")["gene"].agg(" ".join)
    columns = {
        "accession": clades.accession,
        "parent": np.append(clades.accession, "")[above],
        "name": stored_names(result)["name"].to_numpy(object),
        "term": clades.text("term"),
        "clade": clades.ids,
        "level": level,
        "n_cells": table["n_cells"].to_numpy(),
        "verdict": table["verdict"].to_numpy(object, na_value=""),
        "edit": clades.text("edit"),
        "colour": clades.text("colour"),
        "markers": markers.reindex(clades.index).to_numpy(object, na_value=""),
    }
    return pd.DataFrame(columns)[is_listed].reset_index(drop=True).replace("", None)


def level_columns(result: Result, named: bool = False) -> dict[str, pd.Categorical]:
    """Coarse to fine. A narrowest clade is repeated below its level.

    A clade goes by its given name, with its accession if another has that name or it has none.
    """
    clades, names = result.clades, stored_names(result)
    is_listed, above, level = _ranks(clades, named)
    given = names["name"].where((names["source"] != OWN_MARKERS) & is_listed, "")
    is_clear = ((given != "") & ~given.duplicated(keep=False)).to_numpy()
    labels = np.where(is_clear, given, (given + " " + clades.accession).str.strip())
    current, columns = np.where(is_listed, np.arange(len(clades)), above), {}
    for number in range(max(level[is_listed].max(), 1), 0, -1):
        current = np.where(level[current] > number, above[current], current)
        # A mapped cell that stopped at a broader clade has none of the finer ones.
        is_known = clades.is_tip[current] | (level[current] == number)
        used = np.unique(current[is_known])
        codes = recoded(result.tips, np.where(is_known, np.searchsorted(used, current), -1))
        column = pd.Categorical.from_codes(codes, pd.Index(labels[used], dtype=object))
        columns[fields.LEVEL.name(result.key, number)] = column
    return dict(reversed(columns.items()))
