"""The clades themselves: how many, how firm, and which deserve a second look."""

import pandas as pd

from cellarbor._analyses.clades import sample_column
from cellarbor._model import fields
from cellarbor._model.clades import NOT_TESTED
from cellarbor._model.result import Result
from cellarbor._report import summary, verdict
from cellarbor._report.colourings import Colourings
from cellarbor._report.finding_colours import of_branches
from cellarbor._report.part import Finding, Part
from cellarbor._report.shown_tree import ShownTree
from cellarbor._report.summary import counted

_SMALL_CLADE = 30
_POORLY_MIXED = 0.3
_VERDICTS = {
    "distinct": "distinct: a gap lies between them",
    "graded": "graded: they differ, with no gap",
    "unsupported": "none: nothing shows more than one population",
    NOT_TESTED: NOT_TESTED,
}


def _support(value: float) -> str:
    figure = "above 0.99" if value > 0.99 else f"{value:.2f}"
    return f"{figure} of 1: how sure the test is that it differs from its sister"


def _sizes(shown: ShownTree) -> dict[str, pd.Series]:
    n_cells, result = pd.Series(shown.n_cells, shown.ids), shown.result
    shares = 100 * n_cells / max(n_cells.iloc[0], 1)
    facts = {"Cells": n_cells.map("{:,}".format) + shares.map(" ({:.3g}%)".format)}
    if result.queries:
        facts["Cells"] += " of those mapped"
        theirs = pd.Series(result.clades.n_cells, result.clades.index)
        facts["In the reference"] = theirs.map("{:,} cells".format)
    return facts


def _facts(clades: pd.DataFrame, samples: str | None, is_mapped: bool) -> dict[str, pd.Series]:
    effect = "{:.1f} standard deviations lie between it and its sister"
    facts = {
        "Against its sister": clades["verdict"].map(_VERDICTS),
        "Support": clades["support"].dropna().map(_support),
        "Effect": clades["effect"].dropna().map(effect.format),
        "Its own split": clades["split"].map(_VERDICTS),
    }
    if "stability" in clades:  # support is all but 1 for any split that a run keeps
        facts = {"Stability" if name == "Support" else name: own for name, own in facts.items()}
        stability = "{:.2f} of 1: how well it returns when cells are drawn anew"
        facts["Stability"] = clades["stability"].dropna().map(stability.format)
    if is_mapped:
        facts = {name: own.map("{} (reference)".format, "ignore") for name, own in facts.items()}
    facts["Accession"] = clades["accession"]
    if "term" in clades:
        facts["Term"] = clades["term"]
    if "edit" in clades:
        facts["Edit"] = clades["edit"].str.replace(" by user", " by you")
        facts["Its own split"] += clades["split_by"].notna().map({True: " (yours)", False: ""})
    if "n_samples" in clades:
        of_all = f" of {clades['n_samples'].iloc[0]:,} ({samples})"
        facts["Samples"] = clades["n_samples"].map("{:,}".format) + of_all
    if "batch_mixing" in clades:
        mixing = "{:.2f}: 0 is apart, and 1 as by chance" + " (reference)" * is_mapped
        facts["Batch mixing"] = clades["batch_mixing"].dropna().map(mixing.format)
    return facts


def _headline(result: Result, clades: pd.DataFrame) -> str:
    n_cells, sizes = clades["n_cells"].iloc[0], clades.loc[clades["is_narrowest"], "n_cells"]
    if n_cells == result.clades.n_cells[0] and not result.is_mapped.any():
        return summary.what_was_found(clades)
    return (
        f"These {n_cells:,} cells reach {(sizes > 0).sum():,} of the "
        f"{counted(len(sizes), 'clade', 'clades')} that were found in {result.clades.n_cells[0]:,}."
    )


