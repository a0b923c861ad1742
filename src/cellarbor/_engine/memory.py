"""The memory of this process: its peak over a stretch of work, and giving back what is free."""

import ctypes
import resource
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.15


@dataclass
class Peak:
    bytes: int


def _lifetime_peak() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


@contextmanager
def watching_memory() -> Iterator[Peak]:
    """Sample resident memory; where the process sets a new record, the kernel's figure is exact."""
    process = psutil.Process()
    peak, record = Peak(process.memory_info().rss), _lifetime_peak()
    ended = threading.Event()

    def sample() -> None:
        while not ended.wait(_SECONDS_BETWEEN_SAMPLES):
            peak.bytes = max(peak.bytes, process.memory_info().rss)

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    try:
        yield peak
    finally:
        ended.set()
        sampler.join()
        new_record = _lifetime_peak() if _lifetime_peak() > record else 0
        peak.bytes = max(peak.bytes, process.memory_info().rss, new_record)


def release_free_memory() -> None:
    """glibc keeps what each thread has freed, and a later stage's large arrays cannot use it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def size_in_words(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:.0f} MiB"
