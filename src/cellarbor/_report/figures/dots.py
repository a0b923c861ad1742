"""A dot plot: for each clade and gene, the mean as a colour and the share of cells as an area."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.lines import Line2D

from cellarbor._report.colours import EXPRESSION, FAINT, INK
from cellarbor._report.figures.text import PLAIN, inches_of, shortened

MOST_GENES = 200
COLOURS = LinearSegmentedColormap.from_list("expression", EXPRESSION)
_FULL_DOT = 150
_STEP, _TREE = 0.23, 5
"""In inches from dot to dot; and the tree's width in such steps."""


def dot_areas(shares: np.ndarray) -> np.ndarray:
    """Scaled values have no shares, and get whole dots."""
    return _FULL_DOT * np.nan_to_num(shares, nan=1)


def share_key(shares: np.ndarray) -> dict[str, Line2D]:
    if np.isnan(shares).all():
        return {}
    steps = (0.1, 0.5, 1.0)
    dots = [
        Line2D([], [], marker="o", ls="", ms=(_FULL_DOT * s) ** 0.5, color=FAINT) for s in steps
    ]
    return dict(zip(["10%", "50%", "100% of the cells have it"], dots, strict=True))


def dots_size(means: pd.DataFrame) -> tuple[float, float]:
    width = _STEP * (means.shape[1] + _TREE) + inches_of(means.index, 8) + 1.4
    return max(width, 5), _STEP * max(len(means), 6) + inches_of(means.columns, 8) + 1.1


def _draw_tree(ax: Axes, parent: np.ndarray) -> None:
    is_end = ~np.isin(np.arange(len(parent)), parent)
    y, level = np.cumsum(is_end) - 1.0, np.zeros(len(parent))
    for fork in np.flatnonzero(~is_end)[::-1]:
        y[fork], level[fork] = y[parent == fork].mean(), level[parent == fork].max() + 1
    x, above = -0.8 - (_TREE - 1) * level / max(level[0], 1), parent[1:]
    ax.plot([x[1:], x[above], x[above]], [y[1:], y[1:], y[above]], color=INK, linewidth=0.8)


def draw_dots(
    ax: Axes, parent: np.ndarray, means: pd.DataFrame, shares: np.ndarray, measure: str
) -> None:
    """`parent` is of the top of a tree in preorder, whose ends are the rows."""
    _draw_tree(ax, parent)
    values = means.to_numpy()
    scale = Normalize(np.nanmin(values, initial=0), np.nanmax(values, initial=0.01))
    y, x = np.nonzero(~np.isnan(values))
    areas = dot_areas(shares[y, x])
    ax.scatter(x, y, areas, values[y, x], cmap=COLOURS, norm=scale, edgecolors=FAINT, lw=0.4)
    genes, clades = ([shortened(name) for name in names] for names in (means.columns, means.index))
    ax.set_xticks(range(len(genes)), genes, rotation=90, size=8, **PLAIN)
    ax.tick_params(length=0, labelleft=False, labelright=True)
    ax.set_yticks(range(len(clades)), clades, size=8, **PLAIN)
    ax.set(xlim=(-_TREE, len(genes) - 0.4), ylim=(len(clades) - 0.4, -0.6))
    ax.spines[:].set_visible(False)
    ax.set_title("Genes by clade", loc="left", size=10, pad=26)
    shrink = min(10 / len(clades), 1)
    ax.figure.colorbar(ScalarMappable(scale, COLOURS), ax=ax, shrink=shrink, label=measure)
    if key := share_key(shares):
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3}
        ax.legend(key.values(), key.keys(), frameon=False, fontsize=8, **place)
