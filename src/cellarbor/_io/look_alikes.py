"""Warning of names that differ only in letter case or punctuation."""

import logging
import unicodedata
from collections.abc import Iterable
from pathlib import Path

logger = logging.getLogger("cellarbor")

_PAIRS_TOLD = 5


def warn_of_look_alikes(path: Path, names: Iterable[str]) -> None:
    """Of those that differ only in case, in the width of their letters or in a full stop."""
    seen: dict[str, str] = {}
    pairs = [
        (other, name)
        for name in dict.fromkeys(names)
        if (other := seen.setdefault(_spelling(name), name)) != name
    ]
    for other, name in pairs[:_PAIRS_TOLD]:
        logger.warning("%s: %r and %r are read as different nodes", path, other, name)


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")
