"""Every split of the tree, tested on the cells of its own two sides; and each side's stability."""

from dataclasses import dataclass, replace

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays
from cellarbor._engine.sampling import fetch
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Groups, OwnPoints, Points
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import dense
from cellarbor._model.clades import Clades
from cellarbor._model.metric import searchable
from cellarbor._model.sizes import Sizes, Work
from cellarbor._numerics.clustering.split_test import (
    DISTINCT,
    GRADED,
    VERDICTS,
    Side,
    judge,
)
from cellarbor._numerics.clustering.stability import stability
from cellarbor._numerics.clustering.subclustering import Cells, narrowed
from cellarbor._numerics.clustering.thresholds import (
    CELLS_ON_A_SIDE,
    FEWEST_SAMPLES_REDRAWN,
    LEAST_EFFECT_AT_FIRST,
)
from cellarbor._numerics.counting import drawn, sizes_of

_SPLITS_IN_A_TASK = 8


def _memory(size: Sizes) -> int:
    return 40 * _SPLITS_IN_A_TASK * CELLS_ON_A_SIDE * size.width


SPLITS = Step("splits", 2, _memory, time=lambda size: Work(0.3, 8 * size.millions**0.25))


@dataclass(frozen=True)
class _Split:
    """A sample of each side, in random order."""

    values: np.ndarray
    metric: str
    is_second: np.ndarray
    sample: np.ndarray | None
    sizes: np.ndarray
    """Of the two sides in full."""


def _judged(splits: list[_Split], seed: int) -> Arrays:
    rows = []
    for split in splits:
        cells = narrowed(Cells(searchable(split.values, split.metric), split.values))[0]
        is_second, rng = split.is_second, np.random.default_rng([seed, 9])
        first, second = Side(cells.values[~is_second]), Side(cells.values[is_second])
        found = judge(first, second, LEAST_EFFECT_AT_FIRST, sizes=split.sizes)
        returns = stability(cells.points, is_second, split.sample, rng)
        rows.append([found.verdict, found.support, found.effect, *returns])
    return {"rows": np.array(rows)}


class _Sides:
    """Finds the cells of a split, in the coordinates in which its sides were told apart."""

    def __init__(
        self,
        context: Context,
        points: Points,
        groups: Groups,
        clades: Clades,
        tip_of_node: np.ndarray,
        seed: int,
    ) -> None:
        self.points, self.groups, self.clades, self.tip = points, groups, clades, tip_of_node
        self.sizes = clades.summed_up(sizes_of(tip_of_node, len(clades)))
        self.path_of_tip = np.zeros((len(clades), groups.paths.shape[1]), int)
        self.path_of_tip[clades.of_leaf] = groups.paths[clades.group_of_leaf]
        # Whatever holds a group is larger, so its sample lies within those of its groups.
        shared = groups.paths[groups.ends, 0]
        sizes = np.bincount(shared, sizes_of(groups.of_node))[shared]
        nodes, draws = drawn(
            groups.of_node, CELLS_ON_A_SIDE / sizes, np.random.default_rng([seed, 9])
        )
        self.pool = nodes[np.argsort(draws, kind="stable")]
        cells = points.nodes.first_cell[self.pool]
        self.values = dense(fetch(context, points.plain, cells, wide=True)).astype(np.float32)

    def _own(self, clade: int) -> OwnPoints | None:
        held = slice(clade, self.clades.end[clade])
        paths = self.path_of_tip[held][self.clades.is_tip[held]]
        common = paths[0][(paths == paths[0]).all(axis=0)]
        return self.groups.own_points[common[-1]] if len(common) else None

    def of(self, clade: int, samples: np.ndarray | None) -> _Split:
        nodes, values, metric = self.pool, self.values, self.points.metric
        if own := self._own(clade):
            (nodes, values), metric = own.read(), "euclidean"
        sides = [clade + 1, self.clades.end[clade + 1]]
        first, second = (
            np.flatnonzero(self.clades.holds(side, self.tip[nodes]))[:CELLS_ON_A_SIDE]
            for side in sides
        )
        rows = np.sort(np.concatenate([first, second]))
        sample = None if samples is None else samples[self.points.nodes.first_cell[nodes[rows]]]
        return _Split(values[rows], metric, np.isin(rows, second), sample, self.sizes[sides])


def with_tested_splits(
    context: Context,
    points: Points,
    groups: Groups,
    clades: Clades,
    tip_of_node: np.ndarray,
    samples: np.ndarray | None,
    seed: int,
) -> Clades:
    """`clades` come with the weakest test between a group on each side of each split."""
    inner = np.flatnonzero(~clades.is_tip)
    if not len(inner):
        return replace(clades, stability=np.array([np.nan]))
    if samples is not None and np.count_nonzero(sizes_of(samples)) < FEWEST_SAMPLES_REDRAWN:
        samples = None

    def build(stage: Stage) -> dict:
        sides = _Sides(context, points, groups, clades, tip_of_node, seed)
        batches = np.array_split(inner, -(-len(inner) // _SPLITS_IN_A_TASK))
        tasks = [([sides.of(clade, samples) for clade in some], seed) for some in batches]
        stage.compute_parts("testing splits", _judged, tasks)
        return {}

    inputs = {"groups": groups.key, "tips": array_key(tip_of_node), "end": array_key(clades.end)}
    inputs |= {"samples": "" if samples is None else array_key(samples), "seed": str(seed)}
    parts = context.stage(SPLITS, inputs, build).parts("testing splits")
    verdict, support, effect, *returns = np.concatenate([part["rows"] for part in parts]).T
    split, supports, effects = (
        values.copy() for values in (clades.split, clades.split_support, clades.split_effect)
    )
    assert clades.group_of_leaf is not None
    group_of_tip = dict(zip(clades.of_leaf.tolist(), clades.group_of_leaf.tolist(), strict=True))
    for row, clade in enumerate(inner):
        pair = sorted(group_of_tip.get(side, -1) for side in (clade + 1, clades.end[clade + 1]))
        # Two parts of one division have had their own test, which also allowed for depth.
        if tuple(pair) in groups.record.boundaries:
            continue
        effects[clade] = effect[row]
        # Where all pairs of parts have a gap, the sides have one, though no line may show it.
        if verdict[row] == DISTINCT or split[clade] != VERDICTS[DISTINCT]:
            split[clade], supports[clade] = VERDICTS[max(int(verdict[row]), GRADED)], support[row]
    stable = np.full(len(clades), np.nan)
    stable[inner + 1], stable[clades.end[inner + 1]] = returns
    return replace(
        clades, split=split, split_support=supports, split_effect=effects, stability=stable
    )
