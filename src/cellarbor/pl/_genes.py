from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cellarbor._analyses.clades import with_clades
from cellarbor._engine.inline import inline_context
from cellarbor._errors import InputError
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.clades import ROOT
from cellarbor._model.result import Result
from cellarbor._report.figures.dots import MOST_GENES, dots_size, draw_dots
from cellarbor._report.genes import GeneTable, gene_table
from cellarbor._report.names import branch_names
from cellarbor._report.shown_tree import ShownTree, shown_tree
from cellarbor.pl._drawing import drawn

_CLADES_SHOWN = 40


def genes_in(shown: ShownTree, genes: Sequence[str]) -> GeneTable:
    if not 0 < len(genes) <= MOST_GENES:
        raise InputError(f"name 1 to {MOST_GENES} genes, not {len(genes):,}")
    if (table := gene_table(shown, inline_context, list(map(str, genes)))) is None:
        raise InputError("these data hold no expression, so no gene can be shown")
    return table


def _top(shown: ShownTree, first: int, n_ends: int) -> np.ndarray:
    """The positions within a clade down to so many ends, the largest opened first."""
    shape, held = shown.shape, np.arange(first, shown.shape.end[first])
    forks = held[~shape.is_tip[held]]
    opened = forks[np.argsort(-shape.n_cells[forks], kind="stable")[: n_ends - 1]]
    return held[(held == first) | np.isin(shape.parent[held], opened)]


def dotplot(
    adata: AnnData,
    genes: str | Sequence[str],
    *,
    clade: str = ROOT,
    n_clades: int = _CLADES_SHOWN,
    describe_by: str | None = None,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Genes beside the tree: a dot's colour is the mean, and its area the share of cells with any.

    Parameters
    ----------
    genes
        Any genes of the data, by name or ID, in any letter case.
    clade, n_clades
        The clade to show, and the most rows to divide it into.
    describe_by
        A column of `obs`, whose labels name the clades that have no name of their own.
    """
    if n_clades < 1:
        raise InputError("n_clades must be at least 1")
    shown = shown_tree(with_clades(Result(HeldDataset(adata), key)))
    top = _top(shown, shown.position(clade), n_clades)
    table = genes_in(shown, [genes] if isinstance(genes, str) else list(genes))
    parent = pd.Index(top).get_indexer(shown.shape.parent[top])
    ends = top[~np.isin(np.arange(len(top)), parent)]
    names, sizes = branch_names(shown, describe_by), shown.n_cells
    rows = [f"{names.iloc[at]}  {shown.ids[at]}: {sizes[at]:,} cells".strip() for at in ends]
    means, shares = (values[ends] for values in table.by_branch(shown))
    frame = pd.DataFrame(means, rows, table.genes)
    size = dots_size(frame)
    return drawn(lambda ax: draw_dots(ax, parent, frame, shares, table.measure), ax, size, show)
