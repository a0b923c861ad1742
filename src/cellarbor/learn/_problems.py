"""The two forms in which an SVM is solved: on the whole Gram matrix, or on Nyström's features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cellarbor.learn._fitted_kernel import FittedKernel
from cellarbor.learn._nystroem import HyperbolicNystroem
from cellarbor.learn._one_versus_all import Weights, solve_dual, solve_primal


@dataclass(frozen=True)
class OnTheGram:
    kernel: FittedKernel
    points: np.ndarray
    gram: np.ndarray
    targets: np.ndarray
    is_krein: bool

    @classmethod
    def of(cls, kernel: FittedKernel, X: np.ndarray, targets: np.ndarray, is_krein: bool) -> Self:
        points = kernel.place(X)
        return cls(kernel, points, kernel(points, points), targets, is_krein)

    def held_out(self, rows: np.ndarray, C: float) -> np.ndarray:
        """The decisions for these rows, of SVMs that were fitted to the others."""
        others = self.gram[np.ix_(~rows, ~rows)]
        coefficients, intercepts = solve_dual(others, self.targets[~rows], C, self.is_krein)
        return self.gram[np.ix_(rows, ~rows)] @ coefficients + intercepts

    def solved(self, C: float) -> tuple[np.ndarray, Weights]:
        """Some points, and the weights of a row's kernel values with them."""
        return self.points, solve_dual(self.gram, self.targets, C, self.is_krein)


@dataclass(frozen=True)
class OnFeatures:
    nystroem: HyperbolicNystroem
    features: np.ndarray
    targets: np.ndarray

    @property
    def kernel(self) -> FittedKernel:
        return self.nystroem.kernel_

    def held_out(self, rows: np.ndarray, C: float) -> np.ndarray:
        coefficients, intercepts = solve_primal(self.features[~rows], self.targets[~rows], C)
        return self.features[rows] @ coefficients + intercepts

    def solved(self, C: float) -> tuple[np.ndarray, Weights]:
        coefficients, intercepts = solve_primal(self.features, self.targets, C)
        return self.nystroem.components_, (self.nystroem.projection_ @ coefficients, intercepts)


Problem = OnTheGram | OnFeatures
