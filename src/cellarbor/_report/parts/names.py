"""Where the clades' names come from."""

from dataclasses import replace

import pandas as pd

from cellarbor._analyses.naming.pipeline import (
    LABEL,
    MARKER_TABLE,
    OWN_MARKERS,
    QUALITY,
    stored_names,
)
from cellarbor._model import fields
from cellarbor._model.clades import USER
from cellarbor._report.colourings import Colourings
from cellarbor._report.names import given_names
from cellarbor._report.part import Finding, Part

_SOURCES = {
    USER: "you",
    QUALITY: "its poor quality",
    LABEL: "your labels",
    MARKER_TABLE: "your marker genes",
    OWN_MARKERS: "its own markers",
}


def names_part(colourings: Colourings, names: pd.Series, types: str | None) -> Part:
    result = colourings.result
    sources, given = stored_names(result)["source"], given_names(result)
    words = _SOURCES | ({OWN_MARKERS: "its markers in the reference"} if result.queries else {})
    named_by = sources.map(words).astype(object)
    named_by[named_by.isna() & (names.reindex(sources.index) != "")] = f"its labels in “{types}”"
    part = Part(facts={"Named by": named_by})
    of_tips = sources[result.clades.is_tip]
    ways = [
        f"{n:,} by {_SOURCES[s]}"
        for s in (USER, LABEL, MARKER_TABLE)
        if (n := (of_tips == s).sum())
    ]
    if ways:
        rest = "; the others go by their own markers" * (of_tips == OWN_MARKERS).any().item()
        part.found = [Finding(f"Clades are named: {' and '.join(ways)}{rest}.")]
        is_known = result.tips >= 0
        if result.has(fields.UNKNOWN):
            is_known &= result.dataset.column(fields.UNKNOWN.name(result.key)).isna().to_numpy()
        labels = pd.Categorical(given.astype(object))[result.tips]
        labels[~is_known] = None
        colouring = colourings.of_labels(fields.NAME.name(result.key), labels, "name")
        part.colourings = [replace(colouring, title="name", missing="not named")]
    return part
