import anndata
import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from support import LEVELS, cells

from cellarbor import InputError, exact
from cellarbor._numerics.diffusion import spectrum


def summed(densities, alpha):
    roots = [np.sqrt(np.maximum(density, 0)) for density in densities]
    return sum(2 * np.arcsinh(2 ** (1 - k * alpha) * cdist(r, r)) for k, r in enumerate(roots))


def transcribed_points(kernel, n_scales, alpha=0.5):
    inverse = np.diag(1 / kernel.sum(1))
    kernel = inverse @ kernel @ inverse
    half, back = np.diag(kernel.sum(1) ** -0.5), np.diag(kernel.sum(1) ** 0.5)
    values, vectors = np.linalg.eigh(half @ kernel @ half)
    powers = (np.diag(np.maximum(values, 1e-6) ** 2.0**-k) for k in range(n_scales))
    return summed([half @ vectors @ power @ vectors.T @ back for power in powers], alpha)


def transcribed_graph(weights, n_scales, alpha=0.5):
    laplacian = np.diag(weights.sum(1)) - weights
    return summed([scipy.linalg.expm(-(2.0**-k) * laplacian) for k in range(n_scales)], alpha)


def random_graph(n, seed):
    weights = np.triu(sp.random(n, n, 0.2, rng=seed).toarray())
    return weights + weights.T


def test_points_follow_the_formulas():
    points = np.random.default_rng(0).poisson(2, (80, 30)).astype(float)
    between = cdist(points, points)
    cosine = transcribed_points(np.exp(-cdist(points, points, "cosine") / 2), 9)
    for form in points, sp.csr_matrix(points):
        np.testing.assert_allclose(exact.from_points(form, n_scales=9), cosine, atol=1e-6)
    expected = transcribed_points(
        np.exp(-(between**2) / np.median(between[between > 0] ** 2)), 4, 0.2
    )
    for X, metric in (points, "euclidean"), (between, "precomputed"):
        np.testing.assert_allclose(
            exact.from_points(X, n_scales=4, alpha=0.2, metric=metric), expected, atol=1e-6
        )


def test_graphs_follow_the_formulas_and_the_half_space_gives_each_scale():
    weights = random_graph(50, 0)
    for form in weights, sp.csr_array(weights):
        np.testing.assert_allclose(
            exact.from_graph(form, n_scales=5), transcribed_graph(weights, 5), atol=1e-6
        )
    embedding = exact.embed_graph(weights, n_scales=5)
    points = embedding.half_space(3)
    by_the_metric = np.arccosh(1 + cdist(points, points) ** 2 / (2 * points[0, -1] ** 2))
    np.testing.assert_allclose(embedding.scale_distances(3), by_the_metric, atol=1e-6)


@given(
    st.integers(3, 25),
    st.integers(1, 6),
    st.floats(0.05, 0.95),
    st.sampled_from(["graph", "cosine", "euclidean"]),
)
def test_it_is_a_metric_whatever_the_order(n, n_scales, alpha, kind):
    rng = np.random.default_rng(n)
    order, options = rng.permutation(n), {"n_scales": n_scales, "alpha": alpha}
    if kind == "graph":
        weights = random_graph(n, n)
        found, moved = (exact.from_graph(w, **options) for w in (weights, weights[order][:, order]))
    else:
        points = rng.standard_normal((n, 4))
        found, moved = (
            exact.from_points(p, metric=kind, **options) for p in (points, points[order])
        )
    np.testing.assert_array_equal(found, found.T)
    assert (found[:, None] <= found[:, :, None] + found[None] + 1e-6).all()
    np.testing.assert_allclose(moved, found[order][:, order], atol=1e-5)


@pytest.mark.parametrize(
    ("function", "values", "message"),
    [
        (exact.from_points, [[1, 2], [0, 0]], "row 1 of X is all zero"),
        (exact.from_points, [[1, 2], [np.nan, 0]], "the first is 1"),
        (exact.from_points, np.ones((25_001, 1)), "default method"),
        (exact.from_graph, [[0, -1], [-1, 0]], "negative entry in row 0"),
        (exact.from_graph, [[0, 1], [0, 0]], "symmetric"),
    ],
)
def test_bad_input_is_refused(function, values, message):
    with pytest.raises(InputError, match=message):
        function(values, n_scales=3)


@pytest.mark.parametrize("n_landmarks", [20, None])
def test_the_pipeline_gives_the_same_in_blocks(ca, monkeypatch, n_landmarks):
    monkeypatch.setattr(spectrum, "_VALUES_IN_A_BLOCK", 5000)
    adata = cells(150)
    adata.obsm["X_pca"][9] = adata.obsm["X_pca"][3]
    ca.tl.hdd(adata, use_rep="X_pca", method="exact", n_scales=5, n_landmarks=n_landmarks)
    expected = exact.from_points(adata.obsm["X_pca"], n_scales=5)
    found, usual = ca.get.distances(adata, None), np.delete(np.arange(150), 9)
    np.testing.assert_allclose(found[usual][:, usual], expected[usual][:, usual], atol=1e-6)
    assert found[3, 9] == 0
    assert ca.tl.score(adata, LEVELS)["value"].iloc[0] > 0.7


def test_an_edge_list_runs_by_both_methods(cli, ca, tmp_path):
    rng, group = np.random.default_rng(0), np.arange(120) // 30
    chance = np.where(
        group[:, None] == group, 0.4, np.where(group[:, None] // 2 == group // 2, 0.03, 0.002)
    )
    weights = np.triu(rng.random((120, 120)) < chance) * rng.integers(1, 4, (120, 120))
    (tmp_path / "g.edges").write_text(
        "".join(f"{i} {j} {weights[i, j]}\n" for i, j in np.argwhere(weights))
    )
    (tmp_path / "n.csv").write_text(
        "Node;top;low\n" + "".join(f"{i};{g // 2};{g}\n" for i, g in enumerate(group))
    )
    run = [
        "run",
        tmp_path / "g.edges",
        "--nodes",
        tmp_path / "n.csv",
        "-o",
        tmp_path / "o.h5ad",
        "--overwrite",
    ]
    cli(*run, "--method", "exact", "--n-scales", 3)
    expected = exact.from_graph(np.maximum(weights, weights.T), n_scales=3)
    np.testing.assert_allclose(ca.get.distances(tmp_path / "o.h5ad", None), expected, atol=1e-6)
    cli(*run, "--levels", "top,low", "--n-landmarks", 24, "--report", tmp_path / "r.html")
    adata = anndata.read_h5ad(tmp_path / "o.h5ad")
    assert adata.uns["hdd"]["scores"]["value"].iloc[0] > 0.95
    adata.obsp["edges"].data[0] = -1
    with pytest.raises(InputError, match="negative weights"):
        ca.tl.hdd(adata, graph="edges")
