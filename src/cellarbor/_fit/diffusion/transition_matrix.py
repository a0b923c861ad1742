"""The transition matrix: each node's first step, among the nodes and among the landmarks."""

import numpy as np

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, pack_sparse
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
    lambda size: 80 * size.block * size.edges + 12 * size.cells,
    time=lambda size: Work(0.9 * size.landmark_ratio**2, 0.11 * size.millions * size.neighbors),
)


def _step_block(rows: slice, graph: Graph, landmarks: Landmarks) -> Arrays:
    owner = landmarks.owner.read()
    weights = density_corrected(graph.weights.read(rows), rows, graph.degree.read())
    pooled = pooled_columns(weights, owner, landmarks.count)
    flow = (indicator(owner[rows], landmarks.count).T.tocsr() @ pooled).tocsr()
    return (
        pack_sparse(normalised_rows(pooled).astype(np.float32), "to_landmarks")
        | pack_sparse(normalised_rows(weights).astype(np.float32), "to_nodes")
        | pack_sparse(flow, "flow")
    )


def transition_matrix(context: Context, graph: Graph, landmarks: Landmarks) -> Transitions:
    n_nodes = graph.weights.shape[0]

    def build(stage: Stage) -> dict:
        tasks = [(rows, graph, landmarks) for rows in row_blocks(n_nodes)]
        stage.compute_parts("first steps", _step_block, tasks)
        return {}

    stage = context.stage(TRANSITIONS, {"graph": graph.key, "landmarks": landmarks.key}, build)
    parts = stage.parts("first steps")
    return Transitions(
        stage.key,
        SparseRows(parts, "to_landmarks", (n_nodes, landmarks.count)),
        SparseRows(parts, "to_nodes", (n_nodes, n_nodes)),
        parts,
    )
