from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellarbor._numerics import counting

CODES = st.lists(st.tuples(st.integers(-1, 5), st.sampled_from([-1, 0, 1, 127])), max_size=60)


@given(CODES, st.integers(1, 70))
def test_stretches_give_what_numpy_does_at_once(pairs, stretch):
    first, second = np.array(pairs, np.int8).reshape(-1, 2).T
    known, rng = np.flatnonzero(first >= 0), np.random.default_rng
    with patch.object(counting, "STRETCH", stretch):
        assert np.array_equal(counting.sizes_of(first, 7), np.bincount(first[known], minlength=7))
        assert np.array_equal(counting.positions_of(first >= 0), known)

        table = np.zeros((7, 129), int)
        np.add.at(table, (first, second), 1)
        assert np.array_equal(
            counting.cross_counts(first, second, (6, 128)).toarray(), table[:-1, :-1]
        )

        for cells, drawn in (np.arange(len(first)), None), (rng(0).permutation(len(first)), rng(0)):
            cells = cells[first[cells] >= 0]
            order, starts = counting.by_code(first, 6, drawn)
            assert np.array_equal(order, cells[np.argsort(first[cells], kind="stable")])
            assert np.array_equal(starts, np.searchsorted(first[order], np.arange(7)))

        firsts = known[np.unique(first[known], return_index=True)[1]]
        assert np.array_equal(np.flatnonzero(counting.is_first(first)), np.sort(firsts))

        share = np.linspace(0, 1, 6)
        kept = known[rng(0).random(len(known)) < share[first[known]]]
        assert np.array_equal(np.flatnonzero(counting.thinned(first, share, rng(0))), kept)

        cells, rank = counting.numbered(first >= 0)
        assert np.array_equal(cells, known)
        assert np.array_equal(rank, np.where(first >= 0, np.cumsum(first >= 0) - 1, -1))

        draws = rng(0).random(len(known), np.float32)
        below = draws < share[first[known]]
        if len(known):
            positions, own = counting.drawn(first[known], share, rng(0))
            assert np.array_equal(positions, np.flatnonzero(below))
            assert np.array_equal(own, draws[below])

        _, at, rank = np.unique(np.column_stack([first, second]), True, True, axis=0)
        found = counting.combinations([first, second])
        assert np.array_equal(found[0], rank)
        assert np.array_equal(found[1], at)


def test_new_codes_fit_their_type():
    for largest in 127, 128, 2**15:
        found = counting.recoded(np.array([1, -1, 0]), np.array([-1, largest]))
        assert found.tolist() == [largest, -1, -1]
