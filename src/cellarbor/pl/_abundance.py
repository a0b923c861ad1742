import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cellarbor._analyses.abundance.results import stored_abundance
from cellarbor._errors import InputError
from cellarbor._io.dataset import HeldDataset
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.figures.abundance import abundance_size, draw_abundance
from cellarbor.pl._drawing import drawn, stored


def abundance(
    table: pd.DataFrame | AnnData,
    *,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """What grows and what shrinks, on the tree.

    Takes a table from :func:`cellarbor.tl.abundance`, or the AnnData that keeps the latest one.
    """
    if isinstance(table, AnnData):
        stored(result := Result(HeldDataset(table), key), fields.ABUNDANCE, "abundance")
        table = stored_abundance(result)
    if not isinstance(table, pd.DataFrame):
        raise InputError("ca.pl.abundance takes the table that ca.tl.abundance returns")
    return drawn(lambda ax: draw_abundance(ax, table), ax, abundance_size(table), show)
