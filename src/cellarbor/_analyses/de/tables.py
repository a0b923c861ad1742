"""From each group's test to the tables of one comparison, with the responses placed on the tree."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cellarbor._analyses.conditions.groups import Groups
from cellarbor._analyses.de.deseq import MEASURES
from cellarbor._analyses.de.results import sure_size
from cellarbor._engine.parts import Arrays
from cellarbor._numerics.de import placement
from cellarbor._numerics.de.evidence import (
    Evidence,
    fair_clades,
    lowest_clades,
    q_in_clades,
    q_of_genes,
)
from cellarbor._numerics.linear_models import Design


@dataclass(frozen=True)
class Tables:
    """Genes are positions."""

    table: pd.DataFrame
    responses: pd.DataFrame
    groups: pd.DataFrame
    taken_whole: np.ndarray
    """The clades that gave evidence as a whole, because their parts follow the condition."""


def _responses(evidence: Evidence, placed: np.ndarray, ids: np.ndarray) -> pd.DataFrame:
    clades, genes = np.nonzero(placed)
    is_particular = placement.is_particular(evidence, clades, genes)
    scope = np.select([clades == 0, is_particular], ["all", "particular"], "partial").astype(object)
    stronger = np.append(ids, np.nan)[placement.strongest_parts(evidence, clades, genes)]
    return pd.DataFrame({"gene": genes, "group": clades, "scope": scope, "stronger_in": stronger})


def tables_of(
    tests: list[Arrays], groups: Groups, n_cells: np.ndarray, design: Design, fdr: float
) -> Tables:
    parent, ids, n_tested = groups.parent, groups.ids, np.array([len(t["genes"]) for t in tests])
    group = np.repeat(np.arange(len(ids)), n_tested)
    gene = np.concatenate([test["genes"] for test in tests])
    measures = {name: np.concatenate([test[name] for test in tests]) for name in MEASURES}
    counts = np.array([test["counts"] for test in tests])

    def by_clade(name: str, genes: np.ndarray | slice) -> np.ndarray:
        values = np.full(counts.shape, np.nan)
        values[group, gene] = measures[name]
        return values[:, genes]

    sizes = n_cells[:, design.samples].sum(axis=1)
    is_fair, of_lopsided_parts = fair_clades(parent, n_cells, design)
    # A label is the user's word that its cells are of one type.
    is_fair = (n_tested > 0) & (is_fair | (groups.result is None))
    of_lopsided_parts &= groups.result is not None
    is_lowest = lowest_clades(parent, sizes, is_fair)
    genes = np.unique(gene[measures["q"] <= fdr])
    # The change along a number is judged between the means of its lower and upper values.
    low, high = (design.condition[side].mean() for side in design.sides)
    change, error = ((high - low) * by_clade(name, genes) for name in MEASURES[:2])
    evidence = Evidence(
        parent,
        sizes,
        is_lowest,
        change,
        error,
        by_clade("p", genes),
        by_clade("q", genes) <= fdr,
        counts[:, genes],
        counts.sum(axis=1),
    )
    p = by_clade("p", slice(None))
    p[:, genes] = np.maximum(evidence.p, evidence.p_of_parts)
    evidence = replace(evidence, passes=q_in_clades(p)[:, genes] <= fdr)
    placed = placement.place_responses(evidence)
    shared_in, is_mixture = np.full(counts.shape, -1, np.int32), np.zeros(counts.shape, bool)
    is_mixture[:, genes] = evidence.is_mixture
    is_mixture[of_lopsided_parts & ~is_fair] = True
    for clade in np.flatnonzero(placed.any(axis=1)):
        shared_in[clade : evidence.end[clade], genes[placed[clade]]] = clade
    table = pd.DataFrame({"group": group, "gene": gene, **measures})
    responses = _responses(evidence, placed, ids).assign(gene=lambda found: genes[found["gene"]])
    responses = responses.merge(table.drop(columns="mean_count"))
    responses["q_of_gene"] = q_of_genes(p)[responses["gene"]]
    responses = responses.iloc[np.lexsort((-sure_size(responses), responses["group"]))]
    table["shared_in"] = np.append(ids, np.nan)[shared_in[group, gene]]
    passes, is_up = measures["q"] <= fdr, measures["log2_fold_change"] > 0
    table["is_mixture"] = is_mixture[group, gene] & passes
    summary = {
        "group": np.arange(len(ids)),
        "parent": np.append(ids, np.nan)[parent],
        "n_cells": sizes,
        "n_samples": [int(test["n_samples"]) for test in tests],
        "n_genes": n_tested,
        "n_up": np.bincount(group[passes & is_up], minlength=len(ids)),
        "n_down": np.bincount(group[passes & ~is_up], minlength=len(ids)),
        "n_responses": placed.sum(axis=1),
        "is_lowest": is_lowest,
    }
    table = table[groups.listed[group]].sort_values(["group", "p"])
    taken_whole = ids[is_lowest & of_lopsided_parts]
    found = (t.assign(group=ids[t["group"]]) for t in (table, responses, pd.DataFrame(summary)))
    return Tables(*found, taken_whole)  # type: ignore[call-arg]
