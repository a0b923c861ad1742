import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control, norm

from cellarbor._numerics.abundance.levels import summed_up
from cellarbor._numerics.de import placement
from cellarbor._numerics.de.evidence import Evidence, fair_clades, lowest_clades, q_of_genes
from cellarbor._numerics.linear_models import Design

PATHS = sorted(f"{n:b}"[1:] for n in range(1, 16))
PARENT = np.array([PATHS.index(path[:-1]) if path else -1 for path in PATHS])
IS_TIP = np.array([len(path) == 3 for path in PATHS])
SIZES = summed_up(PARENT, 100.0 * IS_TIP)


def evidence_of(genes, noise=0.0, silent=(), mixed=0.0):
    """Each gene is a dictionary from clades to their change. A clade's sum shows its tips' mean."""
    own = [
        [sum(c for path, c in gene.items() if p.startswith(path)) for gene in genes] for p in PATHS
    ]
    own = IS_TIP[:, None] * np.random.default_rng(0).normal(own, noise)
    is_on = 1.0 * IS_TIP * [not p.startswith(tuple(silent)) for p in PATHS]
    n_tips = summed_up(PARENT, is_on)[:, None] * np.ones(len(genes))
    measured = np.where(n_tips > 0, n_tips, np.nan)
    change, error = (
        summed_up(PARENT, own) / measured + mixed * ~IS_TIP[:, None],
        0.3 / np.sqrt(measured),
    )
    return Evidence(
        PARENT,
        SIZES,
        IS_TIP,
        change,
        error,
        2 * norm.sf(np.abs(change) / error),
        np.abs(change) > 3 * error,
        1000 * n_tips,
        1e4 * SIZES,
    )


def described(evidence):
    clades, genes = np.nonzero(placement.place_responses(evidence))
    columns = (
        clades,
        placement.is_particular(evidence, clades, genes),
        placement.strongest_parts(evidence, clades, genes),
    )
    return [
        (PATHS[c], bool(own), PATHS[s] if s >= 0 else None)
        for c, own, s in zip(*columns, strict=True)
    ]


@pytest.mark.parametrize(
    ("gene", "expected"),
    [
        ({"": 2}, [("", False, None)]),
        ({"01": -2}, [("01", True, None)]),
        ({"0": 2, "1": -2}, [("0", True, None), ("1", True, None)]),
        ({"000": 3, "11": 3}, [("000", False, None), ("11", False, None)]),
        ({"": 1, "1": 6}, [("", False, "1")]),
        ({}, []),
    ],
    ids=["shared", "particular", "opposite", "in two places", "stronger in a part", "none"],
)
def test_a_response_is_given_to_the_broadest_clade_that_shares_it(gene, expected):
    assert described(evidence_of([gene])) == expected


def test_a_gene_that_others_lack_is_not_shared_with_them():
    assert described(evidence_of([{"0": 2}], silent=["1"])) == [("0", True, None)]


def test_a_change_that_no_part_shows_is_one_of_their_mixture():
    evidence = evidence_of([{}], mixed=2)
    assert described(evidence) == []
    np.testing.assert_array_equal(evidence.is_mixture[:, 0], ~IS_TIP)


def test_a_broad_clades_p_is_no_smaller_than_its_parts_allow():
    evidence = evidence_of([{}, {"": 1}], noise=0.3, mixed=1.0)
    assert (evidence.p[0] < 1e-9).all()
    tips = evidence.change[IS_TIP]
    expected = np.minimum(2 * norm.sf(tips.mean(axis=0) * np.sqrt(len(tips)) / 0.3), 1)
    np.testing.assert_allclose(evidence.p_of_parts[0], expected)
    assert expected[0] > 0.05
    assert expected[1] < 1e-9
    np.testing.assert_allclose(evidence.p_of_parts[IS_TIP], evidence.p[IS_TIP])


def test_many_shared_responses_do_not_draw_a_few_others_to_the_root():
    placed = placement.place_responses(evidence_of([{"": 1}] * 500 + [{"0": 1}] * 50, noise=0.3))
    assert placed[0, :500].mean() > 0.9
    assert placed[PATHS.index("0"), 500:].mean() > 0.9


def test_parts_that_follow_the_condition_are_taken_as_one():
    design = Design.of(np.arange(2), np.arange(2.0), np.empty((2, 0)), np.zeros(2))
    own = 100.0 * np.outer(IS_TIP, [1, 1])
    own[PATHS.index("000")], own[PATHS.index("001")], own[PATHS.index("111")] = (
        [195, 5],
        [5, 195],
        [2, 100],
    )
    is_fair, _ = fair_clades(PARENT, summed_up(PARENT, own), design)
    lowest = lowest_clades(PARENT, summed_up(PARENT, own).sum(axis=1), is_fair)
    assert list(np.array(PATHS)[lowest]) == ["00", "010", "011", "100", "101", "110"]


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=30))
def test_the_same_test_in_several_clades_gives_the_q_of_benjamini_and_hochberg(p):
    found = q_of_genes(np.array([p, np.full(len(p), np.nan), p]))
    np.testing.assert_allclose(found, false_discovery_control(p))


def test_a_gene_too_rare_for_the_tips_is_placed_by_the_clades_above_them():
    evidence = evidence_of([{"0": 2}])
    evidence.change[IS_TIP], evidence.error[IS_TIP], evidence.passes[IS_TIP] = np.nan, np.nan, False
    assert described(evidence) == [("0", True, None)]
