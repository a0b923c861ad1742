"""Iterative clustering of every group in its own genes, in at most two passes over the counts.

The first pass sends a sample of each group to a task, which divides it to the end. The second
gives the cells outside the samples their groups, by the rules that those tasks found.
"""

import logging
from copy import deepcopy
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.context import Context
from cellarbor._engine.moments import sums_by_group
from cellarbor._engine.parts import Arrays, Parts, under
from cellarbor._engine.shuffle import Bucket, shuffle, summed
from cellarbor._engine.sparse_rows import ROWS, gather_rows, scatter_rows
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Expression, Groups, Nodes, OwnPoints, Points
from cellarbor._io.blocks import block_rows_for, row_blocks
from cellarbor._io.matrix import Readers, dense, long_readers, readers, with_labels
from cellarbor._model.batches import Batches
from cellarbor._model.config import MOST_CLADES
from cellarbor._model.sizes import Sizes, Work
from cellarbor._model.transform import Normalisation, Transform
from cellarbor._numerics.clustering.gene_rules import GeneRule, GeneRules
from cellarbor._numerics.clustering.genealogy import Genealogy
from cellarbor._numerics.clustering.own_genes import Expressed, divide_in_own_genes
from cellarbor._numerics.clustering.programmes import recurring_programmes
from cellarbor._numerics.counting import drawn, sizes_of

logger = logging.getLogger("cellarbor")

_CELLS_IN_A_TASK = 4000
_VALUES_IN_A_TASK = 8_000_000
_VALUES_READ_IN_A_TASK = 8_000_000
_FEWEST_SAMPLED = 500


def _sample_cap(values_a_cell: float) -> int:
    return int(np.clip(_VALUES_IN_A_TASK / values_a_cell, _FEWEST_SAMPLED, _CELLS_IN_A_TASK))


def _memory(size: Sizes) -> int:
    if not (size.is_expression and size.config.own_genes):
        return 0
    each = max(size.values / size.cells, 1)
    return max(size.reading_bytes, int(min(_sample_cap(each), size.cells) * (60 * each + 30_000)))


OWN_GENES = Step(
    "own genes",
    5,
    _memory,
    "--no-own-genes",
    time=lambda size: Work(0.5, 40 * size.millions**0.5 + 20 * size.billion_values),
)


def _divided(sampled: Bucket, cells: Arrays, programmes: sp.csr_matrix, seed: int) -> Arrays:
    linear, changes = gather_rows(sampled, programmes.shape[1]), programmes.toarray()
    found: Arrays = {}
    for group in np.unique(cells["group"]).tolist():
        rng = np.random.default_rng([seed, 8, group])
        rows = rng.permutation(np.flatnonzero(cells["group"] == group))
        batches, batch = np.unique(cells["batch"][rows], return_inverse=True)
        own_cells = Expressed.of(linear[rows], batch)
        record, ends, divisions = divide_in_own_genes(own_cells, rng, changes)
        arrays = record.packed() | {"nodes": cells["node"][rows], "ends": ends, "batches": batches}
        for number, own in divisions.items():
            kept = own.rule.flat() | {"offsets": own.offsets, "points": own.points}
            kept["nodes"] = cells["node"][rows[own.rows]]
            arrays |= {f"{number}.{name}": values for name, values in kept.items()}
        found |= {f"{group}.{name}": values for name, values in arrays.items()}
    return found


def _assigned(
    pieces: Readers, group_and_batch: np.ndarray, normalisation: Normalisation, stored: Parts
) -> Arrays:
    arrays = stored.read(0)
    rules = GeneRules.from_arrays(arrays)
    found = []
    for piece, own in with_labels(pieces, group_and_batch):
        groups, batch = own.T.copy()
        if len(rows := np.flatnonzero(np.isin(groups, list(rules.rules)))):

            def offsets(group: int, at: np.ndarray, batch: np.ndarray = batch[rows]) -> np.ndarray:
                known, table = arrays[f"{group}.batches"], arrays[f"{group}.offsets"]
                position = np.searchsorted(known, batch[at]).clip(max=len(known) - 1)
                return table[position] * (known[position] == batch[at])[:, None]

            groups[rows] = rules.follow(normalisation(piece[rows]), groups[rows], offsets)
        found.append(groups)
    return {"groups": np.concatenate(found)}


def _tasks_of_groups(sizes: np.ndarray, cap: int) -> np.ndarray:
    task, number, held = np.zeros(len(sizes), np.int32), -1, np.inf
    for group in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        if held + sizes[group] > cap:
            number, held = number + 1, 0
        task[group], held = number, held + sizes[group]
    return task


