import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from cellarbor._numerics.linear_models import Design, satterthwaite, weighted_fit

CASES = np.repeat([0.0, 1.0], 8)


@given(st.integers(0, 2**16))
def test_the_fit_is_weighted_least_squares_with_a_level_for_each_block(seed):
    rng, block = np.random.default_rng(seed), np.arange(16) % 8
    values, weights = rng.standard_normal((2, 16)), rng.uniform(0.2, 2, (2, 16))
    age = rng.standard_normal(16)
    fit = weighted_fit(values, weights, Design.of(np.arange(16), CASES, age[:, None], block))
    columns = np.column_stack([CASES, age, np.eye(8)[block]]) * np.sqrt(weights[1])[:, None]
    slopes, squares, *_ = np.linalg.lstsq(columns, values[1] * np.sqrt(weights[1]))
    expected = slopes[0], np.linalg.inv(columns.T @ columns)[0, 0], squares[0] / 6, 6
    found = fit.slope[1], *(part[1].item() for part in (fit.influence, fit.variance, fit.freedom))
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@given(st.integers(0, 2**16), st.integers(3, 13))
def test_two_plain_groups_give_welchs_test(seed, n_cases):
    is_case = np.arange(16) < n_cases
    values = np.random.default_rng(seed).standard_normal((3, 16)) * (1 + 2 * is_case)
    design = Design.of(np.arange(16), 1.0 * is_case, np.empty((16, 0)), np.zeros(16))
    fit = weighted_fit(values, np.ones_like(values), design)
    terms = fit.influence * fit.variance
    expected = ttest_ind(values[:, is_case], values[:, ~is_case], axis=1, equal_var=False)
    np.testing.assert_allclose(fit.slope / np.sqrt(terms.sum(axis=1)), expected.statistic)
    np.testing.assert_allclose(satterthwaite(terms, fit.freedom), expected.df)


def test_a_part_of_a_design_drops_the_terms_that_it_cannot_tell_apart():
    sex = np.array([0.0] * 7 + [1] * 9)[:, None]
    design = Design.of(np.arange(16), CASES, np.hstack([sex, 1 - sex]), np.zeros(16))
    assert (design.freedom, design.is_confounded) == (13, False)
    assert design.among(np.arange(16) != 7).is_confounded
