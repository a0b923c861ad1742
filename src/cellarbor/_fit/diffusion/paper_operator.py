"""The paper's diffusion, with every node a state. Only its eigendecomposition is n × n."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np
from threadpoolctl import threadpool_limits

from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, pack_sparse
from cellarbor._engine.resources import available_cores
from cellarbor._engine.rows import RowArray, square_layout, write_whole
from cellarbor._engine.sparse_rows import SparseRows
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.values import Graph, Landmarks, Operator, Points
from cellarbor._io.blocks import row_blocks
from cellarbor._model.config import Config
from cellarbor._model.diffusion import Diffusion
from cellarbor._model.sizes import Work
from cellarbor._numerics.diffusion import paper
from cellarbor._numerics.diffusion.graph import diagonal_block, normalised_rows
from cellarbor._numerics.diffusion.spectrum import Spectrum
from cellarbor._numerics.kmeans import indicator

_MOST_STATES_ON_ONE_CORE = 4000

PAPER_OPERATOR = Step(
    "exact operator",
    1,
    lambda size: 26 * size.cells**2 * size.is_exact,
    "the default method",
    time=lambda size: Work(0, 0.3 * (size.cells / 1000) ** 3, most_tasks=16),
)


def _all_cores(n_states: int) -> AbstractContextManager:
    """The other workers wait for this one task. Small runs keep one thread, and their last bits."""
    return threadpool_limits(available_cores() if n_states > _MOST_STATES_ON_ONE_CORE else None)


def _stored(spectrum: Spectrum, vectors: RowArray) -> Arrays:
    write_whole(vectors, spectrum.vectors)
    return {"rates": spectrum.rates, "root_mass": spectrum.root_mass}


def _of_points(
    read: Callable, cells: np.ndarray, metric: str, epsilon: float | None, vectors: RowArray
) -> Arrays:
    exponents = paper.kernel_exponents(read()[cells], metric)
    epsilon = epsilon or paper.default_epsilon(exponents, metric)
    with _all_cores(len(cells)):
        return _stored(paper.point_spectrum(exponents, epsilon), vectors)


def _of_graph(weights: SparseRows, vectors: RowArray) -> Arrays:
    with _all_cores(weights.shape[0]):
        return _stored(paper.graph_spectrum(weights.read(slice(0, weights.shape[0]))), vectors)


def _own_states(rows: slice, states: np.ndarray, n_states: int) -> Arrays:
    step = diagonal_block(rows, n_states, np.ones(len(states), np.float32))
    step.indices[:] = states
    return pack_sparse(step, "step")


def paper_operator(
    context: Context, points: Points | None, graph: Graph, landmarks: Landmarks, config: Config
) -> Operator:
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
            task: tuple = (_of_points, read, cells, points.metric, config.epsilon)
        else:
            task = (_of_graph, graph.weights)
        # Here too: where workers are threads of this process, only this one can lift the limit.
        with _all_cores(n_states):
            stage.compute_whole("diagonalising", *task, vectors)
        tasks = [(rows, state_of_node[rows], n_states) for rows in row_blocks(n_nodes)]
        stage.compute_parts("starts", _own_states, tasks)
        return {}

    inputs = {"nodes": points.nodes.key if points else graph.key, "epsilon": config.epsilon}
    stage = context.stage(PAPER_OPERATOR, inputs, build)
    stored = stage.parts("diagonalising").read(0)
    members = indicator(landmarks.owner.read()[node_of_state], landmarks.count).T.tocsr()
    diffusion = Diffusion(
        rates=stored["rates"],
        vectors=stage.rows("vectors"),
        root_mass=stored["root_mass"],
        times=paper.exact_times(config.n_scales),
        alpha=config.alpha,
        n_fine_scales=0,
        leaf_step=normalised_rows(members),
        step=SparseRows(stage.parts("starts"), "step", (n_nodes, n_states)),
    )
    return Operator(f"{stage.key}-{landmarks.key}", diffusion)
