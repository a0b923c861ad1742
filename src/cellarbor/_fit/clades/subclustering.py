"""Subclustering of all cells, in rounds: each group is looked at again in its own axes.

A group that fits in a task is divided there to the end. A larger one is divided by a sample,
its other cells follow, and its parts wait for the next round.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, count

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, scatter, under
from cellarbor._engine.shuffle import Bucket, shuffle
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import DepthCovariate, Groups, Islands, Landmarks, Points, Transitions
from cellarbor._io.blocks import row_blocks
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Readers, dense, long_readers, with_labels
from cellarbor._model.config import MOST_CLADES
from cellarbor._model.metric import searchable
from cellarbor._model.sizes import Sizes, Work, sample_cap
from cellarbor._numerics.clustering.genealogy import Genealogy, divide_to_the_end
from cellarbor._numerics.clustering.graph_groups import groups_by_edges
from cellarbor._numerics.clustering.subclustering import Cells, LDARule, divide
from cellarbor._numerics.counting import drawn, recoded, sizes_of

logger = logging.getLogger("cellarbor")

_CELLS_IN_A_TASK = 16_000
_SAMPLED = ("node", "group", "values", "drift")


def _memory(size: Sizes) -> int:
    sample = min(sample_cap(size.width, is_first=True), size.cells)
    return sample * (64 * size.width + 12_000) + 24 * size.block * min(size.width, 256)


GROUPS = Step(
    "groups",
    3,
    _memory,
    time=lambda size: Work(min(250 * size.millions, 5), 7 * size.millions**0.5 + 4 * size.millions),
)


@dataclass(frozen=True)
class _Job:
    group: int
    is_whole: bool
    is_first: bool


def _rows_at(pieces: Readers, offsets: np.ndarray) -> np.ndarray:
    found, start = [], 0
    for read in pieces:
        block = read()
        at = offsets[(offsets >= start) & (offsets < start + block.shape[0])]
        found.append(dense(block[at - start]).astype(np.float32))
        start += block.shape[0]
    return np.concatenate(found)


def _sampled(
    pieces: Readers, drift: Callable | None, offsets: np.ndarray, labels: Arrays, task: np.ndarray
) -> Arrays:
    moves = drift()[offsets] if drift else np.empty((len(offsets), 0), np.float32)
    return scatter(task, **labels, values=_rows_at(pieces, offsets), drift=moves)


def _divided(
    sampled: Bucket,
    jobs: list[_Job],
    metric: str,
    lone_genes: np.ndarray | None,
    seed: int,
) -> Arrays:
    nodes, groups, values, drift = sampled.gather(_SAMPLED)
    found: Arrays = {}
    for job in jobs:
        rng = np.random.default_rng([seed, 6, job.group])
        rows = rng.permutation(np.flatnonzero(groups == job.group))
        cells = Cells.of(searchable(values[rows], metric), values[rows], drift[rows], lone_genes)
        if job.is_whole:
            record, ends = divide_to_the_end(cells, job.is_first, rng)
            arrays = {"nodes": nodes[rows], "ends": ends}
        else:
            division = divide(cells, job.is_first, rng)
            record = Genealogy(refused=[division.refused])
            arrays = vars(division.assigner) if division.assigner else {}
            if division.assigner:
                record.split(0, division.n_groups, division.boundaries)
        found |= {f"{job.group}.{name}": v for name, v in (record.packed() | arrays).items()}
    return found


def _assigned(
    pieces: Readers, group_of_row: np.ndarray, assigners: dict[int, LDARule], metric: str
) -> Arrays:
    found = []
    for piece, own in with_labels(pieces, group_of_row):
        points, groups = searchable(piece, metric), own.copy()
        for group in assigners.keys() & set(np.unique(groups).tolist()):
            rows = np.flatnonzero(groups == group)
            groups[rows] = assigners[group](points[rows])
        found.append(groups)
    return {"groups": np.concatenate(found)}


class _Rounds:
    def __init__(
        self, stage: Stage, points: Points, drift: DepthCovariate | None, seed: int
    ) -> None:
        self.stage, self.points, self.drift, self.seed = stage, points, drift, seed
        self.record, self.group = Genealogy(), np.zeros(len(points.nodes), np.int16)
        self.first = 0
        """The group that holds all cells but the islands."""

    def set_apart(self, islands: Islands, owner: np.ndarray) -> None:
        n_parts = len(islands.boundaries) + 1
        pairs = {(a, b): islands.boundaries[b - 1] for a, b in combinations(range(n_parts), 2)}
        self.first = self.record.split(0, n_parts, pairs)
        self.group = (self.first + islands.of_landmark).astype(np.int16)[owner]

    def run(self) -> None:
        waiting = np.flatnonzero(sizes_of(self.group)).tolist()
        for number in count(1):
            if not waiting or len(self.record) > 2 * MOST_CLADES:
                return
            waiting = self._round(number, waiting)

    def _round(self, number: int, waiting: list[int]) -> list[int]:
        sizes = sizes_of(self.group, len(self.record))
        width = self.points.plain.shape[1]
        share, task_of_group = np.zeros(len(sizes)), np.zeros(len(sizes), np.int32)
        batches: list[list[_Job]] = []
        held = _CELLS_IN_A_TASK
        for group in sorted(filter(sizes.__getitem__, waiting), key=lambda g: -sizes[g]):
            cap = sample_cap(width, group == self.first)
            if held + min(sizes[group], cap) > min(_CELLS_IN_A_TASK, 2 * cap):
                batches.append([])
                held = 0
            batches[-1].append(_Job(group, bool(sizes[group] <= cap), group == self.first))
            held += min(sizes[group], cap)
            share[group], task_of_group[group] = cap / sizes[group], len(batches) - 1
        labels = [f"{step}, round {number}" for step in ("sampling", "dividing", "assigning")]
        sampled = self._sample(labels[0], number, share, task_of_group)
        shared = self.points.metric, self.drift.lone_genes if self.drift else None, self.seed
        tasks = [(sampled[i], jobs, *shared) for i, jobs in enumerate(batches)]
        divided = self.stage.compute_parts(labels[1], _divided, tasks)
        self.stage.drop_when_committed(labels[1])
        assigners = {}
        for jobs, found in zip(batches, divided, strict=True):
            for job in jobs:
                own = under(job.group, found)
                renamed = self.record.graft(job.group, Genealogy.unpacked(own))
                if len(self.record) > np.iinfo(self.group.dtype).max:
                    self.group = self.group.astype(np.int32)
                if job.is_whole:
                    self.group[own["nodes"]] = renamed[own["ends"]]
                elif len(renamed) > 1:
                    parts = renamed[1 + own["group_of_part"]]
                    assigners[job.group] = LDARule(own["weights"], own["offsets"], parts)
        if assigners:
            self._assign(labels[2], assigners)
        return [int(g) for rule in assigners.values() for g in np.unique(rule.group_of_part)]

    def _sample(self, label: str, number: int, share: np.ndarray, task: np.ndarray) -> list[Bucket]:
        nodes = drawn(self.group, share, np.random.default_rng([self.seed, 7, number]))[0]
        cells, tasks = self.points.nodes.first_cell[nodes], []
        for rows in row_blocks(self.points.plain.shape[0]):
            at = slice(*np.searchsorted(cells, [rows.start, rows.stop]))
            labels = {"node": nodes[at], "group": self.group[nodes[at]]}
            source = (
                long_readers(self.points.plain, rows),
                self.drift and self.drift.array.defer(rows),
            )
            if len(cells[at]):
                tasks.append((*source, cells[at] - rows.start, labels, task[labels["group"]]))
        return shuffle(self.stage, label, _sampled, tasks, task.max() + 1, _SAMPLED)

    def _assign(self, label: str, assigners: dict[int, LDARule]) -> None:
        nodes, plain = self.points.nodes, self.points.plain
        by_cell = nodes.by_cell(self.group).astype(self.group.dtype, copy=False)
        tasks = [
            (long_readers(plain, rows), by_cell[rows], assigners, self.points.metric)
            for rows in row_blocks(len(by_cell))
        ]
        parts = self.stage.compute_parts(label, _assigned, tasks)
        for rows, part in zip(row_blocks(len(by_cell)), parts, strict=True):
            by_cell[rows] = part["groups"]
        self.group = nodes.by_node(by_cell)
        self.stage.drop_when_committed(label)


def _store(stage: Stage, record: Genealogy, group: np.ndarray) -> dict:
    standing = record.within_limit(MOST_CLADES)
    Groups.store(stage, record, recoded(group, standing))
    return {"is_cut_short": bool((standing != np.arange(len(record))).any())}


def _opened(stage: Stage) -> Groups:
    if stage.summary["is_cut_short"]:
        logger.warning("the tree stops at %d clades; look deeper with --within", MOST_CLADES)
    return Groups.stored_in(stage)


def groups_of_points(
    context: Context,
    points: Points,
    drift: DepthCovariate | None,
    landmarks: Landmarks,
    islands: Islands | None,
    seed: int,
) -> Groups:
    def build(stage: Stage) -> dict:
        rounds = _Rounds(stage, points, drift, seed)
        if islands:
            rounds.set_apart(islands, landmarks.owner.read())
        rounds.run()
        return _store(stage, rounds.record, rounds.group)

    inputs = {
        "points": points.nodes.key,
        "drift": drift and drift.key,
        "islands": islands and [landmarks.key, array_key(islands.of_landmark)],
        "seed": seed,
    }
    return _opened(context.stage(GROUPS, inputs, build))


def groups_of_graph(
    context: Context, landmarks: Landmarks, steps: Transitions, seed: int
) -> Groups:
    def build(stage: Stage) -> dict:
        task = (steps.flow(), np.random.default_rng([seed, 6]))
        [(record, group)] = context.map("dividing", groups_by_edges, [task])
        return _store(stage, record, recoded(landmarks.owner.read(), group))

    return _opened(context.stage(GROUPS, {"steps": steps.key, "seed": seed}, build))
