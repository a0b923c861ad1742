"""The disk: the tree in the middle, the cells around it, and the clades' names on the rim."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from cellarbor._numerics.disk.fan import from_polar
from cellarbor._report.colourings import Colouring
from cellarbor._report.colours import FAINT, INK, NO_LABEL
from cellarbor._report.disk_view import View, drawing_order
from cellarbor._report.figures.clade_tree import line_style
from cellarbor._report.figures.text import PLAIN, inches_of, shortened

MOST_NAMES = 120
_MOST_IN_A_LEGEND = 210
_LEGEND_ROWS = 30
_NAME_HEIGHT = 0.045
RADIUS = 2.3
"""Of the disk, in inches."""


def _point_size(n_cells: int) -> float:
    return float(np.clip(25_000 / max(n_cells, 1), 0.6, 16))


def _listed(codes: np.ndarray, colouring: Colouring) -> dict[int, str]:
    """The legend's names by code. Clades have theirs on the rim, and hundreds would be no help."""
    present = sorted(np.unique(codes).tolist(), key=lambda code: code < 0)
    if colouring.kind == "clade" or len(present) > _MOST_IN_A_LEGEND:
        return {}
    names = [*colouring.labels.categories, colouring.missing]
    return {code: shortened(names[code]) for code in present}


def legend_width(codes: np.ndarray, colouring: Colouring) -> float:
    """In inches."""
    names = _listed(codes, colouring).values()
    return ceil(len(names) / _LEGEND_ROWS) * (0.5 + inches_of(names, 8))


def draw_labelled(ax: Axes, places: np.ndarray, codes: np.ndarray, colouring: Colouring) -> None:
    order, by_code = drawing_order(codes), np.array([*colouring.colours, NO_LABEL])
    size = _point_size(len(places))
    x, y = places[order].T
    ax.scatter(x, y, s=size, c=by_code[codes[order]], linewidths=0, rasterized=True)
    if not (listed := _listed(codes, colouring)):
        return
    legend = ax.legend(
        [Line2D([], [], marker="o", linestyle="", color=by_code[code]) for code in listed],
        [""] * len(listed),  # set below, as matplotlib would drop a name that begins with _
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=ceil(len(listed) / _LEGEND_ROWS),
        frameon=False,
        fontsize=8,
        columnspacing=0.8,
        handletextpad=0.1,
    )
    for text, code in zip(legend.get_texts(), listed, strict=True):
        text.set(text=listed[code], **PLAIN)


def draw_measured(
    ax: Axes, places: np.ndarray, values: np.ndarray, label: str, scale: Colormap | None = None
) -> None:
    order = np.random.default_rng(0).permutation(len(values))
    (x, y), size = places[order].T, _point_size(len(places))
    points = ax.scatter(
        x, y, size, values[order], cmap=scale, linewidths=0, plotnonfinite=True, rasterized=True
    )
    points.set_cmap(points.get_cmap().with_extremes(bad=NO_LABEL))
    ax.figure.colorbar(points, ax=ax, shrink=0.5).set_label(label, **PLAIN)


def _draw_names(ax: Axes, view: View, names: Mapping[int, str]) -> None:
    """Where two would touch, the wider wedge keeps its name."""
    bounds, taken = view.patches.angles, [np.inf]
    for clade in sorted(names, key=lambda c: -np.ptp(bounds[view.positions.index(c)])):
        angle = bounds[view.positions.index(clade)].mean()
        if np.abs(np.array(taken) - angle).min() >= _NAME_HEIGHT:
            taken.append(angle)
            is_left = angle > np.pi
            turned = {"rotation": 90 - np.degrees(angle) + 180 * is_left, "rotation_mode": "anchor"}
            aligned: Any = {"ha": "right" if is_left else "left", "va": "center"}
            x, y = from_polar(angle, np.array(1.02))
            ax.text(x, y, shortened(names[clade]), size=7, **turned, **aligned, **PLAIN)


def reach_of(names: Mapping[int, str]) -> float:
    """Of the picture, in radii."""
    is_named = 1 < len(names) <= MOST_NAMES
    return 1.04 + is_named * max(inches_of(names.values(), 7) / RADIUS, 0.2)


def draw_frame(ax: Axes, view: View, verdicts: np.ndarray, names: Mapping[int, str]) -> None:
    """`verdicts` and `names` are by the position of a clade."""
    ax.add_patch(Circle((0, 0), 1, fill=False, color=FAINT, linewidth=0.6))
    lines = view.branches()
    for verdict in dict.fromkeys(verdicts[list(lines)]):
        parts = [np.vstack([xy, [np.nan] * 2]) for c, xy in lines.items() if verdicts[c] == verdict]
        ax.plot(*np.vstack(parts).T, color=INK, linewidth=0.6, linestyle=line_style(verdict))
    if 1 < len(names) <= MOST_NAMES:
        _draw_names(ax, view, names)
    reach = reach_of(names)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", anchor="W")
    ax.set_axis_off()
