"""Cells coloured by what the audit, the mapping or the abundance test says of them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cellarbor._analyses.abundance.results import abundance_of, directions
from cellarbor._analyses.audit.results import DOUBTFUL
from cellarbor._analyses.conditions.groups import groups_of
from cellarbor._analyses.mapping.results import unknown_groups
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._numerics.counting import recoded
from cellarbor._report import colours
from cellarbor._report.colourings import Colouring, Colourings
from cellarbor._report.shown_tree import ShownTree

UNKNOWN_LABEL = "unknown to the reference"


def _column(result: Result, field: fields.Field) -> pd.Series:
    return result.dataset.column(field.name(result.key))


def _finding(title: str, codes: np.ndarray, by_name: Mapping[str, str], missing: str) -> Colouring:
    labels = pd.Categorical.from_codes(codes, list(by_name))
    return Colouring(title, "finding", labels, list(by_name.values()), missing)


def of_change(result: Result) -> Colouring:
    table = abundance_of(result).table
    groups = groups_of(result.dataset, result.key, table.attrs["design"].get("groupby"))
    by_row = pd.Series(directions(table), table.index)
    direction = by_row.reindex(groups.ids, fill_value=2).to_numpy(copy=True)
    for clade in range(1, len(direction)):
        direction[clade] = min(direction[clade], direction[groups.parent[clade]])
    names = {"more": colours.MORE, "fewer": colours.FEWER, "no clear change": colours.FAINT}
    return _finding("change in abundance", recoded(groups.of_cell, direction), names, "excluded")


def of_doubt(result: Result) -> Colouring:
    doubt = _column(result, fields.DOUBT).to_numpy(np.float32)
    codes = np.full(len(doubt), -1, np.int8) + (doubt >= 0) + (doubt > 0.5) + (doubt >= DOUBTFUL)
    names = {"label fits": colours.CALM, "another fits better": colours.UNSURE}
    return _finding("doubt", codes, names | {"doubtful": colours.ALERT}, "no label")


def of_placing(colourings: Colourings) -> Colouring:
    """How far the mapping took each cell, with the unknown ones by their group."""
    result = colourings.result
    groups, tips = unknown_groups(result), result.tips
    known = {"in a narrowest clade": colours.CALM, "unsure: in a broader one": colours.UNSURE}
    # A group is drawn among the clades too, so it must not take the colour of one.
    taken = colourings.clades.by_name | known
    found = colours.extended(taken, [*taken, *groups.categories])
    names = known | {group: found[group] for group in groups.categories}
    codes = np.where(groups.codes >= 0, groups.codes + np.int16(2), ~result.clades.is_tip[tips])
    is_mapped = _column(result, fields.NOVELTY).notna()
    return _finding("mapping", np.where(is_mapped & (tips >= 0), codes, -1), names, "not mapped")


def of_branches(colourings: Colourings, shown: ShownTree) -> Colouring:
    """By clade, with each unknown group in its colour of the mapping."""
    if not shown.is_unknown.any():
        return colourings.clades
    known = colourings.clades.by_name | of_placing(colourings).by_name
    labels = shown.shape.column(shown.tips)
    labels = labels.rename_categories(shown.ids[shown.shape.index.get_indexer(labels.categories)])
    return Colouring(
        "clade", "clade", labels, [known.get(n, colours.FAINT) for n in labels.categories]
    )


def of_suggestions(colourings: Colourings) -> Colouring:
    found = colourings.of_column(fields.SUGGESTION.name(colourings.result.key))
    return Colouring("suggested label", "finding", found.labels, found.colours)


def of_mapped_labels(colourings: Colourings) -> Colouring:
    """Unknown cells stand out from those whose clade merely has no label."""
    result = colourings.result
    plain = colourings.of_column(fields.LABEL.name(result.key))
    if not result.has(fields.UNKNOWN) or UNKNOWN_LABEL in plain.labels.categories:
        return plain
    labels = plain.labels.add_categories(UNKNOWN_LABEL)
    labels[_column(result, fields.UNKNOWN).notna().to_numpy()] = UNKNOWN_LABEL
    return Colouring(plain.title, "type", labels, [*plain.colours, colours.UNKNOWN])


def of_our_column(colourings: Colourings, column: str) -> Colouring | None:
    """The page's colouring for a column that cellarbor wrote, if it has one."""
    result = colourings.result
    if column == f"{result.key}_abundance" and column not in result.dataset.keys("obs"):
        return of_change(result)
    if column == fields.DOUBT.name(result.key):
        return of_doubt(result)
    if column == fields.UNKNOWN.name(result.key):
        return of_placing(colourings)
    return of_mapped_labels(colourings) if column == fields.LABEL.name(result.key) else None
