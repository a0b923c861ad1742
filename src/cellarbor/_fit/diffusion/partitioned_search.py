"""The approximate kNN search: in each overlapping partition an IVF, and then NN-descent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import call

import numpy as np
from distributed import Future

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, scatter
from cellarbor._engine.rows import RowArray
from cellarbor._engine.sampling import fetch, sample_positions
from cellarbor._engine.shuffle import Bucket, shuffle
from cellarbor._engine.stage import MANIFEST, Stage
from cellarbor._model.config import Config
from cellarbor._model.sizes import Sizes, partition_cap, settle_search
from cellarbor._numerics.knn import partitions
from cellarbor._numerics.knn.brute_force import without_self
from cellarbor._numerics.knn.ivf import ivf_neighbors

LISTS = ("node", "index", "distance")
_SAMPLED_FOR_A_PARTITION, _MOST_SAMPLED = 500, 2**18
# With more for each worker, loading pynndescent in all of them no longer matters.
_MOST_CELLS_OF_A_SHARED_LOAD = 1_000_000


@dataclass(frozen=True)
class _Piece:
    """A partition, or a share of one that is too large."""

    partition: Bucket
    rows: slice
    k: int
    config: Config
    descends: bool
    block_rows: int

    def _members(self) -> list[np.ndarray]:
        return [values[self.rows] for values in self.partition.gather(["node", "points"])]

    def probed(self, points: np.ndarray | None = None) -> Arrays:
        points = self._members()[1] if points is None else points
        order, lists = ivf_neighbors(
            points, self.k + 1, self.config.search_effort, self.config.seed
        )
        return {"order": order, "index": lists[0], "distance": lists[1]}

    def searched(self, probed: Arrays | None = None) -> Arrays:
        """Its lists, by the block of their node."""
        nodes, points = self._members()
        order, index, distance = (probed or self.probed(points)).values()
        nodes, found = nodes[order], (index, distance)
        if self.descends:
            settings = self.config.search_effort, self.config.seed
            found = partitions.descend(points[order], found, *settings)
        index, distance = without_self(found, np.arange(len(nodes)))
        # A piece of few cells has short lists, which are filled when they are merged.
        short = (0, 0), (0, self.k - index.shape[1])
        index = np.pad(np.where(index >= 0, nodes[index], -1), short, constant_values=-1)
        distance = np.pad(distance, short, constant_values=np.inf)
        return scatter(nodes // self.block_rows, node=nodes, index=index, distance=distance)


def _distribute(rows: slice, points: RowArray, plan: partitions.Partitioning) -> Arrays:
    block = points.read(rows)
    positions, partition = plan.assign(block)
    nodes = (positions + rows.start).astype(np.int32)
    sizes = np.bincount(partition, minlength=len(plan.centres))
    return scatter(partition, node=nodes, points=block[positions]) | {"sizes": sizes}


def _probe(number: int, piece: _Piece, probed: Parts, searched: Parts) -> None:
    if not (searched.has(number) or probed.has(number)):
        probed.write(number, piece.probed())


def _finish(pieces: dict[int, _Piece], probed: Parts, searched: Parts) -> None:
    """First those that others have probed, and else from the far end, to meet them."""
    waiting = [number for number in pieces if not searched.has(number)]
    while waiting:
        ready = next(filter(probed.has, waiting), None)
        number, start = (waiting[-1], None) if ready is None else (ready, probed.read(ready))
        searched.write(number, pieces[number].searched(start))
        waiting.remove(number)


def begin_loading(context: Context, size: Sizes) -> list[Future]:
    """Where it takes long beside the search, only half of the workers load pynndescent.

    They begin at once, while the others do the stages before the search.
    """
    descends = size.is_partitioned and settle_search(size.config.search, size.cells) != "ivf"
    if not descends or any(context.work.stages.glob(f"neighbors-*/{MANIFEST}")):
        return []
    n_workers = context.workers.count()
    if n_workers == 1 or size.cells > _MOST_CELLS_OF_A_SHARED_LOAD * n_workers:
        return []
    start = partial(context.workers.start, "loading pynndescent", partitions.load_descent)
    return [start() for _ in range((n_workers + 1) // 2)]


def _share_the_load(
    context: Context, stage: Stage, pieces: list[_Piece], loading: Sequence[Future]
) -> None:
    """The workers that are `loading` descend, while the others probe for them.

    Who does what has no bearing on the lists.
    """
    lanes, numbered = len(loading), list(enumerate(pieces))
    probed, searched = (
        stage.create_parts(label, len(pieces)) for label in ("probing", "searching")
    )
    stage.drop_when_committed("probing")
    tasks: list[tuple] = [(_finish, dict(numbered[n::lanes])) for n in range(lanes)]
    tasks += [(_probe, *piece) for piece in numbered]
    context.workers.map("searching", call, [(*task, probed, searched) for task in tasks], loading)


def search_partitions(
    context: Context,
    stage: Stage,
    points: RowArray,
    k: int,
    search: str,
    config: Config,
    loading: Sequence[Future],
) -> tuple[list[Bucket], int]:
    """The lists for each block of nodes, and the number of partitions."""
    n_points, seed = points.shape[0], config.seed
    cap = partition_cap(config, n_points)
    size = min(_SAMPLED_FOR_A_PARTITION * max(2 * n_points // cap, 20), _MOST_SAMPLED)
    sample = fetch(context, points, sample_positions(n_points, size, seed))
    [plan] = context.map(
        "planning partitions", partitions.plan_partitions, [(sample, n_points, cap, seed)]
    )
    tasks = [(rows, points, plan) for rows in points.blocks]
    members = shuffle(
        stage, "partitioning", _distribute, tasks, len(plan.centres), ["node", "points"]
    )
    distributed = stage.parts("partitioning")
    sizes = np.sum([distributed.read(i, ["sizes"])["sizes"] for i in range(len(tasks))], axis=0)
    descends = search == "pynndescent"
    # A partition that the sample misjudged is cut into equal pieces, so the cap always holds.
    pieces = [
        _Piece(members[number], slice(at, None, n_pieces), k, config, descends, points.block_rows)
        for number in np.argsort(-sizes, kind="stable")
        for n_pieces in [-(-int(sizes[number]) // cap)]
        for at in range(n_pieces)
    ]
    if descends and loading:
        _share_the_load(context, stage, pieces, loading)
    searches = [(piece,) for piece in pieces]
    return shuffle(stage, "searching", _Piece.searched, searches, len(tasks), LISTS), len(pieces)
