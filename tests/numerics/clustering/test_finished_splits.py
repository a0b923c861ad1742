import numpy as np

from cellarbor._numerics.clustering.split_test import DISTINCT, Side, judge
from cellarbor._numerics.clustering.stability import stability


def along_a_line(places):
    points = np.random.default_rng(0).normal(size=(len(places), 10)).astype(np.float32)
    points[:, 0] += places
    return points


def verdict(points, is_second, sizes):
    return judge(Side(points[~is_second]), Side(points[is_second]), 2.8, sizes=sizes).verdict


def test_a_gap_within_one_side_is_no_gap_between_the_sides():
    points = along_a_line(np.tile([0, 0, 0, 12, 12, 14, 14, 14], 120))
    is_second = points[:, 0] > 13
    assert verdict(points, is_second, None) == DISTINCT
    assert verdict(points, is_second, np.bincount(is_second)) != DISTINCT
    assert verdict(points, points[:, 0] > 6, np.array([360, 600])) == DISTINCT


def test_sampling_a_tail_more_densely_makes_no_gap():
    points = along_a_line(np.zeros(20_000))
    is_tail = points[:, 0] > 2
    rows = np.r_[np.flatnonzero(~is_tail)[:500], np.flatnonzero(is_tail)[:500]]
    assert verdict(points[rows], is_tail[rows], None) == DISTINCT
    assert verdict(points[rows], is_tail[rows], np.bincount(is_tail)) != DISTINCT


def test_stability_falls_from_a_gap_to_a_cut_to_a_side_from_one_sample():
    rng, side = np.random.default_rng(0), np.arange(600) % 2 == 1
    apart, noise = along_a_line(12 * side), along_a_line(np.zeros(600))
    assert stability(apart, side, None, rng).min() == 1
    assert stability(noise, noise[:, 0] > 0, None, rng).max() < 0.8
    shared, lone = stability(apart, side, np.where(side, 0, np.arange(600) // 2 % 8), rng)
    assert shared == 1
    assert 0.3 < lone < 0.9
