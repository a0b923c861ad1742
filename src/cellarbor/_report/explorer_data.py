"""What the explorer's scripts read. Its size follows the clades, and never the cells."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._analyses.mapping.results import stored_mapping
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._numerics.counting import code_type, cross_counts, stretches
from cellarbor._report.colourings import Colouring
from cellarbor._report.colours import EXPRESSION, NO_LABEL
from cellarbor._report.disk_view import cells_to_draw, local_places
from cellarbor._report.figures.text import shortened
from cellarbor._report.genes import GeneTable
from cellarbor._report.names import short_names
from cellarbor._report.part import Part
from cellarbor._report.shown_tree import ShownTree

MOST_CELLS_KEPT = 40_000
MOST_CELLS_DRAWN = 6_000
"""At once: each thousand takes 0.1 s. Centring on a clade brings out more of its kept cells."""
_STEPS = 250
"""Of a share, and at most of a mean, so that each is one byte."""
_LEAST_STEPS = (0.001, 0.01)
"""Of a mean. The coarser packs better, and serves where the finer has no room."""
_EFFORT = 4


def _packed(values: Any, dtype: str | None = None) -> dict[str, str]:
    """A typed array; by default of the smallest type that holds these counts."""
    values = np.asarray(values)
    kind = np.dtype(dtype or np.min_scalar_type(int(values.max(initial=0))))
    content = values.astype(kind.newbyteorder("<")).tobytes()
    return {"packed": kind.name, "bytes": base64.b64encode(content).decode()}


def _texts(values: pd.Series, index: pd.Index) -> dict[str, Any]:
    """Each distinct text once, as most clades repeat another's."""
    codes, distinct = pd.factorize(values.reindex(index).to_numpy(object, na_value=""))
    return {"texts": list(distinct), "ofClade": _packed(codes)}


def _means(shown: ShownTree, values: np.ndarray) -> dict[str, str]:
    totals = np.zeros((len(shown.ids), 2))
    for tips, own in ((shown.tips[rows], values[rows]) for rows in stretches(len(values))):
        cells = np.flatnonzero((tips >= 0) & ~np.isnan(own))
        totals.T[:] += [np.bincount(tips[cells], w, len(totals)) for w in (own[cells], None)]
    sums, sizes = shown.shape.summed_up(totals).T
    return _packed(sums / np.where(sizes > 0, sizes, np.nan), "float32")


def _colouring(colouring: Colouring, shown: ShownTree, kept: np.ndarray) -> dict[str, Any]:
    """With the count of each label among each clade's own cells, which the page adds up."""
    names = [*colouring.labels.categories, colouring.missing]
    codes = np.arange(len(names), dtype=code_type(len(names)))[colouring.labels.codes]
    counts = cross_counts(shown.tips, codes, (len(shown.ids), len(names)))
    return {
        "title": colouring.title,
        "kind": colouring.kind,
        "isColumn": colouring.is_column,
        "names": names,
        "colours": [*colouring.colours, NO_LABEL],
        "ofCell": _packed(codes[kept]),
        "start": _packed(counts.indptr),
        "label": _packed(counts.indices),
        "count": _packed(counts.data),
        "means": None if colouring.values is None else _means(shown, colouring.values()),
    }


def _markers(shown: ShownTree) -> dict[str, Any] | None:
    """A run of rows for each clade against the rest, then one against its sister."""
    tables, mapping = [shown.result.stored(fields.MARKERS)], stored_mapping(shown.result)
    if mapping and mapping.markers is not None:
        own = mapping.markers.rename(columns={"group": "clade"}).assign(against="rest")
        tables.append(own[own["clade"].isin(shown.ids)])
    if not (tables := [table for table in tables if table is not None and len(table)]):
        return None
    table = pd.concat(tables)
    clade, gene = pd.Categorical(table["clade"]), pd.Categorical(table["gene"])
    run = 2 * shown.ids.get_indexer(clade.categories)[clade.codes]
    run += (table["against"] == "sister").to_numpy()
    order = np.argsort(run, kind="stable")
    measures = table[["share", "share_other", "log2_fold_change"]].to_numpy(float)[order]
    share, other, change = np.round(np.nan_to_num(measures) * [100, 100, 10]).T
    return {
        "genes": list(gene.categories),
        "isMeasured": bool(table["share"].notna().any()),
        "start": _packed(np.searchsorted(run[order], np.arange(2 * len(shown.ids) + 1))),
        "gene": _packed(gene.codes[order]),
        "percent": _packed(share),
        "percentOther": _packed(other),
        "changeInTenths": _packed(np.clip(change, 0, None)),
    }


