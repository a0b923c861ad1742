"""Options that several commands share. Those of the analysis are made from its schema."""

import typing
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import BaseModel

from cellarbor._cluster.config import load_cluster
from cellarbor._io.read_options import EdgeForm, ReadOptions
from cellarbor._model.config import QC_LIMITS, Config, load_config

if TYPE_CHECKING:
    from cellarbor._tasks.run import Request

Decorator = Callable[[Callable], Callable]

FILE = click.Path(path_type=Path)
_ALIASES = {"n_neighbors": ["-k"], "n_landmarks": ["--landmarks"]}
_METAVARS = {
    "rep": "OBSM_KEY",
    "graph": "OBSP_KEY",
    "levels": "COL,COL,...",
    "label": "COL",
    "batch": "COL",
    "integrate": "COL,...",
    "hierarchy": "FILE",
    "hierarchy_columns": "COL,...",
    "within": "CLADE|COL=VALUE",
    "sample": "COL",
    "cuts": "N,N,...",
    "mito_genes": "GENE,...",
    **dict.fromkeys(QC_LIMITS, "[SAMPLE=]NUMBER,..."),
}
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " ", "bar": "|"}
_DECIMAL_MARKS = {"point": ".", "comma": ","}
_ANSWERS = {"yes": True, "no": False}
_FIRST = ("rep", "levels", "hierarchy", "label", "layer", "kind", "batch", "graph", "within")


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Callable) -> Callable:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _setting(name: str, field: Any) -> Decorator:
    if field.annotation is bool:
        flag = name.replace("_", "-")
        return click.option(f"--{flag}/--no-{flag}", name, default=None, help=field.description)
    kinds = [field.annotation, *typing.get_args(field.annotation)]
    choices = [c for k in kinds if typing.get_origin(k) is typing.Literal for c in k.__args__]
    number = "N" if int in kinds else "NUMBER" if float in kinds else "TEXT"
    default = (
        ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    )
    return click.option(
        *_ALIASES.get(name, []),
        f"--{name.replace('_', '-')}",
        name,
        metavar=_METAVARS.get(name, "|".join(choices) or number),
        help=field.description + (f"  [default: {default}]" if default not in (None, "") else ""),
    )


def settings_of(model: type[BaseModel], only: Collection[str] | None = None) -> Decorator:
    """One option for each field. The values stay text, for the schema to check."""
    ordered = [n for n in dict.fromkeys([*_FIRST, *model.model_fields]) if n in model.model_fields]
    return together(
        *(_setting(n, model.model_fields[n]) for n in ordered if only is None or n in only)
    )


def given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
result_file = click.argument("source", metavar="RESULT", type=FILE)
cluster_file = click.option(
    "--cluster", type=FILE, help="YAML file of resources: this machine, a queue or a scheduler."
)
slim = click.option("--slim", is_flag=True, help="Leave X, layers and raw out of the output.")
copy_with_fields = click.option(
    "-o", "--output", type=FILE, help="Write a copy of RESULT with the findings: .h5ad or .zarr."
)
cell_reading_options = together(
    click.option(
        "--samples", metavar="NAME,...", help="A name for each input; by default from its path."
    ),
    click.option(
        "--modality",
        metavar="NAME",
        help="Of MuData or Cell Ranger input, the part to use; by default gene expression.",
    ),
)
reading_options = together(
    cell_reading_options,
    click.option("--nodes", type=FILE, help="With an edge list: a table of the nodes' labels."),
    click.option(
        "--edge-columns",
        metavar="FROM,TO[,WEIGHT]",
        help="The edge list's columns, by heading or by position from 1.",
    ),
    click.option(
        "--edge-header",
        type=click.Choice(list(_ANSWERS)),
        help="Whether the edge list's first row is to be skipped as a header.",
    ),
    click.option(
        "--separator", type=click.Choice(list(_SEPARATORS)), help="Between the edge list's columns."
    ),
    click.option(
        "--decimal", type=click.Choice(list(_DECIMAL_MARKS)), help="In the edge list's weights."
    ),
)


def names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


def reading_from(options: dict[str, Any]) -> ReadOptions:
    edges = EdgeForm(
        columns=names(options.pop("edge_columns")),
        header=_ANSWERS.get(options.pop("edge_header")),
        separator=_SEPARATORS.get(options.pop("separator")),
        decimal=_DECIMAL_MARKS.get(options.pop("decimal")),
    )
    return ReadOptions(options.pop("modality"), names(options.pop("samples")), edges)


def run_options(output_required: bool = True) -> Decorator:
    return together(
        click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=FILE),
        click.option(
            "-o",
            "--output",
            type=FILE,
            required=output_required,
            help="The .h5ad or .zarr to write.",
        ),
        click.option("--report", type=FILE, help="Also write an HTML report to this file."),
        click.option(
            "--inherit",
            type=FILE,
            metavar="OLD",
            help="An earlier output, whose populations keep their accessions, names and colours.",
        ),
        click.option("--config", type=FILE, help="YAML file of settings; options override it."),
        cluster_file,
        click.option(
            "--workdir",
            type=FILE,
            help="Keep finished work here, so that later runs redo only what has changed.",
        ),
        slim,
        overwrite,
        settings_of(Config),
        reading_options,
    )


def request_from(options: dict[str, Any]) -> "Request":
    settings = given({name: options.pop(name) for name in Config.model_fields})
    files = options.pop("config"), options.pop("cluster")
    config, cluster = load_config(files[0], settings), load_cluster(files[1]) if files[1] else None

    from cellarbor._tasks.run import Request

    reading, named = reading_from(options), [file for file in files if file]
    return Request(config=config, cluster=cluster, settings_files=named, reading=reading, **options)
