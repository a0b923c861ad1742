"""The split test: whether two groups of cells differ, along Fisher's cross-validated LDA."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from cellarbor._numerics.clustering.thresholds import (
    FEWEST_CELLS,
    GAP_DEPTH,
    GAP_SUPPORT,
    GRADED_SUPPORT,
    MOST_MISPLACED,
    SHRINKAGE,
)

UNSUPPORTED, GRADED, DISTINCT = range(3)
VERDICTS = ("unsupported", "graded", "distinct")

N_FOLDS = 5
_PLACES = np.linspace(0, 1, 21, dtype="f")
_WIDTHS_BETWEEN = 8


@dataclass(frozen=True)
class SplitTest:
    verdict: int
    support: float
    """How sure it is that the verdict's bar is cleared; if unsupported, the lowest bar."""
    effect: float
    """The distance between the two means, in standard deviations of the cells around them."""


UNTESTED = SplitTest(UNSUPPORTED, 0.0, np.nan)


def shrunk(scatter: np.ndarray, count: float | np.ndarray) -> np.ndarray:
    """A covariance that can be inverted, however few the cells."""
    width, count = scatter.shape[-1], np.asarray(count)[..., None, None]
    prior = SHRINKAGE * width
    level = np.maximum(np.einsum("...ii", scatter)[..., None, None] / width / count, 1e-30)
    return (scatter + prior * level * np.eye(width)) / (count + prior)


class Side:
    """A group's cells in folds, with the sums that every comparison of it needs.

    The rows must come in random order, as folds take them in turn.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.size, self.centre = len(values), values.sum(axis=0, dtype=float) / max(len(values), 1)
        longest = -(-self.size // N_FOLDS)
        centred = np.zeros((longest * N_FOLDS, values.shape[1]))
        np.subtract(values, self.centre, out=centred[: self.size])
        self.folds = centred.reshape(longest, N_FOLDS, values.shape[1]).swapaxes(0, 1).copy()
        """Folds × cells × columns. A short fold ends in zeros."""
        self.is_cell = self.size > np.arange(len(centred)).reshape(longest, N_FOLDS).T
        sums = self.folds.sum(axis=1)
        squares = np.array([fold.T @ fold for fold in self.folds])
        self.counts = self.size - self.is_cell.sum(axis=1)
        """Without each fold, as are the means and the scatters."""
        self.means = (sums.sum(axis=0) - sums) / np.maximum(self.counts, 1)[:, None]
        between = (self.counts[:, None] * self.means)[..., None] * self.means[:, None]
        self.scatters = squares.sum(axis=0) - squares - between


def held_out_positions(
    first: Side, second: Side, projection: np.ndarray | None = None
) -> list[np.ndarray]:
    """Each cell along Fisher's direction, as the other folds give it: about 0 and 1 on average."""
    apart, scatters = second.centre - first.centre, first.scatters + second.scatters
    differences = apart + second.means - first.means
    if projection is not None:
        differences, scatters = differences @ projection, projection @ scatters @ projection
    covariances = shrunk(scatters, first.counts + second.counts)
    directions = np.linalg.solve(covariances, differences[..., None])[..., 0]
    directions /= np.maximum((differences * directions).sum(axis=1, keepdims=True), 1e-300)
    return [
        ((side.folds @ directions[..., None])[..., 0] + origins[:, None])[side.is_cell]
        for side, shift in ((first, 0), (second, apart))
        for origins in [((shift - first.means) * directions).sum(axis=1)]
    ]


def _effect(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """With its standard error."""
    low, high = first.sum() / len(first), second.sum() / len(second)
    spreads = (np.sqrt(own @ own / len(own)) for own in (first - low, second - high))
    effect = (high - low) / max(sum(spreads) / 2, 1e-6)
    return effect, float(np.sqrt((1 + effect**2 / 8) * (1 / len(first) + 1 / len(second))))


def _median(values: np.ndarray) -> float:
    """np.median takes ten times as long on a few hundred values, and a run has many such tests."""
    ordered = np.sort(values)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _valley(first: np.ndarray, second: np.ndarray, sizes: np.ndarray | None = None) -> float:
    """By how many standard errors the deepest one is a gap. The sides only say where to look.

    With `sizes`, they are samples of sides of these sizes, and the valley must be their border.
    """
    low, high = _median(first), _median(second)
    if high <= low:
        return -np.inf
    places, each = _PLACES, np.arange(len(_PLACES))
    sides = [((side - low) / (high - low)).clip(-1, 2).astype("f") for side in (first, second)]
    weights = np.ones(2) if sizes is None else sizes / [len(first), len(second)]
    near = np.array([_kernel(places[:, None] - side).sum(axis=1) for side in sides], float)
    # Scaled so that it varies as a Poisson count, whose root has a standard error of a half.
    counts, squares = (np.sqrt(2) * w @ near + 3 / 8 * w.max() for w in (weights, weights**2))
    left = np.maximum.accumulate(np.where(counts == np.maximum.accumulate(counts), each, 0))
    right = np.where(each >= each[:, None], counts, -np.inf).argmax(axis=1)
    peak = np.where(counts[left] < counts[right], left, right)
    depth = counts / counts[peak]
    if sizes is not None:
        beyond = (sides[0] > places[:, None]).sum(axis=1), (sides[1] < places[:, None]).sum(axis=1)
        depth[weights @ beyond > MOST_MISPLACED * sizes.min()] = np.inf
    if np.isinf(depth[at := depth.argmin()]):
        return -np.inf
    unit = squares / counts
    margin = np.sqrt(GAP_DEPTH * counts[peak[at]]) - np.sqrt(counts[at])
    return float(2 * margin / np.sqrt(unit[at] + GAP_DEPTH * unit[peak[at]]))


def _kernel(apart: np.ndarray) -> np.ndarray:
    """The argument is overwritten."""
    apart *= apart
    apart *= -(_WIDTHS_BETWEEN**2) / 2
    return np.exp(np.maximum(apart, -30, out=apart), out=apart)


def judge(
    first: Side,
    second: Side,
    least_effect: float,
    projection: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
) -> SplitTest:
    """Distinct with a gap; else graded if the effect is at least `least_effect`.

    With a `projection`, only what it keeps of the cells counts. With `sizes`, the sides are samples
    of so many cells, and may each hold several types.
    """
    if min(first.size, second.size) < FEWEST_CELLS:
        return UNTESTED
    positions = held_out_positions(first, second, projection)
    (effect, error), margin = _effect(*positions), _valley(positions[0], positions[1], sizes)
    if (support := float(ndtr(margin))) >= GAP_SUPPORT:
        return SplitTest(DISTINCT, support, effect)
    support = float(ndtr((effect - least_effect) / error))
    return SplitTest(GRADED if support >= GRADED_SUPPORT else UNSUPPORTED, support, effect)
