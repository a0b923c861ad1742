"""Reading a Matrix Market file with its tables of cells and genes, either way round."""

import csv
import io
import logging
import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.anndata.containers import blamed
from cellarbor._io.features import (
    ID_HEADINGS,
    KIND,
    NAME_HEADINGS,
    SYMBOL_HEADINGS,
    are_gene_ids,
    are_row_numbers,
)
from cellarbor._io.formats.assembled_dataset import AssembledDataset
from cellarbor._io.formats.cell_ranger import assemble
from cellarbor._io.formats.companions import MOST_BYTES, Companions
from cellarbor._io.formats.matrix_market import MarketMatrix
from cellarbor._io.formats.modalities import KNOWN_KINDS
from cellarbor._io.tables.labels import (
    CELL_HEADINGS,
    unmarked,
    with_numbers,
    with_quoted_marked,
)
from cellarbor._io.tables.table import fold
from cellarbor._io.text import read_text

logger = logging.getLogger("cellarbor")

# R heads a nameless column x or V1, and pandas 0.
_HEADINGS = {*ID_HEADINGS, *SYMBOL_HEADINGS, *NAME_HEADINGS, *CELL_HEADINGS, "x", "v1"}
_CELLS_IN_ROWS = re.compile(r"count_matrix|DGE|cells_x_genes|quants_mat")
_ROWS_SAMPLED = 100
_TITLE_ROWS = 10


@dataclass(frozen=True)
class _Names:
    """A table with a row for each row, or each column, of the matrix; and perhaps a header."""

    path: Path
    rows: pd.DataFrame
    seems_headed: bool

    @classmethod
    def read(cls, path: Path) -> Self:
        text = io.StringIO(read_text(path, max_bytes=MOST_BYTES), newline=None).read()
        text = with_quoted_marked(_below_any_title(text))
        lines = [line for line in text.split("\n", _ROWS_SAMPLED)[:_ROWS_SAMPLED] if line.strip()]
        with blamed(f"{path} is not a readable table of names"):
            if not lines:
                raise ValueError("it is empty")
            separator = _separator(path, lines)
            # Between tabs, a quotation mark may be part of a name.
            quoting: Any = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
            widths = [len(row) for row in csv.reader(lines, delimiter=separator, quoting=quoting)]
            rows = pd.read_csv(
                io.StringIO(text),
                sep=separator,
                names=range(max(widths)),
                index_col=False,
                dtype=object,
                na_filter=False,
                quoting=quoting,
            )
        rows = rows.map(_unquoted).astype(object)
        rows = rows.loc[(rows != "").any(axis=1)]
        lacks_a_heading = len(widths) > 1 and widths[0] + 1 == min(widths[1:])
        if lacks_a_heading:  # R's write.table gives the row names none
            rows.iloc[0] = ["", *rows.iloc[0, :-1]]
        rows = rows.loc[:, (rows != "").any()]
        first = [unmarked(cell) for cell in rows.iloc[0]] if len(rows) else []
        is_numbered = first == list(map(str, range(len(first)))) and not are_row_numbers(rows[0])
        is_headed = first[:1] == [""] or is_numbered or bool(_HEADINGS & {*map(fold, first)})
        return cls(path, rows, is_headed)

    def sizes(self) -> list[int]:
        """The likelier first: a gene may be called like a heading."""
        return [len(self.rows) - 1] * self.seems_headed + [len(self.rows)]

    def table(self, size: int) -> pd.DataFrame:
        """Without the columns that only number the rows."""
        headings = (
            map(unmarked, self.rows.iloc[0]) if len(self.rows) > size else [""] * self.rows.shape[1]
        )
        names = [name or f"column_{at + 1}" for at, name in enumerate(headings)]
        if len(set(names)) < len(names):
            raise InputError(f"{self.path} has two columns of one name; rename one")
        table = self.rows.iloc[len(self.rows) - size :].set_axis(names, axis=1)
        first = table.iloc[:, 0].map(unmarked).to_numpy(str)
        is_counting = size and first[0] in ("0", "1") and are_row_numbers(first)
        is_key = fold(names[0]) in {*CELL_HEADINGS} - {"index"}
        return table.iloc[:, int(bool(is_counting and len(names) > 1 and not is_key)) :]


def _below_any_title(text: str) -> str:
    lines = text.split("\n", _TITLE_ROWS)
    for at, line in enumerate(lines[:_TITLE_ROWS]):
        if len(_HEADINGS & {*map(fold, re.split("[\t,;]", line))}) > 1:
            return "\n".join(lines[at:])
    return text


def _separator(path: Path, lines: list[str]) -> str:
    """By the file's name before its content, as a name may hold a comma or a bar."""
    if ".csv" in path.name.lower():
        return max(",;\t", key=lines[-1].count)
    if not any("\t" in line for line in lines):
        if all(re.match(r'("[^"]*"|ENS[A-Z]*[\d.]+) \S', line) for line in lines[1:]):
            return " "
        if all(re.search("[,;]", line) for line in lines):
            raise InputError(
                f"the columns of {path} are separated by commas or semicolons; save them with "
                "tabs, as Cell Ranger does, or end the file's name in .csv"
            )
    return "\t"


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _headed(table: pd.DataFrame, headings: tuple[str, ...]) -> list[str]:
    return [name for heading in headings for name in table if fold(name) == heading]


