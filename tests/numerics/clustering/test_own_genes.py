import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from cellarbor._numerics.clustering import thresholds
from cellarbor._numerics.clustering.gene_rules import GeneRules
from cellarbor._numerics.clustering.own_genes import Expressed, count_markers, divide_in_own_genes
from cellarbor._numerics.clustering.programmes import recurring_programmes

N_CELLS, N_GENES = 400, 300
HALVES = np.arange(N_CELLS) % 2


def drawn(rates, depth=1.0, batch=None):
    rng = np.random.default_rng(1)
    counts = rng.poisson(rates * (depth * rng.lognormal(0, 0.25, N_CELLS))[:, None])
    totals = counts.sum(axis=1, keepdims=True)
    linear = sp.csr_matrix(counts / totals * np.median(totals), dtype=np.float32)
    return Expressed.of(linear, np.zeros(N_CELLS, int) if batch is None else batch)


def rates_with(*changes):
    rates = np.tile(np.random.default_rng(0).lognormal(0, 1, N_GENES), (N_CELLS, 1))
    for cells, genes, rate in changes:
        rates[:, genes] = np.where(cells[:, None], rate, 0.1)
    return rates


def groups_of(cells):
    return divide_in_own_genes(cells, np.random.default_rng(0))[1]


@pytest.mark.parametrize("depth", [1.0, 1 + 1.5 * HALVES])
def test_subtypes_are_found_whether_or_not_they_differ_in_depth(depth):
    cells = drawn(rates_with((HALVES == 1, slice(10), 3)), depth)
    assert adjusted_rand_score(HALVES, groups_of(cells)) > 0.97


def test_one_population_at_two_depths_stays_whole():
    assert not groups_of(drawn(rates_with(), 0.2 + 2 * HALVES)).any()


def test_two_genes_make_no_subtype_and_would_without_the_rule_of_markers(monkeypatch):
    cells = drawn(rates_with((HALVES == 1, slice(2), 30)))
    assert not groups_of(cells).any()
    monkeypatch.setattr(thresholds, "FEWEST_MARKERS", 2)
    assert adjusted_rand_score(HALVES, groups_of(cells)) == 1


def test_batches_are_no_subtypes_and_hide_none():
    batch = np.arange(N_CELLS) // 2 % 2
    shifted = (batch == 1, slice(10, 40), 4)
    assert adjusted_rand_score(batch, groups_of(drawn(rates_with(shifted)))) == 1
    assert not groups_of(drawn(rates_with(shifted), batch=batch)).any()
    cells = drawn(rates_with(shifted, (HALVES == 1, slice(10), 3)), batch=batch)
    assert adjusted_rand_score(HALVES, groups_of(cells)) > 0.97


def test_a_programme_is_what_divides_three_types_alike():
    rng = np.random.default_rng(0)
    types, response = 5 * rng.normal(size=(5, 40)), rng.normal(size=40)
    means = np.vstack([types, types[:3] + response + 0.2 * rng.normal(size=(3, 40))])
    [found] = recurring_programmes(means, np.full(8, 100))
    assert abs(found @ response) > 0.97 * np.linalg.norm(response)
    assert len(recurring_programmes(means[:7], np.full(7, 100))) == 0


def test_a_programme_makes_no_subtype_and_hides_none():
    treated = np.arange(N_CELLS) // 2 % 2 == 1
    cells = drawn(rates_with((treated, slice(10, 40), 4), (HALVES == 1, slice(10), 3)))
    assert adjusted_rand_score(HALVES + 2 * treated, groups_of(cells)) > 0.97
    # As it was seen in other types, it has only some of the genes that respond here.
    programme = np.isin(np.arange(N_GENES), range(16, 42))[None].astype(float)
    groups = divide_in_own_genes(cells, np.random.default_rng(0), programme)[1]
    assert adjusted_rand_score(HALVES, groups) > 0.97


def test_stored_rules_give_the_cells_their_groups_again():
    narrow = np.arange(N_CELLS) % 8 == 1
    cells = drawn(rates_with((HALVES == 1, slice(30), 4), (narrow, slice(30, 38), 3)))
    record, groups, divisions = divide_in_own_genes(cells, np.random.default_rng(0))
    rules = GeneRules(np.array(record.parent), {g: own.rule for g, own in divisions.items()})
    again = GeneRules.from_arrays(rules.as_arrays())
    assert adjusted_rand_score(HALVES + narrow, groups) > 0.97
    np.testing.assert_array_equal(again.follow(cells.logged, np.zeros(N_CELLS, int)), groups)
    assert (again.paths[groups, 0] == 0).all()
    np.testing.assert_array_equal(again.paths[groups, -1], groups)


@given(st.integers(0, 2**31))
def test_markers_are_counted_as_a_regression_with_dummies_counts_them(seed):
    rng = np.random.default_rng(seed)
    side, batch, depth = rng.random(120) < 0.4, rng.permutation(120) % 3, rng.normal(size=120)
    genes = rng.normal(size=(120, 40)) + np.outer(side, np.linspace(0, 2, 40))
    genes += rng.normal(size=(3, 40))[batch] + np.outer(depth, rng.normal(size=40))
    design = np.column_stack([side, depth, depth**2, np.eye(3)[batch]])
    weights = np.linalg.pinv(design)
    squares = (genes - design @ weights @ genes) ** 2 * 120 / (120 - 6)
    variance = np.maximum(weights[0] ** 2 @ squares, weights[0] @ weights[0] * squares.mean(axis=0))
    spread = (squares[side].mean(axis=0) + squares[~side].mean(axis=0)) / 2
    bar = np.maximum(thresholds.MARKER_Z * variance**0.5, thresholds.MARKER_EFFECT * spread**0.5)
    ratio = np.abs(weights[0] @ genes) / bar
    assert (
        (ratio > 1.001).sum() <= count_markers(genes, side, depth, batch) <= (ratio > 0.999).sum()
    )
