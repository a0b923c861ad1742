"""The abundance test, if the output holds one."""

import pandas as pd

from cellarbor._analyses.abundance.results import stored_abundance
from cellarbor._report.colourings import Colourings
from cellarbor._report.figures.abundance import abundance_size, draw_abundance
from cellarbor._report.finding_colours import of_change
from cellarbor._report.inline_svg import inline_svg
from cellarbor._report.part import Finding, Part
from cellarbor._report.summary import counted


def _change(row: pd.Series) -> str:
    if pd.isna(row["standard_error"]):
        return "not tested"
    outcome = "more" if row["log2_fold_change"] > 0 else "fewer"
    return (
        f"{outcome if row['selected'] else 'not selected'}: "
        f"log₂ fold change {row['log2_fold_change']:+.2f}, q = {row['q']:.2g}"
    )


def abundance_part(colourings: Colourings) -> Part:
    table = stored_abundance(colourings.result)
    if table is None:
        return Part()
    about, selected = table.attrs, table[table["selected"]].sort_values("p")
    outcome = counted(len(selected), "clade changes", "clades change")
    text = (
        f"{outcome if len(selected) else 'No clade clearly changes'} in abundance with "
        f"“{about['design']['condition']}”, {about['comparison']}{':' if len(selected) else '.'}"
    )
    section = {
        "figure": inline_svg(abundance_size(table), draw_abundance, table),
        "selected": selected.reset_index().to_dict("records"),
        "has_groups": "share_case" in table,
        "n_tested": table["standard_error"].count(),
    }
    columns = [about["design"]["sample"], section["has_groups"] and about["design"]["condition"]]
    return Part(
        found=[Finding(text, tuple(selected.index), "abundance")],
        check=[Finding(f"In the abundance test, {w}.", (), "abundance") for w in about["warnings"]],
        facts={"Abundance": table.apply(_change, axis=1)},
        colourings=[*colourings.of_columns(columns, "sample"), of_change(colourings.result)],
        sections={"abundance": section | about},
    )
