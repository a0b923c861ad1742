from typing import NamedTuple

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import Colormap

from cellarbor._analyses.clades import with_clades
from cellarbor._errors import InputError
from cellarbor._io.dataset import HeldDataset
from cellarbor._model import fields
from cellarbor._model.clades import ROOT
from cellarbor._model.result import Result
from cellarbor._report.colourings import Colouring, Colourings
from cellarbor._report.disk_view import View, local_places
from cellarbor._report.figures.disk import (
    RADIUS,
    draw_frame,
    draw_labelled,
    draw_measured,
    legend_width,
    reach_of,
)
from cellarbor._report.figures.dots import COLOURS
from cellarbor._report.figures.text import PLAIN
from cellarbor._report.finding_colours import of_branches, of_our_column
from cellarbor._report.names import branch_names, short_names
from cellarbor._report.shown_tree import ShownTree, shown_tree
from cellarbor.pl._drawing import drawn
from cellarbor.pl._genes import genes_in

_KEY = "The lines, not the gaps, tell how clades are related. Dashed: no gap in the data."


class _Measured(NamedTuple):
    values: np.ndarray
    label: str
    scale: Colormap | None = None


def _fill(colourings: Colourings, shown: ShownTree, color: str | None) -> Colouring | _Measured:
    dataset = shown.result.dataset
    if not color or color == fields.CLADE.name(shown.result.key):
        return of_branches(colourings, shown)
    if ours := of_our_column(colourings, color):
        return ours
    if color not in dataset.keys("obs"):
        try:
            table = genes_in(shown, [color])
        except InputError as error:
            raise InputError(f"there is no obs column {color!r}, and {error}") from None
        means = table.by_branch(shown)[0][:, 0]
        return _Measured(means[shown.tips], f"{table.measure} in the cell's clade", COLOURS)
    if (column := dataset.column(color)).dtype.kind in "iuf":
        return _Measured(column.to_numpy(float, na_value=np.nan), color)
    return colourings.of_column(color)


def disk(
    adata: AnnData,
    color: str | None = None,
    *,
    clade: str = ROOT,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """The cells around their tree, coloured by clade, by a column of `obs` or by a gene.

    Parameters
    ----------
    color
        Colours in ``uns["<color>_colors"]`` are kept. "hdd_doubt" shows the audit, "hdd_label"
        and "hdd_unknown" the mapping, and "hdd_abundance" the clades that change,
        as the report does. A gene gives every cell the mean of its clade.
    clade
        A clade to put in the middle. It then fills the disk.
    """
    result = with_clades(Result(HeldDataset(adata), key))
    shown, colourings = shown_tree(result), Colourings(result)
    view = View.of(shown.shape, shown.position(clade))
    cells = np.flatnonzero(view.holds(shown.tips))
    places = view.place(shown.tips[cells], local_places(shown, cells))
    short = short_names(shown, branch_names(shown))
    names = [name if own in name.split() else f"{name} {own}" for own, name in short.items()]
    named = {at: names[at] for at in view.positions if shown.shape.is_tip[at]}
    fill = _fill(colourings, shown, color)

    def draw(ax: Axes) -> None:
        if isinstance(fill, Colouring):
            draw_labelled(ax, places, fill.labels.codes[cells].astype(int), fill)
        else:
            draw_measured(ax, places, fill.values[cells], fill.label, fill.scale)
        draw_frame(ax, view, shown.shape.verdict, named)
        ax.set_title((color or "clade") + (f" in {clade}" if clade != ROOT else ""), **PLAIN)
        ax.text(0.5, 0, _KEY, transform=ax.transAxes, ha="center", va="top", size=8)

    side = 2 * RADIUS * reach_of(named)
    beside = legend_width(fill.labels.codes[cells], fill) if isinstance(fill, Colouring) else 1
    return drawn(draw, ax, (side + beside, side + 0.5), show)
