"""Loops that numba compiles, for the few places where NumPy would pass over an array many times."""

import os
import tempfile
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numpy as np


def ensure_numba_cache() -> None:
    """Numba caches beside the package, else in the home folder; in a container both may be shut."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    places = (Path(__file__).parent, home if home.exists() else home.parent)
    if "NUMBA_CACHE_DIR" in os.environ or any(os.access(place, os.W_OK) for place in places):
        return
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="cellarbor-numba-")


def compiled(
    signature: str, reorders_sums: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Compile a loop at its first call. It fills arrays that it is given, and checks no bounds.

    Each loop has one signature, as workers that cache different ones at once can mix them up.
    """

    def decorate(loop: Callable[..., None]) -> Callable[..., None]:
        @cache
        def built() -> Callable[..., None]:
            ensure_numba_cache()
            import numba  # late: reading a result needs none of it

            options: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
            options["fastmath"] = {"reassoc"} if reorders_sums else False
            return numba.njit(f"void({signature})", **options)(loop)

        @wraps(loop)
        def call(*arguments: Any) -> None:
            built()(*arguments)

        return call

    return decorate


def for_a_loop(values: Any, dtype: type) -> np.ndarray:
    """A contiguous, aligned and writeable array, as a compiled loop needs; a copy only if so."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.writeable and values.flags.aligned else values.copy()