def _shape(clades: pd.DataFrame) -> list[Finding]:
    sizes = clades.loc[clades["is_narrowest"] & (clades["n_cells"] > 0), "n_cells"]
    text = "A clade is a group of similar cells: a branch of the tree that tests support."
    if len(sizes) < 2:
        return [Finding(text)]
    text += f" These hold {sizes.min():,} to {sizes.max():,} cells. The largest:"
    return [Finding(text, tuple(sizes.nlargest(3).index))]


def _to_check(result: Result, clades: pd.DataFrame) -> list[Finding]:
    found, tips, health = [], clades[clades["is_narrowest"]], result.model.health
    if len(own := summary.of_one_sample(clades)):
        advice = 2 * len(own) > len(tips) and not result.model.params.integrate
        text = (
            f"{counted(len(own), 'clade has', 'clades have')} nine in ten cells or more from one "
            f"value of “{sample_column(result)}”, and may show that and not a cell type"
            f"{' (--integrate corrects for it)' * advice}:"
        )
        found.append(Finding(text, tuple(own.sort_values("n_cells", ascending=False).index)))
    if "batch_mixing" in tips and len(apart := tips[tips["batch_mixing"] < _POORLY_MIXED]):
        text = f"Batches stay apart within {counted(len(apart), 'clade', 'clades')}:"
        found.append(Finding(text, tuple(apart.sort_values("batch_mixing").index)))
    if len(small := tips[result.clades.n_cells[result.clades.is_tip] < _SMALL_CLADE]):
        text = (
            f"{counted(len(small), 'clade rests', 'clades rest')} on fewer than {_SMALL_CLADE} "
            "cells. Doublets and damaged cells form such clades too:"
        )
        found.append(Finding(text, tuple(small.index)))
    if len(forced := clades[~clades["is_narrowest"] & (clades["split"] == "unsupported")]):
        text = f"No test supports the split of {counted(len(forced), 'clade', 'clades')}:"
        found.append(Finding(text, tuple(forced.index)))
    if health.n_empty:
        found.append(
            Finding(f"{counted(health.n_empty, 'empty cell was', 'empty cells were')} left out.")
        )
    if len(clades) > 1 and "n_samples" not in clades:
        text = "No samples were named (--sample), so a clade may be one donor's or one batch's."
        found.append(Finding(text))
    return found


def clades_part(colourings: Colourings, shown: ShownTree, clades: pd.DataFrame) -> Part:
    result, samples = colourings.result, sample_column(colourings.result)
    columns = [samples, result.model.health.batch, *result.model.params.integrate]
    part = Part(
        facts=_sizes(shown) | _facts(clades, samples, bool(result.queries)),
        colourings=[of_branches(colourings, shown), *colourings.levels],
    )
    part |= Part(colourings=colourings.of_columns(columns, "sample"))
    cautions = verdict.cautions(result.model.health, result.stored(fields.REFERENCE))
    part.check = list(map(Finding, cautions))
    part.cautions = verdict.cautions(result.model.health, None)
    if result.queries:
        part.cautions.append("The tree is the reference's; the cells were mapped onto it.")
    if clades["split"].iloc[0] == NOT_TESTED and "edit" not in clades:
        n_cells, n_tips = clades["n_cells"].iloc[0], clades["is_narrowest"].sum()
        part.found = [
            Finding(f"The tree of {n_cells:,} cells, from an older cellarbor."),
            Finding(f"Its {n_tips} highest branches are shown. That number is no finding."),
        ]
        part.sure = [Finding("No branch was tested. Run cellarbor again to get clades.")]
        part.cautions.append("No branch was tested.")
        return part
    part.found = [Finding(_headline(result, clades)), *_shape(clades)]
    part.sure = list(map(Finding, summary.how_sure(clades)))
    if len(clades) > 1:
        text = (
            "The tests say that cells differ, not why: the cell cycle or stress can split a type."
        )
        part.sure.append(Finding(text))
    if not result.is_mapped.any():
        part.check += _to_check(result, clades)
    return part
