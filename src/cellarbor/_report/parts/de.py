"""Differential expression, if the output holds a test."""

import numpy as np
import pandas as pd

from cellarbor._analyses.de.results import stored_de, sure_size
from cellarbor._model.result import Result
from cellarbor._report.de import by_group
from cellarbor._report.figures.responses import chosen_genes, draw_responses, responses_size
from cellarbor._report.inline_svg import inline_svg
from cellarbor._report.part import Finding, Part
from cellarbor._report.summary import counted

_MOST_FIGURES = 4
_MOST_RESPONSES = 1000


def _facts(rows: pd.DataFrame) -> pd.Series:
    lines: dict[str, list[str]] = {}
    for row in rows.to_dict("records"):
        genes = "; ".join(f"{way}: {row[way]}" for way in ("up", "down") if row[way])
        case = f" in {row['case']}" if "case" in row else ""
        lines.setdefault(row["group"], []).append(f"{row['n_responses']:,}{case} ({genes})")
    return pd.Series({group: ", ".join(own) for group, own in lines.items()}, dtype=object)


def de_part(result: Result, all_names: pd.Series) -> Part:
    if (found := stored_de(result)) is None:
        return Part()
    about, rows = found.about, by_group(found)
    clades = all_names.index[: 0 if "groupby" in about["design"] else None]
    names = all_names[clades].to_dict()
    linked = tuple(dict.fromkeys(group for group in rows["group"] if group in clades))
    n_genes = found.n_sure_genes
    outcome = (
        counted(n_genes, "gene changes", "genes change") if n_genes else "No gene clearly changes"
    )
    text = f"{outcome} with “{about['design']['condition']}”, {about['comparison']}"
    figures = []
    for case in found.table["case"].unique()[:_MOST_FIGURES] if "case" in found.table else [None]:
        genes = chosen_genes(one := found.of_case(case))
        figures.append(inline_svg(responses_size(one, genes), draw_responses, one, genes, names))
    responses = found.responses
    clearest = responses.iloc[np.argsort(-sure_size(responses).to_numpy())[:_MOST_RESPONSES]]
    section = {
        "rows": rows.to_dict("records"),
        "in_tree": set(linked),
        "figures": figures,
        "responses": clearest.to_dict("records"),
        "n_responses": len(responses),
    }
    facts = _facts(rows).reindex(clades, fill_value="none of its own")
    return Part(
        found=[Finding(text + (":" if linked and n_genes else "."), linked * bool(n_genes), "de")],
        check=[Finding(f"In the test of expression, {w}.", (), "de") for w in about["warnings"]],
        facts={"Responses": facts} if len(clades) else {},
        sections={"de": section | about},
    )
