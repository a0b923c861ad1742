"""The tree of clades with the verdict on each split, and the top of the tree down to a cut."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cellarbor._numerics.clustering.linkage import cut, cut_with_roots
from cellarbor._report.colours import FAINT, INK
from cellarbor._report.figures.dots import COLOURS, dot_areas, share_key
from cellarbor._report.figures.text import PLAIN, shortened

_STYLES: dict[str, Any] = {"distinct": "-", "graded": (0, (2, 1.5)), "unsupported": (0, (1, 2.5))}
_BESIDE: dict[str, Any] = {"xytext": (9, 0), "textcoords": "offset points", "va": "center"}


def line_style(verdict: str) -> Any:
    return _STYLES.get(verdict, "-")


def leaf_places(linkage: np.ndarray) -> np.ndarray:
    return cut(linkage, len(linkage) + 1)


def node_rows(linkage: np.ndarray) -> np.ndarray:
    """The leaves in rows, and each node midway between its two."""
    rows = np.concatenate([leaf_places(linkage), np.zeros(len(linkage))])
    for node, pair in enumerate(linkage[:, :2].astype(int), start=len(linkage) + 1):
        rows[node] = rows[pair].mean()
    return rows


def draw_clades(
    ax: Axes,
    clades: pd.DataFrame,
    heights: np.ndarray,
    colours: Mapping[str, str],
    gene: str | None = None,
) -> None:
    """`clades` is the top of their table, in its order. A split's bar is at its height.

    With a gene, which says what was measured, the table has its `mean` and `share`.
    """
    parent = clades.index.get_indexer(clades["parent"])
    is_end = ~np.isin(np.arange(len(clades)), parent)
    x, y = -np.where(is_end, 0, heights), np.cumsum(is_end) - 1.0
    for clade in np.flatnonzero(~is_end)[::-1]:
        parts = np.flatnonzero(parent == clade)
        y[clade], style = y[parts].mean(), line_style(clades["split"].iloc[clade])
        corners = [x[parts[0]], x[clade], x[clade], x[parts[1]]], y[parts].repeat(2)
        ax.plot(*corners, color=INK, linewidth=1, linestyle=style)
    ends = clades[is_end]
    key = {v: Line2D([], [], color=INK, linewidth=1, linestyle=_STYLES[v]) for v in _STYLES}
    key = {v: line for v, line in key.items() if (clades["split"][~is_end] == v).any()}
    if gene:
        areas, means = dot_areas(clades["share"].to_numpy()), clades["mean"]
        dots = ax.scatter(x, y, areas, means, cmap=COLOURS, edgecolors=FAINT, lw=0.4, zorder=3)
        dots.set_clim(min(clades["mean"].min(), 0), None)
        ax.figure.colorbar(dots, ax=ax, location="left", shrink=0.4).set_label(gene, **PLAIN)
        key |= share_key(clades["share"].to_numpy())
    else:
        fills = [colours.get(n, FAINT) for n in ends.index]
        ax.scatter(x[is_end], y[is_end], c=fills, s=45, zorder=3)
    for row, (clade, own) in enumerate(ends.iterrows()):
        name = f"{shortened(own['name'])}   " if isinstance(own.get("name"), str) else ""
        more = "" if own["is_narrowest"] else " in several clades"
        text = f"{name}{clade}: {own['n_cells']:,} cells{more}"
        ax.annotate(text, (0, row), size=9, **_BESIDE, **PLAIN)
    if key:
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 6}
        ax.legend(key.values(), key.keys(), frameon=False, fontsize=8, columnspacing=1, **place)
    ax.set_title("The clades, with the kind of each split", loc="left", size=10, pad=26)
    ax.set_ylim(is_end.sum() - 0.5, -0.5)
    ax.set_axis_off()


def draw_cut(ax: Axes, linkage: np.ndarray, leaves: np.ndarray, colours: Sequence[str]) -> None:
    """The top of the tree, down to a group for each colour."""
    group, roots = cut_with_roots(linkage, len(colours))
    n_groups, n_leaves = len(roots), len(group)
    top = linkage[n_leaves - n_groups :].copy()
    nodes = [*roots, *range(2 * n_leaves - n_groups, 2 * n_leaves)]
    top[:, :2] = pd.Index(nodes).get_indexer(top[:, :2].ravel()).reshape(-1, 2)
    x, y = -np.concatenate([np.zeros(n_groups), top[:, 2]]), node_rows(top)
    for node, pair in enumerate(top[:, :2].astype(int), start=n_groups):
        ax.plot(x[[pair[0], node, node, pair[1]]], y[pair].repeat(2), color=INK, linewidth=1)
    ax.scatter(np.zeros(n_groups), np.arange(n_groups), c=colours[:n_groups], s=60, zorder=3)
    for number, size in enumerate(np.bincount(group[leaves[leaves >= 0]], minlength=n_groups)):
        ax.annotate(f"branch {number}: {size:,} cells", (0, number), size=9, **_BESIDE)
    ax.set_title("The top of the tree, whether tests support it or not", loc="left", size=10)
    ax.set_ylim(n_groups - 0.5, -0.5)
    ax.set_axis_off()
