"""Projects a query's own matrix into the embedding that the reference's tree was built in."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.mapping.rescaling import Rescaling
from cellarbor._io.matrix import Block, dense
from cellarbor._model.transform import Transform
from cellarbor._numerics.mapping.missing_genes import filling
from cellarbor._numerics.preprocessing.scaling import Scaling


@dataclass(frozen=True)
class AsGiven:
    """For a reference that was built on an embedding."""

    columns: np.ndarray

    def values(self, block: Block) -> Any:
        return dense(block)[:, self.columns].astype(np.float32)

    def embed(self, values: Any) -> np.ndarray:
        return values


@dataclass(frozen=True)
class Projection:
    """For one that was built on expression. It knows only the genes that the query has."""

    rescaling: Rescaling
    columns: np.ndarray
    means: np.ndarray
    axes: np.ndarray
    filling: np.ndarray
    """Adds what the missing genes would have given, as the others predict them."""
    scaling: Scaling | None

    @classmethod
    def of(cls, transform: Transform, at: np.ndarray, rescaling: Rescaling) -> Self:
        """`at` says where the query has each of the transform's genes; or −1."""
        present = at >= 0
        known = transform.means[present], transform.axes[present]
        return cls(
            rescaling,
            at[present],
            *known,
            filling(transform.axes[~present]),
            transform.scaling(present),
        )

    def values(self, block: Block) -> Any:
        values = self.rescaling(block, self.columns)
        values.sort_indices()  # so that sums do not depend on the order of the query's genes
        return self.scaling(values) if self.scaling else values

    def embed(self, values: sp.csr_matrix) -> np.ndarray:
        return ((values @ self.axes - self.means @ self.axes) @ self.filling).astype(np.float32)


Embedder = AsGiven | Projection
