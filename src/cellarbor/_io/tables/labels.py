"""Reading a table of labels for nodes or cells, and giving its columns their types."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.tables.reading import read_table

logger = logging.getLogger("cellarbor")

_KEYS = ("node", "id", "name", "node_id", "vertex", "barcode")
# As `fold` spells them.
CELL_HEADINGS = (
    *("cellid", "obsnames", "cellnames", "colnames", "barcode", "barcodes", "cellbarcode"),
    *("bcwells", "cellname", "cell", "cells", "index"),
)
# An exponent has a sign or follows a point, unlike the well 1E3.
_NUMBER = r"-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|NaN|nan|-?[Ii]nf"
_MARK = "\x01"


def with_quoted_marked(text: str) -> str:
    """R quotes text, and so tells the cluster "7" from the number and the donor "NA" from none."""
    is_all_quoted = not re.search(r"\w", re.sub(r'"[^"]*"', "", text[:100_000].rpartition("\n")[0]))
    marked = "NA" if is_all_quoted and not text.startswith('""') else r"NA|[-+.\deE]+|TRUE|FALSE"
    return re.sub(rf'(?<![^\s,;])"(?=({marked})"(?![^\s,;]))', f'"{_MARK}', text)


def unmarked(cell: str) -> str:
    return cell.removeprefix(_MARK)


def read_labels(path: Path, names: pd.Index, what: str, text: str | None = None) -> pd.DataFrame:
    """Text by name. The key is a column headed like one, or else the one that holds most names."""
    table = read_table(path, comments=("```", "sep="), text=text)
    table = replace(table, header=tuple(map(unmarked, table.header or ())))
    header = [name or f"column_{at + 1}" for at, name in enumerate(table.header or ())]
    for name in header:
        if header.count(name) > 1 or any(other.startswith(f"{name}/") for other in header):
            raise InputError(f"{path} has more than one column named {name!r}; rename one")
    known = set(names)
    matches = [
        len(known.intersection(map(unmarked, table.column(at)))) for at in range(table.width)
    ]
    key = table.find(*_KEYS)
    if key is None or not matches[key]:
        key = matches.index(max(matches))
    if not matches[key]:
        raise InputError(f"{path} names none of the {what}, such as {names[0]!r}")
    labels = pd.DataFrame(table.rows, columns=header, dtype=object)
    labels = labels.set_index(header[key]).rename_axis(None).rename(index=unmarked)
    if labels.index.has_duplicates:
        raise InputError(f"{path} names {labels.index[labels.index.duplicated()][0]!r} twice")
    found = f"{matches[key]:,} of the {len(known):,} {what}"
    logger.info("%s labels %s, by its column %d", path, found, key + 1)
    return labels.mask(labels == "")


def with_numbers(labels: pd.DataFrame) -> pd.DataFrame:
    """Numbers and Booleans as such, and the rest as categories. NA is R's missing value."""
    columns = {name: _typed(text.mask(text == "NA")).array for name, text in labels.items()}
    return pd.DataFrame(columns, labels.index)


def _typed(text: pd.Series) -> pd.Series:
    known = pd.Series(text.dropna().unique(), dtype=object)
    known = known[known != f"{_MARK}NA"].astype(str)
    if len(known) and _are_numbers(known):
        return pd.to_numeric(text.where(text.isin(known) & ~text.isin(["NaN", "nan"])))
    if len(known) and known.str.lower().isin(["true", "false"]).all():
        return text.str.lower().map({"true": True, "false": False}).astype("boolean")
    return text.map(unmarked, na_action="ignore").astype(object).astype("category")


def _are_numbers(text: pd.Series) -> bool:
    """No program writes the numbers 1.1 and 1.10, so they are names."""
    decimals = text.str.extract(r"\.(\d+)$")[0].dropna()
    is_padded = decimals.str.fullmatch(r"\d+0").any() and decimals.str.len().nunique() > 1
    return text.str.fullmatch(_NUMBER).all() and not is_padded
