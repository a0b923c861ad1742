"""What the explorer's scripts read. Its size follows the clades, and never the cells."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.result import Result
from cellarbor._report.branches import label_counts
from cellarbor._report.colourings import Colouring
from cellarbor._report.colours import NO_LABEL
from cellarbor._report.disk_view import cells_to_draw, local_places
from cellarbor._report.figures.text import shortened
from cellarbor._report.names import short_names

MOST_CELLS_KEPT = 40_000
MOST_CELLS_DRAWN = 10_000
"""At once. Centring the disk on a clade brings out more of its kept cells."""
_LABELS_OF_A_CLADE = 8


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


def _make_up(clades: Clades, tips: np.ndarray, codes: np.ndarray, n: int) -> dict[str, Any]:
    """Each clade's commonest labels, and each label's best clade by F1, from all cells."""
    counts = label_counts(clades, tips, codes, n)
    sizes, totals = np.bincount(counts.row, counts.data), np.bincount(codes, minlength=n)
    order = np.lexsort((counts.col, -counts.data, counts.row))
    rows = counts.row[order]
    top = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < _LABELS_OF_A_CLADE]
    f1 = 2 * counts.data / (sizes[counts.row] + totals[counts.col])
    best = sp.csc_matrix((f1, (counts.row, counts.col)), counts.shape).argmax(axis=0)
    home = np.asarray(best).ravel()
    return {
        "totals": _packed(totals),
        "home": _packed(home),
        "atHome": _packed(np.asarray(counts.tocsr()[home, np.arange(n)]).ravel()),
        "start": _packed(np.searchsorted(counts.row[top], np.arange(len(clades) + 1))),
        "label": _packed(counts.col[top]),
        "count": _packed(counts.data[top]),
    }


def _colouring(
    colouring: Colouring, clades: Clades, tips: np.ndarray, kept: np.ndarray
) -> dict[str, Any]:
    names = [*colouring.labels.categories, colouring.missing]
    codes = colouring.labels.codes.astype(np.int32) % len(names)
    return {
        "title": colouring.title,
        "kind": colouring.kind,
        "names": names,
        "colours": [*colouring.colours, NO_LABEL],
        "ofCell": _packed(codes[kept]),
        **_make_up(clades, tips[tips >= 0], codes[tips >= 0], len(names)),
    }


def _markers(result: Result) -> dict[str, Any] | None:
    """A run of rows for each clade against the rest, then one against its sister."""
    table = result.stored(fields.MARKERS)
    if table is None:
        return None
    clade, gene = pd.Categorical(table["clade"]), pd.Categorical(table["gene"])
    run = 2 * result.clades.index.get_indexer(clade.categories)[clade.codes]
    run += (table["against"] == "sister").to_numpy()
    order = np.argsort(run, kind="stable")
    measures = table[["share", "share_other", "log2_fold_change"]].to_numpy(float)[order]
    share, other, change = np.round(np.nan_to_num(measures) * [100, 100, 10]).T
    return {
        "genes": list(gene.categories),
        "isMeasured": bool(table["share"].notna().any()),
        "start": _packed(np.searchsorted(run[order], np.arange(2 * len(result.clades) + 1))),
        "gene": _packed(gene.codes[order]),
        "percent": _packed(share),
        "percentOther": _packed(other),
        "changeInTenths": _packed(np.clip(change, 0, None)),
    }


def explorer_data(
    result: Result,
    table: pd.DataFrame,
    facts: Mapping[str, pd.Series],
    colourings: Sequence[Colouring],
) -> dict[str, Any]:
    clades, tips = result.clades, result.tips
    kept = cells_to_draw(tips, (c.labels.codes for c in colourings[1:]), MOST_CELLS_KEPT)
    long, short = local_places(result, kept).T
    return {
        "key": result.key,
        "clades": {
            "id": list(clades.ids),
            "accession": list(clades.accession),
            "parent": clades.parent.tolist(),
            "name": table.reindex(columns=["name"])["name"].to_numpy(object, na_value="").tolist(),
            "shortName": short_names(result).tolist(),
            "cells": _packed(table["n_cells"]),
            "cellsInRun": _packed(clades.n_cells),
            "isGraded": _packed((clades.verdict == "graded") | (clades.verdict == "unsupported")),
        },
        "facts": [{"title": title, **_texts(v, table.index)} for title, v in facts.items()],
        "markers": _markers(result),
        "colourings": [_colouring(colouring, clades, tips, kept) for colouring in colourings],
        "cells": {
            "name": [shortened(str(name), 64) for name in result.dataset.obs_names()[kept]],
            "clade": _packed(tips[kept]),
            "long": _packed(long, "float32"),
            "short": _packed(short, "float32"),
            "mostDrawn": MOST_CELLS_DRAWN,
        },
    }
