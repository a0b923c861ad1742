"""The mapping, if the output's cells were placed on another run's tree."""

import pandas as pd

from cellarbor._analyses.mapping.results import Mapping, stored_mapping
from cellarbor._model import fields
from cellarbor._report.colourings import Colourings
from cellarbor._report.finding_colours import of_mapped_labels, of_placing
from cellarbor._report.part import Finding, Part
from cellarbor._report.summary import counted

_MARKERS_SHOWN = 8


def _outcome(found: Mapping) -> str:
    n_sure = found.n_cells - found.n_excluded - found.n_unsure - found.n_unknown
    empty = f" {found.n_excluded:,} were left out." * (found.n_excluded > 0)
    return (
        f"Of {found.n_cells:,} cells mapped onto {found.reference}, {n_sure:,} reach a narrowest "
        f"clade, {found.n_unsure:,} are unsure and stop at a broader one, and {found.n_unknown:,} "
        f"are unknown.{empty}"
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


def _notes(groups: pd.DataFrame) -> pd.Series:
    sizes = groups["group"].astype(object) + groups["n_cells"].map(" ({:,} cells)".format)
    return sizes.groupby(groups["beside"].astype(object)).agg(", ".join)


def mapping_part(colourings: Colourings) -> Part:
    result, found = colourings.result, stored_mapping(colourings.result)
    if found is None:
        return Part()
    part = Part(found=[Finding(_outcome(found))], check=_to_check(found))
    if found.label and found.label_accuracy is not None:
        text = (
            f"On reference cells that were held out, {found.label_accuracy:.1%} of the labels of "
            f"“{found.label}” came out right. New samples can do worse."
        )
        part.sure.append(Finding(text))
    if len(found.groups):
        part.facts = {"Unknown beside it": _notes(found.groups)}
    if result.has(fields.LABEL):
        part.colourings.append(of_mapped_labels(colourings))
    if result.has(fields.UNKNOWN) and result.has(fields.NOVELTY):
        part.colourings.append(of_placing(result))
    genes = {}
    if found.markers is not None:
        by_group = found.markers.astype({"gene": object}).groupby("group", observed=True)["gene"]
        genes = {group: " ".join(own.head(_MARKERS_SHOWN)) for group, own in by_group}
    part.sections["mapping"] = {
        "outcome": _outcome(found),
        "groups": found.groups.to_dict("records"),
        "markers": genes,
        "missing_genes": list(found.missing_genes),
    }
    return part
