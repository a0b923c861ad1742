"""Hashing settings and arrays (xxHash), for the keys of stored work."""

import json
from typing import Any

import numpy as np
import xxhash

from cellarbor._io.files import plain_value

_VALUES_AT_ONCE = 2**18


def fingerprint(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, default=plain_value)
    return xxhash.xxh3_64_hexdigest(text.encode())


def array_key(values: np.ndarray | None, dtype: type | None = None) -> str | None:
    """With a `dtype`, as if the values had it."""
    if values is None:
        return None
    digest = xxhash.xxh3_64()
    for start in range(0, len(flat := np.ravel(values)), _VALUES_AT_ONCE):
        digest.update(np.asarray(flat[start : start + _VALUES_AT_ONCE], dtype).view(np.uint8).data)
    return digest.hexdigest()
