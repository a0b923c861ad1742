from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cellarbor._analyses.abundance.results import Abundance, abundance_of
from cellarbor._errors import InputError
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor._report.abundance import named
from cellarbor._report.figures.abundance import abundance_size, draw_abundance
from cellarbor._report.figures.shares import chosen_clades, draw_shares, shares_size
from cellarbor._report.names import branch_names
from cellarbor._report.shown_tree import shown_tree
from cellarbor.pl._drawing import drawn


def _stored(result: Result, describe_by: str | None) -> Abundance:
    found = abundance_of(result)
    if "parent" not in found.table:
        return found
    return named(found, branch_names(shown_tree(result), describe_by))


def abundance(
    table: pd.DataFrame | AnnData,
    *,
    describe_by: str | None = None,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """What grows and what shrinks, on the tree: the plain change of share, and the relative one.

    Takes a table from :func:`cellarbor.tl.abundance`, or the AnnData that keeps the latest one.
    In that, the labels in the column `describe_by` name the clades that have no name.
    """
    if isinstance(table, AnnData):
        table = _stored(Result(HeldDataset(table), key), describe_by).table
    if not isinstance(table, pd.DataFrame):
        raise InputError("ca.pl.abundance takes the table that ca.tl.abundance returns")
    return drawn(lambda ax: draw_abundance(ax, table), ax, abundance_size(table), show)


def shares(
    adata: AnnData,
    clades: str | Sequence[str] = (),
    *,
    describe_by: str | None = None,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Each sample's share of cells in some clades, from the latest :func:`cellarbor.tl.abundance`.

    By default they are the selected clades, and those whose verdict depends on what they are
    compared with. After a test of labels, name labels.
    """
    found = _stored(result := Result(HeldDataset(adata), key), describe_by)
    found.require_samples()
    names = [clades] if isinstance(clades, str) else list(clades)
    if "parent" in found.table:
        known = found.table.index
        names = [n if n in known else result.clades.ids[result.position(n)] for n in names]
    chosen = chosen_clades(found.table, names)
    return drawn(lambda ax: draw_shares(ax, found, chosen), ax, shares_size(chosen), show)
