"""Which clade of a new tree is the same population as one of an old tree, and what it inherits."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from cellarbor._analyses.comparison.overlap import Overlap
from cellarbor._analyses.editing import results
from cellarbor._analyses.editing.editor import MERGED
from cellarbor._analyses.editing.edits import Naming, Rename
from cellarbor._analyses.naming.pipeline import LABEL, MARKER_TABLE, OWN_MARKERS, stored_names
from cellarbor._io.additions import Additions
from cellarbor._model.clades import new_accession
from cellarbor._numerics.taxonomy.thresholds import DISSOLVED, SAME_POPULATION

logger = logging.getLogger("cellarbor")


def jaccard(of_old: np.ndarray, of_new: np.ndarray) -> np.ndarray:
    """From the two shares that the common cells have."""
    return of_old * of_new / np.maximum(of_old + of_new - of_old * of_new, 1e-9)


def _between_all_clades(overlap: Overlap) -> np.ndarray:
    old, new = overlap.old.clades, overlap.new.clades
    (of_old, of_new), sizes = overlap.shares, [own.astype(np.float32) for own in overlap.sizes]
    sent, received = (
        new.summed_up(np.ascontiguousarray(old.summed_up(cells).T)).T
        for cells in (of_old * sizes[0][:, None], of_new * sizes[1])
    )
    sent /= np.maximum(old.summed_up(sizes[0]), 1)[:, None]
    received /= np.maximum(new.summed_up(sizes[1]), 1)
    return jaccard(sent, received)


def counterparts(overlap: Overlap) -> np.ndarray:
    """For each new clade, the position of the old one that is the same population, or −1.

    Two clades are if each is the other's best match. But two narrowest clades that have most of
    their cells in common go first, as a graded border moves from run to run. More is asked where
    the rest lies across a gap, or the user has named or edited the clade. No part stands for
    what the user has merged, if a branch fits better.
    """
    old, new, index = overlap.old.clades, overlap.new.clades, _between_all_clades(overlap)
    best_old, best_new = index.argmax(axis=0), index.argmax(axis=1)
    each = np.arange(len(new))
    is_mutual = (best_new[best_old] == each) & (index[best_old, each] > DISSOLVED)
    found = np.where(is_mutual, best_old, -1)
    for was, now in np.argwhere((index > DISSOLVED) & np.outer(old.is_tip, new.is_tip)):
        is_firm = "distinct" in (old.split[best_old[now]], new.split[best_new[was]])
        is_firm |= bool(old.text("name")[was] or old.text("edit")[was])
        if old.text("edit")[was] != MERGED and (index[was, now] >= SAME_POPULATION or not is_firm):
            found[found == was] = -1
            found[now] = was
    return found


def inherited(overlap: Overlap, colours: np.ndarray) -> Additions:
    """For a new run. `colours` are those of the old clades."""
    old, new, former = overlap.old, overlap.new, counterparts(overlap)
    handed = {name: old.clades.text(name) for name in ("accession", "name", "term")}
    texts = {
        name: np.append(own, "")[former] for name, own in (handed | {"colour": colours}).items()
    }
    taken = set(texts["accession"])
    for at in np.flatnonzero(former < 0):
        own = new.clades.accession[at]
        texts["accession"][at] = new_accession(own, "again") if own in taken else own
    additions = results.written(new.key, results.clade_fields(replace(new.clades, **texts)))
    names = stored_names(old).iloc[former[former >= 0]].set_axis(new.clades.index[former >= 0])
    names = names[names["source"].isin([LABEL, MARKER_TABLE, OWN_MARKERS])]
    _tell(overlap, former)
    return additions | results.names_after(new, results.extended(new, additions), names)


def _tell(overlap: Overlap, former: np.ndarray) -> None:
    old, is_tip = overlap.old, overlap.new.clades.is_tip
    logger.info(
        "by %s, %d of the %d narrowest clades keep an accession of %s; `cellarbor compare` says "
        "what became of the others",
        *(overlap.evidence, np.count_nonzero(former[is_tip] >= 0), is_tip.sum(), old.dataset.name),
    )
    names = pd.Series(old.clades.text("name")).drop(former[former >= 0])
    if lost := [repr(name) for name in names if name]:
        more = ", …" * (len(lost) > 10)
        logger.warning("no clade is the same population as %s%s", ", ".join(lost[:10]), more)


def as_an_edit(overlap: Overlap, colours: np.ndarray) -> Rename | None:
    """For a tree that is in use: it gets only the accessions that none of its clades has."""
    old, new, namings = overlap.old.clades, overlap.new.clades, {}
    known, in_use = set(old.accession), set(new.accession)
    for now, was in enumerate(counterparts(overlap)):
        if was >= 0 and old.accession[was] not in in_use and new.accession[now] not in known:
            texts = {n: old.text(n)[was] for n in ("name", "term") if not new.text(n)[now]}
            texts |= {"colour": colours[was], "accession": old.accession[was]}
            namings[new.accession[now]] = Naming(**{n: text for n, text in texts.items() if text})
    return (
        Rename(rename=namings, why="the same populations as in an earlier tree")
        if namings
        else None
    )
