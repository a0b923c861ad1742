"""Choosing the columns of a marker table: the types, and the genes that they have or lack."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.tables.marker_ranking import as_numbers, is_statistic
from cellarbor._io.tables.table import Cells, Table, fold

# As `fold` spells those of scanpy, Seurat, presto, PanglaoDB, CellMarker, ScType and cellarbor.
_CELL_TYPES = ("celltype", "celltypes", "cellname")
_OTHER_TYPES = (
    *("type", "label", "annotation", "population", "subtype", "ident", "identity"),
    *("group", "cluster", "leiden", "louvain", "clade"),
)
_GENES = (
    *("gene", "genes", "marker", "markers", "markergene", "markergenes", "genesymbol", "symbol"),
    *("officialgenesymbol", "genesymbolmore1", "genename", "names", "geneid", "feature"),
    *("cellmarker", "againstrest"),
)
_POSITIVE = r"\+|pos(itive)?|up(regulated)?|high|present|expressed|yes|true"
_NEGATIVE = r"[-−–]|neg(ative)?|down(regulated)?|low|absent|not?|lack(s|ed|ing)?|exclu\w+|false"
_SIGNS = ("direction", "sign", "weight", "regulation", "expression", "positive", "ispositive")
# CellMarker's `cell_type` says only this, and its `cell_name` has the type.
_NO_TYPES = {"normalcell", "cancercell"}
_NOTHING = ("NA", "N/A", "nan", "NaN", "None", "-", "+")
_CELLS_SAMPLED = 2000


def genes_in(cells: Iterable[str]) -> list[str]:
    """A sign before or after a gene becomes a minus after it, or nothing."""
    words = (word.strip("'\"") for cell in cells for word in re.split(r"[,;|\s\[\]]+", cell))
    genes = (re.sub(r"^[-−–!](.+)|(.+)[−–]$", r"\1\2-", word).strip("+") for word in words)
    return [gene for gene in genes if gene and gene not in _NOTHING]


def has_gene(genes: Iterable[str], known: Collection[str]) -> bool:
    return any(_is_known(gene, known) for gene in genes)


def _is_known(gene: str, known: Collection[str]) -> bool:
    return re.sub(r"^(ens[a-z]*\d+)\.\d+$", r"\1", gene.casefold().removesuffix("-")) in known


def are_genes(cells: Iterable[str], known: Collection[str]) -> bool:
    """Whole cells, as a type's name may hold a gene's: "CD4 T"."""
    filled = [cell for cell in cells if cell]
    return bool(filled) and 2 * sum(_is_known(cell, known) for cell in filled) >= len(filled)


def are_numbers(cells: Iterable[str], whole: bool = True) -> bool:
    """Unless `whole`, they must not all be such as could number clusters."""
    filled = [cell for cell in cells if cell and cell not in _NOTHING][:_CELLS_SAMPLED]
    is_numeric = bool(filled) and bool(as_numbers(filled).notna().all())
    return is_numeric and (whole or not all(map(str.isdecimal, filled)))


def sign_of(text: str) -> int:
    """Of a word such as `negative` or `up`, or of a weight; 0 for any other text."""
    text = text.strip().lower()
    if re.fullmatch(_NEGATIVE, text) or re.fullmatch(r"[-−][\d.,]+", text):
        return -1
    return int(bool(re.fullmatch(rf"{_POSITIVE}|\+?[\d.,]+", text)))


def _is_of_lacked_genes(heading: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())
    is_so_called = any(sign_of(word.removesuffix("markers")) < 0 for word in words)
    return (
        is_so_called or fold(heading) == "genesymbolmore2" or bool(re.search(r"[-−]\)?$", heading))
    )


def n_headings(row: Cells) -> int:
    """How many of these cells are usual headings."""
    usual = (*_CELL_TYPES, *_OTHER_TYPES, *_GENES, *_SIGNS)
    signed = r"(pos(itive)?|neg(ative)?|down)(markers?|genes?)?|(markers?|genes?)(pos|neg)\w*"
    return sum(
        fold(c) in usual or is_statistic(c) or bool(re.fullmatch(signed, fold(c))) for c in row
    )


def unclear(table: Table) -> InputError:
    return InputError(
        f"{table.path} does not show which are the types and which the genes; head one column "
        "'cell type' and another 'gene', and any column of numbers 'log fold change' or 'score'."
    )


def _headed(table: Table, headings: Iterable[str]) -> list[int]:
    header = table.header or ()
    return [at for heading in headings for at, name in enumerate(header) if fold(name) == heading]


def aligned(table: Table, known: Collection[str]) -> Table:
    """R's write.table gives the row names no heading, so that all others stand one too early."""
    header, first = table.header or (), table.column(0)
    if header[-1] or not all(header[:-1]) or len(set(first)) < len(first):
        return table
    moved = replace(table, header=("", *header[:-1]))
    # Otherwise, it is a list of genes that runs on past its heading.
    types = [moved.column(at) for at in _headed(moved, _CELL_TYPES + _OTHER_TYPES)]
    has_types = any(len(set(c)) < len(c) or not has_gene(c, known) for c in types)
    is_counted = first[:2] == ["1", "2"] and not types
    return moved if has_types or is_counted or any(map(is_statistic, header)) else table


