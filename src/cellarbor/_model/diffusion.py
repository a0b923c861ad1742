"""The diffusion that distances follow from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.matrix import Matrix
from cellarbor._numerics.diffusion.scales import Scale, SpectralScale, build_scales
from cellarbor._numerics.diffusion.spectrum import Spectrum


@dataclass(frozen=True)
class Diffusion:
    rates: np.ndarray
    vectors: Any
    """An array, or a handle on one in the work folder; `entry` too."""
    root_mass: np.ndarray
    times: np.ndarray
    alpha: float
    n_fine_scales: int
    leaf_step: sp.csr_matrix
    landmark_step: sp.csr_matrix | None = None
    """None while the landmarks are the leaves, as in format 1."""
    entry: Any = None
    step: Matrix | None = None
    """By node, as is `neighborhood`. Format 1 holds both by cell, and has None here."""
    neighborhood: Matrix | None = None

    @property
    def scales(self) -> list[Scale]:
        spectrum = Spectrum(self.rates, self.vectors, self.root_mass, self.entry)
        return build_scales(spectrum, self.times, self.n_fine_scales, self.alpha)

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

    @property
    def landmark_starts(self) -> sp.csr_matrix:
        return self.leaf_step if self.landmark_step is None else self.landmark_step
