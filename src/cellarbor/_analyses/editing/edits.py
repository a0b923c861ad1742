"""Edits as data: their schema, and their reading from YAML or a list."""

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import yaml
from matplotlib.colors import is_color_like, to_hex
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from cellarbor._errors import InputError
from cellarbor._io.yaml_files import read_yaml, validated
from cellarbor._model.clades import ACCESSION, ID

MOST_EDITS = 10_000
LONGEST_NAME = 200


def is_fit_name(name: str) -> bool:
    """A name is taken wherever an ID or an accession is, so it may not look like one."""
    is_plain = len(name) <= LONGEST_NAME and not re.search(r"[\x00-\x1f]", name)
    return is_plain and not (ID.fullmatch(name) or ACCESSION.fullmatch(name))


def _name(text: str) -> str:
    if not is_fit_name(text):
        raise ValueError(
            f"a name is one line of at most {LONGEST_NAME} characters that does not look like an "
            f"ID or an accession, unlike {text[:LONGEST_NAME]!r}"
        )
    return text


def _term(text: str) -> str:
    found = re.fullmatch(r"([A-Za-z]+)[:_](\d+)", text)
    if text and (not found or (found[1].upper() == "CL" and len(found[2]) != 7)):
        raise ValueError(f"a term is an ontology's ID such as CL:0000084, not {text!r}")
    return f"{'CL' if found[1].upper() == 'CL' else found[1]}:{found[2]}" if found else ""


def _colour(text: str) -> str:
    if not is_color_like(text):
        raise ValueError(f"a colour is a name such as teal, or '#1f77b4' in quotes, not {text!r}")
    return to_hex(text)


def _accession(text: str) -> str:
    if not ACCESSION.fullmatch(text):
        raise ValueError(f"{text!r} is no accession")
    return text.upper()


def _listed(value: Any) -> Any:
    if isinstance(value, np.ndarray | pd.Index | pd.Series | pd.Categorical):
        return list(value)
    return [value] if isinstance(value, str | int) else value


def _lower_keys(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    found = {str(key).strip().lower(): inner for key, inner in value.items()}
    if len(found) < len(value):
        raise ValueError("a key is given twice")
    return found


Name = Annotated[str, AfterValidator(_name)]
Term = Annotated[str, AfterValidator(_term)]
Several = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]


class _Entry(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True
    )


class Naming(_Entry):
    """What is left out stays as it is, and empty text removes a name or a term."""

    name: Name | None = None
    term: Term | None = None
    colour: Annotated[str, AfterValidator(_colour)] | None = None
    accession: Annotated[str, AfterValidator(_accession)] | None = None
    """That the population had in an earlier tree."""

    @model_validator(mode="before")
    @classmethod
    def _from_short_forms(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) == 2:
            return dict(zip(("name", "term"), value, strict=True))
        if not isinstance(value, Mapping):
            value = {"name": value}
        found = {"colour" if k == "color" else k: v for k, v in _lower_keys(value).items()}
        if not found or None in found.values():
            raise ValueError("a value is missing; text that starts with # needs quotes")
        return found


class Edit(_Entry):
    why: str | None = None
    """A note for whoever reviews the edits."""

    @property
    def action(self) -> str:
        return type(self).__name__.lower()

    def as_data(self) -> dict[str, Any]:
        data = self.model_dump(mode="json", exclude_none=True)
        return {key: data[key] for key in sorted(data, key=lambda key: key == "why")}


class Merge(Edit):
    merge: Several
    name: Name | None = None
    term: Term | None = None


class Split(Edit):
    split: str
    by: str | None = None


class Graft(Edit):
    graft: str
    """The key of the run on the clade's cells."""
    file: str | None = None
    """That holds this run, if the edited data do not."""
    at: str | None = None


class Move(Edit):
    move: str
    to: str


class Rename(Edit):
    rename: Annotated[dict[str, Naming], Field(min_length=1)]


class Drop(Edit):
    drop: Several


_ACTIONS = {kind.__name__.lower(): kind for kind in (Merge, Split, Graft, Move, Rename, Drop)}


def parsed(entry: Any, where: str | None = None) -> Edit:
    keys = [str(key).strip().lower() for key in entry] if isinstance(entry, Mapping) else []
    actions = [key for key in keys if key in _ACTIONS]
    if len(actions) != 1 or len(set(keys)) < len(keys):
        near = [found for key in keys for found in difflib.get_close_matches(key, _ACTIONS, n=1)]
        hint = f"; did you mean {near[0]!r}?" if near and not actions else ""
        raise InputError(
            f"{where}: an edit has one of {', '.join(_ACTIONS)}, and each key once, as in "
            f"'- merge: [C11, C12]', unlike {str(entry)[:100]}{hint}"
        )
    return validated(_ACTIONS[actions[0]], _lower_keys(entry), where)


def parsed_list(entries: Any, source: object) -> list[Edit]:
    if isinstance(entries, Mapping) and [str(key).lower() for key in entries] == ["edits"]:
        [entries] = entries.values()
    if not isinstance(entries, list | tuple) or not entries:
        raise InputError(f"{source} must be a list of edits, such as '- merge: [C11, C12]'")
    if len(entries) > MOST_EDITS:
        raise InputError(f"{source} has {len(entries):,} edits; the limit is {MOST_EDITS:,}")
    return [parsed(entry, f"{source}, edit {n}") for n, entry in enumerate(entries, start=1)]


def read_edits(path: Path) -> list[Edit]:
    """A graft's file is found from the folder of the edits."""
    return [
        edit.model_copy(update={"file": str((path.parent / edit.file).absolute())})
        if isinstance(edit, Graft) and edit.file
        else edit
        for edit in parsed_list(read_yaml(path), path)
    ]


def as_json(edits: Sequence[Edit]) -> np.ndarray:
    return np.array([json.dumps(edit.as_data(), ensure_ascii=False) for edit in edits], object)


def as_yaml(edits: Sequence[Edit]) -> str:
    data = [edit.as_data() for edit in edits]
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=100)
