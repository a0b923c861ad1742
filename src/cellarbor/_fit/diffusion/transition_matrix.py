"""The transition matrix: each node's first step, among the nodes and among the landmarks."""

from functools import partial

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.lookup import Lookup, lookups
from cellarbor._engine.parts import Arrays, pack_sparse
from cellarbor._engine.shuffle import summed
from cellarbor._engine.sparse_rows import SparseRows
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Graph, Landmarks, Transitions
from cellarbor._io.blocks import row_blocks
from cellarbor._model.sizes import Work
from cellarbor._numerics.diffusion.graph import density_corrected, normalised_rows, pooled_columns
from cellarbor._numerics.kmeans import indicator

TRANSITIONS = Step(
    "steps",
    1,
    lambda size: 80 * size.block * size.edges,
    time=lambda size: Work(0.9 * size.landmark_ratio**2, 0.11 * size.millions * size.neighbors),
)


def _step_block(rows: slice, graph: Graph, landmarks: Landmarks, of_neighbors: Lookup) -> Arrays:
    weights = graph.weights.read(rows)
    their_degree, their_owner = of_neighbors(weights.indices)
    weights = density_corrected(weights, graph.degree.read(rows), their_degree)
    pooled = pooled_columns(weights, their_owner, landmarks.count)
    flow = (indicator(landmarks.owner.read(rows), landmarks.count).T.tocsr() @ pooled).tocsr()
    return (
        pack_sparse(normalised_rows(pooled).astype(np.float32), "to_landmarks")
        | pack_sparse(normalised_rows(weights).astype(np.float32), "to_nodes")
        | pack_sparse(flow, "flow")
    )


def transition_matrix(context: Context, graph: Graph, landmarks: Landmarks) -> Transitions:
    n_nodes = graph.weights.shape[0]

    def build(stage: Stage) -> dict:
        blocks = row_blocks(n_nodes)
        wanted = [partial(graph.weights.columns, block) for block in range(len(blocks))]
        found = lookups(stage, "degrees", [graph.degree, landmarks.owner], wanted)
        tasks = [(rows, graph, landmarks, own) for rows, own in zip(blocks, found, strict=True)]
        steps = stage.compute_parts("first steps", _step_block, tasks)
        summed(stage, "flow", steps, sparse=["flow"])
        return {"flows": "flow"}

    stage = context.stage(TRANSITIONS, {"graph": graph.key, "landmarks": landmarks.key}, build)
    parts = stage.parts("first steps")
    return Transitions(
        stage.key,
        SparseRows(parts, "to_landmarks", (n_nodes, landmarks.count)),
        SparseRows(parts, "to_nodes", (n_nodes, n_nodes)),
        stage.parts(stage.summary.get("flows", "first steps")),  # format 2 did not add them up
    )
