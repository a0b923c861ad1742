"""Tables as people type them and spreadsheets save them: the one reader, and a CSV writer."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import webencodings

from cellarbor.errors import InputError

MAX_BYTES = 100_000_000
MAX_CELLS = 50_000_000
MAX_SHEET_CELLS = 5_000_000
MAX_TITLE_ROWS = 50
SEPARATORS = "\t;,|"  # A tie goes to the one that is rarest inside names and numbers.
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")

Cells = tuple[str, ...]
_Numbered = tuple[int, Cells]


def fold(name: str) -> str:
    """A column name without letter case, spaces or punctuation: ``Cell Type`` is ``cell_type``."""
    return re.sub(r"[\W_]+", "", name).casefold()


@dataclass(frozen=True)
class Table:
    """Rows of stripped text, all of one width, each with its line number in the file."""

    path: Path
    header: Cells | None
    rows: list[Cells]
    lines: list[int]
    title: list[Cells]
    """The rows that were skipped above the table."""

    @property
    def width(self) -> int:
        return len(self.header or self.rows[0])

    def find(self, *names: str) -> int | None:
        """The position of the first of these columns that exists, in any spelling."""
        header = self.header or ()
        for name in names:
            alike = [i for i, column in enumerate(header) if fold(column) == fold(name)]
            if len(alike) > 1:
                alike = [i for i in alike if header[i] == name]
                if len(alike) != 1:
                    raise InputError(f"{self.path} has more than one column named {name!r}.")
            if alike:
                return alike[0]
        return None

    def require(self, *names: str) -> int:
        """Like `find`, but refuses a table that has none of them."""
        position = self.find(*names)
        if position is None:
            present = ", ".join(repr(name) for name in self.header or () if name)
            has = f"Its columns are {present}" if present else "It has no header"
            raise InputError(f"{self.path} has no column {names[0]!r}. {has}.")
        return position

    def column(self, position: int) -> list[str]:
        return [row[position] for row in self.rows]

    def where(self, row: int) -> str:
        """The place of a row, to begin a message with."""
        return f"{self.path}, line {self.lines[row]}"


def check_file(path: Path, max_bytes: int = MAX_BYTES) -> None:
    """Refuse what is missing, a folder, or too large to be read whole."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    _check_size(path, path.stat().st_size, max_bytes)


def read_text(path: str | PathLike[str], *, max_bytes: int = MAX_BYTES) -> str:
    """The text of a Unicode file, without its byte-order mark."""
    path = Path(path)
    check_file(path, max_bytes)
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8 "
            "(in Excel, as 'CSV UTF-8' or .xlsx)."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text or .xlsx.")
    return unicodedata.normalize("NFC", text)


def read_table(
    path: str | PathLike[str],
    *,
    header: bool | Collection[str] | Callable[[Cells], bool] = True,
    separators: str = SEPARATORS,
    comments: tuple[str, ...] = (),
    sheet: str | None = None,
    max_bytes: int = MAX_BYTES,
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
    """
    path = Path(path)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raw = _sheet_rows(path, sheet, max_bytes)
    else:
        raw = _text_rows(path, read_text(path, max_bytes=max_bytes), separators, comments)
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


def write_csv(
    path: str | PathLike[str], header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """Write UTF-8 CSV in which no text is a formula to a spreadsheet.

    Text that starts with ``= + - @`` gets a leading apostrophe, which `read_table` takes off.
    """
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return "" if value is None or value != value else value


def _clean(cell: str) -> str:
    cell = cell.strip().replace("\N{NO-BREAK SPACE}", " ")
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _check_size(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{path} holds {size:,} bytes; the limit is {max_bytes:,}.")


def _text_rows(
    path: Path, text: str, separators: str, comments: tuple[str, ...]
) -> Iterator[_Numbered]:
    lines = [
        "" if line.lstrip().startswith(comments) else line.strip(" \n") + "\n"
        for line in io.StringIO(text, newline=None)
    ]
    separator = _choose_separator(list(islice(filter(str.strip, lines), 500)), separators)
    reader, line = _reader(lines, separator), 1
    try:
        for cells in reader:
            if reader.line_num == len(lines) and cells and cells[-1].endswith("\n"):
                raise csv.Error("a quotation mark is never closed")
            yield line, tuple(map(_clean, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}.") from None


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _choose_separator(lines: list[str], separators: str) -> str:
    """The first candidate that splits about as many rows as any; NUL for a single column."""
    split = {}
    for separator in separators:
        try:
            split[separator] = sum(len(cells) > 1 for cells in _reader(lines, separator))
        except csv.Error:
            split[separator] = 0
    # A title is split by spaces, and often by commas, whatever separates the table below it.
    enough = max(0.6 * max(split.values()), 0.3 * len(lines), 1)
    return next((separator for separator in separators if split[separator] >= enough), "\0")


def _sheet_rows(path: Path, name: str | None, max_bytes: int) -> Iterator[_Numbered]:
    check_file(path, max_bytes)
    values = _open_sheet(path, name, max_bytes, computed=True)
    # Text such as "=1+1" is a formula without a value if no spreadsheet has computed it.
    typed = _open_sheet(path, values.title, max_bytes, computed=False)
    if values.max_row * values.max_column > MAX_SHEET_CELLS:
        raise InputError(f"{path} spans more than {MAX_SHEET_CELLS:,} cells. Save it as CSV.")
    grid = [
        [_cell_text(text if value is None else value) for value, text in zip(*pair, strict=True)]
        for pair in zip(values.values, typed.values, strict=True)
    ]
    for merged in values.merged_cells.ranges:
        top, column = merged.min_row - 1, merged.min_col - 1
        for row in grid[top + 1 : merged.max_row]:
            row[column] = grid[top][column]
    return enumerate(map(tuple, grid), start=1)


def _open_sheet(path: Path, name: str | None, max_bytes: int, *, computed: bool) -> Any:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(item.file_size for item in archive.infolist()), max_bytes)
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            sheets = openpyxl.load_workbook(path, data_only=computed).worksheets
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in zip, XML or openpyxl's own ways.
        raise InputError(f"{path} is not a readable .xlsx workbook: {error}") from None
    if name is None:
        shown = [s for s in sheets if s.sheet_state == "visible" and s.dimensions != "A1:A1"]
        return (shown or sheets)[0]
    for sheet in sheets:
        if sheet.title.casefold() == name.casefold():
            return sheet
    raise InputError(f"{path} has no sheet {name!r}, only {[sheet.title for sheet in sheets]}.")


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else _clean(unicodedata.normalize("NFC", str(value)))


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


def _fit_header(path: Path, names: Cells, rows: list[_Numbered]) -> Cells:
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
