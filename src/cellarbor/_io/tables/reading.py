"""Reading a text table or an .xlsx sheet, and finding its header below any title."""

from collections import Counter
from collections.abc import Callable, Collection
from os import PathLike
from pathlib import Path

from cellarbor._errors import InputError
from cellarbor._io.tables.delimited import SEPARATORS, delimited_rows
from cellarbor._io.tables.sheets import WORKBOOK_SUFFIXES, sheet_rows
from cellarbor._io.tables.table import Cells, Numbered, Table, fold
from cellarbor._io.text import MAX_BYTES, read_text

MAX_CELLS = 50_000_000
MAX_TITLE_ROWS = 50


def read_table(
    path: str | PathLike[str],
    *,
    header: bool | Collection[str] | Callable[[Cells], bool] = True,
    separators: str = SEPARATORS,
    comments: tuple[str, ...] = (),
    sheet: str | None = None,
    max_bytes: int = MAX_BYTES,
    text: str | None = None,
) -> Table:
    """Read a delimited text file or an .xlsx sheet.

    Parameters
    ----------
    header
        True if the first row below any title is the header, False if there is none. Given column
        names (compared by `fold`) or a test of a row, the header is the first row that holds one
        of the names or passes the test; without such a row `Table.header` is None.
    separators
        The candidates. A space among them stands for any run of white space.
    comments
        Rows that start with one of these are skipped.
    sheet
        The sheet of a workbook; by default the first visible one that holds anything.
    text
        The file's text, if the caller has read it.
    """
    path = Path(path)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raw = sheet_rows(path, sheet, max_bytes)
    else:
        text = read_text(path, max_bytes=max_bytes) if text is None else text
        raw = delimited_rows(path, text, separators, comments)
    rows = [row for row in raw if any(row[1]) and not row[1][0].startswith(comments)]
    if not rows:
        raise InputError(f"{path} is empty.")
    start, has_header = _find_start([cells for _, cells in rows[: 4 * MAX_TITLE_ROWS]], header)
    title = [cells for _, cells in rows[:start]]
    if not has_header:
        body = _rectangle(path, [cells for _, cells in rows[start:]])
        return Table(path, None, body, [line for line, _ in rows[start:]], title)
    names = rows[start][1]
    rows = [row for row in rows[start + 1 :] if row[1] != names]  # Pasted tables repeat it.
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    names, *body = _rectangle(path, [_fit_header(path, names, rows), *(c for _, c in rows)])
    return Table(path, names, body, [line for line, _ in rows], title)


def _find_start(
    rows: list[Cells], header: bool | Collection[str] | Callable[[Cells], bool]
) -> tuple[int, bool]:
    """Where the table begins below any title, and whether that row is a header."""
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    candidates = [i for i, count in enumerate(filled[:MAX_TITLE_ROWS]) if count > 1 or usual == 1]
    if callable(header):
        headers = [i for i in candidates if header(rows[i])]
    elif isinstance(header, bool):
        headers = []
    else:
        names = set(map(fold, header))
        headers = [i for i in candidates if names.intersection(map(fold, rows[i]))]
    if headers:
        # A title may hold one of the names too, but seldom has the width of the rows below.
        return next((i for i in headers if len(rows[i]) == len(rows[-1])), headers[0]), True
    return next(iter(candidates), 0), header is True


def _fit_header(path: Path, names: Cells, rows: list[Numbered]) -> Cells:
    if all(len(cells) == len(names) + 1 for _, cells in rows) and any(c[-1] for _, c in rows):
        return ("", *names)  # R's write.table gives the row names no heading.
    for line, cells in rows:
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} values under a header of {len(names)}. "
                "Put quotation marks around a name that holds the separator."
            )
    return names


def _rectangle(path: Path, rows: list[Cells]) -> list[Cells]:
    """Pad short rows, and drop columns that hold nothing."""
    width = max(map(len, rows))
    if width * len(rows) > MAX_CELLS:
        raise InputError(f"{path} spans more than {MAX_CELLS:,} cells.")
    rows = [cells + ("",) * (width - len(cells)) for cells in rows]
    used = [i for i in range(width) if any(cells[i] for cells in rows)]
    return rows if len(used) == width else [tuple(cells[i] for i in used) for cells in rows]
