"""The mapping, if the output's cells were placed on another run's tree."""

import numpy as np
import pandas as pd

from cellarbor._analyses.mapping.results import Mapping, stored_mapping
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.colourings import Colouring, Colourings
from cellarbor._report.finding_colours import UNKNOWN_LABEL, of_mapped_labels, of_placing
from cellarbor._report.part import Finding, Part
from cellarbor._report.shown_tree import ShownTree
from cellarbor._report.summary import counted

_MARKERS_SHOWN = 8


def _outcome(found: Mapping) -> str:
    empty = f" Another {found.n_excluded:,} were left out." * (found.n_excluded > 0)
    return (
        f"Of {found.n_mapped:,} cells mapped onto {found.reference}, {found.n_sure:,} reach a "
        f"narrowest clade, {found.n_unsure:,} are unsure and stop at a broader one, and "
        f"{found.n_unknown:,} are unknown.{empty}"
    )


def _to_check(found: Mapping) -> list[Finding]:
    texts = []
    if found.n_unknown:
        texts.append(
            f"{counted(found.n_unknown, 'cell is', 'cells are')} unlike any in the reference, in "
            f"{counted(len(found.groups), 'group', 'groups')}."
        )
    if n_missing := len(found.missing_genes):
        texts.append(f"The cells lack {n_missing:,} of the {found.n_genes:,} genes of the tree.")
    return [Finding(text, (), "mapping") for text in texts]


def _facts(groups: pd.DataFrame, shown: ShownTree) -> dict[str, pd.Series]:
    groups = groups.astype({"group": object, "beside": object})
    sizes = groups["group"] + groups["n_cells"].map(" ({:,} cells)".format)
    own, forks = groups.set_index("group"), shown.ids[(shown.in_result < 0) & ~shown.is_unknown]
    what = pd.Series("no clade: it joins unknown cells to their nearest clade", forks)
    novelty = "{:.2f}, as a median; above 1, the reference lacks such cells"
    return {
        "It is": pd.concat(
            [what, pd.Series("a group of cells that the reference lacks", own.index)]
        ),
        "Novelty": own["novelty"].map(novelty.format),
        "Unknown beside it": sizes.groupby(groups["beside"]).agg(", ".join),
    }


def _labels(result: Result, colouring: Colouring) -> list[dict]:
    """Of the cells at hand, the commonest first."""
    cells = pd.DataFrame({"label": colouring.labels, "probability": np.nan})
    if result.has(fields.LABEL_PROBABILITY):
        cells["probability"] = result.dataset.column(fields.LABEL_PROBABILITY.name(result.key))
    cells.loc[cells["label"] == UNKNOWN_LABEL, "probability"] = np.nan
    cells = cells[result.tips >= 0]
    table = cells.groupby("label", observed=True)["probability"].agg(["size", "median"])
    table = table.assign(share=table["size"] / len(cells)).reset_index()
    return table.sort_values("size", ascending=False, kind="stable").to_dict("records")


def mapping_part(colourings: Colourings, shown: ShownTree) -> Part:
    result, found = colourings.result, stored_mapping(colourings.result)
    if found is None:
        return Part()
    part = Part(found=[Finding(_outcome(found), (), "mapping")], check=_to_check(found))
    if found.label and found.label_accuracy is not None:
        text = (
            f"On reference cells that were held out, {found.label_accuracy:.1%} of the labels of "
            f"“{found.label}” came out right. New samples can do worse."
        )
        part.sure.append(Finding(text))
    if len(found.groups):
        part.facts = _facts(found.groups, shown)
    labels = []
    if result.has(fields.LABEL):
        part.colourings.append(of_mapped_labels(colourings))
        labels = _labels(result, part.colourings[0])
    if result.has(fields.UNKNOWN) and result.has(fields.NOVELTY):
        part.colourings.append(of_placing(colourings))
    genes = {}
    if found.markers is not None:
        by_group = found.markers.astype({"gene": object}).groupby("group", observed=True)["gene"]
        genes = {group: list(own.head(_MARKERS_SHOWN)) for group, own in by_group}
    part.sections["mapping"] = {
        "outcome": _outcome(found),
        "groups": found.groups.to_dict("records"),
        "markers": genes,
        "column": fields.LABEL.name(result.key),
        "labels": labels,
        "missing_genes": list(found.missing_genes),
    }
    return part
