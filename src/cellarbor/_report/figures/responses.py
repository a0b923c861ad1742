"""A heat map of the clearest responses, with the clade in which each is shared."""

from collections.abc import Mapping, Sequence
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from cellarbor._analyses.de.results import DifferentialExpression, sure_size
from cellarbor._errors import InputError
from cellarbor._numerics.abundance.levels import under
from cellarbor._report.colours import ALERT, FEWER, INK, MORE, NO_LABEL
from cellarbor._report.figures.text import PLAIN, shortened, warnings_in_lines, wrapped

MOST_GENES = 200
_GENES_BY_DEFAULT, _GENES_OF_A_GROUP = 40, 8
_MOST_COLUMNS_NAMED = 70
_LETTERS_OF_A_LINE = 44


def chosen_genes(found: DifferentialExpression, genes: Sequence[str] = ()) -> list[str]:
    """By default the clearest of each group, and more of them where more respond; in tree order."""
    if len(genes) > MOST_GENES:
        raise InputError(f"{len(genes):,} genes are too many to draw; the limit is {MOST_GENES}")
    if untested := pd.Index(genes).difference(found.table["gene"].unique()).tolist():
        raise InputError(f"{untested[0]!r} is not among the genes that could be tested")
    if genes:
        return list(dict.fromkeys(genes))
    responses = found.responses.assign(place=np.arange(len(found.responses)))
    # A gene stands once, with its clearest response.
    responses = responses.iloc[np.argsort(-sure_size(responses).to_numpy())]
    responses = responses.drop_duplicates("gene")
    by_group = responses.groupby("group")
    rank = by_group.cumcount()
    urgency = (rank + 1) / np.log1p(by_group["gene"].transform("size"))
    chosen = urgency[rank < _GENES_OF_A_GROUP].nsmallest(_GENES_BY_DEFAULT).index
    clearest = found.table.nsmallest(_GENES_OF_A_GROUP, "p")
    return list(responses.loc[chosen].sort_values("place")["gene"]) or list(
        clearest["gene"].unique()
    )


def _columns(found: DifferentialExpression) -> np.ndarray:
    """The lowest groups that have rows in the table, by position."""
    groups = found.groups
    is_listed = groups["group"].isin(found.table["group"].unique())
    return np.flatnonzero(is_listed & (groups["is_lowest"] | ("groupby" in found.about["design"])))


def responses_size(found: DifferentialExpression, genes: Sequence[str]) -> tuple[float, float]:
    return 3.4 + 0.28 * np.clip(len(_columns(found)), 8, 45), 4.2 + 0.18 * len(genes)


def draw_responses(
    ax: Axes, found: DifferentialExpression, genes: Sequence[str], names: Mapping[str, str]
) -> None:
    """Of one comparison. A frame holds the groups in which a response is shared."""
    ids, columns = pd.Index(found.groups["group"]), _columns(found)
    rows = found.table[found.table["gene"].isin(genes)].drop_duplicates(["gene", "group"])
    change, q = (
        rows.pivot(index="gene", columns="group", values=name)
        .reindex(index=genes, columns=ids[columns])
        .to_numpy(float)
        for name in ("log2_fold_change", "q")
    )
    colours = LinearSegmentedColormap.from_list("change", [FEWER, "white", MORE])
    reach = np.quantile(np.abs(np.nan_to_num(change)), 0.9) or 1
    mesh = ax.pcolormesh(change, cmap=colours.with_extremes(bad=NO_LABEL), vmin=-reach, vmax=reach)
    down, across = np.nonzero(q <= found.about["fdr"])
    ax.scatter(across + 0.5, down + 0.5, s=16, color=INK, edgecolors="white", linewidths=0.6)
    parent, responses = ids.get_indexer_for(found.groups["parent"]), found.responses
    for gene, group in responses.loc[responses["gene"].isin(genes), ["gene", "group"]].to_numpy():
        if len(held := np.flatnonzero(under(parent, ids == group)[columns])):
            corner = held[0] + 0.05, list(genes).index(gene) + 0.12
            ax.add_patch(Rectangle(corner, len(held) - 0.1, 0.76, fill=False, color=INK))
    labels = [
        wrapped(f"{names.get(name, '')} {name}".strip(), _LETTERS_OF_A_LINE)
        for name in ids[columns]
    ]
    named = np.arange(0, len(columns), -(-len(columns) // _MOST_COLUMNS_NAMED) or 1)
    ax.set_xticks(named + 0.5, [labels[at] for at in named], rotation=90, size=8, **PLAIN)
    ax.set_yticks(np.arange(len(genes)) + 0.5, [shortened(g) for g in genes], size=8, **PLAIN)
    ax.set_ylim(len(genes), 0)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(mesh, ax=ax, shrink=0.4, extend="both", label="log₂ fold change")
    bar.ax.tick_params(labelsize=8)
    case = f"{shortened(found.groups['case'].iloc[0])}. " if "case" in found.groups else ""
    key = f"Frame: shared. Dot: q ≤ {found.about['fdr']:g}. Grey: not tested"
    inches = responses_size(found, genes)[0] - 1.5
    title = fill(f"Genes that change: {found.about['comparison']}", int(13 * inches))
    ax.set_title(f"{title}\n{case}{key}", loc="left", size=9, **PLAIN)
    warnings = warnings_in_lines(found.about["warnings"], inches)
    ax.set_xlabel(warnings, loc="left", size=8, color=ALERT, **PLAIN)
