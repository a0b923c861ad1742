"""Differential abundance as a few lines, and as pictures."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cellarbor._analyses.abundance.results import Abundance
from cellarbor._report.names import with_names

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
_LINES_SHOWN, _OTHER_LINES_SHOWN = 20, 6


def save_picture(
    path: Path, suffix: str, size: tuple[float, float], draw: Callable[..., None], *args: Any
) -> None:
    figure = Figure(size, layout="constrained")
    draw(figure.add_subplot(), *args)
    figure.savefig(path, format=suffix.lower().lstrip("."), dpi=150)


def named(found: Abundance, names: pd.Series) -> Abundance:
    return replace(found, table=with_names(found.table, names))


def with_interval(table: pd.DataFrame, column: str, scale: float = 1) -> list[str]:
    ends = scale * table[[column, f"{column}_low", f"{column}_high"]].to_numpy()
    # A change for each unit of a number, such as the age, is small.
    form = "+.1f" if "share_case" in table else "+.2g"
    return [
        "not tested" if pd.isna(low) else f"{change:{form}} ({low:{form}} to {high:{form}})"
        for change, low, high in ends
    ]


def share_only(table: pd.DataFrame) -> pd.DataFrame:
    """The clades whose share changes, but not against the steady cells; clearest first."""
    return table[table["depends_on_reference"] & ~table["selected"]].sort_values("q_against_all")


def _lines(table: pd.DataFrame, most: int, q: str) -> list[str]:
    shown = table.head(most)
    shares = shown.filter(["share", "share_control", "share_case"]).map("{:.1%}".format)
    columns = (
        shown.filter(["name", "n_cells", "case"])
        .fillna("")
        .assign(
            share=shares.agg(" → ".join, axis=1),
            **{
                "change in points": with_interval(shown, "share_change", 100),
                "log2 fold change": with_interval(shown, "log2_fold_change"),
            },
            **{q: shown[q].map("{:.2g}".format)},
        )
    )
    more = [f"… and {len(table) - len(shown)} more, which -o writes"] * (len(table) > len(shown))
    return [columns.reset_index().to_string(index=False), *more]


def summary(table: pd.DataFrame) -> str:
    about, found = table.attrs, table[table["selected"]].sort_values("p")
    if len(table) == 1:
        return f"{about['comparison']}\nThe cells are one clade, so there is nothing to compare."
    lines = [
        about["comparison"],
        f"{'Clades' if 'parent' in table else 'Labels'} that change, at a false discovery rate of "
        f"{about['fdr']:g}: {len(found) or 'none'} of {table['standard_error'].count():,} tested.",
        *(_lines(found, _LINES_SHOWN, "q") if len(found) else ()),
        f"Fold changes are against {about['compared_with']}."
        + " Intervals are of 95%." * bool(len(found)),
    ]
    if len(others := share_only(table)):
        lines.append("These change against all other cells, but not so against those:")
        lines += _lines(others, _OTHER_LINES_SHOWN, "q_against_all")
    return "\n".join(lines)
