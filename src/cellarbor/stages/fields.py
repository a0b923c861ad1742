"""The fields that a run adds to the AnnData. See docs/format.md."""

import re
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor.config import Config, ReferenceConfig
from cellarbor.runtime.context import Cost
from cellarbor.runtime.stage import fingerprint
from cellarbor.stages.landmarks import Landmarks
from cellarbor.stages.neighbors import Neighbors
from cellarbor.stages.operator import Diffusion, Steps
from cellarbor.stages.points import Nodes
from cellarbor.stages.result import FORMAT_VERSION, run_tag
from cellarbor.store.dataset import Additions, Dataset
from cellarbor.store.matrix import CellRows, HeldMatrix
from cellarbor.store.rows import RowArray

_PACKAGES = ("cellarbor", "anndata", "scanpy", "dask", "zarr", "pynndescent", "numpy", "scipy")
_FIELDS_OF_A_RUN = {
    "obs": r"{key}_(cut_\d+|reference)",
    "obsm": r"{key}_(pca|neighborhood|leaf_weights)",
    "obsp": r"{key}_(knn|distances|connectivities)",
    "uns": r"{key}_neighbors",
}


@dataclass(frozen=True)
class _NeighborRows:
    """The kNN lists as rows of a sparse matrix over cells. A node stands for its first cell."""

    neighbors: Neighbors
    first_cell: np.ndarray
    n_cells: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.first_cell), self.n_cells

    def read(self, rows: slice) -> sp.csr_matrix:
        index, distance = self.neighbors.index.read(rows), self.neighbors.distance.read(rows)
        pointers = np.arange(len(index) + 1) * index.shape[1]
        content = (distance.ravel(), self.first_cell[index.ravel()], pointers)
        return sp.csr_matrix(content, (len(index), self.n_cells))


def neighbor_matrix(neighbors: Neighbors, nodes: Nodes) -> CellRows:
    by_node = _NeighborRows(neighbors, nodes.first_cell, len(nodes.node_of_cell))
    return CellRows(by_node, nodes.node_of_cell)


def leaf_weights(landmarks: Landmarks, steps: Steps) -> Any:
    """How the leaves' ball points are mixed for each node of an exact run."""
    if landmarks.count < steps.to_landmarks.shape[0]:
        return steps.to_landmarks
    return HeldMatrix(sp.identity(landmarks.count, np.float32, format="csr"))


def stored_settings(config: ReferenceConfig) -> dict[str, Any]:
    """Without None and tuples, which h5ad's uns does not take everywhere."""
    settings = config.model_dump(mode="json")
    return {key: value for key, value in settings.items() if value not in (None, [])}


def diffusion_fields(
    dataset: Dataset, nodes: Nodes, landmarks: Landmarks, diffusion: Diffusion, config: Config
) -> Additions:
    key, node_of_cell, spectrum = config.key, nodes.node_of_cell, diffusion.spectrum
    n_fine = config.n_fine_scales if diffusion.neighborhood else 0
    run = fingerprint([diffusion.key, diffusion.times, n_fine, config.alpha])
    stored = {
        "rates": spectrum.rates,
        "vectors": spectrum.vectors,
        "root_mass": spectrum.root_mass,
        "times": diffusion.times,
        "leaf_step": diffusion.leaf_step,
        "n_fine_scales": n_fine,
        "alpha": config.alpha,
    }
    if spectrum.entry is not None:
        stored["entry"] = spectrum.entry
    info = {
        "format_version": FORMAT_VERSION,
        "run": run,
        "method": config.method,
        "params": stored_settings(config),
        "versions": {name: version(name) for name in _PACKAGES},
        "diffusion": stored,
    }
    tags = np.full(len(node_of_cell), run_tag(run), np.int32)
    additions = Additions(
        obs={f"{key}_leaf": np.append(landmarks.owner.read(), np.int32(-1))[node_of_cell]},
        obsm={
            f"{key}_node": HeldMatrix(np.column_stack([node_of_cell, tags])),
            f"{key}_step": CellRows(diffusion.step, node_of_cell),
        },
        uns={key: info},
        stale=[
            f"{group}/{name}"
            for group, pattern in _FIELDS_OF_A_RUN.items()
            for name in dataset.keys(group)
            if re.fullmatch(pattern.format(key=key), name)
            and name not in (config.rep, config.graph)
        ],
    )
    if n_fine:
        additions.obsm[f"{key}_neighborhood"] = CellRows(diffusion.neighborhood, node_of_cell)
    return additions


def cost_table(costs: list[Cost]) -> pd.DataFrame:
    return as_stored(pd.DataFrame([vars(cost) for cost in costs]))


def as_stored(table: pd.DataFrame) -> pd.DataFrame:
    """With a text index and plain text columns, as every reader of AnnData expects."""
    text = {c: object for c in table if pd.api.types.is_string_dtype(table[c].dtype)}
    return table.astype(text).set_axis(pd.Index(map(str, range(len(table))), dtype=object))


def load_spectrum(info: dict[str, Any]) -> None:
    """Bring the matrices in from the work folder, which the output must not depend on."""
    for name, value in info["diffusion"].items():
        if isinstance(value, RowArray):
            info["diffusion"][name] = value.read()
