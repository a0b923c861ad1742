"""Parsing CSV and TSV text, and detecting its separator."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from cellarbor._errors import InputError
from cellarbor._io.tables.table import Numbered, cleaned

SEPARATORS = "\t;,|"  # A tie goes to the one that is rarest inside names and numbers.


def delimited_rows(
    path: Path, text: str, separators: str, comments: tuple[str, ...]
) -> Iterator[Numbered]:
    lines = [
        "" if line.lstrip().startswith(comments) else line.strip(" \n") + "\n"
        for line in io.StringIO(text, newline=None)
    ]
    separator = _choose_separator(list(islice(filter(str.strip, lines), 500)), separators)
    reader, line = _reader(lines, separator), 1
    try:
        for cells in reader:
            if reader.line_num == len(lines) and cells and cells[-1].endswith("\n"):
                raise csv.Error("a quotation mark is never closed")
            yield line, tuple(map(cleaned, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}.") from None


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _choose_separator(lines: list[str], separators: str) -> str:
    """The first candidate that splits about as many rows as any; NUL for a single column."""
    split = {}
    for separator in separators:
        try:
            split[separator] = sum(len(cells) > 1 for cells in _reader(lines, separator))
        except csv.Error:
            split[separator] = 0
    # A title is split by spaces, and often by commas, whatever separates the table below it.
    enough = max(0.6 * max(split.values()), 0.3 * len(lines), 1)
    return next((separator for separator in separators if split[separator] >= enough), "\0")
