"""Splitting the lines of an edge list into fields, and detecting its header."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cellarbor._errors import InputError
from cellarbor._io.edges.weights import is_number
from cellarbor._io.read_options import EdgeForm
from cellarbor._io.tables.reading import read_table
from cellarbor._io.tables.sheets import WORKBOOK_SUFFIXES
from cellarbor._io.tables.table import Cells, Table, fold
from cellarbor._io.text import read_text

SOURCES = ("source", "from", "src", "node1", "node_a", "id1", "gene1", "cell1", "parent", "start")
TARGETS = ("target", "to", "dst", "node2", "node_b", "id2", "gene2", "cell2", "child", "end")
WEIGHTS = ("weight", "weights", "w", "value", "count", "score", "strength", "similarity")

_COMMENTS = ("#", "%", "sep=", "```")
_LINES_SAMPLED = 500
_SPACED_DECIMAL_COMMA = re.compile(r"[^\s,;]+\s+[^\s,;]+\s+[\d.,]+([eE][-+]?\d+)?")
# networkx writes each edge's attributes as a Python dictionary.
_ATTRIBUTES = re.compile(
    r"([ \t,;])\{(?:'weight': (?:np\.\w+\()?([^,{}()\n]+)\)?)?\}(?=\r?$)", re.M
)


def read_cells(path: Path, form: EdgeForm) -> Table:
    text, separators = None, form.separator or ""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        text = _ATTRIBUTES.sub(lambda match: match[1] + (match[2] or "1"), read_text(path))
        separators = separators or _likely_separators(path, text)

    def read(header: bool | Callable[[Cells], bool]) -> Table:
        return read_table(path, header=header, separators=separators, comments=_COMMENTS, text=text)

    headings = {fold(name) for name in form.columns if not name.isdecimal()}
    if form.header is False:
        return read(False)
    table = read((lambda cells: headings <= set(map(fold, cells))) if headings else _is_header)
    above = _nodes([row for row in table.title if len(row) > 1])
    if table.header and above and not above.isdisjoint(_nodes([table.header, *table.rows])):
        table = read(False)  # the supposed title is edges, so "node1 node2" below it is one too
    if table.width < 2:
        raise InputError(f"{path} is neither AnnData nor an edge list with two nodes on each line")
    if table.header is None:
        is_header = form.header or headings or _starts_with_header(table)
        return _with_header(table) if is_header else table
    if form.header is None and not headings:
        _check_header_is_no_edge(table)
    return table


def _likely_separators(path: Path, text: str) -> str:
    """Spaces come last, as names hold them, except where the commas belong to numbers."""
    rows = (line.strip() for line in text[:1_000_000].splitlines())
    lines = [row for row in rows if row and not row.startswith(_COMMENTS)][:_LINES_SAMPLED]
    is_decimal = [bool(_SPACED_DECIMAL_COMMA.fullmatch(line)) for line in lines if "," in line]
    if 2 * sum(is_decimal) > len(is_decimal):
        return "\t "
    is_split_by_spaces = {len(line.split(" ")) for line in lines} in ({2}, {3})
    if is_split_by_spaces and not re.search(r"[\t;,]", "".join(lines)):
        n_with_bar = sum("|" in line for line in lines)
        if n_with_bar == len(lines) and not all(" | " in line for line in lines):
            raise InputError(
                f"{path}: the line {lines[0]!r} can be split at bars or at spaces; "
                "give --separator bar or --separator space"
            )
        return "|" if n_with_bar == len(lines) else " "
    return "\t;,| "


def _nodes(rows: list[Cells]) -> set[str]:
    return {cell for row in rows for cell in row[:2] if cell}


def _is_header(cells: Cells) -> bool:
    names = set(map(fold, cells))
    has_ends = all(not names.isdisjoint(map(fold, end)) for end in (SOURCES, TARGETS))
    return has_ends or any(fold(cell) in WEIGHTS for cell in cells[2:] if len(cell) > 1)


def _with_header(table: Table) -> Table:
    names = table.rows[0]
    if not names[-1] and all(row[-1] for row in table.rows[1:]):
        is_size_line = all(map(is_number, filter(None, names)))
        names = names if is_size_line else ("", *names[:-1])  # R gives row names no heading
    if len(table.rows) == 1:
        raise InputError(f"{table.path} has a header but no rows.")
    used = [at for at in range(table.width) if any(row[at] for row in table.rows[1:])]
    header, *rows = (tuple(row[at] for at in used) for row in (names, *table.rows[1:]))
    return replace(table, header=header, rows=rows, lines=table.lines[1:])


def _undecided(table: Table, cells: Cells, what: str) -> InputError:
    return InputError(
        f"{table.path} begins with {' '.join(cells).strip()!r}, which could be an edge or {what}; "
        "give --edge-header no to keep it as an edge, or --edge-header yes to skip it"
    )


def _check_header_is_no_edge(table: Table) -> None:
    header = table.header or ()
    nodes = _nodes(table.rows)
    has_weight = len(header) > 2 and is_number(header[2])
    if len(header) <= 3 and (has_weight or (len(header) == 2 and not nodes.isdisjoint(header))):
        raise _undecided(table, header, "a header")


def _starts_with_header(table: Table) -> bool:
    """For a first row without a known heading."""
    first, *others = table.rows
    if not others:
        return False
    if _is_size_line(first, others):
        if not any(row[2] for row in others):
            return True
        raise _undecided(table, first, "Matrix Market's line of sizes")
    numeric = [at for at in range(table.width) if all(is_number(row[at]) for row in others[:1000])]
    is_all_words = not any(map(is_number, first))
    if not first[0] or (is_all_words and (numeric[-1:] >= [2] or numeric == [0, 1])):
        return True
    if not _nodes(others).isdisjoint(first[:2]):
        return False
    is_numbered = first == tuple(map(str, range(table.width))) and numeric[:1] != [0]  # by pandas
    if is_all_words or is_numbered:
        raise _undecided(table, first, "a header")
    return False


def _is_size_line(first: Cells, others: list[Cells]) -> bool:
    if len(first) != 3 or not all(map(str.isdecimal, first)) or int(first[2]) != len(others):
        return False
    ends = _nodes(others)
    return first[0] == first[1] and all(e.isdecimal() and int(e) <= int(first[0]) for e in ends)
