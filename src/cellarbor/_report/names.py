"""What clades are called. Every table and figure takes their names from here."""

import re

import numpy as np
import pandas as pd

from cellarbor._analyses.audit.results import stored_audit
from cellarbor._analyses.mapping.results import stored_mapping
from cellarbor._analyses.naming.pipeline import (
    LABEL,
    MARKER_TABLE,
    QUALITY,
    cells_by_label,
    stored_names,
)
from cellarbor._analyses.reference import stored_reference
from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in
from cellarbor._model import fields
from cellarbor._model.clades import USER
from cellarbor._model.result import Result
from cellarbor._report.shown_tree import ShownTree

MOST_VALUES = 1000
"""Of a column of labels."""
_OF_TYPES = re.compile(r"cell[ ._-]?(type|ontology_class)s?$|annotations?$", re.IGNORECASE)


def users_columns(result: Result) -> list[str]:
    ours = set(fields.top_elements(result.dataset, result.key))
    return [
        name
        for name in result.dataset.keys("obs")
        if isinstance(name, str) and f"obs/{name}" not in ours
    ]


def type_column(result: Result, asked: str | None = None) -> str | None:
    """That describes the clades: as asked, audited, mapped or scored, or named like cell_type."""
    dataset = result.dataset
    if asked is not None:
        if (n := len(labels_in(dataset, asked).categories)) > MOST_VALUES:
            raise InputError(f"{asked!r} has {n:,} different values; the limit is {MOST_VALUES:,}")
        return asked
    audit, reference = stored_audit(result), stored_reference(result)
    named = [audit.label if audit else "", fields.LABEL.name(result.key)]
    named += list(reference.level_names.values())[-1:] if reference else []
    named += sorted(filter(_OF_TYPES.search, users_columns(result)), key=len)
    present = (name for name in named if name in dataset.keys("obs"))
    return next((n for n in present if 1 < dataset.column(n).nunique() <= MOST_VALUES), None)


def given_names(result: Result) -> pd.Series:
    """By clade: the name from the user, their labels or markers, or its poor quality, if any."""
    names = stored_names(result)
    return names["name"].where(names["source"].isin([USER, QUALITY, LABEL, MARKER_TABLE]))


def _in_words(counts: np.ndarray, labels: list[str]) -> str:
    first, *others = np.argsort(-counts, kind="stable")[:2]
    if 2 * counts[first] > counts.sum():
        return f"mostly {labels[first]}"
    return f"mixed: {labels[first]}, {labels[others[0]]}" if counts[first] else ""


def clade_names(result: Result, describe_by: str | None = None) -> pd.Series:
    """By clade, or empty text. One without a name or markers goes by its commonest labels."""
    names = stored_names(result)["name"].astype(object).reindex(result.clades.index).fillna("")
    lacking = np.flatnonzero(names.to_numpy()[1:] == "") + 1
    if (len(lacking) or describe_by) and (column := type_column(result, describe_by)):
        labels = labels_in(result.dataset, column)
        counts = cells_by_label(result.clades, result.tips, labels.codes, len(labels.categories))
        words = [*labels.categories, "unlabelled"]
        names.iloc[lacking] = [_in_words(counts[at], words) for at in lacking]
    return names


def branch_names(shown: ShownTree, describe_by: str | None = None) -> pd.Series:
    """With the unknown groups, which go by their own markers."""
    names = clade_names(shown.result, describe_by).reindex(shown.ids, fill_value="")
    if shown.is_unknown.any() and (mapping := stored_mapping(shown.result)):
        own = mapping.groups.set_index("group")["name"].astype(object)
        own = own.reindex(shown.ids[shown.is_unknown]).fillna("")
        names[own.index] = [f"unknown: {name}" if name else "unknown" for name in own]
        names[(shown.in_result < 0) & ~shown.is_unknown] = "known and unknown cells"
    return names


def short_names(shown: ShownTree, names: pd.Series) -> pd.Series:
    """Where there is little room: the name, or of its markers only the first; else the ID."""
    stored = stored_names(shown.result)["name"].reindex(shown.ids)
    is_of_markers = (names == stored) & given_names(shown.result).reindex(shown.ids).isna()
    short = names.mask(is_of_markers, names.map(lambda name: name.partition(" ")[0]))
    short = short.mask(stored == "", short.map(lambda name: name.removeprefix("mostly ")))
    ids = shown.ids.to_series()
    return short.where(short != "", ids).mask(shown.is_unknown, ids + " unknown")


def with_names(table: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    """A table of clades under these names; one of labels as it is."""
    own = names.reindex(table.index)
    return table.assign(name=own.mask(own == "")) if "parent" in table else table
