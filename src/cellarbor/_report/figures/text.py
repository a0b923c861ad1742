"""Users' names, and warnings, in a figure."""

import re
from collections.abc import Iterable
from textwrap import fill
from typing import Any

from matplotlib.axes import Axes

from cellarbor._report.colours import ALERT

PLAIN: dict[str, Any] = {"parse_math": False}
"""Names are text, whatever dollar signs they hold."""
LINE_SPACING = 1.6  # a browser draws the text, and Firefox's lines are taller than matplotlib's
_LONGEST_NAME = 200
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f]")
_WIDTH_OF_A_LETTER = 0.66
"""In ems, for the capitals and digits of which genes' names are made."""


def shortened(name: str, most: int = _LONGEST_NAME) -> str:
    """Whole, unless it is far longer than a name; then cut in the middle."""
    name = _CONTROL_CHARACTERS.sub(" ", name)
    tail = most // 3
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


def wrapped(name: str, width: int) -> str:
    return fill(shortened(name), width, break_on_hyphens=False)


def inches_of(names: Iterable[str], points: float) -> float:
    """About the room that the longest needs."""
    longest = max((len(shortened(str(name))) for name in names), default=0)
    return longest * _WIDTH_OF_A_LETTER * points / 72


def warnings_in_lines(warnings: Iterable[str], inches: float) -> str:
    """To stand under a figure of this width, at 8 points."""
    return "\n".join(fill(f"Warning: {warning}.", int(16 * inches)) for warning in warnings)


def draw_warnings(ax: Axes, lines: str, points_below: float) -> None:
    if lines:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        place["linespacing"] = LINE_SPACING
        ax.annotate(lines, (0, 0), (0, -points_below), va="top", size=8, c=ALERT, **place, **PLAIN)
