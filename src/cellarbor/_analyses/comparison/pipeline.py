"""What was kept, split, merged, moved, new or gone between two trees, as a table."""

import numpy as np
import pandas as pd

from cellarbor._analyses.comparison.inheritance import jaccard
from cellarbor._analyses.comparison.overlap import Overlap
from cellarbor._analyses.editing.editor import MOVED
from cellarbor._analyses.naming.pipeline import stored_names
from cellarbor._model.clades import Clades
from cellarbor._model.result import Result
from cellarbor._numerics.taxonomy.agreement_subtree import agreeing_tips
from cellarbor._numerics.taxonomy.thresholds import (
    DISSOLVED,
    LEAST_LINK,
    LEAST_RISE,
    SAME_POPULATION,
)

CHANGES = ("kept", "moved", "split", "merged", "new", "gone")
_WEIGHT_OF_A_CLADE = 2**16


def _links(overlap: Overlap) -> np.ndarray:
    """Pairs of which one has most of the other's cells; and where none has, the larger shares."""
    of_old, of_new = overlap.shares
    is_link = (of_old > 0.5) | (of_new > 0.5)
    for shares, axis in (of_old, 1), (of_new, 0):
        is_scattered = (shares * is_link).sum(axis=axis, keepdims=True) <= 0.5
        least = np.minimum(LEAST_LINK, shares.max(axis=axis, keepdims=True))
        is_link |= is_scattered & (shares >= least) & (shares > 0)
    return np.argwhere(is_link)


def _meeting_heights(result: Result, tip: int) -> np.ndarray:
    """At which it meets each other clade."""
    clades, heights = result.clades, result.tree.heights
    found, own = np.zeros(len(clades)), tip
    while own > 0:
        sister, own = clades.sister[own], clades.parent[own]
        found[sister : clades.end[sister]] = heights[clades.node[own]]
    return found


def _moved_by_hand(clades: Clades, other: Clades) -> np.ndarray:
    """With all their parts, unless the other tree has that edit too."""
    also = other.accession[other.text("edit") == MOVED]
    found = np.zeros(len(clades), bool)
    for at in np.flatnonzero((clades.text("edit") == MOVED) & ~np.isin(clades.accession, also)):
        found[at : clades.end[at]] = True
    return found


def _moved(overlap: Overlap, was: np.ndarray, now: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """Of these pairs of one old and one new clade, the fewest that explain how the trees differ."""
    old, new, sizes = overlap.old, overlap.new, overlap.sizes[0]
    by_hand = (
        _moved_by_hand(old.clades, new.clades)[was] | _moved_by_hand(new.clades, old.clades)[now]
    )
    partner, weight = np.full(len(sizes), -1), np.zeros(len(sizes), int)
    # Where several choices explain as much, an edited clade has moved, or else a small one.
    partner[was] = now
    weight[was] = np.where(
        by_hand | ~is_kept, 1, _WEIGHT_OF_A_CLADE * (1 + sizes[was] / sizes.sum())
    )
    stays = agreeing_tips(old.clades.end, new.clades.end, partner, weight)[was]
    found = ~stays & by_hand
    for pair in np.flatnonzero(~stays & ~by_hand & is_kept):
        before = _meeting_heights(old, was[pair])[was[stays]]
        after = _meeting_heights(new, now[pair])[now[stays]]
        found[pair] = any(
            other[own == own.min()].max() > LEAST_RISE * other.min()
            for own, other in ((before, after), (after, before))
        )
    return found


def _changes(overlap: Overlap, was: np.ndarray, now: np.ndarray) -> np.ndarray:
    of_old, of_new = (shares[was, now] for shares in overlap.shares)
    has_parts, is_joined = np.bincount(was)[was] > 1, np.bincount(now)[now] > 1
    is_split = np.where(has_parts == is_joined, of_new >= of_old, has_parts)
    changes = np.where(is_split, "split", "merged").astype(object)
    index = jaccard(of_old, of_new)
    old, new = overlap.old.clades, overlap.new.clades
    is_edited = ~np.isin(old.text("edit")[was], ["", MOVED]) | ~np.isin(
        new.text("edit")[now], ["", MOVED]
    )
    changes[(index >= SAME_POPULATION) & ~is_edited] = "kept"
    changes[~has_parts & ~is_joined & (index > DISSOLVED)] = "kept"
    # A clade that was split or merged has its place where most of it lies.
    links = pd.DataFrame({"was": was, "now": now}).iloc[np.argsort(-index, kind="stable")]
    main = links.drop_duplicates("was").drop_duplicates("now").index.to_numpy()
    moved = main[_moved(overlap, was[main], now[main], changes[main] == "kept")]
    changes[moved[changes[moved] == "kept"]] = "moved"
    return changes


def _described(result: Result, sizes: np.ndarray, at: np.ndarray, side: str) -> pd.DataFrame:
    names = stored_names(result)["name"]
    columns = {
        side: result.clades.ids,
        f"{side}_accession": result.clades.accession,
        f"{side}_name": names.where(names != "").to_numpy(object),
        f"{side}_cells": pd.array(sizes, "Int64"),
    }
    return pd.DataFrame(columns).reindex(at).reset_index(drop=True)


def comparison_table(overlap: Overlap) -> pd.DataFrame:
    """A row for each pair of narrowest clades that belong together, and for each that has none."""
    was, now = _links(overlap).T
    changes = _changes(overlap, was, now) if len(was) else np.empty(0, object)
    gone, new = (
        np.setdiff1d(np.flatnonzero(sizes), linked)
        for sizes, linked in zip(overlap.sizes, (was, now), strict=True)
    )
    of_old, of_new, sizes = overlap.of_old, overlap.of_new, overlap.sizes
    # For a clade without a counterpart: the cells that the other tree sends, against its size.
    reached = [
        ((shares @ other / other.sum()) / np.maximum(own / own.sum(), 1e-12))[at]
        for shares, own, other, at in ((of_new, *sizes, gone), (of_old.T, *sizes[::-1], new))
    ]
    in_old = np.concatenate([was, gone, np.full(len(new), -1)])
    in_new = np.concatenate([now, np.full(len(gone), -1), new])
    old, newer = (
        _described(overlap.old, sizes[0], in_old, "old"),
        _described(overlap.new, sizes[1], in_new, "new"),
    )
    table = pd.DataFrame({"change": [*changes, *["gone"] * len(gone), *["new"] * len(new)]})
    for first, second in zip(old, newer, strict=True):
        table[first], table[second] = old[first], newer[second]
    lone = np.full(len(gone) + len(new), np.nan)
    return table.assign(
        share_of_old=np.append(of_old[was, now], lone),
        share_of_new=np.append(of_new[was, now], lone),
        reached=np.concatenate([np.full(len(was), np.nan), *reached]),
        evidence=overlap.evidence,
    )
