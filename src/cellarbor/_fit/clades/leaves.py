"""The tree's leaves: the landmarks, nested inside the groups."""

import numpy as np
import scipy.sparse as sp

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, pack_sparse, read_sparse
from cellarbor._engine.shuffle import summed
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Distances, Groups, Landmarks, Leaves, Nodes
from cellarbor._io.blocks import row_blocks
from cellarbor._io.matrix import Matrix
from cellarbor._model.model import Model
from cellarbor._model.sizes import Work
from cellarbor._numerics.counting import cross_counts, sizes_of
from cellarbor._numerics.diffusion.graph import normalised_rows
from cellarbor._numerics.kmeans import indicator

LEAVES = Step(
    "leaves",
    3,
    lambda size: 32 * size.block * size.edges + 16 * size.leaves * size.landmarks,
    time=lambda size: Work(0.4 * size.millions, 0.8 * size.millions),
)


def _nested(between: Distances, counts: sp.csr_matrix) -> Arrays:
    """The leaf of each entry of groups × landmarks, and each leaf's group.

    A landmark is a leaf in the group that holds most of it. Its cells in another group join that
    group's nearest leaf. A group that holds most of no landmark is one leaf.
    """
    distances, main = between.summed(), np.asarray(counts.argmax(axis=0)).ravel()
    leaf_of_entry: list[np.ndarray] = []
    group_of_leaf: list[int] = []
    for group, present in enumerate(np.split(counts.indices, counts.indptr[1:-1])):
        own = present[main[present] == group]
        own = own if len(own) else present[:1]
        nearest = distances[np.ix_(present, own)].argmin(axis=1)
        nearest[np.searchsorted(present, own)] = np.arange(len(own))
        leaf_of_entry.append(len(group_of_leaf) + nearest)
        group_of_leaf += [group] * len(own)
    return {"leaf_of_entry": np.concatenate(leaf_of_entry), "group": np.array(group_of_leaf)}


def _summed_steps(step: Matrix, rows: slice, leaves: np.ndarray, n_leaves: int) -> Arrays:
    return pack_sparse((indicator(leaves, n_leaves).T @ step.read(rows)).tocsr())


def nest_leaves(
    context: Context,
    model: Model,
    nodes: Nodes,
    landmarks: Landmarks,
    between: Distances,
    groups: Groups,
) -> Leaves:
    def build(stage: Stage) -> dict:
        owner = landmarks.owner.read()
        counts = cross_counts(groups.of_node, owner, (len(groups.ends), landmarks.count))
        nested = stage.compute_parts("nesting", _nested, [(between, counts)]).read(0)
        table = sp.csr_matrix(
            (nested["leaf_of_entry"], counts.indices, counts.indptr), counts.shape
        )
        leaf = table.astype(np.int16).toarray()[groups.of_node, owner]
        stage.put("leaf", leaf)
        n_leaves, step = len(nested["group"]), model.diffusion.step
        tasks = [(step, rows, leaf[rows], n_leaves) for rows in row_blocks(len(leaf))]
        sums = stage.compute_parts("summing steps", _summed_steps, tasks)
        summed(stage, "steps", sums, sparse=["matrix"])
        stage.drop_when_committed("summing steps")
        return {}

    stage = context.stage(LEAVES, {"run": model.run, "groups": groups.key}, build)
    leaf, step = stage.rows("leaf").read(), normalised_rows(read_sparse(stage.parts("steps"), 0))
    sizes = sizes_of(nodes.by_cell(leaf))
    return Leaves(leaf, stage.parts("nesting").read(0)["group"], sizes, step.astype(np.float32))
