"""A diffusion in diagonal form, from which its density at any time follows by products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cellarbor._errors import CellarborError

MOST_OCTAVES = 30
# A mode that has decayed to this is below the rounding of the stored vectors.
_NEGLIGIBLE = 1e-14
_VALUES_IN_A_BLOCK = 2**24


@dataclass(frozen=True)
class Spectrum:
    """The density at time t from a distribution s over the states is

        s · entry · diag(exp(−t·rates)) · vectorsᵀ · diag(root_mass).

    The matrices may be anything that gives arrays for slices of rows, so they can stay on disk.
    """

    rates: np.ndarray
    """In rising order."""
    vectors: Any
    root_mass: np.ndarray
    entry: Any = None
    """By default, vectors / root_mass."""

    def density(self, start: sp.csr_matrix, time: float) -> np.ndarray:
        if start.shape[0] > 2 * start.shape[1]:  # a sparse product with each state's is cheaper
            return np.maximum(
                start @ self._unclipped(sp.identity(start.shape[1], format="csr"), time), 0
            )
        density = self._unclipped(start, time)
        return np.maximum(density, 0, out=density)

    def _unclipped(self, start: sp.csr_matrix, time: float) -> np.ndarray:
        decay = np.exp(-time * self.rates)
        decay = decay[: np.count_nonzero(decay > _NEGLIGIBLE)]
        n_states = len(self.root_mass)
        step = max(_VALUES_IN_A_BLOCK // n_states, 1)
        blocks = [slice(at, min(at + step, n_states)) for at in range(0, n_states, step)]
        modes = np.zeros((start.shape[0], len(decay)))
        for states in blocks:
            mass = start[:, states].astype(float)
            rows = np.flatnonzero(np.diff(mass.indptr))
            if len(rows):
                modes[rows] += mass[rows] @ self._entry(states, len(decay))
        modes *= decay
        density = np.empty((start.shape[0], n_states))
        for states in blocks:
            vectors = self.vectors[states][:, : len(decay)] * self.root_mass[states, None]
            density[:, states] = modes @ vectors.T
        return density

    def _entry(self, states: slice, n_modes: int) -> np.ndarray:
        if self.entry is not None:
            return self.entry[states][:, :n_modes].astype(float)
        return self.vectors[states][:, :n_modes] / self.root_mass[states, None]


def eigenpairs(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In rising order. The matrix is overwritten."""
    # The transpose is the same matrix in the order that LAPACK takes without a copy.
    return scipy.linalg.eigh(symmetric.T, overwrite_a=True, check_finite=False, driver="evd")


def landmark_spectrum(
    near: np.ndarray, far: np.ndarray, far_share: float, jump_share: float
) -> Spectrum:
    """Diagonalise I − P for the mixture of two symmetric flows with equal row sums.

    A share of each density starts with one jump along the far field. That keeps distances
    between well-separated types informative at short times, without speeding the diffusion up.
    """
    mass = near.sum(axis=1)
    wrong = np.count_nonzero(~np.isclose(far.sum(axis=1), mass, rtol=1e-4, atol=0))
    if wrong:
        raise CellarborError(f"the far field does not balance in {wrong} of {len(mass)} rows")
    flow = (1 - far_share) * near + far_share * far
    root = np.sqrt(flow.sum(axis=1))
    rates, vectors = eigenpairs(np.eye(len(root)) - flow / np.outer(root, root))
    rates[0] = 0
    entry = vectors / root[:, None]
    entry = (1 - jump_share) * entry + jump_share * (far / mass[:, None]) @ entry
    return Spectrum(np.maximum(rates, 0), vectors, root, entry)


def dyadic_times(rates: np.ndarray) -> np.ndarray:
    """From the relaxation time, rounded up to a power of two, down to 1."""
    slowest = max(rates[1], 2.0**-MOST_OCTAVES)
    return 2.0 ** np.arange(max(int(np.ceil(np.log2(1 / slowest))), 0), -1, -1)
