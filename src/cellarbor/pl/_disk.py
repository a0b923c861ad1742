import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from cellarbor._analyses.clades import with_clades
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.clades import ROOT
from cellarbor._model.result import Result
from cellarbor._report.colourings import Colouring, Colourings
from cellarbor._report.disk_view import View, local_places
from cellarbor._report.figures.disk import draw_frame, draw_labelled, draw_measured, legend_width
from cellarbor._report.figures.text import PLAIN
from cellarbor._report.finding_colours import of_our_column
from cellarbor._report.names import short_names
from cellarbor.pl._drawing import drawn

_INCHES = 6.5


def _colouring(colourings: Colourings, column: str | None) -> Colouring | None:
    """None for a column of numbers."""
    if not column:
        return colourings.clades
    if ours := of_our_column(colourings, column):
        return ours
    is_measured = colourings.result.dataset.column(column).dtype.kind in "iuf"
    return None if is_measured else colourings.of_column(column)


def disk(
    adata: AnnData,
    color: str | None = None,
    *,
    clade: str = ROOT,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """The cells around their tree, coloured by a column of `obs` or by clade.

    Parameters
    ----------
    color
        Colours in ``uns["<color>_colors"]`` are kept. "hdd_doubt" shows the audit, "hdd_label"
        and "hdd_unknown" the mapping, and "hdd_abundance" the clades that change,
        as the report does.
    clade
        A clade to put in the middle. It then fills the disk.
    """
    result = with_clades(Result(HeldDataset(adata), key))
    view = View.of(result.clades, result.position(clade))
    cells = np.flatnonzero(view.holds(result.tips))
    places = view.place(result.tips[cells], local_places(result, cells))
    names = short_names(result).to_numpy()
    named = {at: names[at] for at in view.positions if result.clades.is_tip[at]}
    colouring = _colouring(Colourings(result), color)

    def draw(ax: Axes) -> None:
        if colouring is None:
            values = result.dataset.column(str(color)).to_numpy(float, na_value=np.nan)
            draw_measured(ax, places, values[cells])
        else:
            draw_labelled(ax, places, colouring.labels.codes[cells].astype(int), colouring)
        draw_frame(ax, view, result.clades.verdict, named)
        ax.set_title((color or "clade") + (f" in {clade}" if clade != ROOT else ""), **PLAIN)

    beside = legend_width(colouring.labels.codes[cells], colouring) if colouring else 1
    return drawn(draw, ax, (_INCHES + beside, _INCHES + 0.3), show)
