from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cellarbor._errors import InputError
from cellarbor.learn._fitted_kernel import INDEFINITE, fit_kernel
from cellarbor.learn._nystroem import HyperbolicNystroem
from cellarbor.learn._one_versus_all import platt_scaling, stratified_folds
from cellarbor.learn._problems import OnFeatures, OnTheGram, Problem

MOST_ROWS_WITHOUT_NYSTROEM = 30_000
_VALUES_IN_A_BLOCK = 2**23


class _Calibration(NamedTuple):
    slopes: np.ndarray
    offsets: np.ndarray
    accuracy: float


class HyperbolicSVC(ClassifierMixin, BaseEstimator):
    """One-versus-all SVM on a kernel of `cellarbor.kernels`, with Platt scaling on held-out folds.

    An indefinite kernel (chsig, sigmoid, klein_poly) is solved as a Kreĭn SVM.

    Parameters
    ----------
    c
        The ball is c‖z‖² < 1. Rows stay where they are as c changes, and are clipped if need be.
    C
        The SVM's penalty. The kernel is first divided by its median squared distance.
    width, kernel_params
        Kernel parameters that are not given follow the training data's median distance,
        times `width`. ``{"klein": True}`` takes a curvature-aware kernel through the Klein map.
    outside
        For rows outside the ball: "raise"; "clip" to a norm of (1 − 1e-5)/√c; or "map" all rows
        in by exp₀, scaled to a median length of 1/2. "auto" clips if the training rows lie in
        the unit ball, and else maps.
    n_components
        Approximate the kernel from this many rows (Nyström), for time linear in the rows.
    cv
        Folds that give the held-out decisions for Platt scaling.

    Attributes
    ----------
    share_clipped_
        The share of the training rows that clipping moved.
    held_out_accuracy_
        The accuracy over those folds.
    """

    def __init__(
        self,
        kernel: str = "chlap",
        *,
        c: float = 1.0,
        C: float = 1.0,
        width: float = 1.0,
        kernel_params: dict[str, Any] | None = None,
        outside: str = "auto",
        n_components: int | None = None,
        cv: int = 3,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.c = c
        self.C = C
        self.width = width
        self.kernel_params = kernel_params
        self.outside = outside
        self.n_components = n_components
        self.cv = cv
        self.random_state = random_state

    def _is_krein(self) -> bool:
        return self.kernel in INDEFINITE

    def fit(self, X: Any, y: Any) -> Self:
        X, classes = self._training_data(X, y)
        self._fit(X, classes, self.c, self.C, self.width)
        return self

    def _training_data(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("a classifier needs 2 classes or more, and y has 1 class")
        if self.cv < 2:
            raise InputError(f"cv must be at least 2, not {self.cv}")
        if len(X) > MOST_ROWS_WITHOUT_NYSTROEM and not self.n_components:
            raise InputError(f"beyond {MOST_ROWS_WITHOUT_NYSTROEM:,} rows, give n_components")
        return X, classes

    def _problem(self, X: np.ndarray, classes: np.ndarray, c: float, width: float) -> Problem:
        targets = classes[:, None] == np.arange(len(self.classes_))
        targets = targets[:, 1:] if len(self.classes_) == 2 else targets
        if not self.n_components:
            kernel = fit_kernel(X, self.kernel, c, self.kernel_params, self.outside, width)
            return OnTheGram.of(kernel, X, targets, self._is_krein())
        nystroem = HyperbolicNystroem(
            self.kernel,
            c=c,
            width=width,
            kernel_params=self.kernel_params,
            outside=self.outside,
            n_components=self.n_components,
            random_state=self.random_state,
        )
        return OnFeatures(nystroem, np.asarray(nystroem.fit_transform(X)), targets)

    def _calibrate(self, problem: Problem, classes: np.ndarray, C: float) -> _Calibration:
        folds = stratified_folds(classes, self.cv, check_random_state(self.random_state))
        held_out = np.empty(problem.targets.shape)
        for fold in np.unique(folds):
            held_out[folds == fold] = problem.held_out(folds == fold, C)
        slopes, offsets = platt_scaling(held_out, problem.targets)
        accuracy = float(np.mean(_best(held_out * slopes + offsets) == classes))
        return _Calibration(slopes, offsets, accuracy)

    def _fit(self, X: np.ndarray, classes: np.ndarray, c: float, C: float, width: float) -> None:
        problem = self._problem(X, classes, c, width)
        slopes, offsets, self.held_out_accuracy_ = self._calibrate(problem, classes, C)
        points, (coefficients, intercepts) = problem.solved(C)
        is_used = coefficients.any(axis=1)
        self.kernel_, self.support_points_ = problem.kernel, points[is_used]
        self.dual_coef_ = coefficients[is_used] * slopes
        self.intercept_ = intercepts * slopes + offsets
        moved = (self.kernel_.place(X) != X).any(axis=1) & (self.kernel_.outside == "clip")
        self.share_clipped_ = float(moved.mean())

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        points = self.kernel_.place(validate_data(self, X, dtype=np.float64, reset=False))
        step = max(_VALUES_IN_A_BLOCK // max(len(self.support_points_), 1), 1)
        blocks = (points[at : at + step] for at in range(0, len(points), step))
        logits = [self.kernel_(block, self.support_points_) @ self.dual_coef_ for block in blocks]
        return np.vstack(logits) + self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's log-odds against the rest, after Platt scaling."""
        logits = self._logits(X)
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        logits = self._logits(X)
        return softmax(
            log_expit(np.hstack([-logits, logits]) if logits.shape[1] == 1 else logits), axis=1
        )

    def predict(self, X: Any) -> np.ndarray:
        best = _best(self._logits(X))
        return self.classes_[best]


def _best(logits: np.ndarray) -> np.ndarray:
    return (logits[:, 0] > 0).astype(int) if logits.shape[1] == 1 else logits.argmax(axis=1)


class KreinSVC(HyperbolicSVC):
    """:class:`HyperbolicSVC` that takes the Kreĭn route for any kernel.

    On a definite kernel it equals the ordinary SVM.
    """

    def _is_krein(self) -> bool:
        return True


class HyperbolicSVCCV(HyperbolicSVC):
    """:class:`HyperbolicSVC` that chooses its curvature, penalty and width by held-out accuracy.

    The choices are `c_`, `C_` and `width_`; `cv_results_` maps each triple to its accuracy.
    """

    def __init__(
        self,
        kernel: str = "chlap",
        *,
        cs: Sequence[float] = (0.0625, 0.25, 1.0),
        Cs: Sequence[float] = (1.0,),
        widths: Sequence[float] = (1.0,),
        kernel_params: dict[str, Any] | None = None,
        outside: str = "auto",
        n_components: int | None = None,
        cv: int = 3,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.cs = cs
        self.Cs = Cs
        self.widths = widths
        self.kernel_params = kernel_params
        self.outside = outside
        self.n_components = n_components
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, classes = self._training_data(X, y)
        self.cv_results_ = {}
        for c, C, width in product(self.cs, self.Cs, self.widths):
            problem = self._problem(X, classes, c, width)
            self.cv_results_[c, C, width] = self._calibrate(problem, classes, C).accuracy
        self.c_, self.C_, self.width_ = max(self.cv_results_, key=self.cv_results_.__getitem__)
        self._fit(X, classes, self.c_, self.C_, self.width_)
        return self
