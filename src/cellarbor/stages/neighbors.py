"""The kNN graph: a blocked exact search, or pynndescent in overlapping partitions."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellarbor.config import MOST_CELLS_SEARCHED_EXACTLY, Config
from cellarbor.diffusion import partitions
from cellarbor.diffusion.nearest import Lists, empty_lists, merge, merge_into, nearest, without_self
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage
from cellarbor.stages.points import Points
from cellarbor.stages.sampling import fetch, sample_positions
from cellarbor.store.parts import Arrays, Parts, scatter
from cellarbor.store.rows import RowArray, RowLayout

logger = logging.getLogger("cellarbor")

LOW_RECALL = 0.25
HIGH_DISTANCE_RATIO = 1.1
_CELLS_FOR_RECALL = 300
_SAMPLED_FOR_A_PARTITION = 500


@dataclass(frozen=True)
class Neighbors:
    key: str
    index: RowArray
    distance: RowArray
    summary: dict[str, Any]


def settle_search(asked: str, n_points: int) -> str:
    if asked != "auto":
        return asked
    return "exact" if n_points <= MOST_CELLS_SEARCHED_EXACTLY else "pynndescent"


def find_neighbors(context: Context, points: Points, config: Config) -> Neighbors:
    n_points = len(points.nodes)
    k, search = min(config.n_neighbors, n_points - 1), settle_search(config.search, n_points)
    if k < config.n_neighbors:
        logger.info("with %d distinct cells, the number of neighbours shrinks to %d", n_points, k)
    inputs: dict[str, Any] = {"points": points.nodes.key, "k": k, "search": search}
    layouts = {
        "index": RowLayout((n_points, k), np.int32),
        "distance": RowLayout((n_points, k), np.float32),
    }

    def build(stage: Stage) -> dict:
        if search == "exact":
            stage.fill("exact search", _search_block, layouts, points.array, k)
            return {"recall": 1.0, "distance_ratio": 1.0, "n_partitions": 1}
        found = _search_partitions(context, stage, points.array, k, config)
        stage.fill("merging lists", _merge_block, layouts, found, points.array, k)
        return _measure_recall(context, stage, points.array, config.seed) | {
            "n_partitions": len(found)
        }

    if search == "pynndescent":
        inputs |= {"seed": config.seed, "effort": config.search_effort}
        inputs["partition_size"] = config.partition_size
    stage = context.stage("neighbors", inputs, build)
    if search == "pynndescent":
        _report_recall(stage.summary)
    summary = stage.summary | {"k": k, "search": search}
    return Neighbors(stage.key, stage.rows("index"), stage.rows("distance"), summary)


def _report_recall(summary: dict[str, Any]) -> None:
    recall, ratio = summary["recall"], summary["distance_ratio"]
    text = f"kNN recall {recall:.2f}; found neighbours are {ratio - 1:.1%} farther than true ones"
    if recall < LOW_RECALL or ratio > HIGH_DISTANCE_RATIO:
        logger.warning("%s. That is low: raise --search-effort", text)
    else:
        logger.info(text)


def _nearest_in_blocks(queries: np.ndarray, points: RowArray, blocks: list[slice], k: int) -> Lists:
    lists = empty_lists(len(queries), k)
    for rows in blocks:
        index, distance = nearest(queries, points.read(rows), k)
        lists = merge(lists, (index + rows.start, distance))
    return lists


def _exact_lists(nodes: np.ndarray, points: RowArray, k: int) -> Lists:
    # Few long stretches, as picking the best of each costs more than its product.
    size = max(points.block_rows, 2**23 // points.shape[1])
    blocks = [slice(at, at + size) for at in range(0, points.shape[0], size)]
    return without_self(_nearest_in_blocks(points.read(nodes), points, blocks, k + 1), nodes)


def _search_block(rows: slice, points: RowArray, k: int) -> Arrays:
    index, distance = _exact_lists(np.arange(rows.start, rows.stop), points, k)
    return {"index": index, "distance": distance}


def _distribute(rows: slice, points: RowArray, plan: partitions.Partitioning) -> Arrays:
    block = points.read(rows)
    positions, partition = plan.assign(block)
    nodes = (positions + rows.start).astype(np.int32)
    sizes = np.bincount(partition, minlength=len(plan.centres))
    return scatter(partition, node=nodes, points=block[positions]) | {"sizes": sizes}


def _members(distributed: Parts, piece: tuple[int, int, int]) -> list[np.ndarray]:
    """A partition that the sample misjudged is cut into equal pieces, so the cap always holds."""
    partition, number, n_pieces = piece
    return [
        values[number::n_pieces] for values in distributed.gather(partition, ["node", "points"])
    ]


def _seed(distributed: Parts, piece: tuple | None, k: int, effort: int, seed: int) -> Arrays:
    if piece is None:
        partitions.compile_descent()
        return {}
    index, distance = partitions.seed_lists(_members(distributed, piece)[1], k + 1, effort, seed)
    return {"index": index, "distance": distance}


def _descend(
    distributed: Parts,
    piece: tuple,
    seeds: tuple[Parts, int],
    block_rows: int,
    effort: int,
    seed: int,
) -> Arrays:
    nodes, points = _members(distributed, piece)
    start = seeds[0].read(seeds[1])
    found = partitions.descend(points, (start["index"], start["distance"]), effort, seed)
    index, distance = without_self(found, np.arange(len(nodes)))
    index = np.where(index >= 0, nodes[index], -1)
    return scatter(nodes // block_rows, node=nodes, index=index, distance=distance)


def _search_partitions(
    context: Context, stage: Stage, points: RowArray, k: int, config: Config
) -> Parts:
    n_points, cap, seed = points.shape[0], config.partition_size, config.seed
    size = _SAMPLED_FOR_A_PARTITION * max(2 * n_points // cap, 20)
    sample = fetch(context, points, sample_positions(n_points, size, seed))
    plan = partitions.plan_partitions(sample, n_points, cap, partitions.BORDER_SHARE, seed)
    tasks = [(rows, points, plan) for rows in points.blocks]
    distributed = stage.compute_parts("partitioning", _distribute, tasks)
    sizes = np.sum([distributed.read(i, ["sizes"])["sizes"] for i in range(len(tasks))], axis=0)
    pieces = [
        (int(partition), number, n_pieces)
        for partition in np.argsort(-sizes, kind="stable")
        for n_pieces in [-(-int(sizes[partition]) // cap)]
        for number in range(n_pieces)
    ]
    # One worker compiles pynndescent while the others seed; they then load it from numba's cache.
    effort = config.search_effort
    seeding = [(distributed, piece, k, effort, seed) for piece in (None, *pieces)]
    seeds = stage.compute_parts("seeding", _seed, seeding)
    descents = [
        (distributed, piece, (seeds, number), points.block_rows, effort, seed)
        for number, piece in enumerate(pieces, start=1)
    ]
    found = stage.compute_parts("descending", _descend, descents)
    stage.drop_when_committed("partitioning", "seeding", "descending")
    return found


def _merge_block(rows: slice, found: Parts, points: RowArray, k: int) -> Arrays:
    nodes, index, distance = found.gather(
        rows.start // points.block_rows, ["node", "index", "distance"]
    )
    _, first = np.unique(nodes, return_index=True)
    lists = index[first], distance[first]
    again = np.delete(np.arange(len(nodes)), first)
    merge_into(lists, nodes[again] - rows.start, (index[again], distance[again]))
    short = np.flatnonzero(lists[0][:, -1] < 0)  # from a partition of fewer than k cells
    if len(short):
        merge_into(lists, short, _exact_lists(short + rows.start, points, k))
    return {"index": lists[0], "distance": lists[1]}


def _measure_recall(context: Context, stage: Stage, points: RowArray, seed: int) -> dict:
    nodes = sample_positions(points.shape[0], _CELLS_FOR_RECALL, seed + 1)
    found, distance = (fetch(context, stage.rows(name), nodes) for name in ("index", "distance"))
    queries, k = fetch(context, points, nodes), found.shape[1]
    tasks = [(queries, points, [rows], k + 1) for rows in points.blocks]
    true = empty_lists(len(nodes), k + 1)
    for lists in context.map("measuring recall", _nearest_in_blocks, tasks):
        true = merge(true, lists)
    true = without_self(true, nodes)
    return {
        "recall": float((found[:, :, None] == true[0][:, None]).any(axis=2).mean()),
        "distance_ratio": float(distance.sum() / max(true[1].sum(), 1e-30)),
    }
