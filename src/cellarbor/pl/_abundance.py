from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cellarbor._analyses.abundance.results import abundance_of
from cellarbor._errors import InputError
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor._report.figures.abundance import abundance_size, draw_abundance
from cellarbor._report.figures.shares import chosen_clades, draw_shares, shares_size
from cellarbor.pl._drawing import drawn


def abundance(
    table: pd.DataFrame | AnnData,
    *,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """What grows and what shrinks, on the tree: the plain change of share, and the relative one.

    Takes a table from :func:`cellarbor.tl.abundance`, or the AnnData that keeps the latest one.
    """
    if isinstance(table, AnnData):
        table = abundance_of(Result(HeldDataset(table), key)).table
    if not isinstance(table, pd.DataFrame):
        raise InputError("ca.pl.abundance takes the table that ca.tl.abundance returns")
    return drawn(lambda ax: draw_abundance(ax, table), ax, abundance_size(table), show)


def shares(
    adata: AnnData,
    clades: str | Sequence[str] = (),
    *,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Each sample's share of cells in some clades, from the latest :func:`cellarbor.tl.abundance`.

    By default they are the selected clades, and those whose verdict depends on what they are
    compared with. After a test of labels, name labels.
    """
    found = abundance_of(result := Result(HeldDataset(adata), key))
    found.require_samples()
    names = [clades] if isinstance(clades, str) else list(clades)
    if "parent" in found.table:
        known = found.table.index
        names = [n if n in known else result.clades.ids[result.position(n)] for n in names]
    chosen = chosen_clades(found.table, names)
    return drawn(lambda ax: draw_shares(ax, found, chosen), ax, shares_size(chosen), show)
