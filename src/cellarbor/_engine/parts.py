"""Ragged results in the work folder: one checksummed .npz file for each task."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.rows import damaged
from cellarbor._engine.waiting import appears, is_there, patiently
from cellarbor._errors import DamagedWorkError
from cellarbor._io.files import written_aside

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Parts:
    """A handle on numbered files of named arrays. Each array can be read on its own."""

    path: Path
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Arrays]:
        return (self.read(part) for part in range(self.count))

    def file(self, part: int) -> Path:
        return self.path / f"{part}.npz"

    def write(self, part: int, arrays: Mapping[str, Any]) -> None:
        if not appears(self.path):
            raise damaged(self.path)
        with written_aside(self.file(part)) as aside, aside.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    def read(self, part: int, names: Iterable[str] | None = None) -> Arrays:
        with self.opened(part) as content:
            return {name: content[name] for name in (content if names is None else names)}

    @contextmanager
    def opened(self, part: int) -> Iterator[Any]:
        path = self.file(part)
        try:
            with (
                patiently(path, lambda: path.open("rb")) as file,
                np.load(file, allow_pickle=False) as content,
            ):
                yield content
        except (FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError) as error:
            raise damaged(path) from error

    def gather(
        self, bucket: int, names: Sequence[str], files: range | None = None
    ) -> list[np.ndarray]:
        """Join, in the parts' order, what `scatter` put into one bucket of each."""
        keys = [f"{name}_{bucket}" for name in names]
        pieces = []
        for part in range(self.count) if files is None else files:
            with self.opened(part) as content:
                if keys[0] in content:
                    pieces.append([content[key] for key in keys])
                elif not pieces:
                    pieces.append([content[f"{name}_empty"] for name in names])
        return [np.concatenate(column) for column in zip(*pieces, strict=True)]

    def has(self, part: int) -> bool:
        """Whether the part is committed and intact. A damaged file is removed."""
        if not is_there(self.file(part)):
            return False
        try:
            self.read(part)
        except (DamagedWorkError, NotImplementedError, KeyError):
            self.file(part).unlink(missing_ok=True)
            return False
        return True


def by_bucket(bucket: np.ndarray) -> np.ndarray:
    """A stable order. NumPy sorts 16 bits in linear time."""
    small = bucket.astype(np.uint16) if bucket.max(initial=0) < 2**16 else bucket
    return np.argsort(small, kind="stable")


def scatter(bucket: np.ndarray, **arrays: np.ndarray) -> Arrays:
    """Sort rows into numbered buckets, for `Parts.gather`: a shuffle through the disk."""
    order, sizes = by_bucket(bucket), np.bincount(bucket)
    ends = np.cumsum(sizes)
    scattered = {f"{name}_empty": values[:0] for name, values in arrays.items()}
    for number in np.flatnonzero(sizes):
        rows = order[ends[number] - sizes[number] : ends[number]]
        scattered |= {f"{name}_{number}": values[rows] for name, values in arrays.items()}
    return scattered


def under(prefix: int, arrays: Arrays) -> Arrays:
    """Of a part that holds several jobs' arrays, as "<prefix>.<name>", those of one."""
    start = f"{prefix}."
    return {name.removeprefix(start): v for name, v in arrays.items() if name.startswith(start)}


def pack_sparse(matrix: sp.csr_matrix, name: str = "matrix") -> Arrays:
    """A CSR matrix as arrays for a part."""
    return {
        f"{name}_data": matrix.data,
        f"{name}_indices": matrix.indices,
        f"{name}_indptr": matrix.indptr,
        f"{name}_shape": np.array(matrix.shape),
    }


def concatenated(pieces: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def added(parts: Parts, files: range, names: Sequence[str], sparse: Sequence[str] = ()) -> Arrays:
    """The sums of some arrays and sparse matrices over these files, in their order."""
    totals: dict = {name: sum(parts.read(file, [name])[name] for file in files) for name in names}
    for name in sparse:
        totals |= pack_sparse(sum(read_sparse(parts, file, name) for file in files), name)
    return totals


def read_sparse(parts: Parts, part: int, name: str = "matrix") -> sp.csr_matrix:
    fields = [f"{name}_{field}" for field in ("data", "indices", "indptr", "shape")]
    *content, shape = parts.read(part, fields).values()
    return sp.csr_matrix(tuple(content), shape=tuple(shape))
