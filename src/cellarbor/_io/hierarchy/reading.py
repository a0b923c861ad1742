"""Reading a hierarchy from whichever form its makers published."""

import io
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from cellarbor._errors import InputError
from cellarbor._io.hierarchy.from_tables import read_hierarchy_table
from cellarbor._io.hierarchy.model import Hierarchy, check_size
from cellarbor._io.hierarchy.nested_json import read_nested_json
from cellarbor._io.hierarchy.newick import read_newick
from cellarbor._io.look_alikes import warn_of_look_alikes
from cellarbor._io.tables.sheets import WORKBOOK_SUFFIXES
from cellarbor._io.text import read_text

FORMATS = ("levels", "parents", "paths", "newick", "obo", "json")
_NEWICK_SUFFIXES = (".nwk", ".newick", ".tre", ".tree", ".nw", ".nh")


def _read_obo(path: Path) -> Hierarchy:
    """An ontology, by its is_a edges."""
    import obonet

    text = read_text(path)
    check_size(text.count("[Term]"))
    try:
        terms = dict(obonet.read_obo(io.StringIO(text, newline=None)).nodes(data=True))
    except (ValueError, KeyError, IndexError) as error:
        raise InputError(f"{path} is not valid OBO: {str(error)[:200]}") from None
    if not terms:
        raise InputError(f"{path} holds no [Term]")
    # Parents from other ontologies are mentioned but not defined; they would join unrelated terms.
    terms = {term: tags for term, tags in terms.items() if tags}
    position = {term: at for at, term in enumerate(terms)}
    return Hierarchy(
        [tags.get("name", term) for term, tags in terms.items()],
        [{position[p]: 1.0 for p in tags.get("is_a", []) if p in terms} for tags in terms.values()],
        [(term, *tags.get("alt_id", [])) for term, tags in terms.items()],
    )


_READERS = {"newick": read_newick, "obo": _read_obo, "json": read_nested_json}


def _text_format(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        return None
    if suffix == ".obo" or suffix in _NEWICK_SUFFIXES:
        return "obo" if suffix == ".obo" else "newick"
    text = read_text(path).strip()
    if suffix == ".json" or re.match(r'\[?\s*\{\s*"', text):
        return "json"
    if text.startswith(("(", "[&")) and (text.endswith(";") or _is_one_clade(text)):
        return "newick"
    return "obo" if text.startswith(("format-version:", "[Term]")) else None


def _is_one_clade(text: str) -> bool:
    """Newick without its closing semicolon, and not a table that begins with a bracket."""
    return "\n" not in text and "," in text and text.count("(") == text.count(")")


def read_hierarchy(
    path: str | PathLike[str],
    *,
    format: str | None = None,
    columns: str | Sequence[str] = (),
    sheet: str | None = None,
) -> Hierarchy:
    """Read a level table, a parent-child table, a path list, Newick, OBO or nested JSON.

    Parameters
    ----------
    format
        "levels", "parents", "paths", "newick", "obo" or "json"; by default from the file itself.
    columns
        Of a table: the levels, coarse to fine; or the child and the parent; or the one with paths.
    sheet
        The sheet of an .xlsx workbook.
    """
    if format not in (None, *FORMATS):
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    path = Path(path)
    format = format or _text_format(path)
    if format in _READERS:
        return _READERS[format](path)
    columns = [columns] if isinstance(columns, str) else columns
    hierarchy = read_hierarchy_table(path, format, columns, sheet)
    warn_of_look_alikes(path, hierarchy.names)
    return hierarchy
