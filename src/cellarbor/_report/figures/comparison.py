"""Two trees face to face, with a band for each pair of clades that belong together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cellarbor._errors import InputError
from cellarbor._report.colours import INK, NO_LABEL
from cellarbor._report.figures.text import PLAIN, inches_of, shortened

# Okabe and Ito's, which colour-blind readers tell apart.
_COLOURS = {
    **{"kept": NO_LABEL, "moved": "#cc79a7", "split": "#e69f00"},
    **{"merged": "#0072b2", "new": "#009e73", "gone": "#d55e00"},
}
_MOST_LABELLED = 200
_INCHES_OF_A_ROW = 0.19
_BANDS, _LABELS, _TREES = 0.2, 0.74, 1.0
"""Where each ends, from the middle."""


def comparison_size(table: pd.DataFrame) -> tuple[float, float]:
    if not isinstance(table, pd.DataFrame) or "share_of_old" not in table or table.empty:
        raise InputError("this takes rows of the table that ca.tl.compare returns")
    n_rows = max(table["old"].nunique(), table["new"].nunique())
    room = max(
        inches_of(table[f"{side}_name"].fillna("").astype(str) + table[side].fillna(""), 8)
        for side in ("old", "new")
    )
    return float(
        np.clip(2 * (room + 0.6) / (_LABELS - _BANDS), 12, 40)
    ), 1.5 + _INCHES_OF_A_ROW * min(n_rows, _MOST_LABELLED)


def _rows(wished: Mapping[str, float], n_rows: int) -> dict[str, float]:
    """Each tip's row. At every split, the side that would be higher goes first."""
    below: dict[str, list[float]] = {}
    for tip, row in wished.items():
        for length in range(1, len(tip) + 1):
            below.setdefault(tip[:length], []).extend([] if np.isnan(row) else [row])
    mean = {clade: float(np.mean(rows)) if rows else np.inf for clade, rows in below.items()}
    tips = sorted(wished, key=lambda t: [(mean[t[:n]], t[n - 1]) for n in range(1, len(t) + 1)])
    return {tip: (at + 0.5) * n_rows / len(tips) for at, tip in enumerate(tips)}


def _draw_tree(ax: Axes, rows: dict[str, float], sign: int) -> None:
    """The IDs of the tips give its shape."""
    places, level = dict(rows), dict.fromkeys(rows, 0)
    inner = sorted({tip[:n] for tip in rows for n in range(1, len(tip))}, key=len, reverse=True)
    parts = {}
    for clade in inner:
        parts[clade] = [part for digit in "12" if (part := clade + digit) in places]
        places[clade] = float(np.mean([places[part] for part in parts[clade]]))
        level[clade] = max(level[part] for part in parts[clade]) + len(parts[clade]) - 1
    step = (_TREES - _LABELS) / max(*level.values(), 1)
    x = {clade: sign * (_LABELS + step * own) for clade, own in level.items()}
    lines = [
        [(x[part], places[part]), (x[c], places[part]), (x[c], places[c]), (np.nan, np.nan)]
        for c in inner
        for part in parts[c]
    ]
    ax.plot(*np.reshape(lines, (-1, 2)).T, color=INK, linewidth=0.8)


def _draw_side(ax: Axes, table: pd.DataFrame, side: str, rows: dict[str, float], sign: int) -> None:
    _draw_tree(ax, rows, sign)
    clades = table.dropna(subset=side).drop_duplicates(side)
    colours = [_COLOURS[change] for change in clades["change"]]
    y = [rows[clade] for clade in clades[side]]
    ax.scatter([sign * _BANDS] * len(y), y, c=colours, s=36, zorder=3)
    ax.text(sign * (_BANDS + _LABELS) / 2, -0.4, side, ha="center", weight="bold")
    if len(rows) > _MOST_LABELLED:
        return
    for clade, name, n_cells in clades[[side, f"{side}_name", f"{side}_cells"]].to_numpy(object):
        name = f"{shortened(name)}  " if isinstance(name, str) else ""
        text = f"{name}{clade}: {n_cells:,}"
        ha = "left" if sign > 0 else "right"
        ax.text(sign * (_BANDS + 0.02), rows[clade], text, size=8, ha=ha, va="center", **PLAIN)


def draw_comparison(ax: Axes, table: pd.DataFrame) -> None:
    links = table.dropna(subset=["old", "new"])
    tips = {side: sorted(table[side].dropna().unique()) for side in ("old", "new")}
    n_rows = max(map(len, tips.values()))
    old = _rows({tip: at for at, tip in enumerate(tips["old"])}, n_rows)
    beside = links["old"].map(old).astype(float).groupby(links["new"]).mean()
    new = _rows(beside.reindex(tips["new"]).to_dict(), n_rows)
    across = np.linspace(-1, 1, 30)
    for link in links.sort_values("change", key=lambda c: c != "kept", kind="stable").itertuples():
        y = old[link.old] + (new[link.new] - old[link.old]) * (1 + np.sin(across * np.pi / 2)) / 2
        half = 0.04 + 0.3 * np.interp(across, [-1, 1], [link.share_of_old, link.share_of_new])
        colour = _COLOURS[link.change]
        ax.fill_between(_BANDS * across, y - half, y + half, color=colour, alpha=0.7, linewidth=0)
    for side, rows, sign in ("old", old, -1), ("new", new, 1):
        if rows:
            _draw_side(ax, table, side, rows, sign)
    present = [change for change in _COLOURS if (table["change"] == change).any()]
    marks = [Line2D([], [], color=_COLOURS[change], linewidth=6) for change in present]
    ax.legend(marks, present, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=6, frameon=False)
    ax.set_title("What became of each narrowest clade, with its cells", size=10, pad=30)
    ax.set(xlim=(-_TREES - 0.01, _TREES + 0.01), ylim=(n_rows, -1))
    ax.set_axis_off()
