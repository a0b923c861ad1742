"""Pooling nodes into landmarks: by k-means with coordinates, by coarsening without."""

import logging

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, concatenated
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.sampling import fetch, sample_positions
from cellarbor._engine.shuffle import reduced, summed
from cellarbor._engine.sparse_rows import SparseRows
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.diffusion.large_graphs import coarsen_in_blocks
from cellarbor._fit.values import Graph, Landmarks, Neighbors, Points
from cellarbor._model.config import Config
from cellarbor._model.sizes import Sizes, Work
from cellarbor._numerics.diffusion import landmarks
from cellarbor._numerics.diffusion.coarsening import coarsen
from cellarbor._numerics.diffusion.thresholds import MOST_NODES_COARSENED
from cellarbor._numerics.kmeans import indicator, spread_out
from cellarbor._numerics.knn.brute_force import nearest_centre

logger = logging.getLogger("cellarbor")

_SAMPLED_FOR_A_LANDMARK = 48
_SEEDED_FROM_A_LANDMARK = 16
_KMEANS_ROUNDS = 8
_SUMS = ("sums", "sizes")
_NEAREST = ("owner", "to_centre")


def _memory(size: Sizes) -> int:
    if size.config.graph:
        return 60 * min(size.cells, MOST_NODES_COARSENED) * size.edges
    return max(24 * size.block * size.width, 16 * min(size.cells, landmarks.MOST_CANDIDATES) ** 2)


def _time(size: Sizes) -> Work:
    if size.config.graph:
        return Work(2 * size.millions * size.neighbors)
    each = size.landmark_ratio * size.width / 50
    return Work(3 * size.landmark_ratio * each, 5 * size.millions * each)


LANDMARKS = Step("landmarks", 2, _memory, time=_time)


def _wanted_count(n_nodes: int, config: Config) -> int:
    wanted = config.n_landmarks or landmarks.default_landmark_count(n_nodes)
    if wanted > n_nodes:
        logger.info("with %d distinct cells, each is a landmark of its own", n_nodes)
    return min(wanted, n_nodes)


def _sums_by(owner: np.ndarray, block: np.ndarray, count: int) -> Arrays:
    sums = indicator(owner, count).T @ block.astype(float)
    return {"owner": owner, "sums": sums, "sizes": np.bincount(owner, minlength=count)}


def _sums(points: RowArray, rows: slice, centres: np.ndarray) -> Arrays:
    block = points.read(rows)
    return _sums_by(nearest_centre(block, centres)[0], block, len(centres))


def _sums_again(
    points: RowArray, number: int, before: Parts, kept: np.ndarray, centres: np.ndarray
) -> Arrays:
    block, (owner, distance) = points.read_block(number), before.read(number, _NEAREST).values()
    owner = landmarks.reassigned(block, (owner, distance), kept, centres)
    return _sums_by(owner, block, len(centres))


def _means(partial_sums: list[Arrays]) -> tuple[np.ndarray, np.ndarray]:
    """The new centres, and which of the old ones had any point."""
    sums, sizes = (np.sum([p[name] for p in partial_sums], axis=0) for name in _SUMS)
    return (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32), sizes > 0


