"""Gene scaling: weights by the standard deviation, with a clip, on values that stay sparse."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from cellarbor._numerics.diffusion.graph import with_values
from cellarbor._numerics.preprocessing.thresholds import CLIP, VARIANCE_FLOOR


@dataclass(frozen=True)
class Scaling:
    weights: np.ndarray
    ceilings: np.ndarray
    """A log value is cut off here, before it is weighted."""

    @classmethod
    def of(cls, means: np.ndarray, variances: np.ndarray, power: float = 1) -> Self:
        """Each gene is divided by this power of its standard deviation."""
        spread = np.sqrt(variances + VARIANCE_FLOOR)
        return cls((spread**-power).astype(np.float32), (means + CLIP * spread).astype(np.float32))

    def take(self, genes: np.ndarray) -> Self:
        return type(self)(self.weights[genes], self.ceilings[genes])

    def __call__(self, logged: sp.csr_matrix) -> sp.csr_matrix:
        genes = logged.indices.astype(np.intp)  # once, and not in each lookup
        clipped = np.minimum(logged.data, self.ceilings.take(genes))
        return with_values(logged, clipped * self.weights.take(genes))
