"""Scales, each of which gives √density rows for a block of cells, and the distance they sum to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.diffusion.spectrum import Spectrum


@dataclass(frozen=True)
class CellState:
    """All that is stored for some cells. Distances follow from this and the spectrum."""

    node: np.ndarray
    """Identical cells share a node; −1 marks an excluded cell."""
    step: sp.csr_matrix
    """Where the cell's first step lands, among the diffusion's states."""
    neighborhood: sp.csr_matrix | None = None
    """Where it lands among the nodes."""

    def __len__(self) -> int:
        return len(self.node)

    def take(self, rows: np.ndarray | slice) -> "CellState":
        fine = None if self.neighborhood is None else self.neighborhood[rows]
        return CellState(self.node[rows], self.step[rows], fine)


class Scale(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def factor(self) -> float:
        """2^(1 − kα) for the k-th scale: half the inverse height in the half-space model."""

    def root_density(self, cells: CellState) -> Any: ...


@dataclass(frozen=True)
class SpectralScale:
    factor: float
    time: float
    spectrum: Spectrum

    @property
    def name(self) -> str:
        return f"t={_fraction(self.time)}"

    def root_density(self, cells: CellState) -> np.ndarray:
        density = self.spectrum.density(cells.step, self.time)
        return np.sqrt(density, out=density)


@dataclass(frozen=True)
class FineScale:
    """The walk on the cells themselves, to first order in t ≤ 1: (1 − t)·δ + t·P."""

    factor: float
    time: float

    @property
    def name(self) -> str:
        return f"fine t={_fraction(self.time)}"

    def root_density(self, cells: CellState) -> sp.csr_matrix:
        assert cells.neighborhood is not None
        stays = np.where(cells.node >= 0, 1 - self.time, 0)
        content = (stays, np.maximum(cells.node, 0), np.arange(len(cells) + 1))
        at_home = sp.csr_matrix(content, cells.neighborhood.shape)
        return (at_home + self.time * cells.neighborhood.astype(float)).sqrt()


def _fraction(time: float) -> str:
    return f"{time:.0f}" if time >= 1 else f"1/{1 / time:.0f}"


def scale_factor(k: int, alpha: float) -> float:
    return 2.0 ** (1 - k * alpha)


def build_scales(
    spectrum: Spectrum, times: Iterable[float], n_fine: int, alpha: float
) -> list[Scale]:
    """Coarse to fine. The walk on cells is a diffusion of its own, so its heights start anew."""
    coarse = [SpectralScale(scale_factor(k, alpha), t, spectrum) for k, t in enumerate(times)]
    return [*coarse, *(FineScale(scale_factor(k, alpha), 2.0**-k) for k in range(n_fine))]


def hellinger(left: Any, right: Any, dtype: type = np.float64) -> np.ndarray:
    """Euclidean distances between two sets of √density rows, dense or sparse."""
    if sp.issparse(left):
        norms = [np.asarray(rows.multiply(rows).sum(axis=1)).ravel() for rows in (left, right)]
        squared = (left @ right.T).astype(dtype).toarray()
    else:
        if dtype is np.float32:
            # Centred rows lose fewer digits when the products cancel.
            centre, is_square = right.mean(axis=0), left is right
            right = (right - centre).astype(dtype)
            left = right if is_square else (left - centre).astype(dtype)
        norms = [np.einsum("ij,ij->i", rows, rows) for rows in (left, right)]
        squared = left @ right.T
    squared *= -2
    squared += norms[0][:, None].astype(dtype)
    squared += norms[1].astype(dtype)
    return np.sqrt(np.maximum(squared, 0, out=squared), out=squared)


def hyperbolic(euclidean: np.ndarray, factor: float) -> np.ndarray:
    """The half-space distance of points at one height. The argument is overwritten."""
    euclidean *= factor
    np.arcsinh(euclidean, out=euclidean)
    euclidean *= 2
    return euclidean


def distances(
    scales: Sequence[Scale], rows: CellState, cols: CellState, dtype: type = np.float64
) -> np.ndarray:
    """The HDD over these scales: 0 between identical cells, NaN for an excluded one."""
    total: np.ndarray = np.zeros((len(rows), len(cols)), dtype)
    for scale in scales:
        right = scale.root_density(cols)
        left = right if rows is cols else scale.root_density(rows)
        total += hyperbolic(hellinger(left, right, dtype), scale.factor)
    total[rows.node[:, None] == cols.node] = 0
    total[rows.node < 0] = np.nan
    total[:, cols.node < 0] = np.nan
    return total


def is_scale(distance: str) -> bool:
    return distance.startswith(("t=", "fine t="))
