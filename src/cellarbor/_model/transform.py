"""From expression to the embedding: what was fitted, and how it is applied to any cells."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cellarbor._io.matrix import Block, canonical
from cellarbor._numerics.diffusion.graph import with_values
from cellarbor._numerics.logarithms import log1p
from cellarbor._numerics.preprocessing.expression_rows import divided, of_genes, row_totals
from cellarbor._numerics.preprocessing.scaling import Scaling


@dataclass(frozen=True)
class Normalisation:
    """Brings a block of cells to log-normalised values, and to the chosen columns."""

    kind: str
    depth: float
    columns: np.ndarray | None = None
    scaling: Scaling | None = None
    """Of those columns."""

    def __call__(self, block: Block) -> sp.csr_matrix:
        values = self._at_depth(block)
        if self.kind in ("counts", "normalised"):
            values = with_values(values, log1p(values.data))
        return self.scaling(values) if self.scaling else values

    def linear(self, block: Block) -> sp.csr_matrix:
        """Normalised, without the logarithm."""
        values = self._at_depth(block)
        return values.expm1() if self.kind == "log" else values

    def _at_depth(self, block: Block) -> sp.csr_matrix:
        whole = canonical(block)
        values = whole if self.columns is None else of_genes(whole, self.columns)
        if self.kind != "counts":
            return values
        # As scanpy rounds it.
        totals = row_totals(whole).astype(np.float32)
        return divided(values, totals / np.float32(self.depth))


@dataclass(frozen=True)
class Transform:
    kind: str
    depth: float
    genes: np.ndarray
    columns: np.ndarray
    means: np.ndarray
    """Of the scaled values, like the axes."""
    axes: np.ndarray
    weights: np.ndarray | None = None
    ceilings: np.ndarray | None = None

    def scaling(self, genes: np.ndarray) -> Scaling | None:
        """Of some of its genes, if the run scaled them."""
        if self.weights is None or self.ceilings is None:
            return None
        return Scaling(self.weights, self.ceilings).take(genes)

    def embed(self, block: Block, columns: np.ndarray | None = None) -> np.ndarray:
        """The principal components of cells that have the input's genes, in its order.

        For other cells, `columns` says where they have each of `genes`. A gene at −1 is missing,
        and is taken to be at its mean.
        """
        columns = self.columns if columns is None else columns
        present = columns >= 0
        values = Normalisation(self.kind, self.depth, columns[present], self.scaling(present))(
            block
        )
        axes = self.axes[present]
        return values @ axes - self.means[present] @ axes
