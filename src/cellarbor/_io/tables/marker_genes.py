"""Reading a table of cell types and their marker genes, in any of its usual layouts."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.tables import marker_columns
from cellarbor._io.tables.delimited import SEPARATORS
from cellarbor._io.tables.marker_columns import are_numbers, genes_in
from cellarbor._io.tables.marker_ranking import best_rows
from cellarbor._io.tables.reading import read_table
from cellarbor._io.tables.sheets import WORKBOOK_SUFFIXES
from cellarbor._io.tables.table import Cells, Table
from cellarbor._io.text import read_text
from cellarbor._io.yaml_files import read_yaml

logger = logging.getLogger("cellarbor")

MarkerGenes = dict[str, list[str]]
"""A gene that the type must lack ends in a minus, as in CD8A-."""

_COMMENTS = ("#", "```", "sep=")
_ROWS_ABOVE_A_HEADER = 10


def _collected(pairs: Iterable[tuple[str, list[str]]]) -> MarkerGenes:
    found: MarkerGenes = {}
    for name, genes in pairs:
        found.setdefault(name, []).extend(genes)
    return {name: list(dict.fromkeys(genes)) for name, genes in found.items() if genes}


def _lacked(genes: list[str]) -> list[str]:
    return [f"{gene.rstrip('+-')}-" for gene in genes]


def _listed(own: Any) -> list[str]:
    if not isinstance(own, Mapping):
        return genes_in(map(str, own if pd.api.types.is_list_like(own) else [own]))
    if all(isinstance(weight, int | float) for weight in own.values()):
        return [f"{gene}{'-' * (weight < 0)}" for gene, weight in own.items() if weight]
    if unknown := [part for part in own if not marker_columns.sign_of(str(part))]:
        raise InputError(
            f"a type's markers are a list, or lists under 'positive' and 'negative', "
            f"and not under {unknown[0]!r}"
        )
    parts = ((marker_columns.sign_of(str(part)), _listed(genes)) for part, genes in own.items())
    return [gene for sign, genes in parts for gene in (genes if sign > 0 else _lacked(genes))]


def as_marker_genes(given: Mapping[Any, Any]) -> MarkerGenes:
    if found := _collected((str(name), _listed(own)) for name, own in given.items()):
        return found
    raise InputError("the markers list no genes")


def _below(table: Table, header: int) -> Table:
    """Pasted tables repeat their header."""
    kept = [at for at in range(header + 1, len(table.rows)) if table.rows[at] != table.rows[header]]
    rows, lines = [table.rows[at] for at in kept], [table.lines[at] for at in kept]
    return replace(table, header=table.rows[header], rows=rows, lines=lines)


def _type_names(table: Table, column: int) -> list[str]:
    """A type's name may stand only in its first row, as when a spreadsheet merges cells."""
    names = table.column(column)
    for at, name in enumerate(names):
        if not (name or at):
            raise InputError(f"{table.where(at)}: these genes have no type.")
        names[at] = name or names[at - 1]
    return names


def _by_rows(table: Table, types: int, genes: Iterable[int]) -> MarkerGenes:
    rows, genes = zip(_type_names(table, types), table.rows, strict=True), list(genes)
    return _collected((name, genes_in(row[at] for at in genes)) for name, row in rows)


def _with_headings(table: Table, known: Collection[str]) -> MarkerGenes:
    if not table.rows:
        return {}
    table = marker_columns.aligned(table, known)
    columns = marker_columns.choose_columns(table, known)
    names = _type_names(table, columns.types)

    def genes_of(row: Cells) -> list[str]:
        has, lacks = (genes_in(row[at] for at in own) for own in (columns.genes, columns.lacked))
        is_lacked = columns.sign is not None and marker_columns.sign_of(row[columns.sign]) < 0
        return (_lacked(has) if is_lacked else has) + _lacked(lacks)

    rows = best_rows(
        table, names, lambda at: marker_columns.has_gene(genes_of(table.rows[at]), known)
    )
    return _collected((names[at], genes_of(table.rows[at])) for at in rows)


def _without_row_numbers(table: Table) -> Table:
    first, *others = table.rows
    if table.width < 3 or not all(row[0].isdecimal() for row in others):
        return table
    if not first[0]:
        return replace(table, rows=[row[1:] for row in table.rows])
    is_from_r = not first[-1] and [row[0] for row in others[:2]] == ["1", "2"]
    is_from_r = is_from_r and not first[0].isdecimal()
    return replace(table, rows=[first[:-1], *(row[1:] for row in others)]) if is_from_r else table


