import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import pairwise

from cellarbor import InputError, kernels

DEFINITE = {
    "chl": {},
    "chpoly": {"b": 0.5, "degree": 3},
    "chrbf": {"tau": 0.7},
    "chlap": {"tau": 0.7},
}
OURS = DEFINITE | {"chsig": {"gamma": 0.6, "theta": -1.0}}


def points(n, seed=0, c=1.0, is_complex=False):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n, 3)) + (1j * rng.standard_normal((n, 3)) if is_complex else 0)
    return (
        values
        / np.linalg.norm(values, axis=1, keepdims=True)
        * rng.uniform(0, 0.95, (n, 1))
        / c**0.5
    )


@pytest.mark.parametrize("klein", [False, True])
@pytest.mark.parametrize("is_complex", [False, True])
def test_the_formulas(klein, is_complex):
    x, y, c = points(30, 0, 2, is_complex), points(20, 1, 2, is_complex), 2
    u, v = (
        2 * p / (1 + c * np.linalg.norm(p, axis=1, keepdims=True) ** 2) if klein else p
        for p in (x, y)
    )
    k, uu, vv = (1 / (1 - c * a @ b.conj().T) for a, b in ((u, v), (u, u), (v, v)))
    delta = np.sqrt((np.diag(uu)[:, None] + np.diag(vv) - 2 * k).real)
    expected = [
        k,
        (k + 0.5) ** 3,
        np.exp(-(delta**2) / 0.98),
        np.exp(-delta / 0.7),
        np.tanh(0.6 * k - 1),
    ]
    for (name, options), values in zip(OURS.items(), expected, strict=True):
        assert_allclose(
            getattr(kernels, name)(x, y, c=c, klein=klein, **options), values, rtol=1e-8
        )


@given(st.integers(0, 999), st.floats(0.05, 10), st.booleans(), st.booleans())
def test_four_are_definite_and_the_sigmoid_is_not(seed, c, is_complex, klein):
    x = points(40, seed, c, is_complex)
    for name, options in DEFINITE.items():
        values = np.linalg.eigvalsh(getattr(kernels, name)(x, c=c, klein=klein, **options))
        assert values[0] > -1e-10 * values[-1]
    assert np.linalg.eigvalsh(kernels.chsig(x, c=c, klein=klein, **OURS["chsig"]))[0] < -0.01


def test_the_baselines():
    x = points(25)
    norm = np.linalg.norm(x, axis=1, keepdims=True)
    f, u = np.arctanh(norm) * x / norm, 2 * x / (1 + norm**2)
    margin = 1 - (u**2).sum(1) ** 2
    for found, expected in [
        (kernels.linear(x), pairwise.linear_kernel(x)),
        (kernels.poly(x, b=2, degree=3), pairwise.polynomial_kernel(x, gamma=1, coef0=2)),
        (kernels.rbf(x, tau=0.5), pairwise.rbf_kernel(x, gamma=2)),
        (kernels.laplace(x, tau=2), np.exp(-pairwise.euclidean_distances(x) / 2)),
        (kernels.sigmoid(x, gamma=2, theta=-1), pairwise.sigmoid_kernel(x, gamma=2, coef0=-1)),
        (kernels.tangent_linear(x, c=1), f @ f.T),
        (kernels.tangent_rbf(x, c=1, xi=3), pairwise.rbf_kernel(f, gamma=3)),
        (kernels.tangent_laplace(x, c=1, xi=3), np.exp(-3 * pairwise.euclidean_distances(f))),
        (kernels.tangent_binomial(x, c=1, a=2, radius=3), (1 - f @ f.T / 9) ** -2),
        (kernels.klein_poly(x, degree=2), ((u @ u.T) ** 2 - 1) / np.sqrt(np.outer(margin, margin))),
    ]:
        assert_allclose(found, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("lazy", [(True, True), (True, False), (False, True)])
def test_dask_arrays_give_lazy_blocks(lazy):
    x, y = points(50), points(30, 1)
    given_as = [
        da.from_array(v, (20, 2)) if is_lazy else v for v, is_lazy in zip((x, y), lazy, strict=True)
    ]
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        gram = kernels.chlap(*given_as, c=1, tau=1)
    assert gram.numblocks == (3 if lazy[0] else 1, 2 if lazy[1] else 1)
    assert_allclose(gram.compute(scheduler="sync"), kernels.chlap(x, y, c=1, tau=1))


def test_bad_arguments_are_refused():
    x = points(50)
    with pytest.raises(InputError, match="theta < 0"):
        kernels.chsig(x, c=1, gamma=1, theta=0)
    x[43] = 1
    with pytest.raises(InputError, match="row 43 of Y"):
        kernels.chl(x[:5], da.from_array(x, 20), c=1).compute(scheduler="sync")
