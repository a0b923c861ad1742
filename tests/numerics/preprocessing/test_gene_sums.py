import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from cellarbor._numerics.preprocessing.gene_sums import GeneSums
from cellarbor._numerics.preprocessing.pca import Scatter, pooled, principal_axes


@given(st.integers(0, 2**31), st.integers(1, 600))
def test_sums_by_group_leave_out_the_ungrouped_and_keep_rows_for_absent_groups(seed, n_cells):
    rng = np.random.default_rng(seed)
    values, groups = rng.poisson(0.7, (n_cells, 5)), rng.choice([-1, 1, 2, 4], n_cells)
    found = GeneSums(groups, 6, 5)
    for rows in np.array_split(np.arange(n_cells), 2):
        found.add_with_squares(sp.csr_matrix(values[rows], dtype="f"), groups[rows])
    for power, sums in enumerate(found.matrices(), start=1):
        expected = [(values[groups == group] ** power).sum(axis=0) for group in range(6)]
        np.testing.assert_array_equal(sums.toarray(), expected)


@given(st.integers(0, 2**31), st.integers(1, 7))
def test_pooled_scatters_give_the_axes_of_all_cells_however_large_the_means(seed, n_blocks):
    values = np.random.default_rng(seed).standard_normal((200, 6)) * 2.0 ** np.arange(6) + 1000
    values = np.sort(values, axis=0) / 2 + values / 2  # so that the blocks' means differ
    blocks = np.array_split(values.astype(np.float32), n_blocks)
    axes = principal_axes(pooled(map(Scatter.of, blocks), 6), 3)
    np.testing.assert_allclose(axes.T, PCA(3, svd_solver="full").fit(values).components_, atol=1e-4)


@given(st.integers(0, 2**31), st.integers(1, 300), st.sampled_from([0.01, 0.2, 1]))
def test_the_scatter_of_sparse_cells_is_that_of_their_covariance(seed, n_cells, commonest):
    rng = np.random.default_rng(seed)
    is_seen = rng.random((n_cells, 30)) < rng.permutation(np.linspace(0, commonest, 30))
    values = (is_seen * rng.uniform(1, 5, is_seen.shape)).astype(np.float32)
    found = Scatter.of_sparse(sp.csr_matrix(values))
    expected = np.cov(values.T, ddof=0) * n_cells
    np.testing.assert_allclose(np.triu(found.upper), np.triu(expected), rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(found.mean, values.mean(axis=0, dtype=float))
