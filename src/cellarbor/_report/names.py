"""What clades are called."""

import pandas as pd

from cellarbor._analyses.naming.pipeline import LABEL, MARKER_TABLE, QUALITY, stored_names
from cellarbor._model.clades import USER
from cellarbor._model.result import Result


def given_names(result: Result) -> pd.Series:
    """By clade: the name from the user, their labels or markers, or its poor quality, if any."""
    names = stored_names(result)
    return names["name"].where(names["source"].isin([USER, QUALITY, LABEL, MARKER_TABLE]))


def short_names(result: Result) -> pd.Series:
    """Where there is little room: a given name, else the first marker, else the ID."""
    first = stored_names(result)["name"].map(lambda name: name.partition(" ")[0])
    return given_names(result).fillna(first.where(first != "", first.index.to_series()))
