"""The paper's diffusion, with every node a state. Only its eigendecomposition is n × n."""

from collections.abc import Callable

import numpy as np

from cellarbor.config import Config
from cellarbor.diffusion import exact
from cellarbor.diffusion.graph import diagonal_block, normalised_rows
from cellarbor.diffusion.kmeans import indicator
from cellarbor.diffusion.spectrum import Spectrum
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage
from cellarbor.stages.graph import Graph
from cellarbor.stages.landmarks import Landmarks
from cellarbor.stages.operator import Diffusion, square_layout, write_whole
from cellarbor.stages.points import Points
from cellarbor.store.matrix import SparseRows
from cellarbor.store.parts import Arrays, pack_sparse
from cellarbor.store.rows import RowArray, row_blocks


def _stored(spectrum: Spectrum, vectors: RowArray) -> Arrays:
    write_whole(vectors, spectrum.vectors)
    return {"rates": spectrum.rates, "root_mass": spectrum.root_mass}


def _of_points(
    read: Callable, cells: np.ndarray, metric: str, epsilon: float | None, vectors: RowArray
) -> Arrays:
    exponents = exact.kernel_exponents(read()[cells], metric)
    epsilon = epsilon or exact.default_epsilon(exponents, metric)
    return _stored(exact.point_spectrum(exponents, epsilon), vectors)


def _of_graph(weights: SparseRows, vectors: RowArray) -> Arrays:
    return _stored(exact.graph_spectrum(weights.read(slice(0, weights.shape[0]))), vectors)


def _own_states(rows: slice, states: np.ndarray, n_states: int) -> Arrays:
    step = diagonal_block(rows, n_states, np.ones(len(states), np.float32))
    step.indices[:] = states
    return pack_sparse(step, "step")


def exact_diffusion(
    context: Context, points: Points | None, graph: Graph, landmarks: Landmarks, config: Config
) -> Diffusion:
    """Landmarks serve only as the tree's leaves. Repeated cells each count, as in the paper."""
    n_nodes = graph.weights.shape[0]
    node_of_state = np.arange(n_nodes)
    if points:
        node_of_state = points.nodes.node_of_cell[points.nodes.node_of_cell >= 0]
    state_of_node, n_states = np.unique(node_of_state, return_index=True)[1], len(node_of_state)

    def build(stage: Stage) -> dict:
        vectors = stage.create("vectors", square_layout(n_states, np.float64))
        if points:
            cells = np.flatnonzero(points.nodes.node_of_cell >= 0)
            read = points.plain.defer(slice(0, points.plain.shape[0]))
            settings = (read, cells, points.metric, config.epsilon)
            stage.compute_whole("diagonalising", _of_points, *settings, vectors)
        else:
            stage.compute_whole("diagonalising", _of_graph, graph.weights, vectors)
        tasks = [(rows, state_of_node[rows], n_states) for rows in row_blocks(n_nodes)]
        stage.compute_parts("starts", _own_states, tasks)
        return {}

    inputs = {"nodes": points.nodes.key if points else graph.key, "epsilon": config.epsilon}
    stage = context.stage("exact operator", inputs, build)
    stored = stage.parts("diagonalising").read(0)
    members = indicator(landmarks.owner.read()[node_of_state], landmarks.count).T.tocsr()
    return Diffusion(
        key=f"{stage.key}-{landmarks.key}",
        spectrum=Spectrum(stored["rates"], stage.rows("vectors"), stored["root_mass"]),
        times=exact.exact_times(config.n_scales),
        step=SparseRows(stage.parts("starts"), "step", (n_nodes, n_states)),
        leaf_step=normalised_rows(members),
        neighborhood=None,
    )
