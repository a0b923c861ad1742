"""Matching features (genes, antibodies, peaks) between tables: by ID, else by name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.tables.table import fold

# Headings as `fold` spells them.
ID_HEADINGS = (
    *("geneids", "geneid", "ensemblid", "ensemblids", "ensemblgeneid", "ensembl", "featureid"),
    *("accession", "id"),
)
SYMBOL_HEADINGS = (
    *("featurename", "genesymbols", "genesymbol", "genename", "genenames", "symbol", "symbols"),
    *("geneshortname", "hgncsymbol", "mgisymbol", "externalgenename"),
)
# These may only annotate a feature, as a peak's nearest gene does. They name it as a last resort.
NAME_HEADINGS = (
    *("gene", "genes", "varnames", "rownames", "name", "names", "feature", "features", "index"),
)
KIND = "feature_types"

# Ensembl, WormBase, FlyBase and TAIR.
_GENE_ID = r"ENS[A-Z]*\d+|WBGene\d+|FBgn\d+|AT[1-5CM]G\d{5}"
_ENSEMBL_VERSION = r"^(ENS[A-Z]*\d+)\.\d+$"
_NO_NAME = ("", "nan", "<NA>", "None")


def _text(values: Any) -> pd.Series:
    text = pd.Series(np.asarray(values, object)).astype("string").str.strip()
    return text.str.replace(_ENSEMBL_VERSION, r"\1", regex=True).mask(text.isin(_NO_NAME))


def are_row_numbers(values: Any) -> bool:
    """Such as programs give to rows without names, or a part of those. Entrez IDs are sparser."""
    text = np.asarray(values, object)
    if not len(text) or not all(str(value).isdecimal() for value in text):
        return False
    numbers = list(map(int, text))
    return min(numbers) <= len(text) and max(numbers) < 100 * len(text)


def are_gene_ids(values: Any) -> bool:
    """Nearly all, as Cell Ranger puts the ID in place of a third of the symbols."""
    text = _text(values).dropna()
    return bool(len(text) and text.str.fullmatch(_GENE_ID).mean() > 0.9)


def _columns(var: pd.DataFrame, headings: tuple[str, ...]) -> list[pd.Series]:
    found = (column for h in headings for name, column in var.items() if fold(str(name)) == h)
    return [c for c in found if c.dtype.kind not in "bf" and not are_row_numbers(c)]


def _symbol_columns(var: pd.DataFrame) -> list[pd.Series]:
    has_no_names = are_row_numbers(var.index) or are_gene_ids(var.index)
    return _columns(var, SYMBOL_HEADINGS + NAME_HEADINGS * has_no_names)


def gene_names(var: pd.DataFrame) -> np.ndarray:
    """To show. CELLxGENE and others name genes by Ensembl ID, and keep symbols in a column."""
    names, symbols = var.index.to_numpy(object), _symbol_columns(var)
    return np.where(symbols[0].isna(), names, symbols[0]) if symbols else names


@dataclass(frozen=True)
class _Features:
    """What a table says of each feature. Any value may be missing."""

    ids: pd.Series
    names: list[pd.Series]
    kinds: pd.Series

    @classmethod
    def of(cls, var: pd.DataFrame) -> Self:
        nothing = pd.Series(pd.NA, range(len(var)), "string")
        index = nothing if are_row_numbers(var.index) else _text(var.index)
        symbols = list(map(_text, _symbol_columns(var)))
        ids = _columns(var, ID_HEADINGS) or [
            column for _, column in var.items() if column.dtype.kind == "O" and are_gene_ids(column)
        ]
        names = [index, *symbols]
        # A column that only repeats the names holds no IDs.
        ids = [c for c in map(_text, ids) if not any(map(c.equals, names)) or are_gene_ids(c)]
        ids.sort(key=lambda column: not are_gene_ids(column))
        is_id = index.str.fullmatch(_GENE_ID).fillna(False)
        for symbol in symbols:
            is_symbol = (index.str.replace(r"-\d+$", "", regex=True) == symbol).fillna(False)
            # Which of two alike became NAME-1 depends on their order alone.
            names[0] = names[0].mask(is_symbol & symbol.duplicated(keep=False))
            is_id |= ~is_symbol & (index != symbol).fillna(False) & (not ids)
        own = index.where(is_id)
        own = ids[0].fillna(own) if ids and not are_gene_ids(index) else own
        return cls(own, [*names, *ids], _text(var[KIND]) if KIND in var else nothing)


def _keys(ours: _Features, theirs: _Features) -> Iterator[tuple[pd.Series, pd.Series]]:
    """The pairs of spellings to compare, the surest first."""
    yield ours.ids, theirs.ids
    if ours.kinds.nunique() > 1 or theirs.kinds.nunique() > 1:
        for a, b in product(ours.names, theirs.names):
            yield ours.kinds + "\t" + a, theirs.kinds + "\t" + b
    yield from product(ours.names, theirs.names)


def _positions(ours: pd.Series, theirs: pd.Series) -> np.ndarray:
    theirs = theirs.dropna().drop_duplicates(keep=False)
    return np.append(theirs.index, -1)[pd.Index(theirs).get_indexer(ours)]


def _contradict(ours: _Features, theirs: _Features, at: np.ndarray) -> np.ndarray:
    """Whether a pair differs in its kind, or in IDs of a sort that the tables share."""
    ids, kinds = (
        values.reindex(at).reset_index(drop=True) for values in (theirs.ids, theirs.kinds)
    )
    differs = (ours.kinds != kinds) & ours.kinds.isin(theirs.kinds)
    is_shared = ours.ids.isin(theirs.ids.dropna())
    if is_shared.any():
        sorts = [values.str.replace(r"\d+", "", regex=True) for values in (ours.ids, ids)]
        differs |= (ours.ids != ids) & (sorts[0] == sorts[1]) & sorts[0].isin(sorts[0][is_shared])
    return differs.fillna(False).to_numpy(bool)


def find_features(wanted: pd.DataFrame, var: pd.DataFrame) -> np.ndarray:
    """The position in `var` of each wanted feature; −1 if it is not there, or is ambiguous.

    Features that both tables give an ID are matched by it alone, and the others by name. Give both
    tables whole: a part may hide that a name is repeated.
    """
    if wanted.equals(var):
        return np.arange(len(var))
    ours, theirs, found = _Features.of(wanted), _Features.of(var), np.full(len(wanted), -1)

    def accept(at: np.ndarray) -> None:
        is_new = (found < 0) & (at >= 0) & ~np.isin(at, found)
        if is_new.any():
            is_new &= ~_contradict(ours, theirs, at)
            found[is_new] = at[is_new]

    for a, b in _keys(ours, theirs):
        if (found < 0).any():
            accept(_positions(a.mask(a.duplicated(keep=False)), b))
    is_same_list = wanted.index.equals(var.index) and (gene_names(wanted) == gene_names(var)).all()
    if is_same_list and (found == np.arange(len(var)))[found >= 0].all():
        accept(np.arange(len(var)))  # one list, with the same names repeated in the same places
    return found


def find_names(names: Sequence[str], var: pd.DataFrame) -> np.ndarray:
    """The position of each name or ID that a person typed, in any letter case; or −1."""
    typed, found, ways = _text(names), np.full(len(names), -1), spellings(var)
    for spell in pd.Series.copy, lambda text: text.str.casefold():
        for way in ways:
            found = np.where(found < 0, _positions(spell(typed), spell(way)), found)
    return found


def spellings(var: pd.DataFrame) -> list[pd.Series]:
    """Each way in which the table names its features."""
    features = _Features.of(var)
    index = [] if are_row_numbers(var.index) else [_text(var.index)]
    return [features.ids, *index, *features.names[1:]]


def has_ids(var: pd.DataFrame) -> bool:
    return bool(_Features.of(var).ids.notna().any())


def has_names(var: pd.DataFrame) -> bool:
    return not are_row_numbers(var.index) or any(way.notna().any() for way in spellings(var))


def require_names(var: pd.DataFrame, owner: str) -> None:
    if not has_names(var):
        raise InputError(
            f"the features of {owner} are only numbered, and are never matched by position; put "
            "their names or IDs in var_names or, in a loom file, in the row attribute Gene"
        )


def shared_features(tables: Sequence[pd.DataFrame]) -> list[np.ndarray]:
    """For each table, the positions of the features that all have, in the order of the first."""
    if all(table.equals(tables[0]) for table in tables):
        return [np.arange(len(tables[0]))] * len(tables)
    # A table with both IDs and names links those that have only one or the other.
    link = next(filter(_has_ids_and_names, tables), tables[0])
    each = [find_features(link, table) for table in tables]
    kept = np.flatnonzero(np.min(each, axis=0) >= 0)
    kept = kept[np.argsort(each[0][kept])]
    return [positions[kept] for positions in each]


def _has_ids_and_names(var: pd.DataFrame) -> bool:
    features = _Features.of(var)
    return features.ids.notna().all() and any((features.ids != way).any() for way in features.names)
