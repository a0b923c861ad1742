"""A colour of its own for every name, far from the colours of its neighbours in the tree."""

from collections.abc import Sequence
from functools import cache

import numpy as np

INK, FAINT, NO_LABEL = "#30343a", "#9aa0a8", "#c9ccd1"
MORE, FEWER, ALERT = "#b3261e", "#1f5fa8", "#b3261e"
CALM, UNSURE, UNKNOWN = "#a9c1d9", "#e09a1a", "#111111"
EXPRESSION = ("#e3e5e8", "#fdcc8a", "#fc8d59", "#d7301f", "#67000d")
"""From none to most."""

_PREFERRED = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22"),
    *("#17becf", "#1b3a8c", "#0b6b4f", "#8f1d6b", "#f2a58e", "#6fd08c", "#8fa8f7", "#7a6a00"),
)
_STEPS_OF_A_CHANNEL = 27
_NEIGHBORS_A_SIDE = 4
_EASILY_TOLD_APART = 0.13
# How much less it matters that a colour resembles a distant type's, or one of another level.
_IN_THE_LEVEL, _ELSEWHERE = 1.6, 8.0
_REACH_OF_A_SHADE, _MOST_SHADES = 0.11, 12
_TO_CONES = [[0.41222, 0.53633, 0.05145], [0.2119, 0.6807, 0.1074], [0.0883, 0.28172, 0.62998]]
_TO_OKLAB = [[0.21045, 0.79362, -0.00407], [1.978, -2.42859, 0.45059], [0.0259, 0.78277, -0.80868]]


def oklab(colours: Sequence[str]) -> np.ndarray:
    """Ottosson's coordinates, in which distance is about the difference that an eye sees."""
    rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]).reshape(-1, 3) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return np.cbrt(linear @ np.transpose(_TO_CONES)) @ np.transpose(_TO_OKLAB)


@cache
def _candidates() -> tuple[list[str], np.ndarray]:
    """Colours that show on white and are not taken for the grey of a missing label."""
    steps = [f"{round(value):02x}" for value in np.linspace(0, 255, _STEPS_OF_A_CHANNEL)]
    grid = [f"#{r}{g}{b}" for r in steps for g in steps for b in steps]
    lightness, *tint = oklab(grid).T
    is_fit = (abs(lightness - 0.59) < 0.23) & (abs(np.hypot(*tint) - 0.135) < 0.08)
    colours = [*_PREFERRED, *np.array(grid, object)[is_fit]]
    return colours, np.ascontiguousarray(oklab(colours).T, np.float32)


def _distances(colour: str) -> np.ndarray:
    offsets = _candidates()[1] - oklab([colour]).T.astype(np.float32)
    return np.sqrt(np.einsum("ij,ij->j", offsets, offsets))


def extended(known: dict[str, str], in_a_row: Sequence[str]) -> dict[str, str]:
    """`known`, with colours for the other names of one level, given as they lie in the tree."""
    colours, found, present = _candidates()[0], dict(known), set(in_a_row)
    room = np.full(len(colours), np.inf, np.float32)
    for name, colour in known.items():
        weight = _IN_THE_LEVEL if name in present else _ELSEWHERE
        np.minimum(room, weight * _distances(colour), out=room)
    near: dict[str, np.ndarray] = {}
    for at, name in enumerate(in_a_row):
        if name in found:
            continue
        # The row is a ring on the disk, so its ends are neighbours too.
        steps = range(at - _NEIGHBORS_A_SIDE, at + _NEIGHBORS_A_SIDE + 1)
        beside = {in_a_row[step % len(in_a_row)] for step in steps} & found.keys()
        near = {n: near[n] if n in near else _distances(found[n]) for n in beside}
        score = np.minimum.reduce([room, *near.values()])
        preferred = np.flatnonzero(score[: len(_PREFERRED)] >= _EASILY_TOLD_APART)
        found[name] = colours[preferred[0] if len(preferred) else score.argmax()]
        near[name] = _distances(found[name])
        np.minimum(room, _IN_THE_LEVEL * near[name], out=room)
    return found


def shades(colour: str, count: int) -> list[str]:
    """Variations of a colour, each unlike those just before it."""
    colours, offsets = _candidates()[0], _distances(colour)
    near = np.flatnonzero(offsets < _REACH_OF_A_SHADE)
    found, room = [colour], offsets[near]
    while len(found) < min(count, _MOST_SHADES):
        found.append(colours[near[room.argmax()]])
        room = np.minimum(room, _distances(found[-1])[near])
    return [found[at % len(found)] for at in range(count)]
