"""The tree against the user's hierarchy, if it was scored."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._analyses.reference import Reference, stored_reference
from cellarbor._analyses.scoring.type_tree import tree_of_types
from cellarbor._engine.context import Context
from cellarbor._errors import InputError
from cellarbor._model import fields
from cellarbor._numerics.diffusion.scales import is_scale
from cellarbor._report.branches import label_counts
from cellarbor._report.colourings import Colouring, Colourings, by_cell
from cellarbor._report.colours import INK
from cellarbor._report.figures import heat_maps
from cellarbor._report.figures.type_tree import STABLE, draw_type_tree, type_tree_size
from cellarbor._report.inline_svg import inline_svg
from cellarbor._report.part import Finding, Part
from cellarbor._report.score_table import HEADLINE_SCORES
from cellarbor._report.summary import counted
from cellarbor._report.verdict import verdict

logger = logging.getLogger("cellarbor")

_NEAREST = 4
_TITLES = {
    "hdd": "HDD",
    "tree": "The tree",
    "embedding": "Plain embedding",
    "shuffled": "Shuffled labels",
}


def _score_rows(scores: pd.DataFrame) -> list[tuple[str, list[Any]]]:
    table = scores.set_index(["distance", "score"])
    present = [name for name in dict.fromkeys(scores["distance"]) if not is_scale(name)]
    return [
        (
            _TITLES.get(name, name),
            table.reindex([(name, s) for s in HEADLINE_SCORES]).to_dict("records"),
        )
        for name in sorted(present, key=lambda name: name == "shuffled")
    ]


def _resolution(colourings: Colourings, reference: Reference) -> list[Finding]:
    """Broad agreement says nothing of whether the finest types were told apart."""
    result = colourings.result
    counts = label_counts(result.clades, result.tips, reference.types, len(reference.type_nodes))
    of_clade, of_type = np.bincount(counts.row, counts.data), counts.tocsr()[0].toarray()[0]
    is_match = 2 * counts.data > np.maximum(of_clade[counts.row], of_type[counts.col])
    n_own, n_types = len(np.unique(counts.col[is_match])), np.count_nonzero(of_type)
    text = (
        f"{n_own:,} of your {n_types:,} finest types can be matched with a clade, "
        "so that each holds most of the other."
    )
    return [Finding(text)]


def misplaced_finding(table: pd.DataFrame, section: str) -> list[Finding]:
    text = f"{counted(len(table), 'type sits', 'types sit')} elsewhere than your hierarchy says."
    return [Finding(text, (), section)] * (len(table) > 0)


def _nearest(names: np.ndarray, distances: np.ndarray) -> dict[str, list[str]]:
    order = np.argsort(distances - np.eye(len(names)), axis=1, kind="stable")[:, 1 : _NEAREST + 1]
    return dict(zip(names, names[order].tolist(), strict=True))


def _types(context: Context, colourings: Colourings, reference: Reference) -> Part:
    result = colourings.result
    found = result.stored(fields.TYPES)
    try:
        if found is None or found["reference_key"] != reference.key:
            found = tree_of_types(context, result, reference)
    except InputError as error:
        logger.info("the report has no tree of types: %s", error)
        return Part()
    misplaced = found["misplaced"]
    drawn = found, reference, colourings.type_colours, set(misplaced["type"])
    left_out = np.delete(np.array(reference.type_names, object), found["reference_types"])
    section = {
        "tree": inline_svg(type_tree_size(found, reference), draw_type_tree, *drawn),
        "stable": STABLE,
        "left_out": list(left_out),
        "misplaced": misplaced.to_dict("records"),
        "groups": found["clades"].sort_values("type_f1", kind="stable").to_dict("records"),
        "distances": inline_svg(
            heat_maps.distances_size(found), heat_maps.draw_type_distances, found
        ),
    }
    labels = by_cell(reference.type_names, reference.types)
    return Part(
        check=misplaced_finding(misplaced, "types"),
        colourings=[Colouring("type", "hidden", labels, [INK] * len(labels.categories))],
        sections={"types": section},
        nearest_types=_nearest(np.asarray(found["names"], object), np.asarray(found["distances"])),
    )


def scores_part(context: Context, colourings: Colourings, has_clades: bool) -> Part:
    reference, scores = stored_reference(colourings.result), colourings.result.stored(fields.SCORES)
    if (
        reference is None
        or scores is None
        or scores.dropna(subset="value").query("score == 'triplet'").empty
    ):
        unscored = Finding("No held-out labels were scored against the tree.")
        return Part(sure=[unscored] * (not colourings.result.is_mapped.any()))
    headline, sentences = verdict(scores)
    size = (10, 1.3 + 0.4 * len(reference.depths))
    section = {
        "sentences": [headline, *sentences],
        "names": [name[0].upper() + name[1:] for name in HEADLINE_SCORES.values()],
        "rows": _score_rows(scores),
        "scales": reference.depths and inline_svg(size, heat_maps.draw_scales, scores),
    }
    sure = [Finding(headline, (), "agreement")]
    sure += _resolution(colourings, reference) if has_clades else []
    return _types(context, colourings, reference) | Part(sure=sure, sections={"agreement": section})
