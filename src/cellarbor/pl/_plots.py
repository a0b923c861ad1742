import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cellarbor._analyses.clades import clade_table
from cellarbor._analyses.reference import stored_reference
from cellarbor._errors import InputError
from cellarbor._io.dataset import HeldDataset
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._model.tree import MAIN_BRANCHES
from cellarbor._report.branches import top_clades
from cellarbor._report.colourings import Colourings
from cellarbor._report.colours import FAINT
from cellarbor._report.figures.clade_tree import draw_clades, draw_cut
from cellarbor._report.figures.comparison import comparison_size, draw_comparison
from cellarbor._report.figures.heat_maps import distances_size, draw_scales, draw_type_distances
from cellarbor._report.figures.text import inches_of
from cellarbor._report.figures.type_tree import draw_type_tree, type_tree_size
from cellarbor._report.names import clade_names, with_names
from cellarbor._report.shown_tree import shown_tree
from cellarbor.pl._drawing import drawn, stored
from cellarbor.pl._genes import genes_in

_CLADES_SHOWN = 40


def clades(
    adata: AnnData,
    *,
    n_clades: int = _CLADES_SHOWN,
    gene: str | None = None,
    describe_by: str | None = None,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """The supported clades with their sizes and markers, down to `n_clades` ends.

    With `gene`, a dot at every clade has the gene's mean as its colour, and the share of cells
    that have any as its area. The labels in the column `describe_by` name clades without a name.
    """
    result = Result(HeldDataset(adata), key)
    if n_clades < 1:
        raise InputError("n_clades must be at least 1")
    table, measure = with_names(clade_table(result), clade_names(result, describe_by)), None
    if gene is not None:
        found = genes_in(branches := shown_tree(result), [gene])
        for name, values in zip(("mean", "share"), found.by_branch(branches), strict=True):
            table[name] = pd.Series(values[:, 0], branches.ids)
        measure = f"{found.genes[0]}, {found.measure}"
    top = table.iloc[top_clades(result, n_clades)]
    width = 6 + max(inches_of(top["name"].dropna(), 9), 2) + bool(measure)
    heights, size = result.tree.heights[top["node"]], (width, 1.3 + 0.13 * len(top))
    colours = Colourings(result).clades.by_name
    return drawn(lambda ax: draw_clades(ax, top, heights, colours, measure), ax, size, show)


def tree(
    adata: AnnData,
    *,
    n_groups: int = MAIN_BRANCHES,
    key: str = "hdd",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """The top of the tree, down to `n_groups` branches, whether tests support them or not."""
    result = Result(HeldDataset(adata), key)
    if n_groups < 2:
        raise InputError("a tree has at least 2 branches")
    groups = result.tree.cut(result.leaves, n_groups)
    chosen = Colourings(result).of_labels(fields.CUT.name(key, n_groups), groups).by_name
    colours = [chosen.get(name, FAINT) for name in groups.categories]
    size = (6, 1 + 0.3 * len(colours))
    return drawn(
        lambda ax: draw_cut(ax, result.tree.linkage, result.leaves, colours), ax, size, show
    )


def type_tree(
    adata: AnnData, *, key: str = "hdd", ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """The tree from :func:`cellarbor.tl.type_tree`, beside the reference if it was scored on."""
    result = Result(HeldDataset(adata), key)
    found, reference = stored(result, fields.TYPES, "type_tree"), stored_reference(result)
    if reference and reference.key != found["reference_key"]:
        reference = None
    shown = (
        found,
        reference,
        Colourings(result).of_type_tree(found),
        set(found["misplaced"]["type"]),
    )
    return drawn(lambda ax: draw_type_tree(ax, *shown), ax, type_tree_size(found, reference), show)


def type_distances(
    adata: AnnData, *, key: str = "hdd", ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """The distances between the types of :func:`cellarbor.tl.type_tree`, as a heat map."""
    found = stored(Result(HeldDataset(adata), key), fields.TYPES, "type_tree")
    return drawn(lambda ax: draw_type_distances(ax, found), ax, distances_size(found), show)


def scales(
    adata: AnnData, *, key: str = "hdd", ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Which scale carries which level, from :func:`cellarbor.tl.score`."""
    scores = stored(Result(HeldDataset(adata), key), fields.SCORES, "score")
    return drawn(lambda ax: draw_scales(ax, scores), ax, (10, 3), show)


def compare(
    table: pd.DataFrame, *, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Two trees face to face, from the table of :func:`cellarbor.tl.compare` or some of its rows.

    A band joins two clades that belong together. It is as wide at each end as its share of the
    clade's cells.
    """
    return drawn(lambda ax: draw_comparison(ax, table), ax, comparison_size(table), show)
