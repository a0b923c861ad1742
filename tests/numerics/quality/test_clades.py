import numpy as np
import scipy.sparse as sp
from dirty_samples import clean, drawn, rates

from cellarbor._numerics.quality.clades import ambient_clades, gene_shares, summed_clades
from cellarbor._simulation.dirt import droplets


def means(groups):
    return np.vstack([np.asarray(group.mean(axis=0)) for group in groups])


def test_shares_follow_from_sums_of_logarithms():
    for depth in 100, 3000:
        counts = clean(400, np.random.default_rng(0), "A", depth).toarray()
        logs = np.log1p(1000 * counts / counts.sum(axis=1, keepdims=True))
        found = gene_shares(logs.sum(axis=0)[None], (counts > 0).sum(axis=0)[None])[0]
        assert np.abs(found - counts.sum(axis=0) / counts.sum()).sum() < 0.06


def test_a_sum_is_named_and_neither_a_stage_between_nor_a_large_cell_is():
    rng = np.random.default_rng(0)
    groups = [drawn(rates(name), 300, rng) for name in "ABC"] + [
        drawn(rates("A"), 40, rng) + drawn(rates("C"), 40, rng),
        drawn((rates("A") + rates("B")) / 2, 40, rng),
        drawn(rates("B"), 40, rng, depth=3000),
        drawn((rates("A") + rates("B") + rates("D")) / 3, 40, rng, depth=3000),
    ]
    groups.insert(0, sp.vstack(groups))
    sizes, end = np.array([g.shape[0] for g in groups]), np.array([8, 2, 3, 4, 5, 6, 7, 8])
    assert summed_clades(means(groups), sizes, end) == {4: (1, 3)}


def test_only_a_mixture_of_all_types_is_ambient():
    rng = np.random.default_rng(0)
    ambient = (2 * rates("A") + rates("B") + rates("C")) * rng.lognormal(0, 0.3, 400)
    groups = [drawn(rates(name), 300, rng) for name in "ABC"]
    groups += [drawn(rates(name), 60, rng, depth=100) for name in "AD"]
    groups.append(droplets(ambient, np.full(60, 100), rng))
    found = ambient_clades(means(groups), np.repeat([300, 60], 3), np.arange(6) > 2)
    assert list(np.flatnonzero(found)) == [5]