def gene_data(table: GeneTable | None, room: int) -> tuple[dict[str, Any] | None, str]:
    """What is known of the genes; and, deflated, each one's means and then its shares by group.

    The page opens the second only when a gene is asked for. Past `room` bytes, faint genes go.
    """
    if table is None or not (is_used := (table.home >= 0) & (table.n_cells > 0)).any():
        return None, ""
    sizes = table.n_cells[is_used, None].astype(np.float32)
    means, shares = table.sums[is_used] / sizes, table.seen[is_used] / sizes
    low = np.minimum(means.min(axis=0), 0)
    for least in _LEAST_STEPS:
        step = np.maximum((means.max(axis=0) - low) / _STEPS, least)
        rows = [np.rint((means - low) / step), np.maximum(np.rint(shares * _STEPS), shares > 0)]
        codes = np.vstack([own.astype(np.uint8) for own in rows]).T
        if len(content := zlib.compress(codes.tobytes(), _EFFORT)) <= room:
            break
    clearest, kept = np.argsort(-np.ptp(means, axis=0), kind="stable"), np.arange(len(codes))
    while len(content) > room:
        kept = np.sort(clearest[: int(0.9 * len(kept) * room / len(content))])
        content = zlib.compress(codes[kept].tobytes(), _EFFORT)
    about = {
        "names": list(table.genes[kept]),
        "nLeftOut": table.n_genes - len(kept),
        "measure": table.measure,
        "hasShares": not table.is_scaled,
        "colours": EXPRESSION,
        "steps": _STEPS,
        "low": _packed(low[kept], "float32"),
        "step": _packed(step[kept], "float32"),
        "home": _packed(table.home[is_used]),
        "size": _packed(table.n_cells[is_used]),
        "isLost": _packed(table.is_lost),
    }
    return about, base64.b64encode(content).decode()


def _names(dataset: Dataset, cells: np.ndarray) -> np.ndarray:
    found = np.empty(len(cells), object)
    for rows, names in dataset.names_by_stretch():
        is_here = (cells >= rows.start) & (cells < rows.stop)
        found[is_here] = names[cells[is_here] - rows.start]
    return found


def _cells(shown: ShownTree, kept: np.ndarray) -> dict[str, Any]:
    long, short = local_places(shown, kept).T
    return {
        "name": [shortened(str(name), 64) for name in _names(shown.result.dataset, kept)],
        "clade": _packed(shown.tips[kept]),
        "long": _packed(long, "float32"),
        "short": _packed(short, "float32"),
        "mostDrawn": MOST_CELLS_DRAWN,
    }


def _facts(facts: Mapping[str, pd.Series], ids: pd.Index) -> Sequence[dict[str, Any]]:
    return [{"title": title, **_texts(values, ids)} for title, values in facts.items()]


def explorer_data(shown: ShownTree, names: pd.Series, page: Part) -> dict[str, Any]:
    shape, result = shown.shape, shown.result
    told = (c.labels.codes for c in page.colourings[1:] if c.kind not in ("column", "measure"))
    kept = cells_to_draw(shown.tips, told, MOST_CELLS_KEPT, page.listed_cells)
    return {
        "key": result.key,
        "isMapped": bool(result.queries),
        "cautions": page.cautions,
        "nearestTypes": list(page.nearest_types.items()),
        "clades": {
            "id": list(shown.ids),
            "accession": list(np.append(result.clades.accession, "")[shown.in_result]),
            "parent": shape.parent.tolist(),
            "name": names.tolist(),
            "shortName": short_names(shown, names).tolist(),
            "cells": _packed(shown.n_cells),
            "cellsInRun": _packed(shape.n_cells),
            "isGraded": _packed((shape.verdict == "graded") | (shape.verdict == "unsupported")),
            "isUnknown": _packed(shown.is_unknown),
        },
        "facts": _facts(page.facts, shown.ids),
        "markers": _markers(shown),
        "colourings": [_colouring(colouring, shown, kept) for colouring in page.colourings],
        "cells": _cells(shown, kept),
    }
