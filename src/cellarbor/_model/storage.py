"""A model into the fields of an AnnData, and out of them."""

from collections import defaultdict
from typing import Any

from cellarbor._errors import InputError
from cellarbor._io.additions import Additions, Streamed
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.diffusion import Diffusion
from cellarbor._model.model import Model
from cellarbor._model.transform import Transform
from cellarbor._model.tree import Tree
from cellarbor._model.value_kinds import Totals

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
