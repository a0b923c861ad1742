"""A place on the disk for every node: in its clade's patch, and there among similar cells."""

from dataclasses import dataclass

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, concatenated, scatter
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.shuffle import Bucket, shuffle
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Points, Transitions
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Matrix
from cellarbor._model.clades import Clades
from cellarbor._model.sizes import Sizes, Work
from cellarbor._numerics.counting import by_code
from cellarbor._numerics.diffusion.graph import normalised_rows
from cellarbor._numerics.disk import tsne
from cellarbor._numerics.disk.fan import Patches, fan_out

_SAMPLED_IN_A_TASK = 16_000
_SAMPLED = ("tip", "points")
_GRAPH_DIMENSIONS = 32


def _memory(size: Sizes) -> int:
    anchors = min(size.cells, int(np.sqrt(tsne.PAIRS_OF_ANCHORS * size.leaves)))
    rows = size.block + anchors + min(size.cells, _SAMPLED_IN_A_TASK)
    pairs = min(tsne.PAIRS_OF_ANCHORS, size.cells * tsne.MOST_ANCHORS)
    return 12 * rows * (size.width or _GRAPH_DIMENSIONS) + 32 * pairs


DISK = Step(
    "disk",
    1,
    _memory,
    time=lambda size: Work(min(50 * size.millions, 1) + 0.25 * size.millions, 3.5 * size.millions),
)


@dataclass(frozen=True)
class _Coordinates:
    """Of the nodes: the rows of a matrix, or those rows as weights of the landmarks' `axes`."""

    key: str
    matrix: Matrix
    axes: np.ndarray | None = None

    def read(self, rows: slice) -> np.ndarray:
        block = self.matrix.read(rows)
        return np.asarray(block if self.axes is None else block @ self.axes, np.float32)


def _of_a_graph(steps: Transitions, seed: int) -> _Coordinates:
    """A random projection of where a walk of three steps from each node ends."""
    walk = normalised_rows(steps.flow().tocsr())
    noise = np.random.default_rng([seed, 11]).standard_normal((walk.shape[0], _GRAPH_DIMENSIONS))
    axes = walk @ (walk @ noise)
    return _Coordinates(steps.key, steps.to_landmarks, axes / np.linalg.norm(axes, axis=1)[:, None])


def _sampled(
    coordinates: _Coordinates, rows: slice, at: np.ndarray, tip: np.ndarray, task: np.ndarray
) -> Arrays:
    return scatter(task, tip=tip, points=coordinates.read(rows)[at])


def _anchored(sampled: Bucket, counts: np.ndarray, seed: int) -> Arrays:
    tip, points = sampled.gather(_SAMPLED)
    order = np.lexsort([np.random.default_rng([seed, 12, sampled.number]).random(len(tip)), tip])
    tips, starts = np.unique(tip[order], return_index=True)
    samples = zip(np.split(points[order], starts[1:]), counts[tips], strict=True)
    anchors = [tsne.anchors_of(sample, count) for sample, count in samples]
    return {
        "clade": np.repeat(tips, [len(own) for own in anchors]),
        "points": np.concatenate(anchors),
        "places": np.concatenate(tsne.flatten(anchors)),
    }


def _followed(
    coordinates: _Coordinates, rows: slice, tip: np.ndarray, anchored: Parts, n: int, seed: int
) -> Arrays:
    anchors = tsne.Anchors(**concatenated(list(anchored)))
    places = anchors.follow(tip, coordinates.read(rows))
    places += np.random.default_rng([seed, 13, rows.start]).normal(0, tsne.JITTER, places.shape)
    return {"tip": tip, "places": places, "moments": tsne.moments(tip, places, n)}


def _in_patches(
    rows: slice, block: int, followed: Parts, moments: np.ndarray, patches: Patches
) -> Arrays:
    tip, places = followed.read(block, ["tip", "places"]).values()
    return {"disk": patches.place(tip, tsne.rounded(tip, places, moments))}


def _find_anchors(stage: Stage, coordinates: _Coordinates, tip: np.ndarray, seed: int) -> Parts:
    order, starts = by_code(tip)
    sizes = np.diff(starts)
    counts = tsne.anchor_counts(sizes)
    wanted = np.minimum(tsne.SAMPLED_FOR_AN_ANCHOR * counts, sizes)
    task_of_clade = (np.cumsum(wanted) - wanted) // _SAMPLED_IN_A_TASK
    rng = np.random.default_rng([seed, 14])
    by_clade = np.split(order, starts[1:-1])
    drawn = [rng.choice(own, n, replace=False) for own, n in zip(by_clade, wanted, strict=True)]
    nodes, tasks = np.sort(np.concatenate(drawn)), []
    for rows in row_blocks(len(tip)):
        if len(at := nodes[slice(*np.searchsorted(nodes, [rows.start, rows.stop]))]):
            tasks.append((coordinates, rows, at - rows.start, tip[at], task_of_clade[tip[at]]))
    sampled = shuffle(stage, "sampling clades", _sampled, tasks, task_of_clade.max() + 1, _SAMPLED)
    jobs = [(sampled[task], counts, seed) for task in np.unique(task_of_clade[sizes > 0])]
    return stage.compute_parts("flattening clades", _anchored, jobs)


def place_on_disk(
    context: Context,
    points: Points | None,
    steps: Transitions,
    clades: Clades,
    tip_of_node: np.ndarray,
    seed: int,
) -> RowArray:
    """A row for each node."""
    coordinates = _Coordinates(points.nodes.key, points.array) if points else None
    source, tip = coordinates or _of_a_graph(steps, seed), tip_of_node.astype(np.int16, copy=False)

    def build(stage: Stage) -> dict:
        anchored, blocks = _find_anchors(stage, source, tip, seed), row_blocks(len(tip))
        tasks = [(source, rows, tip[rows], anchored, len(clades), seed) for rows in blocks]
        followed = stage.compute_parts("following anchors", _followed, tasks)
        moments = sum(followed.read(i, ["moments"])["moments"] for i in range(len(blocks)))
        stage.fill(
            "filling the disk",
            _in_patches,
            {"disk": RowLayout((len(tip), 2), np.float32)},
            *(followed, moments, fan_out(clades.parent, clades.n_cells)),
            per_block=lambda rows: (blocks.index(rows),),
        )
        stage.drop_when_committed("flattening clades", "following anchors")
        return {}

    shape = [array_key(values) for values in (tip, clades.parent, clades.n_cells)]
    return context.stage(DISK, {"nodes": source.key, "tree": shape, "seed": seed}, build).rows(
        "disk"
    )
