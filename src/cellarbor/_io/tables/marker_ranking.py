"""Picking each type's best markers from a table of differential expression, such as scanpy's."""

import re
from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.tables.table import Table, fold
from cellarbor._numerics.naming.thresholds import MARKERS_OF_A_TYPE, SIGNIFICANT

# Headings as `fold` spells them. In each, greater is better.
_CHANGE = r"(avg|mean|summary)?(log(2|10)?(fc|foldchanges?)|lfc|l2fc)|avgdiff"
_RATIO = r"(avg|mean)?(fc|foldchanges?)"
_SCORE = r"scores?|stat(istic)?|[zt](score|stat)?"
_AUC = r"(my|mean)?auc"
_P = r"(adj(usted)?)?(p|pvals?|pvalues?)(adj(usted)?)?|fdr|q(vals?|values?)?"


def is_statistic(heading: str) -> bool:
    # A type may be called T, and a column of types is no test.
    return len(heading) > 1 and bool(
        re.fullmatch("|".join([_CHANGE, _RATIO, _SCORE, _AUC, _P]), fold(heading))
    )


def as_numbers(cells: Iterable[str]) -> pd.Series:
    text = pd.Series(list(cells), dtype=object).str.replace("−", "-").str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").astype(float)


def _numbers(table: Table, pattern: str) -> list[pd.Series]:
    """The columns with such a heading, unless they hold only words."""
    found = []
    for at, name in enumerate(table.header or ()):
        if re.fullmatch(pattern, fold(name)):
            cells = pd.Series(table.column(at), dtype=object)
            values = as_numbers(cells.str.lstrip("<>"))
            if len(odd := np.flatnonzero(values.isna() & cells.str.contains(r"\d"))):
                raise InputError(f"{table.where(odd[0])}: {cells[odd[0]]!r} is not a plain number.")
            found += [values] * bool(values.notna().any())
    return found


def _of_narrowest_clades(table: Table, types: pd.Series) -> pd.Series:
    """Our own export has every clade, against its sister as well as against the rest."""
    is_kept = pd.Series(True, types.index)
    if (against := table.find("against")) is not None and "rest" in table.column(against):
        is_kept &= np.array(table.column(against)) == "rest"
    if table.find("clade") is not None:
        ids = [name for name in types.unique() if re.fullmatch("C[12]*", name)]
        is_kept &= ~types.isin({name[:end] for name in ids for end in range(len(name))})
    return is_kept


def best_rows(table: Table, names: list[str], is_usable: Callable[[int], bool]) -> list[int]:
    """Without the genes that a type has less of. Of a long list, the best that the data have."""
    types = pd.Series(names, dtype=object)
    ratios = [r - 1 if r.min() >= 0 else r for r in _numbers(table, _RATIO)]
    changes = (_numbers(table, _CHANGE) + ratios)[:1]
    scores = (_numbers(table, _SCORE) + [auc - 0.5 for auc in _numbers(table, _AUC)])[:1]
    is_kept = _of_narrowest_clades(table, types)
    for values in changes + scores:
        is_kept &= ~(values < 0)
    p_values = _numbers(table, _P)
    measures = changes + (scores or [-p for p in p_values[:1]])
    rows: list[int] = []
    for _, own in types[is_kept].groupby(types, sort=False):
        at = own.index
        if measures and len(at) > MARKERS_OF_A_TYPE:
            is_sure = np.all([p[at] < SIGNIFICANT for p in p_values], axis=0)
            at = at[is_sure] if p_values and is_sure.any() else at
            # By its worse rank: a great change may rest on a few cells, and a sure one be slight.
            ranks = pd.concat([m[at].rank(ascending=False, method="min") for m in measures], axis=1)
            order = ranks.max(axis=1).sort_values(kind="stable").index
            at = list(islice(filter(is_usable, order), MARKERS_OF_A_TYPE)) or order[:1]
        rows.extend(at)
    return rows
