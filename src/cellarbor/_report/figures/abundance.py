"""The abundance table on the tree."""

from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cellarbor._analyses.abundance.results import directions
from cellarbor._errors import InputError
from cellarbor._numerics.abundance.levels import summed_up, under
from cellarbor._report.colours import FAINT, FEWER, INK, MORE
from cellarbor._report.figures.text import (
    LINE_SPACING,
    PLAIN,
    draw_warnings,
    inches_of,
    shortened,
    warnings_in_lines,
)

MOST_ROWS = 40
NO_CHANGE = "no clear change"
_COLUMNS = ("n_cells", "log2_fold_change", "standard_error", "q", "selected")
_TITLE_WIDTH = 90
_ENDS = (("low", -1), ("high", 1))


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    """The tree opened down to the selected clades, then at its largest, as far as rows allow."""
    if missing := [name for name in _COLUMNS if name not in table]:
        raise InputError(f"this is no table from ca.tl.abundance: it lacks {missing[0]!r}")
    if "parent" not in table:  # labels: the selected, then the largest
        ranks = np.argsort(np.lexsort((-table["n_cells"].to_numpy(), ~table["selected"])))
        most = np.clip(table["selected"].sum(), MOST_ROWS, 3 * MOST_ROWS)
        return table[ranks < most].assign(is_row=True)
    parent, selected = table.index.get_indexer(table["parent"]), table["selected"].to_numpy()
    if not len(parent) or (parent[1:] < 0).any() or (parent >= np.arange(len(parent))).any():
        raise InputError("the plot needs the whole abundance table, in its own order")
    leads_to_one = summed_up(parent, selected.astype(int)) > selected
    n_children = np.bincount(parent[1:], minlength=len(parent))
    is_open, is_closed, rows = np.zeros(len(parent), bool), under(parent, selected), 1
    for clade in np.lexsort((-table["n_cells"].to_numpy(), ~leads_to_one)):
        is_visible = clade == 0 or is_open[parent[clade]]
        limit = 3 * MOST_ROWS if leads_to_one[clade] else MOST_ROWS
        if is_visible and n_children[clade] and not is_closed[clade] and rows < limit:
            is_open[clade], rows = True, rows + n_children[clade] - 1
    return table.assign(is_row=~is_open)[np.append(is_open, True)[parent]]


def abundance_size(table: pd.DataFrame) -> tuple[float, float]:
    rows = _shown(table).query("is_row")
    names = [_row_name(str(clade), row) for clade, row in rows.iterrows()]
    return 6.8 + max(inches_of(names, 8), 3.7), 2.4 + 0.21 * len(rows) + 0.15 * _n_lines(table)


def _warnings(table: pd.DataFrame) -> str:
    return warnings_in_lines(table.attrs.get("warnings", ()), 9)


def _n_lines(table: pd.DataFrame) -> int:
    return len(_warnings(table).splitlines())


def _colours(table: pd.DataFrame) -> np.ndarray:
    return np.array([MORE, FEWER, FAINT])[directions(table)]


def _draw_tree(ax: Axes, shown: pd.DataFrame) -> None:
    parent, is_row = shown.index.get_indexer(shown["parent"]), shown["is_row"].to_numpy()
    y, x = np.cumsum(is_row) - 1.0, np.zeros(len(shown))
    for clade in np.flatnonzero(~is_row)[::-1]:
        children = parent == clade
        y[clade], x[clade] = y[children].mean(), x[children].min() - 1
        ax.vlines(x[clade], y[children].min(), y[children].max(), FAINT, linewidth=1)
    widths = np.where(shown["selected"], 2.5, 1)
    ax.hlines(y[1:], x[parent[1:]], x[1:], list(_colours(shown)[1:]), linewidth=widths[1:])
    ax.set_xlim(x.min() - 0.2, 0.01)


