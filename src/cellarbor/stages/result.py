"""A finished run, read back from the fields that it stores. See docs/format.md."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from cellarbor.diffusion.scales import CellState, Scale, SpectralScale, build_scales, distances
from cellarbor.diffusion.spectrum import Spectrum
from cellarbor.errors import InputError
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage, fingerprint
from cellarbor.stages.operator import square_layout
from cellarbor.stages.sampling import fetch
from cellarbor.stages.selection import array_key
from cellarbor.store.dataset import Dataset
from cellarbor.store.matrix import Matrix, take
from cellarbor.store.rows import RowArray, row_blocks

FORMAT_VERSION = 1
DISTANCE_BLOCK = 2048


def run_tag(run: str) -> int:
    """Stored with each cell, so that cells of two runs cannot be mixed unnoticed."""
    return int(run[:7], 16)


class StateSource(Protocol):
    def take(self, rows: np.ndarray) -> CellState: ...


@dataclass(frozen=True)
class StoredStates:
    node: np.ndarray
    step: Matrix
    neighborhood: Matrix | None

    def take(self, rows: np.ndarray, context: Context | None = None) -> CellState:
        def read(matrix: Matrix) -> sp.csr_matrix:
            return sp.csr_matrix(fetch(context, matrix, rows) if context else take(matrix, rows))

        fine = read(self.neighborhood) if self.neighborhood else None
        return CellState(self.node[rows], read(self.step), fine)


class Result:
    def __init__(self, dataset: Dataset, key: str = "hdd") -> None:
        if key not in dataset.keys("uns"):
            raise InputError(
                f"{dataset.name} holds no result under uns[{key!r}]; "
                "run `cellarbor run` or ca.tl.hdd first"
            )
        self.dataset, self.key, self.info = dataset, key, dataset.uns(key)
        version = self.info.get("format_version") if hasattr(self.info, "get") else None
        if version != FORMAT_VERSION:
            raise InputError(
                f"uns[{key!r}] in {dataset.name} has format version {version}, and this "
                f"cellarbor reads version {FORMAT_VERSION}"
            )

    def matrix(self, name: str) -> Matrix:
        return self.dataset.matrix(f"obsm/{self.key}_{name}")

    @cached_property
    def nodes(self) -> np.ndarray:
        stored = self.matrix("node").read(slice(0, self.dataset.n_obs))
        foreign = np.count_nonzero(stored[:, 1] != run_tag(self.info["run"]))
        if foreign:
            raise InputError(
                f"{foreign:,} cells do not come from the run described in uns[{self.key!r}]; "
                "results of separate runs cannot be joined, so run cellarbor on the joined data"
            )
        return stored[:, 0].astype(np.int32)

    @cached_property
    def leaves(self) -> np.ndarray:
        leaves = self.dataset.column(f"{self.key}_leaf").to_numpy(np.int32)
        return np.where(self.nodes >= 0, leaves, np.int32(-1))

    @cached_property
    def cells_key(self) -> str:
        """Names this run on these cells in this order."""
        return fingerprint([self.info["run"], array_key(self.nodes)])

    @cached_property
    def spectrum(self) -> Spectrum:
        stored = self.info["diffusion"]
        return Spectrum(
            stored["rates"], stored["vectors"], stored["root_mass"], stored.get("entry")
        )

    @property
    def scales(self) -> list[Scale]:
        stored = self.info["diffusion"]
        n_fine, alpha = int(stored["n_fine_scales"]), float(stored["alpha"])
        return build_scales(self.spectrum, stored["times"], n_fine, alpha)

    @property
    def coarse_scales(self) -> list[Scale]:
        """The scales that leaves have too."""
        return [scale for scale in self.scales if isinstance(scale, SpectralScale)]

    def scales_named(self, name: str | int | None) -> list[Scale]:
        names = [scale.name for scale in self.scales]
        if name is None:
            return self.scales
        if name in names:
            return [self.scales[names.index(str(name))]]
        if isinstance(name, int | np.integer) and 0 <= name < len(names):
            return [self.scales[name]]
        raise InputError(f"there is no scale {name!r}; give a position or one of {names}")

    @cached_property
    def states(self) -> StoredStates:
        has_fine = self.info["diffusion"]["n_fine_scales"] > 0
        fine = self.matrix("neighborhood") if has_fine else None
        return StoredStates(self.nodes, self.matrix("step"), fine)

    @property
    def leaf_states(self) -> CellState:
        step = sp.csr_matrix(self.info["diffusion"]["leaf_step"])
        return CellState(np.arange(step.shape[0]), step)

    @property
    def linkage(self) -> np.ndarray:
        return np.asarray(self.info["linkage"])

    def place_spectrum(self, context: Context) -> None:
        """Put the spectrum into the work folder, so that tasks carry a path and not a matrix."""
        spectrum = self.spectrum
        if isinstance(spectrum.vectors, RowArray):
            return
        names = [name for name in ("vectors", "entry") if getattr(spectrum, name) is not None]

        def build(stage: Stage) -> dict:
            for name in names:
                values = getattr(spectrum, name)
                stage.put(name, values, square_layout(len(values), float).block_rows)
            return {}

        stage = context.stage("spectrum", {"run": self.info["run"]}, build)
        self.spectrum = replace(spectrum, **{name: stage.rows(name) for name in names})  # type: ignore[arg-type]


def eager_distances(scales: Sequence[Scale], rows: CellState, cols: CellState) -> np.ndarray:
    """In blocks, so that little is held beside the answer."""
    total = np.empty((len(rows), len(cols)))
    for down in row_blocks(len(rows), 2 * DISTANCE_BLOCK):
        left = rows.take(down)
        for across in row_blocks(len(cols), 2 * DISTANCE_BLOCK):
            if rows is not cols:
                total[down, across] = distances(scales, left, cols.take(across))
            elif across.start >= down.start:
                block = distances(scales, left, left if across == down else cols.take(across))
                if across == down:
                    block = np.maximum(block, block.T)
                total[down, across], total[across, down] = block, block.T
    return total


def _distance_block(rows: np.ndarray, cols: np.ndarray, shared: Any, dtype: type) -> np.ndarray:
    scales, source = shared
    left = source.take(rows)
    right = left if np.array_equal(rows, cols) else source.take(cols)
    return distances(scales, left, right, dtype)


def lazy_distances(
    scales: Sequence[Scale],
    source: StateSource,
    rows: np.ndarray,
    cols: np.ndarray,
    chunks: tuple[int, int] = (DISTANCE_BLOCK, DISTANCE_BLOCK),
    dtype: type = np.float64,
) -> da.Array:
    """Nothing is read or computed until a block is asked for."""
    shared = dask.delayed((list(scales), source), traverse=False)
    return da.blockwise(
        _distance_block,
        "ij",
        *(da.from_array(rows, chunks[0]), "i", da.from_array(cols, chunks[1]), "j"),
        *(shared, None, dtype, None),
        dtype=dtype,
        meta=np.empty((0, 0), dtype),
    )
