"""Writing CSV with text escaped, so that no spreadsheet runs it as a formula."""

import csv
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from cellarbor._io.tables.table import FORMULA


def write_csv(
    path: str | PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """Write UTF-8 CSV in which no text is a formula to a spreadsheet.

    Text that starts with ``= + - @`` gets a leading apostrophe, which `read_table` takes off.
    """
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if FORMULA.match(value) else value
    return "" if value is None or value != value else value
