"""The diffusion: each node's first step, and the operator between landmarks in diagonal form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from cellarbor.config import Config
from cellarbor.diffusion import far_field
from cellarbor.diffusion.graph import density_corrected, normalised_rows, pooled_columns
from cellarbor.diffusion.kmeans import indicator
from cellarbor.diffusion.spectrum import Spectrum, dyadic_times, landmark_spectrum
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage
from cellarbor.stages.graph import Graph
from cellarbor.stages.landmarks import Landmarks
from cellarbor.store.matrix import SparseRows
from cellarbor.store.parts import Arrays, Parts, pack_sparse, read_sparse
from cellarbor.store.rows import RowArray, RowLayout, row_blocks

_FAR_SHARE = 0.003
_GRAPH_FAR_SHARE = 0.01
_VALUES_IN_A_CHUNK = 2**24


@dataclass(frozen=True)
class FarField:
    name: str
    flow: Callable[[np.ndarray], np.ndarray]
    """From the landmarks' masses to a symmetric flow with those row sums."""
    share: float
    jump_share: float


@dataclass(frozen=True)
class Steps:
    key: str
    to_landmarks: SparseRows
    to_nodes: SparseRows
    flows: Parts

    def flow(self) -> sp.csr_matrix:
        """ZᵀWZ, summed in the order of the blocks."""
        return sum(read_sparse(self.flows, part, "flow") for part in range(len(self.flows)))


@dataclass(frozen=True)
class Diffusion:
    key: str
    spectrum: Spectrum
    times: np.ndarray
    step: SparseRows
    """For each node, its start among the spectrum's states."""
    leaf_step: sp.csr_matrix
    neighborhood: SparseRows | None


def _ranked_flow(centres: RowArray, mass: np.ndarray) -> np.ndarray:
    return far_field.balanced(far_field.rank_kernel(centres.read()), mass)


def far_field_for(landmarks: Landmarks, config: Config) -> FarField:
    if landmarks.centres is None:
        return FarField("uniform", far_field.uniform_field, config.far_share or _GRAPH_FAR_SHARE, 0)
    flow = partial(_ranked_flow, landmarks.centres)
    return FarField("ranks", flow, config.far_share or _FAR_SHARE, config.jump_share)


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


def first_steps(context: Context, graph: Graph, landmarks: Landmarks) -> Steps:
    n_nodes = graph.weights.shape[0]

    def build(stage: Stage) -> dict:
        tasks = [(rows, graph, landmarks) for rows in row_blocks(n_nodes)]
        stage.compute_parts("first steps", _step_block, tasks)
        return {}

    stage = context.stage("steps", {"graph": graph.key, "landmarks": landmarks.key}, build)
    parts = stage.parts("first steps")
    return Steps(
        stage.key,
        SparseRows(parts, "to_landmarks", (n_nodes, landmarks.count)),
        SparseRows(parts, "to_nodes", (n_nodes, n_nodes)),
        parts,
    )


def square_layout(size: int, dtype: type) -> RowLayout:
    return RowLayout((size, size), dtype, max(_VALUES_IN_A_CHUNK // size, 1))


def write_whole(array: RowArray, values: np.ndarray) -> None:
    for block, rows in enumerate(array.blocks):
        array.write_block(block, values[rows])


def _diagonalise(steps: Steps, far: FarField, vectors: RowArray, entry: RowArray) -> Arrays:
    flow = steps.flow()
    near = ((flow + flow.T) / 2).toarray()
    near /= near.sum()
    spectrum = landmark_spectrum(near, far.flow(near.sum(axis=1)), far.share, far.jump_share)
    write_whole(vectors, spectrum.vectors)
    write_whole(entry, spectrum.entry)
    leaf_step = normalised_rows(flow).astype(np.float32)
    return {"rates": spectrum.rates, "root_mass": spectrum.root_mass} | pack_sparse(leaf_step)


def landmark_diffusion(
    context: Context, graph: Graph, landmarks: Landmarks, far: FarField
) -> Diffusion:
    steps = first_steps(context, graph, landmarks)

    def build(stage: Stage) -> dict:
        layout = square_layout(landmarks.count, np.float32)
        arrays = stage.create("vectors", layout), stage.create("entry", layout)
        stage.compute_whole("diagonalising", _diagonalise, steps, far, *arrays)
        return {}

    inputs = {"steps": steps.key, "far": [far.name, far.share, far.jump_share]}
    stage = context.stage("operator", inputs, build)
    parts = stage.parts("diagonalising")
    rates, root_mass = parts.read(0, ["rates", "root_mass"]).values()
    spectrum = Spectrum(rates, stage.rows("vectors"), root_mass, stage.rows("entry"))
    times, leaf_step = dyadic_times(rates), read_sparse(parts, 0)
    return Diffusion(stage.key, spectrum, times, steps.to_landmarks, leaf_step, steps.to_nodes)
