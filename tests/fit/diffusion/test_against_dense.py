"""The blockwise pipeline against the method written out with dense matrices."""

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from support import cells

from cellarbor._engine.rows import RowArray
from cellarbor._io import blocks


def dense_scales(embedding, owner, k=15):
    points = embedding / np.linalg.norm(embedding, axis=1, keepdims=True)
    between, n = cdist(points, points), len(points)
    ordered = np.sort(between)
    width = ordered[:, k // 2]
    w = np.exp(-(between**2) / np.outer(width, width)) * (between <= ordered[:, [k]])
    w = np.maximum(w, w.T)
    w /= np.outer(w.sum(1), w.sum(1))
    walk, pool = w / w.sum(1, keepdims=True), np.eye(owner.max() + 1)[owner]
    near = pool.T @ w @ pool
    mass, centres = near.sum(1), (pool.T @ points) / pool.sum(0)[:, None]
    rank = (cdist(centres, centres).argsort().argsort() + 0.5) / len(mass)
    far = np.exp(-(rank + rank.T) / 0.2) * np.outer(mass, mass)
    for _ in range(500):
        far *= np.sqrt(np.outer(*[mass / far.sum(1)] * 2))
    generator = np.eye(len(mass)) - (0.997 * near + 0.003 * far) / mass[:, None]
    top = int(np.ceil(np.log2(1 / np.sort(np.linalg.eigvals(generator).real)[1])))
    start = walk @ pool @ (0.65 * np.eye(len(mass)) + 0.35 * far / mass[:, None])
    coarse = [start @ scipy.linalg.expm(-(2.0**j) * generator) for j in range(top, -1, -1)]
    fine = [(1 - 2.0**-j) * np.eye(n) + 2.0**-j * walk for j in range(5)]
    return [
        2 * np.arcsinh(2 ** (1 - j / 2) * cdist(np.sqrt(p), np.sqrt(p)))
        for ladder in (coarse, fine)
        for j, p in enumerate(ladder)
    ]


@pytest.mark.parametrize("block_rows", [70, 4096])
def test_every_scale_and_their_sum(ca, monkeypatch, tmp_path, block_rows):
    monkeypatch.setattr(blocks, "_FEWEST_BLOCK_ROWS", block_rows)
    adata = cells(300, separation=0.7)
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=40, workdir=tmp_path)
    owner = RowArray.open(next(tmp_path.glob("stages/landmarks-*/owner"))).read()
    expected = dense_scales(adata.obsm["X_pca"].astype(float), owner)
    assert len(ca.get.scales(adata)) == len(expected)
    for name, scale in zip(ca.get.scales(adata), expected, strict=True):
        np.testing.assert_allclose(ca.get.distances(adata, None, scale=name), scale, atol=2e-4)
    np.testing.assert_allclose(ca.get.distances(adata, None), sum(expected), atol=1e-3)


def test_ball_distance_follows_hdd(ca, finished):
    ball, pairs = finished.obsm["X_hdd"].astype(float), np.triu_indices(600, 1)
    margin = 1 - (ball**2).sum(1)
    in_ball = np.arccosh(1 + 2 * cdist(ball, ball) ** 2 / np.outer(margin, margin))
    assert spearmanr(in_ball[pairs], ca.get.distances(finished, None)[pairs])[0] > 0.95


def test_components_are_counted_as_scipy_does(ca, caplog):
    from scipy.sparse.csgraph import connected_components

    caplog.set_level("INFO", "cellarbor")
    adata = cells(1200, separation=4)
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=64, n_neighbors=5)
    expected = connected_components(adata.obsp["hdd_knn"], directed=False)[0]
    assert adata.uns["hdd"]["health"]["n_components"] == expected > 3
    assert f"{expected} components" in caplog.text
    assert np.isfinite(ca.get.distances(adata, None)).all()