def _can_name(column: pd.Series) -> bool:
    """Unlike a chromosome, a biotype or a kind of feature, which many rows share."""
    filled = column[column != ""]
    return 2 * filled.nunique() > len(filled)


def _var(table: pd.DataFrame) -> pd.DataFrame:
    """Cell Ranger's order is ID, name and kind. Headings and content overrule it."""
    table = table.map(unmarked).astype(object)
    candidates = [name for name in table.columns[:2] if _can_name(table[name])] or [
        table.columns[0]
    ]
    by_content = [name for name in table if are_gene_ids(table[name])]
    numeric = [name for name in candidates if table[name].str.isdecimal().all()]
    named = _headed(table, SYMBOL_HEADINGS + NAME_HEADINGS)
    ids = _headed(table, ID_HEADINGS) or by_content or [n for n in candidates[:1] if n not in named]
    names = [n for n in (*named, *reversed(candidates)) if n not in (*ids[:1], *numeric)]
    names = names or [name for name in candidates if name not in numeric] or ids or candidates
    kinds = [name for name in table if KNOWN_KINDS & {*map(fold, table[name].unique())}]
    kinds = [
        name for name in kinds if name not in (*ids[:1], names[0]) and _is_of_kinds(table[name])
    ]
    index = table[names[0]].mask(table[names[0]] == "", table[(ids or names)[0]])
    var = with_numbers(table.drop(columns=[*ids[:1], names[0], *kinds[:1]]).mask(table == ""))
    if kinds:
        var[KIND] = table[kinds[0]]
    if ids and ids[0] != names[0]:
        var = pd.concat([table[ids[0]].rename("gene_ids"), var], axis=1)
    return var.set_axis(pd.Index(index.to_numpy(), dtype=object))


def _is_of_kinds(column: pd.Series) -> bool:
    return column.nunique() <= 2 * len(KNOWN_KINDS)


def _obs(table: pd.DataFrame) -> pd.DataFrame:
    first = table.columns[0]
    is_index = first.startswith("column_") and _can_name(table[first])
    keys = [first] * is_index + _headed(table, CELL_HEADINGS)
    key = next((name for name in (*keys, *table) if _can_name(table[name])), (keys or [first])[0])
    index = pd.Index(table[key].map(unmarked).to_numpy(), dtype=object)
    return with_numbers(table.drop(columns=key).mask(table == "")).set_axis(index)


def _oriented(matrix: MarketMatrix, cells: _Names, genes: _Names) -> MarketMatrix:
    """The sizes tell whether cells are its rows or its columns."""
    ways = [matrix, matrix.transposed()]
    if _CELLS_IN_ROWS.match(matrix.path.name):
        ways.reverse()
    for shape, way in product(product(cells.sizes(), genes.sizes()), ways):
        if way.shape == shape:
            if shape[0] == shape[1] and not way.has_cells_in_rows:
                logger.warning("%s is square; its rows are taken to be genes", matrix.path)
            return way
    raise InputError(
        f"{matrix.path} holds {matrix.shape[1]:,} features × {matrix.shape[0]:,} barcodes, but "
        f"{genes.sizes()[0]:,} features and {cells.sizes()[0]:,} barcodes are named, in "
        f"{genes.path.name} and {cells.path.name}; nor do they fit the other way round. If a "
        "table has headings, head its names 'gene' or 'barcode'"
    )


def _with_other_names(table: pd.DataFrame, paths: list[Path]) -> pd.DataFrame:
    """kallisto keeps the genes' IDs in one file and their names in another."""
    for other in map(_Names.read, paths if table.shape[1] == 1 else ()):
        if other.rows.shape == table.shape:
            return table.assign(column_2=other.rows.iloc[:, 0].to_numpy())
    return table


def _is_split_by_splicing(names: pd.Index) -> bool:
    """alevin-fry lists all genes three times: spliced, unspliced and ambiguous."""
    own = names[: len(names) // 3]
    return len(own) > 0 and names.equals(own.append([own + "-U", own + "-A"]))


def read_folder(path: Path, modality: str | None) -> AssembledDataset:
    """`path` is the .mtx file."""
    matrix, beside = MarketMatrix.of(path), Companions.of(path)
    needed = {"barcodes.tsv": beside.cells, "features.tsv or genes.tsv": beside.genes}
    if missing := [name for name, found in needed.items() if not found]:
        raise InputError(
            f"{path} needs its {' and its '.join(missing)} beside it, under the same prefix"
        )
    cells, genes = _Names.read(beside.cells[0]), _Names.read(beside.genes[0])
    matrix = _oriented(matrix, cells, genes)
    obs = _obs(cells.table(matrix.shape[0]))
    var = _var(_with_other_names(genes.table(matrix.shape[1]), beside.genes[1:]))
    if _is_split_by_splicing(var.index):
        logger.info("%s: spliced, unspliced and ambiguous counts are summed", path)
        var = var.iloc[: len(var) // 3]
        matrix = replace(matrix, shape=(len(obs), len(var)))
    return assemble(path, matrix, obs, var, modality)
