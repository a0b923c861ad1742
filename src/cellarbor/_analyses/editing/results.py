"""What an edited output stores: its edits, the new tree, and the tree as it was found."""

import json
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._analyses.editing.edits import Edit, parsed
from cellarbor._analyses.naming.pipeline import LABEL, MARKER_TABLE, name_fields, name_table
from cellarbor._io.additions import Additions, ExtendedDataset
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.fields import Field
from cellarbor._model.result import Result

_OF_CLADES = [field for field in fields.TABLE if str(field.attribute).startswith("clades.")]
COLOUR, LEAF_STEP, LANDMARK_STEP = (
    next(field for field in fields.TABLE if field.attribute == attribute)
    for attribute in ("clades.colour", "diffusion.leaf_step", "diffusion.landmark_step")
)


def _changing() -> list[Field]:
    """The entries of uns that an edit may write or remove."""
    return [
        *_OF_CLADES,
        *(fields.LINKAGE, LEAF_STEP, fields.HEALTH, fields.NAMES, fields.MIXING),
        *(fields.MARKERS, fields.PROFILES, fields.PROFILE_OF_LEAF),
        *(field for field in fields.TABLE if field.of_clades and field.group == "uns"),
    ]


def _in_found(field: Field) -> str:
    return field.pattern.removeprefix("uns/{key}/").replace("/", ".")


def stored_edits(result: Result) -> list[Edit]:
    if not result.has(fields.EDITS):
        return []
    texts = np.atleast_1d(result.stored(fields.EDITS))
    return [parsed(json.loads(text), f"stored edit {n}") for n, text in enumerate(texts, start=1)]


def written(key: str, values: dict[Field, Any]) -> Additions:
    """A field whose value is None is removed."""
    present = {field: value for field, value in values.items() if value is not None}
    return fields.additions_of(key, present, stale=[f for f in values if f not in present])


def extended(result: Result, additions: Additions) -> Result:
    return Result(ExtendedDataset(result.dataset, additions), result.key)


def clade_fields(clades: Clades) -> dict[Field, Any]:
    values = {f: getattr(clades, str(f.attribute).removeprefix("clades.")) for f in _OF_CLADES}
    return values | {fields.VERSION: fields.FORMAT_VERSION}


def found_fields(result: Result) -> dict[Field, Any]:
    """What the first edit sets aside."""
    found = {_in_found(field): result.stored(field) for field in _changing() if result.has(field)}
    return {
        fields.FOUND: found,
        fields.FOUND_CLADE: result.clades.column(result.tips),
        fields.FOUND_LEAF: result.leaves,
    }


def as_found(result: Result) -> Additions:
    """What puts the run's own tree back, but for the fields that follow from it."""
    key, dataset, found = result.key, result.dataset, result.stored(fields.FOUND)
    ours = (fields.EDITS, fields.FOUND, fields.FOUND_CLADE, fields.FOUND_LEAF, fields.GRAFT)
    stale = [element for field in ours for element in field.found_in(dataset, key)]
    stale.append(fields.GRAFT_SPLITS.element(key, "").rstrip("/"))
    stale += [field.element(key) for field in _changing() if _in_found(field) not in found]
    return Additions(
        uns={f.name(key): found[_in_found(f)] for f in _changing() if _in_found(f) in found},
        obs={
            now.name(key): dataset.column(then.name(key)).values
            for now, then in {
                fields.LEAF: fields.FOUND_LEAF,
                fields.CLADE: fields.FOUND_CLADE,
            }.items()
        },
        stale=stale,
    )


def names_after(before: Result, after: Result, carried: pd.DataFrame | None = None) -> Additions:
    """Names that labels or marker genes gave follow the accessions. `carried` go before them."""
    key, tables = after.key, [carried]
    if before.has(fields.NAMES):
        stored = before.stored(fields.NAMES).set_index("clade").reindex(before.clades.index)
        given = stored.set_axis(before.clades.accession)[
            stored["source"].isin([LABEL, MARKER_TABLE]).to_numpy()
        ]
        tables.append(
            given.reindex(after.clades.accession).set_axis(after.clades.index).dropna(subset="name")
        )
    tips = after.tips
    if after.has(fields.UNKNOWN):
        tips = np.where(after.dataset.column(fields.UNKNOWN.name(key)).notna(), -1, tips)
    return name_fields(key, name_table(after, *tables), tips)
