"""Each sample's share of cells in some clades, by its condition."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cellarbor._analyses.abundance.results import Abundance, directions
from cellarbor._errors import InputError
from cellarbor._report.colours import FAINT, FEWER, INK, MORE
from cellarbor._report.figures.abundance import NO_CHANGE
from cellarbor._report.figures.text import PLAIN, draw_warnings, warnings_in_lines, wrapped

MOST_PANELS = 48
_PANELS_BY_DEFAULT = 12
_PANELS_IN_A_ROW = 4


def chosen_clades(table: pd.DataFrame, clades: Sequence[str] = ()) -> list[str]:
    """By default the selected, then the broadest whose share changes, or else the clearest."""
    if unknown := [clade for clade in clades if clade not in table.index]:
        raise InputError(f"the abundance test has no row for {unknown[0]!r}")
    if len(clades) > MOST_PANELS:
        raise InputError(f"{len(clades):,} clades are too many to draw; the limit is {MOST_PANELS}")
    if clades:
        return list(clades)
    others = table[table["depends_on_reference"] & table["is_reference"]]
    found = [
        *table[table["selected"]].sort_values("p").index,
        *others["q_against_all"].nsmallest(4).index,
    ]
    clearest = table.sort_values(["p", "n_cells"]).index[:_PANELS_IN_A_ROW]
    return list(dict.fromkeys(found or clearest))[:_PANELS_BY_DEFAULT]


def _grid(n_panels: int) -> tuple[int, int]:
    return -(-n_panels // _PANELS_IN_A_ROW), min(n_panels, _PANELS_IN_A_ROW)


def shares_size(clades: Sequence[str]) -> tuple[float, float]:
    n_rows, n_columns = _grid(len(clades))
    return 0.4 + 2.5 * max(n_columns, 2), 0.7 + 2.8 * n_rows


def _draw_panel(ax: Axes, rows: pd.DataFrame, conditions: list[str], colour: str) -> None:
    x, y = rows["condition"].to_numpy(), 100 * rows["share"].to_numpy()
    if conditions:
        place = pd.Index(conditions).get_indexer(x)
        x = place + np.random.default_rng(0).uniform(-0.16, 0.16, len(x))
        middles = np.arange(len(conditions))
        means = [y[place == middle].mean() for middle in middles]
        ax.hlines(means, middles - 0.3, middles + 0.3, INK, linewidth=1.5, zorder=4)
        names = [wrapped(name, 16) for name in conditions]
        is_tight = len(names) * max(map(len, names)) > 32
        slant: dict = {"rotation": 30, "ha": "right"} if is_tight else {}
        ax.set_xticks(middles, names, **PLAIN | slant)
        ax.set_xlim(-0.6, len(conditions) - 0.4)
    for owner in rows.filter(["paired", "donor"]).columns[:1]:
        for own in rows.groupby(owner).indices.values():
            own = own[np.argsort(x[own])]
            ax.plot(x[own], y[own], color=FAINT, linewidth=0.5, zorder=1)
    ax.scatter(x, y, s=16, color=colour, alpha=0.75, linewidths=0, zorder=3, clip_on=False)
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)


def draw_shares(ax: Axes, found: Abundance, clades: Sequence[str]) -> None:
    """A panel for each clade, with a dot for each sample and a bar at their mean."""
    table, shares = found.table.loc[list(clades)], found.shares()
    (n_rows, n_columns), about = _grid(len(clades)), found.table.attrs
    colours = np.array([MORE, FEWER, INK])[directions(table)]
    for number, (clade, row) in enumerate(table.iterrows()):
        down, across = divmod(number, n_columns)
        left, bottom = (across + 0.2) / n_columns, 1 - (down + 0.84) / n_rows
        panel = ax.inset_axes((left, bottom, 0.78 / n_columns, 0.64 / n_rows))
        rows = shares[shares[table.index.name] == clade]
        _draw_panel(panel, rows, about["conditions"], colours[number])
        name = f"\n{wrapped(row['name'], 30)}" if isinstance(row.get("name"), str) else ""
        verdict = f"q = {row['q']:.1g}" if row["selected"] else NO_CHANGE
        panel.set_title(f"{wrapped(str(clade), 30)}, {verdict}{name}", size=8, **PLAIN)
        if not about["conditions"]:
            panel.set_xlabel(wrapped(about["design"]["condition"], 28), size=8, **PLAIN)
        if across == 0:
            panel.set_ylabel("% of a sample's cells", size=8)
    inches = shares_size(clades)[0]
    title = f"Each sample's share (dots) and their mean (bar): {about['comparison']}"
    ax.set_title(fill(title, int(12 * inches)), loc="left", size=10, **PLAIN)
    draw_warnings(ax, warnings_in_lines(about["warnings"], inches), 8)
    ax.set_axis_off()
