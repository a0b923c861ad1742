"""Hierarchies saved as tables: level columns, parents and children, or paths."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from cellarbor._errors import InputError
from cellarbor._io.hierarchy.model import Hierarchy, check_size
from cellarbor._io.tables.reading import read_table
from cellarbor._io.tables.table import Cells, Table, fold

MISSING = frozenset({"", "na", "n/a", "nan", "<na>", "#n/a", "null", "none", "-"})
GAP = "(unnamed)"
_PARENT = ("parent", "parent_name", "parent_label", "parent_id", "parent_node", "from", "source")
_CHILD = (
    "child",
    "child_name",
    "child_id",
    "label",
    "node",
    "name",
    "id",
    "to",
    "target",
    "node_id",
    "node_name",
    "cell_type",
    "term",
    "accession",
)
_LENGTH = ("length", "branch_length", "edge_length", "distance")
_LEVEL = re.compile(r".*?(?:level|lvl|lv|tier|depth|^l)(\d+)")
_TAXONOMY = (
    "compartment",
    "division",
    "neighborhood",
    "lineage",
    "class",
    "subclass",
    "supertype",
    "type",
    "celltype",
    "subtype",
    "cluster",
    "subcluster",
)
_COMMENTS = ("# ", "sep=", "```")
_PATH_JOINERS = ("|", " > ", "->", ">", "\\", "/")


def _is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def _looks_like_header(cells: Cells) -> bool:
    names = set(map(fold, cells))
    n_levels = sum(bool(_LEVEL.fullmatch(name)) or name in _TAXONOMY for name in names)
    return n_levels > 1 or not names.isdisjoint(map(fold, _PARENT))


def read_hierarchy_table(
    path: Path, form: str | None, columns: Sequence[str], sheet: str | None
) -> Hierarchy:
    by_position = bool(columns) and all(name.isdecimal() for name in columns)
    table = read_table(
        path,
        header=columns if columns and not by_position else _looks_like_header,
        sheet=sheet,
        separators="\t;,",
        comments=_COMMENTS,
    )
    if table.header is None and not columns and form != "paths" and table.width == 1:
        piped = read_table(path, header=_looks_like_header, sheet=sheet)
        table = piped if piped.header else table
    check_size(len(table.rows))
    if by_position and table.header is None and set(columns) <= set(table.rows[0]):
        table = read_table(path, header=columns, sheet=sheet, separators="\t;,", comments=_COMMENTS)
    chosen = [table.position(name) for name in columns]
    if form is None:
        has_parent = table.find(*_PARENT) is not None
        if len(chosen) == 1 or (not chosen and not table.header and _path_columns(table)):
            form = "paths"
        else:
            form = "parents" if has_parent and len(chosen) in (0, 2) else "levels"
    reader = {"levels": _from_levels, "parents": _from_parents, "paths": _from_paths}[form]
    return reader(table, chosen)


def _level_columns(table: Table) -> list[int]:
    if table.header is None:
        return []
    names = list(map(fold, table.header))
    numbered = [(int(m[1]), at) for at, name in enumerate(names) if (m := _LEVEL.fullmatch(name))]
    if len({number for number, _ in numbered}) < len(numbered):
        return []
    ranked = [(_TAXONOMY.index(name), at) for at, name in enumerate(names) if name in _TAXONOMY]
    return [at for _, at in sorted(numbered if len(numbered) > 1 else ranked)]


def _from_levels(table: Table, chosen: list[int]) -> Hierarchy:
    columns = chosen or _level_columns(table)
    if not columns:
        names = ", ".join(map(repr, (table.header or table.rows[0])[:20]))
        raise InputError(
            f"cannot tell which columns of {table.path} hold the hierarchy; it begins with "
            f"{names}. Name the levels, coarse to fine, with --hierarchy-columns; or, for child "
            "and parent columns, give those two with --hierarchy-format parents. Without a "
            "header, give positions, such as 1,2"
        )
    rows = [[row[at] for at in columns] for row in table.rows]
    if not chosen and _variety(rows, 0) > _variety(rows, -1) and all(map(_is_whole, rows)):
        rows = [row[::-1] for row in rows]  # some consortia number their levels from the leaves
    for number, row in enumerate(rows):
        if _is_missing(row[0]) and not all(map(_is_missing, row)):
            raise InputError(
                f"{table.where(number)}: the top level is empty; fill each row from the top down"
            )
    parsed = [_level_path(row) for row in rows]
    inner = {path[:depth] for path, _ in parsed for depth in range(1, len(path))}
    # A repeated name that has siblings is a leaf of its own: "AT2" beside "AT2 proliferating".
    paths = [(*path, path[-1]) if padded and path in inner else path for path, padded in parsed]
    return Hierarchy.from_paths(paths)


def _variety(rows: list[list[str]], column: int) -> int:
    return len({row[column] for row in rows})


def _is_whole(row: list[str]) -> bool:
    return not any(map(_is_missing, row))


def _level_path(row: list[str]) -> tuple[tuple[str, ...], bool]:
    """The names in a row, and whether the last was repeated below with its depth in front."""
    names, padded = list(row), False
    while names and _is_missing(names[-1]):
        names.pop()
    while (match := re.fullmatch(r"(\d+)_(.+)", names[-1] if names else "")) is not None:
        depth = int(match[1])
        if not 0 < depth < len(names) or names[depth - 1] != match[2]:
            break
        names.pop()
        padded = True
    return tuple(GAP if _is_missing(name) else name for name in names), padded


def _number(table: Table, row: int, column: int) -> float | None:
    text = table.rows[row][column]
    if _is_missing(text):
        return None
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{table.where(row)}: {text!r} is not a number")
    return value


def _from_parents(table: Table, chosen: list[int]) -> Hierarchy:
    if chosen and len(chosen) != 2:
        raise InputError("a table of parents takes two columns: the child, then the parent")
    if not chosen and table.header is None:
        raise InputError(
            f"{table.path} has no header that says which column is the parent; name the child's "
            "and the parent's column, by heading or by position from 1, with --hierarchy-columns"
        )
    if chosen and table.find(*_PARENT) == chosen[0]:
        chosen = chosen[::-1]
    parent_at = chosen[1] if chosen else table.require(*_PARENT)
    child_at = chosen[0] if chosen else _child_column(table, parent_at)
    height_at, length_at = table.find("height"), table.find(*_LENGTH)
    nodes: dict[str, int] = {}
    parent_of: dict[str, tuple[str, int]] = {}
    heights: dict[str, float | None] = {}
    for number, row in enumerate(table.rows):
        child, parent = row[child_at], row[parent_at]
        if not child:
            raise InputError(f"{table.where(number)}: the parent {parent!r} has no child named")
        nodes.setdefault(child, len(nodes))
        heights[child] = None if height_at is None else _number(table, number, height_at)
        if _is_missing(parent):
            continue
        nodes.setdefault(parent, len(nodes))
        if parent_of.setdefault(child, (parent, number))[0] != parent:
            raise InputError(
                f"{table.where(number)}: {child!r} has two parents, {parent_of[child][0]!r} and "
                f"{parent!r}; in a tree it has one"
            )
    parents: list[dict[int, float]] = [{} for _ in nodes]
    for child, (parent, number) in parent_of.items():
        length = 1.0 if length_at is None else _number(table, number, length_at)
        if height_at is not None and length_at is None:
            top, bottom = heights.get(parent), heights[child]
            length = None if top is None or bottom is None else top - bottom
        if length is None or length < 0:
            raise InputError(
                f"{table.where(number)}: the branch from {parent!r} down to {child!r} has "
                + ("no length or height" if length is None else "a negative length")
            )
        parents[nodes[child]] = {nodes[parent]: length}
    if child_at == table.find("accession"):
        return _by_accession(table, list(nodes), parents)
    return Hierarchy(list(nodes), parents)


def _by_accession(
    table: Table, accessions: list[str], parents: list[dict[int, float]]
) -> Hierarchy:
    """Of a taxonomy: a node goes by its name, and its accession, term and ID find it too."""
    rows = dict(zip(table.column(table.require("accession")), table.rows, strict=True))
    name_at, *id_columns = (table.find(column) for column in ("name", "term", "clade"))

    def text(accession: str, column: int | None) -> str:
        return rows[accession][column] if accession in rows and column is not None else ""

    ids = [[own, *filter(None, (text(own, at) for at in id_columns))] for own in accessions]
    return Hierarchy([text(own, name_at) or own for own in accessions], parents, ids)


def _child_column(table: Table, parent_at: int) -> int:
    """Of the likely columns, the one that the parents refer to."""
    if table.width == 2:
        return 1 - parent_at
    table.require(*_CHILD)
    likely = [at for name in _CHILD if (at := table.find(name)) is not None]
    parents = set(table.column(parent_at))
    return max(likely, key=lambda at: len(parents & set(table.column(at))))


def _joiner(cells: list[str]) -> str | None:
    """A slash also occurs inside names, so a joiner must be in most rows."""
    least = {joiner: 1 if joiner == "|" else len(cells) / 2 for joiner in _PATH_JOINERS}
    return next((j for j in _PATH_JOINERS if sum(j in cell for cell in cells) >= least[j]), None)


def _path_columns(table: Table) -> list[int]:
    return [at for at in range(table.width) if _joiner(table.column(at))]


def _from_paths(table: Table, chosen: list[int]) -> Hierarchy:
    columns, rows = chosen or _path_columns(table), table.rows
    if len(columns) != 1:
        names = " and ".join(repr((table.header or rows[0])[at]) for at in columns)
        if not columns:
            raise InputError(f"{table.path} has no column of paths such as 'Immune|T cell'")
        raise InputError(
            f"{table.path} has paths in several columns, {names}; "
            "choose one with --hierarchy-columns, by heading or by position from 1"
        )
    cells = table.column(columns[0])
    joiner = _joiner(cells) or "|"
    paths = [[name.strip() for name in cell.split(joiner) if name.strip()] for cell in cells]
    if table.header is None and len(rows) > 1:
        # A heading among the lone names above the first path goes, with any title above it.
        first = next((at for at, path in enumerate(paths) if len(path) > 1), 0)
        tops = {path[0] for path in paths[first:] if path}
        headings = [at for at in range(first) if _is_heading(paths[at], tops, table)]
        paths = paths[max(headings, default=-1) + 1 :]
    return Hierarchy.from_paths(paths)


def _is_heading(path: list[str], tops: set[str], table: Table) -> bool:
    words = r"path|hierarch|label|annotat|cell.?type|lineage|table|export|name"
    return not path or (
        path[0] not in tops and (table.width > 1 or bool(re.search(words, path[0], re.I)))
    )
