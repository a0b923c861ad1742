"""Counting, finding and sorting cells by integer codes, with little memory beside the answer.

`bincount`, `unique` and `argsort` take 8 to 40 bytes a cell, so these call them on one stretch of
cells at a time. A negative code marks a cell that takes no part.
"""

from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp

STRETCH = 2**18


def stretches(n: int) -> list[slice]:
    return [slice(start, min(start + STRETCH, n)) for start in range(0, n, STRETCH)]


def code_type(n_codes: int) -> np.dtype:
    """The smallest for codes from −1."""
    return np.min_scalar_type(-n_codes - 1)


def _position_type(n: int) -> type:
    return np.int32 if n < 2**31 else np.int64


def recoded(codes: np.ndarray, new_code: np.ndarray) -> np.ndarray:
    """`new_code[codes]` in the smallest type; −1 stays −1."""
    table = np.full(len(new_code) + 1, -1, code_type(int(np.max(new_code, initial=0)) + 1))
    table[:-1] = new_code
    return table[codes]


def sizes_of(codes: np.ndarray, n_codes: int = 0) -> np.ndarray:
    """How many cells have each code."""
    sizes = np.zeros(max(n_codes, int(codes.max(initial=-1)) + 1), np.int64)
    for own in (codes[rows] for rows in stretches(len(codes))):
        sizes += np.bincount(own[own >= 0], minlength=len(sizes))
    return sizes


def cross_counts(first: np.ndarray, second: np.ndarray, shape: tuple[int, int]) -> sp.csr_matrix:
    """How many cells have each pair of codes: a contingency table."""
    total = sp.csr_matrix(shape, dtype=np.int64)
    for one, other in ((first[rows], second[rows]) for rows in stretches(len(first))):
        pairs = (one.astype(np.int64) * shape[1] + other)[(one >= 0) & (other >= 0)]
        pairs, counts = np.unique(pairs, return_counts=True)
        total += sp.csr_matrix((counts, np.divmod(pairs, shape[1])), shape)
    return total


def positions_of(mask: np.ndarray) -> np.ndarray:
    found: np.ndarray = np.empty(np.count_nonzero(mask), _position_type(len(mask)))
    end = 0
    for rows in stretches(len(mask)):
        own = np.flatnonzero(mask[rows]) + rows.start
        found[end : (end := end + len(own))] = own
    return found


def numbered(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of these cells, and each cell's rank among them or −1: maybe one array."""
    cells = positions_of(mask)
    if len(cells) == len(mask):
        return cells, cells
    rank = np.full(len(mask), -1, cells.dtype)
    for rows in stretches(len(cells)):
        rank[cells[rows]] = np.arange(rows.start, rows.stop)
    return cells, rank


def drawn(
    codes: np.ndarray, share: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The cells whose uniform draw lies below their code's share, and their draws."""
    share, found = share.astype(np.float32), []
    for rows in stretches(len(codes)):
        draws = rng.random(rows.stop - rows.start, np.float32)
        at = np.flatnonzero(draws < share[codes[rows]])
        found.append(((at + rows.start).astype(_position_type(len(codes))), draws[at]))
    positions, draws = map(np.concatenate, zip(*found, strict=True))
    return positions, draws


def sample_of(mask: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of random cells among these, in random order."""
    cells = positions_of(mask)
    return rng.choice(cells, min(most, len(cells)), replace=False).astype(np.int64)


def thinned(codes: np.ndarray, share: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask that holds each cell with the probability of its code."""
    is_kept = codes >= 0
    for rows in stretches(len(codes)):
        own = codes[rows][is_kept[rows]]
        is_kept[rows][is_kept[rows].copy()] = rng.random(len(own)) < share[own]
    return is_kept


def by_code(
    codes: np.ndarray, n_codes: int = 0, rng: np.random.Generator | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Positions sorted by code, and where each code starts and the last ends: a counting sort.

    With `rng`, the cells of one code come in random order.
    """
    starts = np.append(0, np.cumsum(sizes_of(codes, n_codes)))
    order, free = np.empty(starts[-1], _position_type(len(codes))), starts[:-1].copy()
    if rng:
        rng.shuffle(shuffled := np.arange(len(codes), dtype=order.dtype))
    for rows in stretches(len(codes)):
        cells = shuffled[rows] if rng else np.arange(rows.start, rows.stop)
        cells = cells[codes[cells] >= 0]
        cells = cells[np.argsort(codes[cells].astype(code_type(len(free))), kind="stable")]
        sizes = np.bincount(codes[cells], minlength=len(free))
        order[np.repeat(free - np.cumsum(sizes) + sizes, sizes) + np.arange(len(cells))] = cells
        free += sizes
    return order, starts


def is_first(codes: np.ndarray) -> np.ndarray:
    """A mask of the first cell of each code."""
    found, is_new = np.zeros(len(codes), bool), np.ones(int(codes.max(initial=-1)) + 2, bool)
    is_new[-1] = False
    for rows in stretches(len(codes)):
        present, first = np.unique(codes[rows], return_index=True)
        found[rows][first[is_new[present]]] = True
        is_new[present] = False
    return found


def combinations(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's rank among the distinct rows of these codes, and the first cell of each row.

    Here −1 is a code like any other.
    """
    rank = None
    for codes in columns:
        rank = np.zeros(len(codes), np.int32) if rank is None else rank
        width, parts = int(codes.max(initial=0)) + 2, stretches(len(codes))
        found = [np.unique(rank[rows].astype(np.int64) * width + codes[rows]) for rows in parts]
        distinct = np.unique(np.concatenate([np.empty(0, np.int64), *found]))
        for rows in parts:
            rank[rows] = distinct.searchsorted(rank[rows].astype(np.int64) * width + codes[rows])
    assert rank is not None
    first = positions_of(is_first(rank))
    return rank, first[np.argsort(rank[first])]
