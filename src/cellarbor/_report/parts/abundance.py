"""Differential abundance, if the output holds a test."""

from typing import Any

import pandas as pd

from cellarbor._analyses.abundance.results import Abundance, stored_abundance
from cellarbor._report.abundance import share_only, with_interval
from cellarbor._report.colourings import Colourings
from cellarbor._report.figures.abundance import abundance_size, draw_abundance
from cellarbor._report.figures.shares import chosen_clades, draw_shares, shares_size
from cellarbor._report.finding_colours import of_change
from cellarbor._report.inline_svg import inline_svg
from cellarbor._report.part import Finding, Part
from cellarbor._report.summary import counted

_MOST_OTHER_ROWS = 10


def _change(row: pd.Series) -> str:
    if pd.isna(row["standard_error"]):
        return "not tested"
    outcome = "more" if row["log2_fold_change"] > 0 else "fewer"
    text = (
        f"{outcome if row['selected'] else 'not selected'}: "
        f"log₂ fold change {row['log2_fold_change']:+.2f}, q = {row['q']:.2g}"
    )
    if "share_case" in row:
        text += f"; share {row['share_control']:.1%} → {row['share_case']:.1%}"
    return text + (f" in {row['case']}" if "case" in row else "")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.rename_axis("clade").reset_index().to_dict("records")


def _of_samples(found: Abundance, selected: pd.DataFrame) -> dict[str, Any]:
    """What format 2 did not keep."""
    if found.samples is None:
        return {"both_ways": [], "shares_figure": None}
    rows = pd.concat([selected, share_only(found.table).head(_MOST_OTHER_ROWS)])
    rows = rows.assign(
        plain=with_interval(rows, "share_change", 100),
        relative=with_interval(rows, "log2_fold_change"),
    )
    clades = chosen_clades(found.table)
    figure = inline_svg(shares_size(clades), draw_shares, found, clades)
    return {"both_ways": _records(rows), "shares_figure": figure}


def abundance_part(colourings: Colourings) -> Part:
    result = colourings.result
    if (found := stored_abundance(result)) is None:
        return Part()
    table, about, design = found.table, found.table.attrs, found.table.attrs["design"]
    selected, noun = (
        table[table["selected"]].sort_values("p"),
        "clade" if "parent" in table else "label",
    )
    in_tree = table.index.intersection(result.clades.index if "parent" in table else [])
    linked = tuple(clade for clade in selected.index if clade in in_tree)
    outcome = counted(len(selected), f"{noun} changes", f"{noun}s change")
    text = (
        f"{outcome if len(selected) else f'No {noun} clearly changes'} in abundance with "
        f"“{design['condition']}”, {about['comparison']}{':' if linked else '.'}"
    )
    section = {
        "figure": inline_svg(abundance_size(table), draw_abundance, table),
        "selected": _records(selected),
        "has_groups": "share_case" in table,
        "n_tested": table["standard_error"].count(),
        "noun": noun,
        "in_tree": set(in_tree),
        **_of_samples(found, selected),
    }
    columns = [design["sample"], section["has_groups"] and design["condition"]]
    has_cells = "parent" in table or result.dataset.has(f"obs/{design['groupby']}")
    facts = table.apply(_change, axis=1).reindex(result.clades.index)
    return Part(
        found=[Finding(text, linked, "abundance")],
        check=[Finding(f"In the abundance test, {w}.", (), "abundance") for w in about["warnings"]],
        facts={"Abundance": facts} if "parent" in table else {},
        colourings=colourings.of_columns(columns, "sample")
        + ([of_change(result)] if has_cells else []),
        sections={"abundance": section | about},
    )
