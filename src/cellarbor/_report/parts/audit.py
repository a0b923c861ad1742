"""The audit of a column of labels, if the output holds one."""

from collections import defaultdict

import numpy as np
import pandas as pd

from cellarbor._analyses.audit.results import Audit, stored_audit
from cellarbor._io.columns import labels_in
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.colourings import Colourings
from cellarbor._report.finding_colours import of_doubt, of_suggestions
from cellarbor._report.part import Finding, Part
from cellarbor._report.parts.scores import misplaced_finding
from cellarbor._report.summary import counted


def _in_a_sentence(audit: Audit) -> tuple[str, bool]:
    """With whether anything was found."""
    n_doubtful = int(audit.labels["n_doubtful"].sum())
    counts = [
        (n_doubtful, "cell is doubtful", "cells are doubtful"),
        (len(audit.covering), "label covers several clades", "labels cover several clades"),
        (len(audit.alike), "pair cannot be told apart", "pairs cannot be told apart"),
        (len(audit.unlabelled), "clade has no label", "clades have no label"),
    ]
    found = ", ".join(counted(*words) for words in counts if words[0])
    return f"In the labels of “{audit.label}”, {found or 'the audit found no fault'}.", bool(found)


def _notes(audit: Audit) -> pd.Series:
    notes = defaultdict(list)
    for row in audit.covering.itertuples():
        for clade in row.clades.split(", "):
            notes[clade].append(f"one of {row.n_clades} distinct clades of “{row.label}”")
    for clade in audit.unlabelled["clade"]:
        notes[clade].append("no label stands for it")
    return pd.Series({clade: "; ".join(own) for clade, own in notes.items()}, dtype=object)


def _counted(result: Result, audit: Audit, row: dict) -> list[int]:
    if audit.label not in result.dataset.keys("obs"):
        return []
    is_own = labels_in(result.dataset, audit.label) == row["label"]
    return [(result.cells_of(clade) & is_own).sum() for clade in row["clades"].split(", ")]


def audit_part(colourings: Colourings, already_shown: list[dict] | None) -> Part:
    """`already_shown` has the misplaced types of the scores' hierarchy, which need no repeating."""
    result, audit = colourings.result, stored_audit(colourings.result)
    if audit is None:
        return Part()
    text, has_faults = _in_a_sentence(audit)
    finding = [Finding(text, (), "audit")]
    part = Part(check=finding) if has_faults else Part(sure=finding)
    part.facts = {"Audit": _notes(audit)}
    part.colourings = colourings.of_columns([audit.label], "type")
    if has_cells := bool(part.colourings) and all(
        map(result.has, (fields.DOUBT, fields.SUGGESTION))
    ):
        doubt = of_doubt(result)
        part.colourings += [doubt, of_suggestions(colourings)]
        part.listed_cells = np.asarray(doubt.labels == "doubtful")
    misplaced = None if audit.misplaced is None else audit.misplaced.to_dict("records")
    if audit.misplaced is None or misplaced == already_shown:
        misplaced = None
    else:
        part.check += misplaced_finding(audit.misplaced, "audit")
    tables = {
        "doubtful": audit.labels[audit.labels["n_doubtful"] > 0],
        "covering": audit.covering,
        "alike": audit.alike,
        "unlabelled": audit.unlabelled,
    }
    rows = {name: t.to_dict("records") for name, t in tables.items()}
    for row in rows["covering"]:
        # Format 2 stored no counts.
        counts = (
            row["n_in_clades"].split(", ") if "n_in_clades" in row else _counted(result, audit, row)
        )
        row["parts"] = list(zip(row["clades"].split(", "), map(int, counts), strict=False))
    about = {"label": audit.label, "misplaced": misplaced, "has_cells": has_cells}
    part.sections = {"audit": rows | about}
    return part
