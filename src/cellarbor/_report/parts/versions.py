"""The user's edits, and how the tree differs from an earlier one."""

import logging
from contextlib import nullcontext
from typing import Any

import pandas as pd

from cellarbor._analyses.comparison.overlap import overlap_of
from cellarbor._analyses.comparison.pipeline import CHANGES, comparison_table
from cellarbor._analyses.editing.results import as_found, extended, stored_edits
from cellarbor._engine.context import Context
from cellarbor._errors import InputError
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.figures.comparison import comparison_size, draw_comparison
from cellarbor._report.inline_svg import inline_svg
from cellarbor._report.names import clade_names
from cellarbor._report.part import Finding, Part
from cellarbor._report.summary import counted

logger = logging.getLogger("cellarbor")


def _in_words(value: Any, known: dict[str, str]) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{known.get(k, k)}: {_in_words(v, known)}" for k, v in value.items())
    if isinstance(value, list):
        return ", ".join(_in_words(own, known) for own in value)
    return known.get(value, str(value))


def _by_accession(result: Result) -> dict[str, str]:
    """Edits are stored by accession, which tells a reader nothing."""
    return {
        accession: f"{name} ({accession})"
        for own in (result, extended(result, as_found(result)))
        for accession, name in zip(own.clades.accession, clade_names(own), strict=True)
        if name
    }


def edits_part(result: Result, clades: pd.DataFrame) -> Part:
    if not (edits := stored_edits(result)):
        return Part()
    text = f"You have made {counted(len(edits), 'edit', 'edits')} to the tree"
    had_leaves = result.dataset.column(fields.FOUND_LEAF.name(result.key)).to_numpy() >= 0
    if n_dropped := int((had_leaves & (result.leaves < 0)).sum()):
        text += f", and dropped {counted(n_dropped, 'cell', 'cells')}"
    edited = clades[clades["edit"].notna()] if "edit" in clades else clades[:0]
    rows, known = [], _by_accession(result)
    for edit in edits:
        data = edit.as_data()
        subject, why = data.pop(edit.action), data.pop("why", "")
        rows.append([edit.action, _in_words(subject, known), _in_words(data, known), why])
    section = {"summary": text, "rows": rows, "clades": edited.reset_index().to_dict("records")}
    text += ". These clades are yours:" if len(edited) else "."
    return Part(found=[Finding(text, tuple(edited.index), "edits")], sections={"edits": section})


def _table(context: Context, old: Result, new: Result) -> pd.DataFrame:
    return comparison_table(overlap_of(old, new, lambda: nullcontext(context)))


def comparison_part(
    context: Context, result: Result, names: pd.Series, earlier: Result | None
) -> Part:
    """With the earlier version; without one, an edited tree with itself as the run found it."""
    if earlier is not None:
        title = earlier.dataset.paths[0].name if earlier.dataset.paths else "the earlier tree"
        table = _table(context, earlier, result)
    elif result.has(fields.FOUND):
        earlier, title = extended(result, as_found(result)), "the tree before your edits"
        try:
            table = _table(context, earlier, result)
        except InputError as error:
            logger.info("the report has no comparison with %s: %s", title, error)
            return Part()
    else:
        return Part()
    for side, own in ("old", clade_names(earlier)), ("new", names):
        table[f"{side}_name"] = table[side].map(own.mask(own == "")).astype(object)
    counts = {
        change: table.loc[table["change"] == change, "new" if change == "new" else "old"].nunique()
        for change in CHANGES
    }
    listed = ", ".join(f"{n:,} {change}" for change, n in counts.items() if n)
    text = f"Narrowest clades since {title}: {listed}."
    rows = table.sort_values("change", key=lambda change: change == "kept", kind="stable")
    links = table.dropna(subset="new").fillna({"old": "", "old_name": ""}).astype({"old": object})
    former = (links["change"] + " " + links["old_name"] + " " + links["old"]).str.strip()
    section = {
        "summary": text,
        "evidence": table["evidence"].iloc[0],
        "rows": rows.astype(object).where(rows.notna(), None).to_dict("records"),
        "figure": inline_svg(comparison_size(table), draw_comparison, table),
    }
    return Part(
        found=[Finding(text, (), "comparison")],
        facts={"Earlier": former.groupby(links["new"]).agg("; ".join)},
        sections={"comparison": section},
    )
