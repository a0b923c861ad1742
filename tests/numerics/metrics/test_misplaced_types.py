import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from cellarbor._numerics.metrics.misplaced_types import strays

PLACES = np.array([0, 1, 3, 4.5, 8, 50, 51, 53, 54.5, 58])[:, None]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("aaaaabbbbb", []),
        ("baaaabbbbb", [(0, 1)]),  # and not its sister, whose nearest type is the stray
        ("ccaaabbbbb", [(4, 1)]),  # the others of its group are nearer to c than to it
        ("aaaacbbbbb", []),
        ("caaaabbbbb", []),  # a group of one type cannot be left
        ("caaaabbbbc", [(0, 1), (9, 8)]),
        ("-aaaabbbbb", []),
        ("aaaaabbbaa", [(8, 7), (9, 7)]),  # two that stray together do not vouch for each other
        ("aaaabbbbbb", [(4, 3)]),  # at the foot of another group's branch
        ("baa--bbbbb", [(0, 1)]),
        ("abab------", [(0, 1), (1, 0), (2, 3), (3, 2)]),
    ],
)
def test_a_stray_is_listed_and_its_neighbours_are_not(groups, expected):
    group, apart = np.array(list(groups)), pdist(PLACES)
    members = np.array([group == name for name in set(groups) - {"-"}])
    assert list(strays(linkage(apart, "average"), squareform(apart), members)) == expected