@dataclass(frozen=True)
class MarkerColumns:
    types: int
    genes: list[int]
    lacked: list[int]
    sign: int | None
    """A column that says of each row whether the type has its genes, or lacks them."""


def _sign_column(table: Table) -> int | None:
    for at, heading in enumerate(table.header or ()):
        cells = set(table.column(at)) - {""}
        # Elsewhere, yes and no may answer any question, and a dash may stand for nothing.
        are_signs = {"+", "pos", "positive", "up", "upregulated"} & {*map(str.lower, cells)}
        if cells and all(map(sign_of, cells)) and (fold(heading) in _SIGNS or are_signs):
            return at
    return None


def _type_column(table: Table, free: list[int]) -> int:
    def usable(headings: Iterable[str]) -> list[int]:
        found = (at for at in _headed(table, headings) if at in free)
        return [at for at in found if {*map(fold, set(table.column(at)))} - {"", *_NO_TYPES}]

    def grouping(at: int) -> tuple:
        return tuple(pd.factorize(pd.Series(table.column(at)))[0])

    header = table.header or ()
    found = usable(_CELL_TYPES) or usable(_OTHER_TYPES) or usable(["name"])
    found = found or [at for at in free if header[at] or not are_numbers(table.column(at))]
    if found and are_numbers(table.column(found[0])):  # clusters may have their names beside them
        called = (at for at in free if re.search("name|type|annot|label", fold(header[at])))
        found += [at for at in called if grouping(at) == grouping(found[0])]
    for is_better in (lambda cells: len(set(cells)) > 1, lambda cells: not are_numbers(cells)):
        found = [at for at in found if is_better(table.column(at))] or found
    if not found:
        raise unclear(table)
    is_headed = fold(header[found[0]]) in _CELL_TYPES + _OTHER_TYPES
    if len(set(map(grouping, found))) > 1 and (is_headed or found[0] > 0):
        names = " or ".join(f"{header[at]!r} ({table.rows[0][at]}, …)" for at in found[:5])
        raise InputError(
            f"{table.path} has several columns that could name the types: {names}. Choose one by "
            "heading it 'cell type', and rename or delete the others."
        )
    return found[0]


def choose_columns(table: Table, known: Collection[str]) -> MarkerColumns:
    header, step = table.header or (), max(len(table.rows) // _CELLS_SAMPLED, 1)
    types, sign = _headed(table, _CELL_TYPES + _OTHER_TYPES), _sign_column(table)
    others = [at for at, name in enumerate(header) if at != sign and not is_statistic(name)]
    words = {at: genes_in(table.column(at)[::step]) for at in others if at not in types}
    n_known = {at: sum(_is_known(gene, known) for gene in words[at]) for at in words}
    lacked = [at for at in words if n_known[at] and _is_of_lacked_genes(header[at])]
    if headed := [at for at in _headed(table, _GENES) if at in words and at not in lacked]:
        best = max(headed, key=n_known.__getitem__)
        # Genes that were typed with commas, and without quotation marks, run on into more columns.
        genes = list(
            range(
                best, next((at for at in range(best + 1, table.width) if header[at]), table.width)
            )
        )
    else:
        genes = [at for at in words if at not in lacked and 3 * n_known[at] > len(words[at])]
        genes = genes if types else [at for at in genes if at > 0] or genes
    if not genes:
        raise unclear(table)
    free = [at for at in others if at not in (*genes, *headed, *lacked)]
    # Seurat's row names repeat the genes.
    free = [at for at in free if header[at] or not are_genes(table.column(at), known)]
    return MarkerColumns(_type_column(table, free), genes, lacked, sign)
