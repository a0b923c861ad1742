"""Choosing among the kinds of measurement that a file holds."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cellarbor._errors import InputError
from cellarbor._io.tables.table import fold

logger = logging.getLogger("cellarbor")

_EXPRESSION = ("rna", "gex", "geneexpression", "expression", "mrna")
# As `fold` spells them.
KNOWN_KINDS = {
    *(*_EXPRESSION, "antibodycapture", "crisprguidecapture", "multiplexingcapture", "peaks"),
    *("antigencapture", "proteinexpression", "adt", "hto", "atac"),
}


def choose_modality(path: Path, names: Sequence[str], asked: str | None) -> str:
    """The one asked for; by default gene expression, and without it the first."""
    if not names:
        raise InputError(f"{path} holds no modality")
    wanted = _EXPRESSION if asked is None or fold(asked) in _EXPRESSION else (fold(asked),)
    found = [n for n in names if n == asked] or [n for n in names if fold(n) in wanted]
    if asked is not None and not found:
        raise InputError(f"{path} has no modality {asked!r}; there are {', '.join(names)}")
    chosen = (found or names)[0]
    if len(names) > 1 and asked is None:
        level = logging.INFO if found else logging.WARNING
        message = "%s holds %s; the run uses %s (--modality chooses another)"
        logger.log(level, message, path, ", ".join(names), chosen)
    return chosen