class _Deepening:
    def __init__(
        self, stage: Stage, expression: Expression, nodes: Nodes, groups: Groups, batch: np.ndarray
    ) -> None:
        self.stage, self.expression, self.nodes, self.batch = stage, expression, nodes, batch
        self.record, self.group = deepcopy(groups.record), groups.ends.astype("i")[groups.of_node]
        self.n_ends = len(groups.ends)
        self.rules: dict[int, GeneRule] = {}
        self.offsets: Arrays = {}
        self.points: list[tuple[int, int, str]] = []

    def divide(self, programmes: sp.csr_matrix, seed: int) -> Parts:
        matrix, sizes = self.expression.source.matrix, sizes_of(self.group)
        each = self.expression.source.survey.n_genes[self.expression.keep].mean()
        cap = _sample_cap(each)
        sampled = drawn(self.group, cap / sizes.clip(1), np.random.default_rng([seed, 8]))[0]
        cells, group = self.nodes.first_cell[sampled], self.group[sampled]
        task = _tasks_of_groups(np.bincount(group), cap)[group]
        # With many groups most cells are sampled, and a usual block of them would not fit.
        n_rows, readings = matrix.shape[0], []
        span = int(n_rows * _VALUES_READ_IN_A_TASK / (each * len(sampled)))
        for rows in row_blocks(n_rows, min(max(span, _FEWEST_SAMPLED), block_rows_for(n_rows))):
            at = slice(*np.searchsorted(cells, [rows.start, rows.stop]))
            own = np.full(rows.stop - rows.start, -1, np.int32)
            own[cells[at] - rows.start] = task[at]
            if len(cells[at]):
                readings.append((readers(matrix, rows), own, self.expression.normalisation.linear))
        buckets = shuffle(self.stage, "sampling", scatter_rows, readings, task.max() + 1, ROWS)
        known = {"node": sampled, "group": group, "batch": self.batch[cells]}
        tasks = [
            (bucket, {k: v[task == bucket.number] for k, v in known.items()}, programmes, seed)
            for bucket in buckets
        ]
        return self.stage.compute_parts("dividing in own genes", _divided, tasks)

    def graft(self, group: int, found: Arrays, part: int) -> bool:
        """Whether there was room for what was found."""
        record = Genealogy.unpacked(found)
        if self.n_ends + (more := len(np.unique(found["ends"])) - 1) > MOST_CLADES:
            return False
        self.n_ends += more
        renamed = self.record.graft(group, record)
        self.group[found["nodes"]] = renamed[found["ends"]]
        for number in sorted(set(record.parent[1:])):
            own, divided = under(number, found), int(renamed[number])
            self.rules[divided] = replace(GeneRule.of_flat(own), groups=renamed[own["groups"]])
            self.offsets[f"{divided}.offsets"] = own["offsets"]
            self.offsets[f"{divided}.batches"] = found["batches"][: len(own["offsets"])]
            self.points.append((divided, part, f"{group}.{number}"))
        return True

    def assign_the_others(self) -> None:
        rules = GeneRules(np.array(self.record.parent), self.rules).as_arrays()
        stored = self.stage.compute_parts("rules", dict, [(rules | self.offsets,)])
        if not np.isin(self.group, list(self.rules)).any():
            return
        matrix, by_node = self.expression.source.matrix, np.append(self.group, np.int32(-1))
        tasks = [
            (readers(matrix, rows), labels, self.expression.normalisation, stored)
            for rows in row_blocks(matrix.shape[0])
            for labels in [np.c_[by_node[self.nodes.node_of_cell[rows]], self.batch[rows]]]
        ]
        parts = self.stage.compute_parts("assigning in own genes", _assigned, tasks)
        self.group = np.concatenate([part["groups"] for part in parts])[self.nodes.first_cell]
        self.stage.drop_when_committed("assigning in own genes")


def _group_sums(pieces: Readers, group: np.ndarray, count: int) -> Arrays:
    return {"sums": dense(sums_by_group(pieces, group, count, dense))}


def _programmes(
    stage: Stage, points: Points, transform: Transform, groups: Groups, n_genes: int
) -> sp.csr_matrix:
    """Programmes × all genes, in log values."""
    group, count = points.nodes.by_cell(groups.of_node).astype(np.int16), len(groups.ends)
    tasks = [(long_readers(points.plain, r), group[r], count) for r in row_blocks(len(group))]
    sizes = sizes_of(group, count)
    sums = stage.compute_parts("summing groups", _group_sums, tasks)
    means = summed(stage, "group sums", sums, ["sums"]).read(0)["sums"] / sizes[:, None]
    stage.drop_when_committed("summing groups", "group sums")
    changes = recurring_programmes(means, sizes) @ transform.axes.T
    found = np.zeros((len(changes), n_genes), np.float32)
    found[:, transform.columns] = changes / (1 if transform.weights is None else transform.weights)
    return sp.csr_matrix(found)


def divide_again(
    context: Context,
    expression: Expression,
    points: Points,
    transform: Transform,
    groups: Groups,
    batches: Batches | None,
    seed: int,
) -> Groups:
    """The groups of the shared embedding, each divided as far as its own genes allow."""
    is_cut_short = np.isin(groups.ends, groups.record.parent).any()
    if expression.normalisation.kind == "scaled" or is_cut_short:
        return groups

    def build(stage: Stage) -> dict:
        batch = batches.of_cell if batches else np.zeros(len(expression.keep), np.int8)
        deepening, fits = _Deepening(stage, expression, points.nodes, groups, batch), []
        programmes = _programmes(stage, points, transform, groups, len(expression.var))
        for part, found in enumerate(deepening.divide(programmes, seed)):
            for group in sorted({int(name.partition(".")[0]) for name in found}):
                fits.append(deepening.graft(group, under(group, found), part))
        deepening.assign_the_others()
        Groups.store(stage, deepening.record, deepening.group)
        return {"is_cut_short": not all(fits), "points": deepening.points}

    inputs = {"groups": groups.key, "batches": batches and batches.key, "seed": seed}
    stage = context.stage(OWN_GENES, expression.inputs | inputs, build)
    if stage.summary["is_cut_short"]:
        logger.warning("the tree stops near %d clades; look deeper with --within", MOST_CLADES)
    divided = stage.parts("dividing in own genes")
    return replace(
        Groups.stored_in(stage),
        rules=GeneRules.from_arrays(stage.parts("rules").read(0)),
        own_points={group: OwnPoints(divided, *where) for group, *where in stage.summary["points"]},
    )
