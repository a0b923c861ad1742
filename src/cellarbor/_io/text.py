"""Reading a text file whole, gzipped or not."""

import gzip
import unicodedata
import zlib
from os import PathLike
from pathlib import Path

import webencodings

from cellarbor._errors import InputError

MAX_BYTES = 100_000_000


def check_file(path: Path, max_bytes: int = MAX_BYTES) -> None:
    """Refuse what is missing, a folder, or too large to be read whole."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    check_size(path, path.stat().st_size, max_bytes)


def read_text(path: str | PathLike[str], *, max_bytes: int = MAX_BYTES) -> str:
    """The text of a Unicode file, without its byte-order mark."""
    path = Path(path)
    check_file(path, max_bytes)
    try:
        text, _ = webencodings.decode(_content(path, max_bytes), "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8 "
            "(in Excel, as 'CSV UTF-8' or .xlsx)."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {cause}.") from None
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text or .xlsx.")
    return unicodedata.normalize("NFC", text)


def _content(path: Path, max_bytes: int) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise InputError(f"{path} unpacks to more than the limit of {max_bytes:,} bytes.")
    return content


def check_size(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{path} holds {size:,} bytes; the limit is {max_bytes:,}.")
