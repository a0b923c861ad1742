from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellarbor._numerics.taxonomy.agreement_subtree import agreeing_tips


def random_tree(n, rng):
    """Each node's end, and the tips in a random order."""
    if n == 1:
        return np.array([1]), np.array([0])
    first, second = random_tree(k := rng.integers(1, n), rng)[0], random_tree(n - k, rng)[0]
    end = np.r_[2 * n - 1, first + 1, second + 2 * k]
    return end, rng.permutation(np.flatnonzero(end == np.arange(len(end)) + 1))


def groups(end, tips, chosen):
    return {frozenset(c for c in chosen if at <= tips[c] < stop) for at, stop in enumerate(end)}


@given(st.integers(2, 7), st.integers(0, 10_000))
def test_it_is_the_heaviest_of_all_sets_on_which_the_trees_agree(n, seed):
    rng = np.random.default_rng(seed)
    trees, weights = [random_tree(n, rng) for _ in range(2)], rng.integers(1, 9, n)
    partner, weight = np.full(2 * n - 1, -1), np.zeros(2 * n - 1, int)
    partner[trees[0][1]], weight[trees[0][1]] = trees[1][1], weights
    found = np.flatnonzero(agreeing_tips(trees[0][0], trees[1][0], partner, weight)[trees[0][1]])
    agreeing = [
        chosen
        for size in range(1, n + 1)
        for chosen in combinations(range(n), size)
        if groups(*trees[0], chosen) | {frozenset()} == groups(*trees[1], chosen) | {frozenset()}
    ]
    assert tuple(found) in agreeing
    assert weights[found].sum() == max(weights[list(chosen)].sum() for chosen in agreeing)
