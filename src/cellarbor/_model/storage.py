"""A model into the fields of an AnnData, and out of them."""

import logging
from collections import defaultdict
from typing import Any

import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.additions import Additions, Streamed
from cellarbor._io.columns import codes_of
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.diffusion import Diffusion
from cellarbor._model.model import Model
from cellarbor._model.transform import Transform
from cellarbor._model.tree import Tree
from cellarbor._model.value_kinds import Totals
from cellarbor._numerics.counting import combinations

logger = logging.getLogger("cellarbor")

# Columns that a plain run lacks, with the entries of uns that show that cellarbor wrote them.
_WITNESSES = {
    **dict.fromkeys([fields.DOUBT, fields.SUGGESTION], (fields.AUDIT, fields.EDITS)),
    **dict.fromkeys([fields.LABEL, fields.NOVELTY, fields.UNKNOWN], (fields.MAPPING,)),
    fields.NAME: (fields.NAMES,),
}
_PARTS = {
    "diffusion": Diffusion,
    "tree": Tree,
    "clades": Clades,
    "transform": Transform,
    "totals": Totals,
}


def model_fields(model: Model, key: str) -> Additions:
    values: dict[fields.Field, Any] = {fields.VERSION: fields.FORMAT_VERSION}
    for field in (field for field in fields.TABLE if field.attribute):
        value: Any = model
        for name in str(field.attribute).split("."):
            value = None if value is None else getattr(value, name)
        if value is not None:
            values[field] = Streamed(value) if hasattr(value, "defer") else value
    return fields.additions_of(key, values)


def holds_result(dataset: Dataset, key: str) -> bool:
    return dataset.has(fields.VERSION.element(key))


def result_keys(dataset: Dataset) -> list[str]:
    return [key for key in dataset.keys("uns") if holds_result(dataset, key)]


def format_version(dataset: Dataset, key: str) -> int:
    if not holds_result(dataset, key):
        raise InputError(
            f"{dataset.name} holds no result under uns[{key!r}]; "
            "run `cellarbor run` or ca.tl.hdd first"
        )
    version = dataset.uns(fields.VERSION.name(key))
    if version not in range(1, fields.FORMAT_VERSION + 1):
        raise InputError(
            f"uns[{key!r}] in {dataset.name} has format version {version}, and this cellarbor "
            f"reads up to version {fields.FORMAT_VERSION}; upgrade it"
        )
    return int(version)


def read_model(dataset: Dataset, key: str) -> Model:
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for field in fields.TABLE:
        if field.attribute and dataset.has(field.element(key)):
            part, _, name = field.attribute.rpartition(".")
            at = field.name(key)
            value = dataset.uns_matrix(at) if field.by_rows else field.decode(dataset.uns(at))
            found[part][name] = value
    try:
        parts = {name: part(**found[name]) for name, part in _PARTS.items() if name in found}
        return Model(**found[""], **parts)
    except TypeError as error:
        raise InputError(
            f"uns[{key!r}] in {dataset.name} has lost a part ({error}); run cellarbor again"
        ) from None


def check_key_is_ours(dataset: Dataset, key: str) -> None:
    """A run replaces the fields under its key, which must therefore come from a run."""
    taken = fields.top_elements(dataset, key)
    # Joining AnnDatas drops uns, and keeps the node column that every run writes.
    if taken and not holds_result(dataset, key) and not dataset.has(fields.NODE.element(key)):
        raise InputError(
            f"{dataset.name} has {taken[0]}, which no cellarbor run wrote and this one would "
            "replace; choose another --key (key_added in Python)"
        )


def _has_changed_names(dataset: Dataset, key: str) -> bool:
    if not dataset.has(fields.CLADE.element(key)):
        return False
    cells = pd.concat([dataset.column(f.name(key)) for f in (fields.CLADE, fields.NAME)], axis=1)
    distinct = cells.iloc[combinations(codes_of(column) for _, column in cells.items())[1]]
    clades, names = (column.astype(object) for _, column in distinct.dropna().items())
    stored = dataset.uns(fields.NAMES.name(key)).astype(object).set_index("clade")["name"]
    return bool((clades.map(stored) != names).any())


def sparing_users_columns(dataset: Dataset, key: str, additions: Additions) -> Additions:
    """The additions, with a copy of each column that they replace and that the user has typed."""
    for field, witnesses in _WITNESSES.items() if holds_result(dataset, key) else ():
        if not (dataset.has(field.element(key)) and additions.replaces(field.element(key))):
            continue
        is_ours = any(dataset.has(witness.element(key)) for witness in witnesses)
        if not is_ours or (field is fields.NAME and _has_changed_names(dataset, key)):
            additions = kept_by_hand(dataset, field.name(key)) | additions
    return additions


def kept_by_hand(dataset: Dataset, column: str) -> Additions:
    copy = column
    while dataset.has(f"obs/{copy}"):
        copy += "_by_hand"
    logger.warning('your own version of obs["%s"] is kept as obs["%s"]', column, copy)
    return Additions(obs={copy: dataset.column(column).array})
