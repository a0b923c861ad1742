"""A name for each clade: from labels, else from a table of markers, else from its own markers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cellarbor._io.additions import Additions
from cellarbor._io.columns import as_stored, without_unused
from cellarbor._model import fields
from cellarbor._model.clades import USER, Clades
from cellarbor._model.quality import poor_clades
from cellarbor._model.result import Result, top_genes
from cellarbor._numerics.counting import cross_counts, recoded, sizes_of

LABEL, MARKER_TABLE, OWN_MARKERS = "label", "marker table", "own markers"
QUALITY = "quality"
# The share of its cells that one label, or two together, must have to name a narrowest clade;
# and that they must have to name a broader one.
_ONE_LABEL, _TWO_LABELS, _IN_A_BROAD_CLADE = 2 / 3, 0.8, 0.9
_HARDLY_LABELLED = 0.5
_FEWEST_LABELLED = 3


def cells_by_label(
    clades: Clades, tips: np.ndarray, codes: np.ndarray, n_labels: int
) -> np.ndarray:
    """Clades × labels, with those of all their parts; a last column counts unlabelled cells."""
    counts = cross_counts(tips, codes, (len(clades), n_labels)).toarray()
    unlabelled = sizes_of(tips, len(clades)) - counts.sum(axis=1)
    return clades.summed_up(np.column_stack([counts, unlabelled]))


def is_labelled(counts: np.ndarray) -> np.ndarray:
    """The clades whose cells have labels at least half as often as those of a usual clade."""
    labelled, sizes = counts[:, :-1].sum(axis=1), counts.sum(axis=1)
    return labelled >= np.maximum(
        _HARDLY_LABELLED * sizes * labelled[0] / max(sizes[0], 1), _FEWEST_LABELLED
    )


def names_by_majority(
    clades: Clades, counts: np.ndarray, totals: np.ndarray, names: Sequence[str], source: str
) -> pd.DataFrame:
    """From clades × names of cells. A clade that no name or pair of names fits has no row."""
    counts = counts if len(names) else np.zeros((len(clades), 1))
    order = np.argsort(-counts, axis=1, kind="stable")[:, :2]
    shares = np.take_along_axis(counts, order, axis=1).cumsum(axis=1)
    shares = shares / np.maximum(totals, 1)[:, None]
    needed = np.where(clades.is_tip[:, None], [_ONE_LABEL, _TWO_LABELS], _IN_A_BROAD_CLADE)
    fits = shares >= needed[:, : shares.shape[1]]
    rows = {
        clades.ids[clade]: (
            " + ".join(names[at] for at in order[clade, : n + 1]),
            source,
            shares[clade, n],
        )
        for clade, n in zip(
            np.flatnonzero(fits.any(axis=1)), fits[fits.any(axis=1)].argmax(axis=1), strict=True
        )
    }
    return pd.DataFrame(list(rows.values()), list(rows), ["name", "source", "evidence"])


def names_by_labels(result: Result, labels: pd.Categorical) -> pd.DataFrame:
    counts = cells_by_label(result.clades, result.tips, labels.codes, len(labels.categories))
    counts = counts[:, :-1] * is_labelled(counts)[:, None]
    return names_by_majority(
        result.clades, counts, counts.sum(axis=1), list(labels.categories), LABEL
    )


def name_table(result: Result, *given: pd.DataFrame | None) -> pd.DataFrame:
    """By clade ID: name, source and evidence.

    The user's own names go first. Then poor cells are called what they are, whatever a table says.
    """
    typed = pd.Series(result.clades.text("name"), result.clades.index)
    tables = [pd.DataFrame({"name": typed[typed != ""], "source": USER, "evidence": np.nan})]
    poor = poor_clades(result).rename(columns={"share": "evidence"}).assign(source=QUALITY)
    tables.append(poor[["name", "source", "evidence"]])
    tables += [table for table in given if table is not None]
    if result.has(fields.MARKERS):
        own = top_genes(result, "rest").dropna()
        tables.append(pd.DataFrame({"name": own, "source": OWN_MARKERS, "evidence": np.nan}))
    found = pd.DataFrame({"name": "", "source": "", "evidence": np.nan}, result.clades.index)
    for table in reversed(tables):
        if len(table):
            found.loc[table.index] = table
    return found.rename_axis("clade")


def stored_names(result: Result) -> pd.DataFrame:
    """As `name_table`. Until clades are named, their own markers name them."""
    stored = result.stored(fields.NAMES)
    return name_table(result) if stored is None else stored.set_index("clade")


def with_labels(result: Result, labels: pd.Categorical | None) -> pd.DataFrame:
    """Labels name what they can. Names that a table of markers gave earlier fill the gaps."""
    earlier = stored_names(result)
    if labels is None:
        return earlier
    return name_table(
        result, names_by_labels(result, labels), earlier[earlier["source"] == MARKER_TABLE]
    )


def name_fields(key: str, names: pd.DataFrame, clade_of_cell: np.ndarray) -> Additions:
    codes, distinct = pd.factorize(names["name"].mask(names["name"] == "").astype(object))
    column = pd.Categorical.from_codes(recoded(clade_of_cell, codes), distinct)
    values = {
        fields.NAMES: as_stored(names.reset_index()),
        fields.NAME: without_unused(column),
    }
    return fields.additions_of(key, values)
