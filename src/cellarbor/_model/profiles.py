"""Each narrowest clade's sums of expression, from which markers follow without the cells."""

from dataclasses import dataclass

import numpy as np

MOST_VALUES = 2**24
"""Clades × genes: 128 MiB. A larger tree stores none, and an edit of it reads the cells."""


@dataclass(frozen=True)
class Profiles:
    """A row for each group of leaves. After a merge, a clade has several."""

    genes: np.ndarray
    sums: np.ndarray
    """Of log-normalised values."""
    seen: np.ndarray
    """The cells that express each gene."""
    n_summed: np.ndarray
    n_cells: np.ndarray
    """In the group's leaves when it was summed, whatever part of them was at hand."""
    is_scaled: bool
