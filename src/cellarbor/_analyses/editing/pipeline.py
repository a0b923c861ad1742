"""Edits of a result's clades, and all the fields that follow from the new tree."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._analyses.editing import results
from cellarbor._analyses.editing.disk import disk_after
from cellarbor._analyses.editing.editor import Editor
from cellarbor._analyses.editing.edits import Edit, as_json
from cellarbor._analyses.editing.markers import Workers, markers_after
from cellarbor._analyses.editing.sources import Sources
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.columns import as_stored
from cellarbor._io.matrix import HeldMatrix
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.result import Result
from cellarbor._model.storage import kept_by_hand, sparing_users_columns
from cellarbor._model.tree import Tree
from cellarbor._numerics.counting import recoded

logger = logging.getLogger("cellarbor")


def _cell_fields(result: Result, tree: Tree, clades: Clades, leaves: np.ndarray) -> Additions:
    """With the findings removed that were about the clades as they were."""
    key, dataset = result.key, result.dataset
    tips = recoded(leaves, clades.of_leaf)
    values: dict[fields.Field, Any] = {fields.CLADE: clades.column(tips), fields.LEAF: leaves}
    if result.has(fields.DISK):
        values[fields.DISK] = HeldMatrix(disk_after(result, clades, tips))
    cuts = [element.removeprefix("obs/") for element in fields.CUT.found_in(dataset, key)]
    obs = {name: tree.cut(leaves, int(name.rpartition("_")[2])) for name in cuts}
    stale = [e for field in fields.TABLE if field.of_clades for e in field.found_in(dataset, key)]
    return fields.additions_of(key, values) | Additions(obs=obs, stale=stale)


def _reshaped(editor: Editor, workers: Workers) -> Additions:
    result, cells, (tree, clades, kept) = editor.result, editor.cells, editor.draft.finished()
    number = np.full(len(editor.draft.origin) + 1, -1, np.int32)
    number[kept] = np.arange(len(kept))
    leaves, origin, model = number[cells.leaf], np.array(editor.draft.origin)[kept], result.model
    clades = replace(clades, group_of_leaf=np.array(cells.group_of_leaf)[kept])
    values = results.clade_fields(clades) | markers_after(result, clades, leaves, origin, workers)
    values |= {
        fields.LINKAGE: tree.linkage,
        fields.HEALTH: replace(model.health, n_leaves=len(kept)),
        results.LEAF_STEP: sp.vstack(cells.steps, "csr")[np.array(cells.step_of_leaf)[kept]],
    }
    if model.diffusion.landmark_step is None:
        values[results.LANDMARK_STEP] = model.diffusion.leaf_step
    if result.has(fields.MIXING):
        mixing = result.stored(fields.MIXING).set_axis(result.clades.accession)
        values[fields.MIXING] = as_stored(mixing.reindex(clades.accession))
    if result.has(fields.DOUBLET_CLADES):
        sums = result.stored(fields.DOUBLET_CLADES)
        now = pd.Series(clades.ids, clades.accession).reindex(result.clades.accession)
        ids = {
            c: sums[c].map(now.set_axis(result.clades.index)) for c in ("clade", "first", "second")
        }
        values[fields.DOUBLET_CLADES] = as_stored(sums.assign(**ids).dropna(subset=list(ids)))
    return _cell_fields(result, tree, clades, leaves) | results.written(result.key, values)


def tell_of_lost_findings(result: Result, additions: Additions) -> None:
    dataset, key = results.extended(result, additions).dataset, result.key
    had = [e for f in fields.TABLE if f.of_clades for e in f.found_in(result.dataset, key)]
    if lost := [element for element in had if not dataset.has(element)]:
        logger.warning(
            "these described the clades as they were, and must be made again: %s", ", ".join(lost)
        )


def _renamed(editor: Editor) -> Additions:
    nodes = editor.draft.clades
    texts: dict[str, Any] = {
        name: np.array([getattr(node.identity, name) for node in nodes], object)
        for name in ("accession", "name", "term", "colour")
    }
    values = results.clade_fields(replace(editor.result.clades, **texts))
    return results.written(editor.result.key, values)


def _kept_by_hand(result: Result) -> Additions:
    """A column of clades that the user has changed is about to be written anew."""
    if not result.n_changed_by_hand(result.tips):
        return Additions()
    name = fields.CLADE.name(result.key)
    own = Additions(obs={name: result.clades.column(result.tips)})
    return kept_by_hand(result.dataset, name) | own


def edit_clades(
    sources: Sources, edits: Sequence[Edit], colours: np.ndarray, workers: Workers
) -> Additions:
    """Everything that the edits change. `colours` are those that the clades have now."""
    result, key = sources.result, sources.result.key
    editor = Editor(result, results.stored_edits(result), colours, sources)
    for number, edit in enumerate(edits, start=1):
        try:
            editor.apply(edit)
        except InputError as error:
            which = f"edit {number} ({edit.action})" if len(edits) > 1 else edit.action
            raise InputError(f"{which}: {error}") from None
    record = {} if result.has(fields.FOUND) else results.found_fields(result)
    additions = _kept_by_hand(result)
    additions |= fields.additions_of(key, record | {fields.EDITS: as_json(editor.edits)})
    additions |= _reshaped(editor, workers) if editor.is_reshaped else _renamed(editor)
    for number, branch in editor.branches.items():
        additions.obs[fields.GRAFT.name(key, number)] = branch.ids
        additions.uns[fields.GRAFT_SPLITS.name(key, number)] = branch.table
    borrowed: dict[str, pd.Categorical] = {
        name: labels
        for name, labels in editor.columns.items()
        if not result.dataset.has(f"obs/{name}")
    }
    additions |= Additions(obs=borrowed)
    additions |= results.names_after(result, results.extended(result, additions))
    return sparing_users_columns(result.dataset, key, additions)


def restored(result: Result) -> Additions:
    """Everything that gives an edited result its run's tree again."""
    additions = results.as_found(result)
    found, key = results.extended(result, additions), result.key
    if not result.queries:
        additions = _cell_fields(result, found.tree, found.clades, found.leaves) | additions
    if not found.has(fields.NAMES):
        return _kept_by_hand(result) | additions | Additions(stale=[fields.NAME.element(key)])
    return _kept_by_hand(result) | additions | results.names_after(found, found)
