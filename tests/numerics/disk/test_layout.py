import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist, squareform
from scipy.special import rel_entr
from sklearn.manifold import trustworthiness

from cellarbor._numerics.disk import tsne
from cellarbor._numerics.disk.fan import fan_out, to_polar


def random_tree(n_tips, rng):
    """Parents in preorder, and each clade's cells."""
    parent, n_cells, pending = [], [], [(-1, rng.integers(1, 10 ** rng.integers(1, 6, n_tips)))]
    while pending:
        above, sizes = pending.pop()
        if len(sizes) > 1:
            cut = rng.integers(1, len(sizes))
            pending += [(len(parent), sizes[cut:]), (len(parent), sizes[:cut])]
        parent.append(above)
        n_cells.append(sizes.sum())
    return np.array(parent), np.array(n_cells)


@given(st.integers(2, 600), st.integers(0, 1000))
def test_patches_nest_and_never_overlap(n_tips, seed):
    parent, n_cells = random_tree(n_tips, rng := np.random.default_rng(seed))
    patches, tips = fan_out(parent, n_cells), np.setdiff1d(np.arange(len(parent)), parent)
    overlap = np.ones((n_tips, n_tips), bool)
    for low, high in (patches.angles.T, patches.radii.T):
        assert (low < high).all()
        assert (low[1:] >= low[parent[1:]]).all()
        assert (high[1:] <= high[parent[1:]]).all()
        overlap &= (low[tips, None] < high[tips]) & (high[tips, None] > low[tips])
    assert np.array_equal(overlap, np.eye(n_tips))
    placed = to_polar(patches.place(tips, rng.uniform(-0.7, 0.7, (n_tips, 2))))
    for found, (low, high) in zip(placed, (patches.angles.T, patches.radii.T), strict=True):
        assert ((low[tips] < found) & (found < high[tips]) & (placed[1] < 1)).all()


def test_the_gradient_is_that_of_the_divergence():
    rng = np.random.default_rng(0)
    wanted, places = tsne.affinities(rng.normal(size=(1, 12, 5))), rng.normal(size=(1, 12, 2))

    def divergence(flat):
        kernel = squareform(1 / (1 + pdist(flat.reshape(-1, 2), "sqeuclidean")))
        return rel_entr(wanted[0], kernel / kernel.sum()).sum()

    found = 4 * tsne.tsne_gradient(wanted, places).ravel()
    assert found == pytest.approx(approx_fprime(places.ravel(), divergence), abs=1e-6)


def test_flattening_keeps_neighbours_that_two_axes_lose():
    rng = np.random.default_rng(0)
    points = (4 * np.eye(12)[np.arange(180) % 12] + rng.normal(0, 0.5, (180, 12))).astype("f4")
    two_axes = np.linalg.svd(points - points.mean(axis=0))[0][:, :2]
    assert (
        trustworthiness(points, two_axes) < 0.95 < trustworthiness(points, *tsne.flatten([points]))
    )


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.integers(1, 4), st.booleans())
def test_any_clouds_come_out_finite_and_inside(sizes, width, are_tied):
    rng = np.random.default_rng(0)
    points = [rng.integers(2 if are_tied else 99, size=(n, width)).astype("f4") for n in sizes]
    clade = np.repeat(2 * np.arange(len(sizes)), sizes)
    anchors = tsne.Anchors(clade, np.concatenate(points), np.concatenate(tsne.flatten(points)))
    places = anchors.follow(clade, anchors.points)
    local = tsne.rounded(clade, places, tsne.moments(clade, places, 2 * len(sizes)))
    assert (np.hypot(*local.T) < 1).all()


def test_a_cell_follows_the_nearest_anchors_of_its_own_clade():
    rng = np.random.default_rng(0)
    clade = np.repeat([1, 2, 5], [3, 40, 9])
    anchors = tsne.Anchors(clade, rng.normal(size=(52, 6)), rng.normal(size=(52, 2)))
    own, points = rng.choice([1, 2, 5], 60), rng.normal(size=(60, 6))
    for found, tip, point in zip(anchors.follow(own, points), own, points, strict=True):
        squared = ((anchors.points[clade == tip] - point) ** 2).sum(axis=1)
        near = np.argsort(squared)[:8]
        weights = np.exp(-5 * (squared[near] - squared.min()) / np.ptp(squared[near]))
        expected = np.average(anchors.places[clade == tip][near], axis=0, weights=weights)
        assert found == pytest.approx(expected, abs=1e-4)
