"""The clades of a result, as tables and as Newick."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from cellarbor._analyses.naming.pipeline import cells_by_label, stored_names
from cellarbor._errors import InputError
from cellarbor._io.additions import ExtendedDataset
from cellarbor._io.columns import labels_in
from cellarbor._io.hierarchy.newick import to_newick
from cellarbor._model import fields
from cellarbor._model.clades import NOT_TESTED, ROOT, Clades
from cellarbor._model.quality import USUAL_SAMPLE_COLUMN, clade_figures, poor_clades
from cellarbor._model.result import Result, top_genes
from cellarbor._model.storage import model_fields
from cellarbor._model.tree import MAIN_BRANCHES
from cellarbor._numerics.counting import sizes_of

logger = logging.getLogger("cellarbor")


def sample_column(result: Result) -> str | None:
    named = (result.model.params.sample, result.model.health.batch, USUAL_SAMPLE_COLUMN)
    return next((name for name in named if name in result.dataset.keys("obs")), None)


def with_clades(result: Result) -> Result:
    """The result itself; or, of format 1, with the branches of a cut in place of clades."""
    if result.model.clades is not None:
        return result
    tree, pending = result.tree, [(ROOT, result.tree.nodes[-1])]
    rows: list[tuple[str, int]] = []
    of_leaf = np.empty(tree.n_leaves, np.int32)
    while pending:
        name, node = pending.pop()
        of_leaf[tree.members(node)] = len(rows)
        rows.append((name, node))
        if node >= max(len(tree.nodes) - MAIN_BRANCHES + 1, tree.n_leaves):
            first, second = tree.linkage[node - tree.n_leaves, :2].astype(int)
            pending += [(f"{name}2", second), (f"{name}1", first)]
    ids, nodes = np.array([name for name, _ in rows], object), np.array([node for _, node in rows])
    sizes = sizes_of(result.leaves, tree.n_leaves)
    unknown = np.full(len(rows), np.nan)
    clades = Clades(
        ids, nodes, np.full(len(rows), NOT_TESTED, object), unknown, unknown, of_leaf, sizes
    )
    additions = model_fields(replace(result.model, clades=clades), result.key)
    return Result(ExtendedDataset(result.dataset, additions), result.key)


def clade_table(result: Result, sample: str | None = None) -> pd.DataFrame:
    """Cells and samples are counted in the data at hand, which may be a part of the run's."""
    clades, tips = result.clades, result.tips
    columns = {
        "parent": np.append(clades.ids, [None])[clades.parent],  # type: ignore[arg-type]
        "n_cells": clades.summed_up(sizes_of(tips, len(clades))),
        "verdict": clades.verdict,
        "support": clades.support,
        "effect": clades.effect,
        "is_narrowest": clades.is_tip,
        "accession": clades.accession,
    }
    table = pd.DataFrame(columns, index=clades.index.rename("clade"))
    if clades.stability is not None:
        table["stability"] = clades.stability
    names = stored_names(result)[["name", "source"]]
    table[["name", "name_source"]] = names.mask(names == "")
    for column in "term", "edit", "split_by":
        if (text := getattr(clades, column)) is not None:
            table[column] = np.where(text == "", np.array(None), text)
    if result.has(fields.MARKERS):
        table["against_rest"] = top_genes(result, "rest")
        table["against_sister"] = top_genes(result, "sister")
    table = table.join(clade_figures(result))
    if result.has(fields.MOLECULES):
        table["quality"] = poor_clades(result)["reason"].reindex(table.index, fill_value="pass")
    if sample := sample or sample_column(result):
        samples = labels_in(result.dataset, sample)
        counts = cells_by_label(clades, tips, samples.codes, max(len(samples.categories), 1))[
            :, :-1
        ]
        table["n_samples"] = np.count_nonzero(counts, axis=1)
        table["largest_sample_share"] = counts.max(axis=1) / np.maximum(counts.sum(axis=1), 1)
    if result.has(fields.MIXING):
        table = table.join(result.stored(fields.MIXING).set_axis(table.index))
    return table.assign(
        split=clades.split,
        split_support=clades.split_support,
        split_effect=clades.split_effect,
        node=clades.node,
    )


def marker_table(result: Result, clade: str | None, against: str | None) -> pd.DataFrame:
    if against not in ("sister", "rest", None):
        raise InputError(f"against must be 'sister', 'rest' or None, not {against!r}")
    if clade is not None:
        clade = result.clades.ids[result.position(clade)]
    table = result.stored(fields.MARKERS)
    if table is None:
        cause = "it has one clade" if len(result.clades) == 1 else "it read no expression"
        raise InputError(f"this run has no markers, as {cause}")
    if result.queries:
        logger.warning("these are the markers of the reference's cells, and not of mapped ones")
    else:
        result.warn_if_a_part("markers")
    table = table.astype(dict.fromkeys(["clade", "against", "gene"], object))
    for column, wanted in ("clade", clade), ("against", against):
        if wanted is not None:
            table = table[table[column] == wanted]
    return table.reset_index(drop=True)


def clade_linkage(result: Result) -> np.ndarray:
    """The top of the tree, over the narrowest clades in their order."""
    clades, tree = result.clades, result.tree
    rows = np.sort(clades.node[~clades.is_tip]) - tree.n_leaves
    number = np.empty(len(tree.nodes), int)
    number[np.concatenate([clades.node[clades.is_tip], rows + tree.n_leaves])] = range(len(clades))
    n_tips = np.empty(len(tree.nodes))
    n_tips[clades.node] = clades.summed_up(clades.is_tip.astype(int))
    top = tree.linkage[rows]
    return np.column_stack(
        [number[top[:, :2].astype(int)], top[:, 2], n_tips[rows + tree.n_leaves]]
    )


def clade_newick(result: Result) -> str:
    clades = result.clades
    inner = clades.ids[~clades.is_tip][np.argsort(clades.node[~clades.is_tip])]
    return to_newick(
        clade_linkage(result), list(clades.ids[clades.is_tip]), inner_names=list(inner)
    )


def leaf_newick(result: Result) -> str:
    tree, names = result.tree, np.full(len(result.tree.nodes), "", object)
    if clades := result.model.clades:
        names[clades.node] = clades.ids
    leaves = list(map(str, range(tree.n_leaves)))
    return to_newick(tree.linkage, leaves, inner_names=list(names[tree.n_leaves :]))
