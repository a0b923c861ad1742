from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from cellarbor._numerics.abundance.levels import Cover, select, under
from cellarbor._numerics.abundance.search import changes_against, find_changes
from cellarbor._numerics.linear_models import Design


def full_tree(depth):
    """The parents in preorder, and each clade's path from the root."""
    paths = sorted(f"{n:b}"[1:] for n in range(1, 2 ** (depth + 1)))
    return np.array([paths.index(path[:-1]) if path else -1 for path in paths]), paths


PARENT, PATHS = full_tree(4)
IS_TIP = np.array([len(path) == 4 for path in PATHS])
CASES = np.repeat([0.0, 1.0], 8)


def design(condition=CASES, covariates=None, block=None):
    n = len(condition)
    covariates = np.empty((n, 0)) if covariates is None else covariates[:, None]
    return [Design.of(np.arange(n), condition, covariates, np.zeros(n) if block is None else block)]


def drawn(rng, folds=(), spread=0.2, sizes=2000, base=1.0, condition=CASES):
    weights = IS_TIP[:, None] * base * rng.lognormal(0, spread, (len(PATHS), len(condition)))
    for path, fold in dict(folds).items():
        weights[[p.startswith(path) for p in PATHS]] *= fold**condition
    return rng.multinomial(sizes, (weights / weights.sum(axis=0)).T).T


def selected(found):
    return {PATHS[clade] for clade in np.flatnonzero(found.selected)}


@given(st.integers(0, 2**16))
def test_the_cover_is_the_best_of_all_sets_of_disjoint_clades(seed):
    rng, (parent, paths) = np.random.default_rng(seed), full_tree(3)
    explained, admitted = rng.uniform(7, 40, 15), rng.permutation(15)[:7]
    cover = Cover(parent, explained)
    for clade in admitted:
        cover.admit(clade)
    sets = (
        some
        for size in range(1, 8)
        for some in combinations(sorted(admitted), size)
        if not any(paths[b].startswith(paths[a]) for a, b in combinations(some, 2))
    )
    best = max(sets, key=lambda some: (explained[list(some)] - 6).sum())
    assert (tuple(np.flatnonzero(cover.clades())), len(cover)) == (best, len(best))


@given(st.lists(st.floats(1e-9, 1), min_size=2, max_size=30))
def test_among_sisters_q_is_benjamini_and_hochbergs(p):
    parent, weight = np.array([-1] + [0] * len(p)), np.array([0] + [1] * len(p))
    q, chosen = select(parent, np.array([1, *p]), weight, np.ones(len(parent)), 0.05)
    np.testing.assert_allclose(q[1:], false_discovery_control(p))
    np.testing.assert_array_equal(chosen, q <= 0.05)


@pytest.mark.parametrize(
    "folds", [{"010": 3}, {"1111": 0.2}, {"00": 5}, {"000": 3, "110": 0.3}, {"0110": 0}]
)
def test_only_the_changed_clades_are_selected_and_at_their_own_level(folds):
    found = find_changes(PARENT, drawn(np.random.default_rng(0), folds), design(), 0.05)
    assert selected(found) == set(folds)
    changed = under(PARENT, found.selected)
    assert np.abs(found.log_ratio[IS_TIP & ~changed]).max() < 0.4
    for path, fold in folds.items():
        if fold:
            assert found.log_ratio[PATHS.index(path)] == pytest.approx(np.log(fold), abs=0.3)


def test_a_large_steady_clade_is_not_blamed_when_two_others_swap():
    rng, base = np.random.default_rng(0), np.array([[1 + p.startswith("0")] for p in PATHS])
    spread = np.array([[0.05 if p.startswith("0") else 0.5] for p in PATHS])
    base = base * np.array([[0.02 if p.startswith("11") else 1] for p in PATHS])
    own = drawn(rng, {"10": 0.01, "110": 100}, spread=spread, base=base)
    assert selected(find_changes(PARENT, own, design(), 0.05)) == {"10", "110"}


def test_a_clade_known_to_be_steady_decides_which_half_changed():
    own = drawn(np.random.default_rng(0), {"0": 3})
    for steady, changed in ("1", "0"), ("0", "1"):
        inside = np.char.startswith(PATHS, steady)
        assert selected(changes_against(PARENT, own, inside, design(), 0.05)) == {changed}


def test_cells_that_stop_at_an_inner_clade_count_for_it():
    own = drawn(np.random.default_rng(0))
    own[PATHS.index("01")] = np.where(CASES, 2000, 200)
    assert selected(find_changes(PARENT, own, design(), 0.05)) == {"01"}


@pytest.mark.parametrize(
    "options",
    [
        {"spread": 0.8},
        {"sizes": np.where(CASES, 5000, 150), "base": np.geomspace(1e-3, 1, len(PATHS))[:, None]},
    ],
    ids=["over-dispersed", "rare clades, and small samples in one condition"],
)
def test_without_a_change_few_runs_select_anything(options):
    rng = np.random.default_rng(0)
    runs = [find_changes(PARENT, drawn(rng, **options), design(), 0.05) for _ in range(200)]
    assert np.mean([found.selected.any() for found in runs]) <= 0.05


def test_pairs_show_a_change_that_the_spread_of_donors_hides():
    rng, donor = np.random.default_rng(1), np.arange(16) % 8
    base = rng.lognormal(0, 1, (len(PATHS), 8))[:, donor]
    own = drawn(rng, {"0101": 2}, spread=0.05, base=base)
    assert selected(find_changes(PARENT, own, design(), 0.05)) == set()
    assert selected(find_changes(PARENT, own, design(block=donor), 0.05)) == {"0101"}


def test_a_covariate_explains_a_change_away():
    rng = np.random.default_rng(0)
    age = 2 * CASES + rng.normal(0, 0.5, 16)
    own = drawn(rng, {"101": 2}, condition=age)
    assert selected(find_changes(PARENT, own, design(), 0.05)) == {"101"}
    assert selected(find_changes(PARENT, own, design(covariates=age), 0.05)) == set()


@pytest.mark.parametrize(
    ("sizes", "spreads", "is_paired"),
    [((20, 4), (0.3, 0.9), False), ((30, 30), (0.3, 0.9), False), ((12, 12), (0.9, 0.3), True)],
    ids=[
        "a few wide cases",
        "a gap in spread that shifts the mean log odds",
        "such a gap in pairs",
    ],
)
def test_unequal_spreads_are_no_change(sizes, spreads, is_paired):
    rng, condition = np.random.default_rng(0), np.repeat([0.0, 1.0], sizes)
    designs = design(condition, block=np.arange(len(condition)) % sizes[0] * is_paired)
    options = {"spread": np.repeat(spreads, sizes), "condition": condition}
    runs = [find_changes(PARENT, drawn(rng, **options), designs, 0.05) for _ in range(150)]
    assert np.mean([found.selected.any() for found in runs]) <= 0.07


def test_intervals_hold_the_planted_change():
    rng, clade, steady = (
        np.random.default_rng(0),
        PATHS.index("010"),
        ~np.char.startswith(PATHS, "010"),
    )
    runs = (drawn(rng, {"010": 2}, spread=0.4) for _ in range(150))
    effects = [changes_against(PARENT, own, steady, design(), 0.05).effects for own in runs]
    held = np.mean([e.low[0, clade] < np.log(2) < e.high[0, clade] for e in effects])
    assert 0.92 <= held < 1
