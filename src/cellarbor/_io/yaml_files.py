"""Reading YAML settings, and validating them against a pydantic model."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from cellarbor._errors import InputError
from cellarbor._io.text import read_text

MAX_BYTES = 1_000_000
MAX_DEPTH = 20

Model = TypeVar("Model", bound=BaseModel)


class _PlainLoader(yaml.SafeLoader):
    """YAML 1.2 scalars: `12:00:00`, `no` and `0123` stay text. Keys may not repeat."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012
    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent) or self._depth > MAX_DEPTH:
            problem = f"aliases and nesting beyond {MAX_DEPTH} levels are not supported"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                problem = f"the key {name!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?[0-9]*\.[0-9]+([eE][-+]?[0-9]+)?",
}.items():
    _PlainLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"^({_pattern})$"), None
    )


def read_yaml(path: Path) -> Any:
    try:
        return yaml.load(read_text(path, max_bytes=MAX_BYTES), _PlainLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None


def read_settings(path: Path) -> dict[str, Any]:
    if not isinstance(content := read_yaml(path), dict | None):
        raise InputError(f"{path} must hold lines of the form 'key: value'")
    return {
        str(key).lower().replace("-", "_"): value
        for key, value in (content or {}).items()
        if value is not None
    }


def validated(model: type[Model], settings: Mapping[str, Any], source: object = None) -> Model:
    """The settings as a model, or an error that names each wrong key."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(model, problem) for problem in error.errors())
        raise InputError((f"{source}: " if source else "") + "; ".join(problems)) from None


def _describe(model: type[BaseModel], problem: Any) -> str:
    key = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))
    if problem["type"] == "extra_forbidden":
        known = list(model.model_fields) if len(problem["loc"]) == 1 else []
        near = difflib.get_close_matches(key, known, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"the keys are {', '.join(known)}"
        return f"unknown key {key!r}" + (f" ({hint})" if known else "")
    if problem["type"] == "value_error":
        return (f"{key}: " if key else "") + str(problem["ctx"]["error"])
    given = "" if problem["type"] == "missing" else f", not {problem['input']!r}"
    return f"{key}: {problem['msg'][0].lower()}{problem['msg'][1:]}{given}"
