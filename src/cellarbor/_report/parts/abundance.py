"""Differential abundance, if the output holds a test."""

from typing import Any

import pandas as pd

from cellarbor._analyses.abundance.results import Abundance, stored_abundance
from cellarbor._report.abundance import named, share_only, with_interval
from cellarbor._report.colourings import Colourings
from cellarbor._report.figures.abundance import NO_CHANGE, abundance_size, draw_abundance
from cellarbor._report.figures.shares import chosen_clades, draw_shares, shares_size
from cellarbor._report.finding_colours import of_change
from cellarbor._report.inline_svg import inline_svg
from cellarbor._report.part import Finding, Part
from cellarbor._report.summary import counted

_MOST_OTHER_ROWS = 10
_MOST_SHARES = 3000


def _change(row: pd.Series, fdr: float) -> str:
    if pd.isna(row["standard_error"]):
        return "not tested"
    outcome = "more" if row["log2_fold_change"] > 0 else "fewer"
    if not row["selected"]:
        is_shared = row["q"] <= fdr
        outcome = "a broader or narrower clade fits the change better" if is_shared else NO_CHANGE
    text = f"{outcome}: log₂ fold change {row['log2_fold_change']:+.2f}, q = {row['q']:.2g}"
    if "share_case" in row:
        text += f"; share {row['share_control']:.1%} → {row['share_case']:.1%}"
    return text + (f" in {row['case']}" if "case" in row else "")


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.rename_axis("clade").reset_index().to_dict("records")


def _of_samples(found: Abundance, selected: pd.DataFrame) -> dict[str, Any]:
    """What format 2 did not keep."""
    if found.samples is None:
        return {"both_ways": [], "shares_figure": None, "shares": []}
    rows = pd.concat([selected, share_only(found.table).head(_MOST_OTHER_ROWS)])
    rows = rows.assign(
        plain=with_interval(rows, "share_change", 100),
        relative=with_interval(rows, "log2_fold_change"),
    )
    clades = chosen_clades(found.table)
    figure = inline_svg(shares_size(clades), draw_shares, found, clades)
    shares = found.shares().rename(columns={found.table.index.name: "clade"})
    shares = shares[shares["clade"].isin(clades)].head(_MOST_SHARES).to_dict("records")
    return {"both_ways": _records(rows), "shares_figure": figure, "shares": shares}


def abundance_part(colourings: Colourings, names: pd.Series) -> Part:
    result = colourings.result
    if (found := stored_abundance(result)) is None:
        return Part()
    found = named(found, names)
    table, about, design = found.table, found.table.attrs, found.table.attrs["design"]
    selected, noun = (
        table[table["selected"]].sort_values("p"),
        "clade" if "parent" in table else "label",
    )
    in_tree = table.index.intersection(names.index if "parent" in table else [])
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
        "most_shares": _MOST_SHARES,
        **_of_samples(found, selected),
    }
    columns = [design["sample"], section["has_groups"] and design["condition"]]
    has_cells = "parent" in table or result.dataset.has(f"obs/{design['groupby']}")
    facts = table.apply(_change, axis=1, fdr=about["fdr"]).reindex(names.index)
    return Part(
        found=[Finding(text, linked, "abundance")],
        check=[Finding(f"In the abundance test, {w}.", (), "abundance") for w in about["warnings"]],
        facts={"Abundance": facts} if "parent" in table else {},
        colourings=colourings.of_columns(columns, "sample")
        + ([of_change(result)] if has_cells else []),
        sections={"abundance": section | about},
    )