def _row_name(clade: str, row: pd.Series) -> str:
    markers = f" {shortened(row['name'])}" if isinstance(row.get("name"), str) else ""
    case = f" in {shortened(row['case'])}" if "case" in row else ""
    q = f", q = {row['q']:.1g}{case}" if row["selected"] else ""
    return f"{shortened(clade)}{markers}: {row['n_cells']:,} cells{q}"


def _draw_intervals(ax: Axes, rows: pd.DataFrame, ends: pd.DataFrame, label: str) -> None:
    y, (change, low, high), colours = np.arange(len(rows)), ends.to_numpy().T, _colours(rows)
    is_open = rows.get("is_reference", pd.Series(False, rows.index)).to_numpy()
    ax.axvline(0, color=INK, linewidth=0.6)
    ax.hlines(y, low, high, list(colours), linewidth=1.2)
    faces = np.where(is_open & ~rows["selected"], "white", colours)
    ax.scatter(change, y, c=faces, edgecolors=list(colours), s=22, zorder=3)
    ax.tick_params(left=False, labelleft=False)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.set_xlabel(label, size=9, linespacing=LINE_SPACING)


def _draw_changes(ax: Axes, rows: pd.DataFrame) -> None:
    y, change, colours = np.arange(len(rows)), rows["log2_fold_change"], _colours(rows)
    reach = 2 * rows["standard_error"]  # format 2 kept no interval
    low, high = (rows.get(f"log2_fold_change_{end}", change + s * reach) for end, s in _ENDS)
    ends = pd.concat([change.where(reach.notna()), low, high], axis=1)
    _draw_intervals(ax, rows, ends, "log₂ fold change,\nagainst the steady cells")
    names = [_row_name(str(clade), row) for clade, row in rows.iterrows()]
    ax.tick_params(labelright=True)
    ax.set_yticks(y, names, size=8, **PLAIN)
    for label, colour in zip(ax.get_yticklabels(), colours, strict=True):
        label.set_color(INK if colour == FAINT else colour)


def draw_abundance(ax: Axes, table: pd.DataFrame) -> None:
    """The tree on the left of `ax`, and beside it each branch's plain and relative change."""
    shown = _shown(table)
    rows = shown[shown["is_row"]]
    left = 0.26 if "parent" in table else 0.01
    width = (1 - left) / (1 + ("share_change" in table))
    tree, changes = (
        ax.inset_axes((0, 0, left, 1)),
        ax.inset_axes((1.03 - width, 0, width - 0.03, 1)),
    )
    tree.set_axis_off()
    if "parent" in table:
        _draw_tree(tree, shown)
    _draw_changes(changes, rows)
    if "share_change" in table:
        points = 100 * rows[["share_change", "share_change_low", "share_change_high"]]
        plain = ax.inset_axes((left + 0.02, 0, width - 0.03, 1))
        _draw_intervals(plain, rows, points, "change of share,\nin percentage points")
    for part in ax.child_axes:
        part.set_ylim(len(rows) - 0.4, -0.6)
    kinds = {"more": (MORE, MORE), "fewer": (FEWER, FEWER), NO_CHANGE: (FAINT, FAINT)}
    if "is_reference" in table:
        kinds["no clear change; taken as steady"] = FAINT, "white"
    handles = [Line2D([], [], marker="o", color=edge, mfc=face) for edge, face in kinds.values()]
    ax.legend(
        handles,
        list(kinds),
        title="with 95% intervals",
        title_fontsize=8,
        alignment="left",
        loc="upper left",
        bbox_to_anchor=(1.01, 0),
        ncols=2,
        frameon=False,
        fontsize=8,
    )
    title = f"Change in abundance: {table.attrs.get('comparison', '')}".rstrip(": ")
    ax.set_title(fill(title, _TITLE_WIDTH), loc="left", size=10, linespacing=LINE_SPACING, **PLAIN)
    draw_warnings(ax, _warnings(table), 56)
    ax.set_axis_off()
