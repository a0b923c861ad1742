"""The clades that no label stands for."""

import numpy as np
import pandas as pd

from cellarbor._analyses.naming.pipeline import cells_by_label, is_labelled
from cellarbor._io.columns import as_stored
from cellarbor._model import fields
from cellarbor._model.result import Result, top_genes
from cellarbor._numerics.clustering.thresholds import FEWEST_CELLS

# A label stands for a clade if it has this share of its cells, or has this share of its own there.
_MAJORITY = 0.5


def clades_without_a_label(result: Result, labels: pd.Categorical) -> pd.DataFrame:
    """The broadest clades whose parts are all unlabelled, or all a mix of other clades' labels."""
    clades = result.clades
    everything = cells_by_label(clades, result.tips, labels.codes, len(labels.categories))
    counts, sizes = everything[:, :-1], everything.sum(axis=1)
    labelled = counts.sum(axis=1)
    # Where few cells are labelled at all, a small clade may have none by chance.
    is_telling = sizes * labelled[0] / sizes[0] >= FEWEST_CELLS
    is_bare = ~is_labelled(everything)
    is_home = counts >= _MAJORITY * np.minimum(labelled[:, None], counts[0])
    lacks = np.where(is_bare, is_telling, ~is_home.any(axis=1) & is_telling)
    has_any = clades.summed_up((clades.is_tip & ~lacks & is_telling).astype(int)) > 0
    is_found = lacks & ~has_any
    found = np.flatnonzero(
        [is_found[c] and not _lies_in(is_found, clades.parent, c) for c in range(len(clades))]
    )
    genes = (
        top_genes(result, "rest").fillna("").to_numpy(object)
        if result.has(fields.MARKERS)
        else None
    )
    commonest = np.asarray(labels.categories, object)[counts.argmax(axis=1)]
    table = {
        "clade": clades.ids,
        "n_cells": sizes,
        "reason": np.where(is_bare, "unlabelled", "mixed").astype(object),
        "share_labelled": labelled / np.maximum(sizes, 1),
        "commonest_label": np.where(labelled > 0, commonest, ""),
        "its_share": counts.max(axis=1) / np.maximum(sizes, 1),
        "markers": np.full(len(clades), "", object) if genes is None else genes,
    }
    chosen = pd.DataFrame(table).iloc[found]
    return as_stored(chosen.sort_values(["reason", "n_cells"], ascending=False, kind="stable"))


def _lies_in(chosen: np.ndarray, parent: np.ndarray, clade: int) -> bool:
    while (clade := parent[clade]) >= 0:
        if chosen[clade]:
            return True
    return False