def _by_columns(table: Table) -> MarkerGenes:
    """scanpy's wide table has B_names, and beside it numbers such as B_scores."""
    columns = zip(table.header or (), zip(*table.rows, strict=True), strict=True)
    lists = [(name, cells) for name, cells in columns if name and not are_numbers(cells)]
    suffix = r"[_. ](n|names?|genes?)$" if len(lists) < table.width else r"_names$"
    return _collected((re.sub(suffix, "", name), genes_in(cells)) for name, cells in lists)


def _without_headings(table: Table, known: Collection[str]) -> MarkerGenes:
    """The genes show whether the types' names stand in a column, or in the first row."""

    def are_genes(cells: Iterable[str]) -> bool:
        return marker_columns.are_genes(cells, known)

    def has_gene(cells: Iterable[str]) -> bool:
        return marker_columns.has_gene(genes_in(cells), known)

    first, *others = table.rows
    if not has_gene(cell for row in table.rows for cell in row):
        raise InputError(f"{table.path} names no gene of the data; it begins with {first[0]!r}.")
    if not are_genes(table.column(0)[1:]):
        if table.width > 1:
            has_header = bool(others) and not has_gene(first[1:])
            body = _below(table, 0) if has_header else table
            # A number without a heading could be a weight, a fold change or a p-value.
            if not any(are_numbers(body.column(at), whole=False) for at in range(1, table.width)):
                return _by_rows(body, 0, range(1, table.width))
    elif table.width == 2 and not are_genes(table.column(1)[1:]):
        if not are_numbers(table.column(1)[1:], whole=False):
            return _by_rows(table if has_gene(first[:1]) else _below(table, 0), 1, [0])
    elif not are_genes(first) and not marker_columns.n_headings(first):
        found = _by_columns(_below(table, 0))
        if len(found) > 1 or table.width == 1:
            return found
    raise marker_columns.unclear(table)


def _markers_in(table: Table, known: Collection[str]) -> MarkerGenes:
    top = table.rows[:_ROWS_ABOVE_A_HEADER]
    counts = [marker_columns.n_headings(row) for row in top]
    # One heading alone may be a title, a type's name or a note; but not if it begins the table.
    header = next((at for at, count in enumerate(counts) if count > 1), None)
    if header is None and counts[0] and not marker_columns.has_gene(genes_in(top[0]), known):
        header = 0
    if header is None:
        found = _without_headings(_without_row_numbers(table), known)
    else:
        found = _with_headings(_below(table, header), known)
    if not found:
        raise InputError(f"{table.path} lists no genes.")
    return found


def _separators(text: str) -> str:
    """R's write.table separates by spaces, and a person may type `B cell: CD79A, MS4A1`."""
    lines = [line.strip() for line in text.splitlines()[:500]]
    lines = [line for line in lines if line and not line.startswith(_COMMENTS)]
    if not lines or re.fullmatch(r'"[^"]*"( "[^"]*")+', lines[0]):
        return " "
    if all(re.match(r'[^,;\t"]+: ', line) for line in lines):
        return ":"
    is_even = len({len(line.split()) for line in lines[1:]}) == 1
    return SEPARATORS + " " * (is_even and not any(mark in text for mark in SEPARATORS))


def read_marker_genes(path: str | PathLike[str], known: Collection[str]) -> MarkerGenes:
    """Each type's genes, the best first. `known` are the data's own, in lower case."""
    path = Path(path)
    if path.suffix.lower() in (".json", ".yaml", ".yml"):
        if not isinstance(content := read_yaml(path), Mapping):
            raise InputError(f"{path} must give each type a list, as in 'B cell: [CD79A, MS4A1]'.")
        return as_marker_genes(content)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        found = _markers_in(read_table(path, header=False, comments=_COMMENTS), known)
        if len(found) == 1:
            logger.warning("only the first sheet of %s is read, and it has one type", path)
        return found
    text = read_text(path)
    options: dict[str, Any] = {"separators": _separators(text), "comments": _COMMENTS, "text": text}
    return _markers_in(read_table(path, header=False, **options), known)


def markers_of_frame(frame: pd.DataFrame, known: Collection[str]) -> MarkerGenes:
    has_labels = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
    text = frame.to_csv(sep="\t", index=has_labels)
    table = read_table("the table of markers", header=False, separators="\t", text=text)
    return _markers_in(table, known)
