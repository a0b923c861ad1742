"""The columns of obs that no analysis has put on the page."""

from cellarbor._report.colourings import Colourings
from cellarbor._report.columns import other_columns
from cellarbor._report.part import Part


def columns_part(colourings: Colourings, page: Part, types: str | None) -> Part:
    """`types` is the column that describes the clades."""
    taken = {colouring.title for colouring in page.colourings if colouring.is_column}
    first = colourings.of_columns([] if types in taken else [types], "type")
    others, left_out = other_columns(colourings, taken | {c.title for c in first})
    health = page.sections["health"] | {"left_out": left_out}
    return Part(colourings=first + others, sections={"health": health})
