"""Finding the tables of cells and genes that belong to a count matrix, by their names."""

import logging
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.tables.labels import read_labels, with_numbers, with_quoted_marked
from cellarbor._io.text import read_text

logger = logging.getLogger("cellarbor")

MOST_BYTES = 1_000_000_000
FILTERING = {"filtered", "raw", "unfiltered"}
_MATRIX = re.compile(r"(.*)\.mtx(\.gz)?", re.IGNORECASE)
_TABLE = re.compile(r"(.*?)(\.tsv|\.csv|\.txt|(?<=_rows)|(?<=_cols))(\.gz)?", re.IGNORECASE)
# alevin has cells in rows, and the Single Cell Expression Atlas genes.
_AXES = {"mat_rows": "cells", "mat_cols": "genes", "mtx_rows": "genes", "mtx_cols": "cells"}
_CELLS = {"barcodes", "barcode", "cells", "cell"}
_GENES = {"features", "feature", "genes", "gene", "var"}
_METADATA = {"metadata", "meta", "obs", "annotation", "annotations"}
_OF_ANY_SAMPLE = {"matrix", "matrices", "count", "counts", "mtx", "dge", "all", "x", "data"}
_OF_ANY_SAMPLE |= {"names", "ids", "bc", "quants", "mat", "h5", *_CELLS, *_GENES, *_METADATA}

Words = tuple[str, ...]


def is_market(path: Path) -> bool:
    return _MATRIX.fullmatch(path.name) is not None and not path.name.startswith(".")


def _words(stem: str) -> list[str]:
    for axis, meaning in _AXES.items():
        stem = stem.replace(axis, meaning)
    return re.findall(r"[^\W_]+|\+", stem.lower())


def sample_words(name: str) -> Words:
    """What is left of a file's name without the words that any sample's files have."""
    stem = match[1] if (match := _MATRIX.fullmatch(name) or _TABLE.fullmatch(name)) else name
    return tuple(word for word in _words(stem) if word not in _OF_ANY_SAMPLE)


def _role(name: str) -> tuple[str, Words] | None:
    if name.startswith(".") or not (match := _TABLE.fullmatch(name)):
        return None
    words = _words(match[1])
    last = next((word for word in reversed(words) if word in _CELLS | _GENES), None)
    is_metadata = bool(_METADATA.intersection(words))
    role = "genes" if last in _GENES else "metadata" if is_metadata else last and "cells"
    return (role, sample_words(name)) if role else None


def _whether_filtered_or_not(words: Words) -> Words:
    return tuple(word for word in words if word not in FILTERING)


def _is_shared(words: Words, own: Words) -> bool:
    """Whether a table's name says less than the matrix's. GEO names one by the whole series."""
    is_a_series = any(word.startswith("gse") for word in own)
    return {word for word in words if is_a_series or not word.startswith("gse")} < {*own}


@lru_cache(8)
def _sorted_out(names: frozenset[str]) -> tuple[dict[tuple[str, Words], list[str]], set[Words]]:
    """A folder's tables by their role and sample; and the samples that have a matrix."""
    tables: dict[tuple[str, Words], list[str]] = {}
    # A table that was unpacked beside its .gz is the same table.
    for name in sorted(names - {f"{name}.gz" for name in names}):
        if role := _role(name):
            tables.setdefault(role, []).append(name)
    matrices = (name for name in names if _MATRIX.fullmatch(name) or name.endswith(".h5"))
    return tables, {_whether_filtered_or_not(sample_words(name)) for name in matrices}


@dataclass(frozen=True)
class Companions:
    cells: list[Path]
    genes: list[Path]
    metadata: list[Path]
    are_its_own: bool
    """Whether the cells are named in a file of the matrix's own name, which others do not share."""
    unclaimed: list[Path]
    """Metadata that is named after no matrix of the folder."""

    @classmethod
    def of(cls, matrix: Path) -> Self:
        tables, samples = _sorted_out(frozenset(os.listdir(matrix.parent)))  # noqa: PTH208
        own, prefix = sample_words(matrix.name), matrix.name.rpartition("matrix.mtx")[0]

        def named(role: str, words: Words) -> list[Path]:
            names = tables.get((role, words), [])
            alike = [name for name in names if name.startswith(prefix)]
            return list(map(matrix.with_name, alike or names))

        def closest(role: str) -> list[Path]:
            shared = (words for its, words in tables if its == role and _is_shared(words, own))
            return named(role, own) or named(role, max(shared, key=len, default=own))

        # Barcodes recur from one sample to the next, so samples cannot share metadata.
        metadata = named("metadata", own) or named("metadata", _whether_filtered_or_not(own))
        metadata = metadata or (closest("metadata") if len(samples) == 1 else [])
        cells = named("cells", own) or named("metadata", own)[:1] * (not closest("cells"))
        cells = sorted(cells or closest("cells"), key=lambda p: "barcode" not in p.name.lower())
        unclaimed = (
            path
            for role, words in tables
            if role == "metadata" and _whether_filtered_or_not(words) not in samples
            for path in named(role, words)
        )
        return cls(
            cells,
            sorted(closest("genes"), key=lambda path: len(_words(path.name.removesuffix(".gz")))),
            [path for path in metadata if path not in cells or matrix.suffix == ".h5"],
            bool(cells) and sample_words(cells[0].name) == own,
            [path for path in unclaimed if path not in metadata],
        )


def with_metadata(obs: pd.DataFrame, matrix: Path) -> pd.DataFrame:
    """The cells, with the columns of the tables beside the matrix, matched by barcode."""
    beside = Companions.of(matrix)
    for path in beside.unclaimed:
        logger.warning("%s is not read for %s, as their names differ", path, matrix.name)
    for path in (*beside.cells[1:], *beside.metadata):
        try:
            text = with_quoted_marked(read_text(path, max_bytes=MOST_BYTES))
            labels = read_labels(path, obs.index, "cells", text)
        except InputError as error:
            logger.warning("%s is not read: %s", path.name, error)
            continue
        if n_lacking := np.count_nonzero(~obs.index.isin(labels.index)):
            logger.warning("%s lacks %d of the %d cells", path, n_lacking, len(obs))
        labels = with_numbers(labels.reindex(obs.index))
        obs = obs.assign(**{name: column.array for name, column in labels.items()})
    return obs
