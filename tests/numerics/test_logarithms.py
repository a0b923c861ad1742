import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellarbor._numerics import logarithms


@given(st.integers(0, 2**31), st.sampled_from([(0,), (7,), (150_000,)]))
def test_single_precision_keeps_its_digits_from_tiny_values_to_huge_ones(seed, shape):
    values = (10 ** np.random.default_rng(seed).uniform(-30, 15, shape)).astype(np.float32)
    values.flat[:1] = 0
    found = logarithms.log1p(values)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, np.log1p(values.astype(float)), rtol=1e-6)


def test_a_value_has_one_logarithm_wherever_it_stands():
    values = np.random.default_rng(0).exponential(size=101).astype(np.float32)
    found = logarithms.log1p(np.tile(values, 700)).reshape(700, -1)
    assert (found == [logarithms.log1p(values[[i]])[0] for i in range(101)]).all()