def _kmeans(context: Context, stage: Stage, points: RowArray, count: int, seed: int) -> np.ndarray:
    positions = sample_positions(points.shape[0], _SAMPLED_FOR_A_LANDMARK * count, seed)
    values, rng = fetch(context, points, positions), np.random.default_rng(seed)
    sample = stage.put("sample", values, max(-(-len(values) // 8), 4096))
    centres = spread_out(rng.permutation(values)[: _SEEDED_FROM_A_LANDMARK * count], count, rng)
    for _ in range(_KMEANS_ROUNDS):
        tasks = [(sample, rows, centres) for rows in sample.blocks]
        centres = _means(context.map("k-means", _sums, tasks))[0]
    return centres


def _uncovered(
    points: RowArray, distance: RowArray, rows: slice, centres: np.ndarray, most: int
) -> Arrays:
    block = points.read(rows)
    owner, to_centre = nearest_centre(block, centres)
    worst, excess = landmarks.uncovered(to_centre, distance.read(rows)[:, -1], most)
    return {"points": block[worst], "excess": excess, "owner": owner, "to_centre": to_centre}


def _least_covered(sought: Parts, files: range) -> Arrays:
    found = concatenated([sought.read(part, ["points", "excess"]) for part in files])
    worst = np.argsort(-found["excess"], kind="stable")[: landmarks.MOST_CANDIDATES]
    return {name: values[worst] for name, values in found.items()}


def _moved_to_the_rare(
    sought: Parts, centres: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which centres are kept, and those followed by the new ones."""
    candidates = _least_covered(sought, range(len(sought)))["points"]
    new = landmarks.centres_for(candidates, centres, int(landmarks.MOST_MOVED_SHARE * count))
    kept = landmarks.thinned(centres, count - len(new))
    return kept, np.vstack([centres[kept], new])


def _assign_with_rare_populations(
    context: Context,
    stage: Stage,
    points: RowArray,
    neighbors: Neighbors,
    centres: np.ndarray,
    count: int,
) -> Parts:
    """Seeding saw only a sample, which may have missed a rare population."""
    each = max(4 * landmarks.MOST_CANDIDATES // len(points.blocks), 256)
    tasks = [(points, neighbors.distance, rows, centres, each) for rows in points.blocks]
    sought = stage.compute_parts("seeking rare cells", _uncovered, tasks)
    stage.drop_when_committed("seeking rare cells")
    task = reduced(stage, sought, _least_covered), centres, count
    [moved] = context.map("moving landmarks", _moved_to_the_rare, [task])
    shared = sought, *moved
    return stage.compute_parts(
        "assigning", _sums_again, [(points, n, *shared) for n in range(len(sought))]
    )


def _owners(rows: slice, block: int, assigned: Parts, renamed: np.ndarray) -> Arrays:
    return {"owner": renamed[assigned.read(block, ["owner"])["owner"]]}


def place_landmarks(
    context: Context, points: Points, neighbors: Neighbors, config: Config
) -> Landmarks:
    array, count = points.array, _wanted_count(len(points.nodes), config)

    def build(stage: Stage) -> dict:
        if count == array.shape[0]:
            stage.put("owner", np.arange(count, dtype=np.int32))
            stage.put("centres", array.read())
            return {"count": count}
        centres = _kmeans(context, stage, array, count, config.seed)
        if array.shape[0] > _SEEDED_FROM_A_LANDMARK * count:
            parts = _assign_with_rare_populations(context, stage, array, neighbors, centres, count)
        else:
            parts = stage.compute_parts(
                "assigning", _sums, [(array, r, centres) for r in array.blocks]
            )
        stage.drop_when_committed("assigning", "adding")
        centres, used = _means(list(summed(stage, "adding", parts, _SUMS)))
        layouts, size = {"owner": RowLayout(array.shape[:1], np.int16)}, array.block_rows
        shared = parts, np.cumsum(used) - 1
        stage.fill("owners", _owners, layouts, *shared, per_block=lambda r: (r.start // size,))
        stage.put("centres", centres)
        return {"count": len(centres)}

    inputs = {"neighbors": neighbors.key, "count": count, "seed": config.seed}
    stage = context.stage(LANDMARKS, inputs, build)
    return Landmarks(stage.key, stage.summary["count"], stage.rows("owner"), stage.rows("centres"))


def _coarsen(weights: SparseRows, count: int, seed: int) -> np.ndarray:
    return coarsen(weights.read(slice(0, weights.shape[0])), count, seed)


def coarsen_graph(context: Context, graph: Graph, config: Config) -> Landmarks:
    count = _wanted_count(graph.weights.shape[0], config)

    def build(stage: Stage) -> dict:
        if graph.weights.shape[0] > MOST_NODES_COARSENED:
            return {"count": coarsen_in_blocks(context, stage, graph.weights, count, config.seed)}
        [owner] = context.map("coarsening", _coarsen, [(graph.weights, count, config.seed)])
        stage.put("owner", owner)
        return {"count": owner.max() + 1}

    inputs = {"graph": graph.key, "count": count, "seed": config.seed}
    stage = context.stage(LANDMARKS, inputs, build)
    return Landmarks(stage.key, stage.summary["count"], stage.rows("owner"), None)
