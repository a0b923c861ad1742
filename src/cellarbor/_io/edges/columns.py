"""Choosing the source, target and weight columns of an edge list."""

from dataclasses import replace

from cellarbor._errors import InputError
from cellarbor._io.edges.cells import SOURCES, TARGETS, WEIGHTS
from cellarbor._io.edges.weights import is_number
from cellarbor._io.formats.conversions import advice_on_a_table
from cellarbor._io.tables.table import Table, fold

_DISTANCES = ("distance", "dist", "length", "cost", "p", "pvalue", "pval", "padj", "fdr")
_ROW_NAMES = ("", "unnamed0", "index")
_COLUMNS_LISTED = 8


def describe(table: Table, column: int) -> str:
    heading = table.header[column] if table.header else ""
    return f"column {column + 1}" + (f" ({heading})" if heading else "")


def choose_columns(table: Table, asked: tuple[str, ...]) -> list[int]:
    """The source, the target and, if there is one, the weight."""
    if asked:
        # A number is always a position, as pandas heads unnamed columns 0, 1, 2.
        bare = replace(table, header=None)
        chosen = [(bare if name.isdecimal() else table).position(name) for name in asked]
        if len(chosen) not in (2, 3) or len(set(chosen)) < len(chosen):
            raise InputError("--edge-columns takes two different columns, or three with a weight")
        return chosen
    header = table.header or ("?",) * table.width
    has_row_names = table.header is not None and fold(header[0]) in _ROW_NAMES and table.width > 2
    free = list(range(int(has_row_names), table.width))
    source, target, weight = table.find(*SOURCES), table.find(*TARGETS), table.find(*WEIGHTS)
    free = [at for at in free if at != weight or len(free) == 2]
    if source is not None and target is not None:
        ends = [source, target]
    elif len(free) == 2 or (len(free) == 3 and weight is None and _is_numeric(table, free[2])):
        ends = free[:2]
        if len(free) == 3 and not has_row_names and _could_be_numbered(table):
            raise InputError(
                f"{table.path}: column 1 counts the rows, so it could be an index or a node; give "
                "--edge-columns 2,3 if it is an index, or --edge-columns 1,2,3 for weighted edges"
            )
    else:
        raise _unknown_columns(table)
    others = [at for at in free if at not in ends]
    if weight is not None and weight not in ends:
        return [*ends, weight]
    if len(others) == 1 and others[0] > max(ends) and _is_numeric(table, others[0]):
        if fold(header[others[0]]) in _DISTANCES:
            both = f"--edge-columns {ends[0] + 1},{ends[1] + 1}"
            raise InputError(
                f"{table.path}: {describe(table, others[0])} seems to grow as nodes lie farther "
                f"apart, and a weight grows as they lie closer; give {both} to leave it out, "
                f"or {both},{others[0] + 1} to take it as the weight"
            )
        return [*ends, others[0]]
    return ends


def _is_numeric(table: Table, column: int) -> bool:
    """Mostly, so that a weight with a mistake in it is refused with its line."""
    cells = list(filter(None, table.column(column)[:1000]))
    return 2 * sum(map(is_number, cells)) >= len(cells)


def _could_be_numbered(table: Table) -> bool:
    first = table.rows[0][0]
    if first not in ("0", "1") or len(table.rows) < 3:
        return False
    counts = all(row[0] == str(number) for number, row in enumerate(table.rows, int(first)))
    return counts and all(row[1].isdecimal() and row[2].isdecimal() for row in table.rows)


def _unknown_columns(table: Table) -> InputError:
    shown = ", ".join(map(repr, (table.header or table.rows[0])[:_COLUMNS_LISTED]))
    if table.width > _COLUMNS_LISTED:
        shown += f", … {advice_on_a_table(table.path)}"
    return InputError(
        f"cannot tell which of the {table.width} columns of {table.path} hold the edges; give "
        "--edge-columns SOURCE,TARGET or SOURCE,TARGET,WEIGHT, by heading or by position from 1. "
        f"It begins with {shown}"
    )
