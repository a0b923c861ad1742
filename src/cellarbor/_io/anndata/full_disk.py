"""Writing HDF5 and zarr so that a full disk ends in an error, and leaves nothing.

HDF5 crashes if a write fails, or if it cannot read back what it wrote. So what the disk refuses is
kept in memory, and the writer stops at its next `raise_if_full`, which comes after each block.
"""

import asyncio
import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import h5py
from zarr.storage import LocalStore


class _SpillingFile(io.FileIO):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "r+" if path.exists() else "w+")
        self.error: OSError | None = None
        self._spilled: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        whole = left = memoryview(data).cast("B")
        place = self.tell()
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        if self.error:
            self._spilled.append((place, bytes(whole)))
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        target, start = memoryview(buffer).cast("B"), self.tell()
        n_read = super().readinto(target) or 0
        target[n_read:] = bytes(len(target) - n_read)
        for place, data in self._spilled:
            low, high = max(place, start), min(place + len(data), start + len(target))
            if low < high:
                target[low - start : high - start] = data[low - place : high - place]
        return len(target)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


_being_written: ContextVar[_SpillingFile | None] = ContextVar("being_written", default=None)


def raise_if_full() -> None:
    if (file := _being_written.get()) and file.error:
        raise file.error


@contextmanager
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    """Or one that was begun at this path."""
    mode = "r+" if path.exists() else "w"
    with _SpillingFile(path) as target:
        token = _being_written.set(target)
        try:
            with h5py.File(target, mode) as file:
                yield file
            raise_if_full()
        finally:
            _being_written.reset(token)


class HaltingStore(LocalStore):
    """After a failed write, zarr's other writes would go on, and make a removed folder anew."""

    def __init__(self, root: Path | str, *, read_only: bool = False) -> None:
        super().__init__(root, read_only=read_only)
        self._turn = asyncio.Lock()
        self._error: OSError | None = None

    async def set(self, key: str, value: Any) -> None:
        async with self._turn:
            if self._error:
                raise self._error
            try:
                await super().set(key, value)
            except OSError as error:
                self._error = error
                raise
