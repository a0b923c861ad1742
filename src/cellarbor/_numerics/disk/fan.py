"""Sharing the disk among the clades, clockwise from the top in the order of the tree.

Figures find a stored cell's patch by these rules, and the report's fan.js repeats them.
"""

from dataclasses import dataclass

import numpy as np

HUB = 0.42
"""Inside this radius lie no cells, which leaves room to draw the tree."""
RIM = 0.98
_NARROWEST_WEDGE = 0.03
"""In radians, 9 pixels at the rim of a disk of 600. Below it, clades are stacked outward."""
_GAP = 0.08
"""Between two sisters, as a share of the smaller one's wedge."""
_SLENDERNESS = 2.5
_AREA_OF_A_CELL = 2e-4


@dataclass(frozen=True)
class Patches:
    """For each clade, the angles and the radii between which its cells lie."""

    angles: np.ndarray
    radii: np.ndarray
    is_tip: np.ndarray

    def _frames(self, clade: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Centres and half sizes, as angle and radius; and whether the angle is the longer side."""
        bounds = np.stack([self.angles, self.radii], axis=1)
        centre, half = bounds.mean(axis=2), np.ptp(bounds, axis=2) / 2
        # Only mapped cells stop at a clade with parts. They lie on its branches, and never turn.
        is_wide = (half[:, 0] * centre[:, 1] > half[:, 1]) | ~self.is_tip
        return centre[clade], half[clade], is_wide[clade, None]

    def place(self, clade: np.ndarray, local: np.ndarray) -> np.ndarray:
        """Points of the unit disk into their clades' patches, the first axis along the longer."""
        if len(self.angles) == 1:
            return RIM * local
        centre, half, is_wide = self._frames(clade)
        angle, radius = (centre + half * np.where(is_wide, local, local[:, ::-1])).T
        return from_polar(angle, radius.clip(0, RIM))

    def local(self, clade: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The inverse of `place`."""
        if len(self.angles) == 1:
            return places / RIM
        centre, half, is_wide = self._frames(clade)
        offsets = (np.column_stack(to_polar(places)) - centre) / half
        return np.where(is_wide, offsets, offsets[:, ::-1])


def from_polar(angle: np.ndarray, radius: np.ndarray) -> np.ndarray:
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=-1)


def to_polar(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Angle and radius. The angle runs clockwise from the top, which no clade's patch crosses."""
    x, y = places[..., 0], places[..., 1]
    return np.arctan2(x, y) % (2 * np.pi), np.hypot(x, y)


def pairs_of_sisters(parent: np.ndarray) -> np.ndarray:
    """Of a binary tree in preorder, in the order of their parents."""
    return 1 + np.argsort(parent[1:], kind="stable").reshape(-1, 2)


def fan_out(parent: np.ndarray, n_cells: np.ndarray) -> Patches:
    """The patches of a binary tree in preorder. No two sisters' patches overlap.

    A narrowest clade's wedge grows with the root of its cells, so that a rare one can be seen.
    """
    n = len(parent)
    sisters = pairs_of_sisters(parent)
    weight = np.sqrt(n_cells)
    for pair in sisters[::-1]:
        weight[parent[pair[0]]] = weight[pair].sum() + _GAP * weight[pair].min()
    angles, radii = np.tile([0.02, 2 * np.pi - 0.02], (n, 1)), np.tile([HUB, RIM], (n, 1))
    for first, second in sisters:
        above = parent[first]
        angles[[first, second]], radii[[first, second]] = angles[above], radii[above]
        shared = angles if np.ptp(angles[above]) > _NARROWEST_WEDGE else radii
        unit = np.ptp(shared[above]) / weight[above]
        shared[first, 1] = shared[above, 0] + unit * weight[first]
        shared[second, 0] = shared[above, 1] - unit * weight[second]
    # A few cells are not stretched from the hub to the rim.
    width, tips = np.ptp(angles, axis=1) * (HUB + RIM) / 2, ~np.isin(np.arange(n), parent)
    length = np.maximum(_SLENDERNESS * width, _AREA_OF_A_CELL * n_cells / width)
    radii[tips, 0] = np.maximum(radii[:, 0], radii[:, 1] - length)[tips]
    return Patches(angles, radii, tips)
