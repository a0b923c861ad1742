"""Parsing the weights of an edge list, with a decimal point or comma."""

import math
import re

from cellarbor._errors import InputError
from cellarbor._io.tables.table import Table

_GROUPING = r"[ '’\N{NARROW NO-BREAK SPACE}]"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}(([{thousands}]|{_GROUPING})\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def decimal_mark(table: Table, column: int) -> str:
    """The one that every weight agrees with. 1,200 alone agrees with both."""
    cells = table.column(column)
    for text in (text for text in cells if "," in text or "." in text):
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
        if len(marks) == 1:
            return marks[0]
    for row, text in enumerate(cells):
        if "," in text and is_number(text):
            raise InputError(
                f"{table.where(row)}: the weight {text} could be {text.replace(',', '')} or "
                f"{text.replace(',', '.')}; give --decimal point for the first, "
                "or --decimal comma for the second"
            )
    return "."


def read_weights(table: Table, column: int, mark: str) -> list[float]:
    weights, unwanted = [], re.compile(rf"[^\deE+\-{mark}]")
    for row, text in enumerate(table.column(column)):
        is_valid = _NUMBER[mark].fullmatch(text)
        weight = float(unwanted.sub("", text).replace(",", ".")) if is_valid else math.nan
        if not math.isfinite(weight):
            like = f" with the decimal mark {mark!r}" if not is_valid and is_number(text) else ""
            raise InputError(f"{table.where(row)}: the weight {text!r} is not a number{like}")
        if weight < 0:
            raise InputError(f"{table.where(row)}: the weight {text} is negative")
        weights.append(weight)
    return weights
