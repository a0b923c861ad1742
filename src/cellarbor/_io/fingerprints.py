"""Hashing settings and arrays (xxHash), for the keys of stored work."""

import json
from typing import Any

import numpy as np
import xxhash

from cellarbor._io.files import plain_value


def fingerprint(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, default=plain_value)
    return xxhash.xxh3_64_hexdigest(text.encode())


def array_key(values: np.ndarray | None) -> str | None:
    if values is None:
        return None
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(values).view(np.uint8).data)
