"""Rare populations that a sample would miss, found in the graph of all cells."""

from dataclasses import astuple

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays
from cellarbor._engine.sampling import fetch
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import DepthCovariate, Distances, Islands, Landmarks, Points, Transitions
from cellarbor._io.matrix import dense
from cellarbor._model.sizes import Sizes, Work, sample_cap
from cellarbor._model.tree import Tree
from cellarbor._numerics.clustering.average_linkage import average_linkage
from cellarbor._numerics.clustering.linkage import summed_up
from cellarbor._numerics.clustering.split_test import DISTINCT, SplitTest
from cellarbor._numerics.clustering.subclustering import Cells, narrowed
from cellarbor._numerics.clustering.thresholds import FEWEST_CELLS
from cellarbor._numerics.counting import positions_of, sizes_of

# With more cells than this in the first sample, the sample finds a population by itself.
_MOST_SAMPLED = 25
_MOST_LEAVING = 0.05
_MOST_ISLANDS = 64
_CELLS_AROUND = 2000


def _memory(size: Sizes) -> int:
    return 32 * size.landmarks**2 * (size.cells > sample_cap(size.width, is_first=True))


ISLANDS = Step(
    "islands",
    3,
    _memory,
    "a lower --n-landmarks",
    time=lambda size: Work(0.8 * size.landmark_ratio**2),
)


def _candidates(
    between: Distances, steps: Transitions, sizes: np.ndarray, most_cells: float
) -> Arrays:
    """For each small branch that few edges leave: 1 for its landmarks, 2 for those around it."""
    distances = between.summed()
    tree = Tree(average_linkage(distances, sizes))
    flow, cells = steps.flow(), summed_up(tree.linkage, sizes)
    roles, taken = [], np.zeros(len(sizes), bool)
    for node in np.flatnonzero((cells >= FEWEST_CELLS) & (cells <= most_cells))[::-1]:
        members = tree.members(node)
        edges = flow[members]
        if taken[members].any() or edges[:, members].sum() < (1 - _MOST_LEAVING) * edges.sum():
            continue
        nearest = np.argsort(distances[members].min(axis=0), kind="stable")
        nearest = nearest[~np.isin(nearest, members)]
        role, taken[members] = np.zeros(len(sizes), np.int8), True
        role[nearest[: np.searchsorted(np.cumsum(sizes[nearest]), _CELLS_AROUND) + 1]] = 2
        role[members] = 1
        roles.append(role)
    roles.sort(key=lambda role: sizes[role == 1].sum())
    return {"roles": np.array(roles[:_MOST_ISLANDS])}


def _drawn(role: np.ndarray, cap: int, rng: np.random.Generator) -> np.ndarray:
    """Each side on its own, so that large neighbours cannot crowd the island out."""
    return np.concatenate([rng.permutation(positions_of(role == r))[: cap // 2] for r in (1, 2)])


def _judged(cells: Cells, is_inside: np.ndarray) -> SplitTest:
    cells = narrowed(cells)[0]
    return cells.boundary(cells.group(is_inside), cells.group(~is_inside), np.inf)


def find_islands(
    context: Context,
    points: Points,
    drift: DepthCovariate | None,
    landmarks: Landmarks,
    steps: Transitions,
    between: Distances,
    seed: int,
) -> Islands | None:
    n_nodes, cap = len(points.nodes), sample_cap(points.plain.shape[1], is_first=True)
    if n_nodes <= cap:
        return None

    def build(stage: Stage) -> dict:
        owner, rng = landmarks.owner.read(), np.random.default_rng([seed, 5])
        task = (between, steps, sizes_of(owner), _MOST_SAMPLED * n_nodes / cap)
        roles = stage.compute_parts("seeking islands", _candidates, [task]).read(0)["roles"]
        tested = [_drawn(role[owner], cap, rng) for role in roles]
        island, boundaries = np.zeros(landmarks.count, np.int32), []
        if tested:
            cells = points.nodes.first_cell[np.concatenate(tested)]
            rows = dense(fetch(context, points.plain, cells, wide=True)).astype(np.float32)
            moves = fetch(context, drift.array, cells) if drift else rows[:, :0]
            everyone = Cells.of(rows, rows, moves, drift.lone_genes if drift else None)
            edges = np.cumsum([len(nodes) for nodes in tested])
            pieces = map(everyone.take, np.split(np.arange(len(rows)), edges))
            tasks = [(v, r[owner[n]] == 1) for v, r, n in zip(pieces, roles, tested, strict=False)]
            for role, found in zip(roles, context.map("testing", _judged, tasks), strict=True):
                if found.verdict == DISTINCT:
                    boundaries.append(astuple(found))
                    island[role == 1] = len(boundaries)
        stage.put("island", island)
        return {"boundaries": boundaries}

    stage = context.stage(ISLANDS, {"distances": between.key, "seed": seed}, build)
    boundaries = [SplitTest(*found) for found in stage.summary["boundaries"]]
    return Islands(stage.rows("island").read(), boundaries) if boundaries else None
