"""log1p by way of `log`. Without AVX-512, NumPy's own takes up to four times as long."""

import numpy as np

_VALUES_IN_THE_CACHE = 2**15


def log1p(values: np.ndarray) -> np.ndarray:
    """Of a vector of finite values above −1."""
    found = np.empty_like(values)
    for start in range(0, len(values), _VALUES_IN_THE_CACHE):
        some = values[start : start + _VALUES_IN_THE_CACHE]
        sums, lost = some + 1, found[start : start + len(some)]
        # What the sum rounds away is added back.
        np.subtract(some, np.subtract(sums, 1, out=lost), out=lost)
        lost /= sums
        lost += np.log(sums, out=sums)
    return found
