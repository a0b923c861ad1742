from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cellarbor import InputError, kernels
from cellarbor import geometry as g


@st.composite
def triples(draw, is_complex=st.booleans()):  # noqa: B008
    rng, c = np.random.default_rng(draw(st.integers(0, 999))), draw(st.floats(0.01, 20))
    points = rng.standard_normal((3, 20, draw(st.integers(1, 5))))
    if draw(is_complex):
        points = points + 1j * rng.standard_normal(points.shape)
    points *= rng.uniform(0, 0.999, (3, 20, 1)) / np.linalg.norm(points, axis=2, keepdims=True)
    return *(points / np.sqrt(c)), c


@given(triples())
def test_phi_swaps_zero_and_a_and_is_an_involution(drawn):
    a, z, _, c = drawn
    assert_allclose(g.self_mapping(a, a, c=c), 0, atol=1e-9)
    assert_allclose(g.self_mapping(a, 0 * a, c=c), a, atol=1e-9)
    assert_allclose(g.self_mapping(a, g.self_mapping(a, z, c=c), c=c), z, atol=1e-7)
    assert_allclose(g.self_mapping(0 * a, z, c=c), -z)


@given(triples())
def test_rho_has_two_expressions_and_a_strong_triangle_inequality(drawn):
    x, y, z, c = drawn
    rho, first, second = (g.pseudo_distance(*pair, c=c) for pair in ((x, y), (x, z), (z, y)))
    xy, xx, yy = (np.diag(kernels.chl(*pair, c=c)) for pair in ((x, y), (x, x), (y, y)))
    assert_allclose(rho, np.sqrt(c) * np.linalg.norm(g.self_mapping(x, y, c=c), axis=1), atol=1e-9)
    assert_allclose(rho**2, 1 - np.abs(xy) ** 2 / (xx * yy).real, atol=1e-9)
    assert (rho <= (first + second) / (1 + first * second) + 1e-9).all()


@given(triples(st.just(False)))
def test_mobius_addition_distances_and_maps(drawn):
    x, y, _, c = drawn
    xy, xx, yy = (c * (a * b).sum(1, keepdims=True) for a, b in ((x, y), (x, x), (y, y)))
    added = ((1 + 2 * xy + yy) * x + (1 - xx) * y) / (1 + 2 * xy + xx * yy)
    assert_allclose(g.mobius_add(x, y, c=c), added, atol=1e-7)
    gyro, distance = g.gyrodistance(-x, y, c=c), g.poincare_distance(x, y, c=c)
    assert_allclose(gyro, np.linalg.norm(added, axis=1), atol=1e-7)
    klein = [g.convert(p, "ball", "klein", c=c) for p in (x, y)]
    assert_allclose(g.pseudo_distance(*klein, c=c), np.tanh(np.sqrt(c) * distance), atol=1e-7)
    assert_allclose(
        2 * np.linalg.norm(g.log_map(x, c=c), axis=1), g.poincare_distance(0 * x, x, c=c)
    )
    assert_allclose(g.exp_map(g.log_map(y, c=c, base=x), c=c, base=x), y, atol=1e-6)


@given(triples(st.just(False)))
def test_the_models_convert_and_keep_distances(drawn):
    x, y, _, c = drawn
    for source, target in product(("ball", "klein", "hyperboloid", "half_space"), repeat=2):
        there = g.convert(g.convert(x, "ball", source, c=c), source, target, c=c)
        assert_allclose(g.convert(there, target, "ball", c=c), x, atol=1e-7)
    cosh = np.cosh(np.sqrt(c) * g.poincare_distance(x, y, c=c))
    u, v = (g.convert(p, "ball", "hyperboloid", c=c) for p in (x, y))
    assert_allclose(c * (2 * u[:, 0] * v[:, 0] - (u * v).sum(1)), cosh, rtol=1e-7)
    u, v = (g.convert(p, "ball", "half_space", c=c) for p in (x, y))
    assert_allclose(1 + ((u - v) ** 2).sum(1) / (2 * u[:, -1] * v[:, -1]), cosh, rtol=1e-7)


def test_close_points_at_the_boundary_keep_their_digits():
    a, b = 1 - 2.0**-30, 1 - 2.0**-30 - 2.0**-40
    exact = float((Fraction(a) - Fraction(b)) / (1 - Fraction(a) * Fraction(b)))
    for function in g.pseudo_distance, g.gyrodistance:
        assert function([a, 0], [b, 0]) == pytest.approx(exact, rel=1e-6)
    assert np.isfinite(g.log_map(g.exp_map([[1e6, 0]]))).all()


@pytest.mark.parametrize("value", [0.5, np.nan])
def test_a_point_outside_is_refused_by_its_row(value):
    with pytest.raises(InputError, match="row 2 of z"):
        g.log_map([[0.1], [0.2], [value]], c=4)
