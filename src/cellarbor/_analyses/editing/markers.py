"""The markers of a changed tree: from the stored sums where they serve, else from the cells."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._analyses.expression import expression_elements, expression_in
from cellarbor._engine.context import Context
from cellarbor._fit.clades.markers import as_table, marker_fields, ranked, stripes_of
from cellarbor._io.columns import as_stored
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.profiles import Profiles
from cellarbor._model.result import Result

logger = logging.getLogger("cellarbor")

Workers = Callable[[], AbstractContextManager[Context]]
"""Started only if the cells must be read."""


def homes_of_groups(
    profiles: Profiles, of_leaf: np.ndarray, clades: Clades
) -> tuple[np.ndarray, np.ndarray]:
    """The narrowest clade that holds each group, or −1; and the clades that hold part of one."""
    n_groups = len(profiles.n_cells)
    first, last = np.full(n_groups, len(clades)), np.full(n_groups, -1)
    np.minimum.at(first, of_leaf, clades.of_leaf)
    np.maximum.at(last, of_leaf, clades.of_leaf)
    home, is_cut = np.where(last < 0, -1, first), np.zeros(len(clades), bool)
    for group in np.flatnonzero(first < last):
        while clades.end[home[group]] <= last[group]:
            home[group] = clades.parent[home[group]]
        for clade in np.unique(clades.of_leaf[of_leaf == group]):
            while clade != home[group]:
                is_cut[clade], clade = True, clades.parent[clade]
    has_lost_cells = np.bincount(of_leaf, clades.leaf_sizes, n_groups) < profiles.n_cells
    is_cut[home[has_lost_cells & (home >= 0)]] = True
    return home, is_cut


def _from_sums(profiles: Profiles, home: np.ndarray, clades: Clades, n: int) -> pd.DataFrame:
    def totals(by_group: np.ndarray) -> np.ndarray:
        own = np.zeros((len(clades), *by_group.shape[1:]))
        np.add.at(own, home[home >= 0], by_group[home >= 0])
        return clades.summed_up(own)

    sizes, is_scaled = totals(profiles.n_summed), bool(profiles.is_scaled)
    stripes = (
        ranked(*totalled, sizes, clades, n, is_scaled, genes)
        for genes in stripes_of(len(profiles.genes), clades)
        for totalled in [(totals(profiles.sums[:, genes]), totals(profiles.seen[:, genes]))]
    )
    return as_table(stripes, clades, np.asarray(profiles.genes, object), n, is_scaled)


def _carried(result: Result, clades: Clades) -> tuple[pd.DataFrame, np.ndarray]:
    """The stored rows of the clades that have kept their cells, and which clades have not."""
    old = result.clades
    former = pd.Index(old.accession).get_indexer(clades.accession)
    former[old.n_cells[former] != clades.n_cells] = -1
    now = np.full(len(old), -1)
    now[former[former >= 0]] = np.flatnonzero(former >= 0)
    table = result.stored(fields.MARKERS)
    was = old.index.get_indexer(table["clade"].astype(object))
    has_its_sister = now[old.sister[was]] == clades.sister[now[was]]
    is_kept = (now[was] > 0) & ((table["against"] == "rest").to_numpy() | has_its_sister)
    order = np.flatnonzero(is_kept)[np.argsort(now[was[is_kept]], kind="stable")]
    return table.iloc[order].assign(clade=pd.Categorical(clades.ids[now[was[order]]])), former < 0


def markers_after(
    result: Result, clades: Clades, leaves: np.ndarray, origin: np.ndarray, workers: Workers
) -> dict[fields.Field, Any]:
    """`origin` is each leaf's number in `result`. None stands for a field that is to go."""
    n, found = result.model.params.n_markers, {}
    is_cut = np.ones(len(clades), bool)
    if result.has(fields.PROFILES):
        profiles = Profiles(**result.stored(fields.PROFILES))
        of_leaf = found[fields.PROFILE_OF_LEAF] = result.stored(fields.PROFILE_OF_LEAF)[origin]
        home, is_cut = homes_of_groups(profiles, of_leaf, clades)
    if len(clades) == 1 or not n:
        return found | {fields.MARKERS: None}
    if is_cut.any() and expression_elements(result):
        with workers() as context:
            if expression := expression_in(context, result):
                earlier = dict.fromkeys([fields.PROFILES, fields.PROFILE_OF_LEAF])
                tips = np.append(clades.of_leaf, -1).astype(np.int32)[leaves]
                return earlier | marker_fields(context, expression, clades, tips, n)
    if found:
        table = _from_sums(profiles, home, clades, n)
        at = clades.index.get_indexer(table["clade"].astype(object))
        is_of_sisters = (table["against"] == "sister").to_numpy()
        table = table[~(is_cut[at] | (is_of_sisters & is_cut[clades.sister[at]]))]
    elif result.has(fields.MARKERS):
        table, is_cut = _carried(result, clades)
    else:
        return {}
    if is_cut[1:].any():
        logger.warning(
            "%s holds no expression, so %d changed clades have no markers; make the edits on an "
            "output that is not slim to get them",
            *(result.dataset.name, is_cut[1:].sum()),
        )
    return found | {fields.MARKERS: as_stored(table)}
