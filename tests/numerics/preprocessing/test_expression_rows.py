import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from cellarbor._numerics.preprocessing import expression_rows


@st.composite
def blocks(draw):
    """With empty rows, either type of index, and values that may be read-only."""
    rng = np.random.default_rng(draw(st.integers(0, 2**31)))
    values = rng.standard_normal((draw(st.integers(0, 40)), 12), np.float32)
    values *= rng.random(values.shape) < rng.random((len(values), 1)) ** 2
    block, kind = sp.csr_matrix(values), draw(st.sampled_from([np.int32, np.int64]))
    block.indices, block.indptr = block.indices.astype(kind), block.indptr.astype(kind)
    block.data.flags.writeable = draw(st.booleans())
    return block


@given(blocks())
def test_a_rows_total_and_least_value_are_those_of_what_it_stores(block):
    totals, least = expression_rows.row_totals(block), expression_rows.least_values(block)
    values = block.toarray()
    np.testing.assert_allclose(totals, np.abs(values).sum(axis=1, dtype=float))
    np.testing.assert_array_equal(least, values.min(axis=1, where=values != 0, initial=np.inf))


@given(blocks())
def test_rows_are_divided_as_numpy_rounds_it(block):
    divisors = np.linspace(0.3, 7, block.shape[0], dtype=np.float32)
    found = expression_rows.divided(block, divisors)
    np.testing.assert_array_equal(found.toarray(), block.toarray() / divisors[:, None])


@given(blocks(), st.lists(st.integers(0, 11), min_size=1))
def test_genes_are_taken_in_any_order_and_more_than_once(block, genes):
    for some in (np.array(genes), np.unique(genes)):
        found = expression_rows.of_genes(block, some)
        np.testing.assert_array_equal(found.toarray(), block.toarray()[:, some])


@given(blocks(), st.integers(0, 140))
def test_a_product_with_axes_is_scipys(block, n_axes):
    axes = np.random.default_rng(0).standard_normal((12, n_axes))
    rounding = 16 * np.finfo(np.float32).eps * (abs(block) @ abs(axes))
    assert (abs(expression_rows.times(block, axes) - block @ axes) <= rounding).all()
