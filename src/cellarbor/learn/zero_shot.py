"""Zero-shot learning: recognise classes that have only a description. Needs PyTorch."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import recall_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y

from cellarbor._errors import InputError
from cellarbor.learn._xlsa import ZeroShotData, load_xlsa

try:
    import torch
except ImportError as error:
    raise ImportError("zero-shot learning needs PyTorch: install the extra 'zero-shot'") from error

__all__ = ["KERNELS", "ZeroShotClassifier", "ZeroShotData", "harmonic_scores", "load_xlsa"]

KERNELS = (
    "chl",
    "chpoly",
    "chrbf",
    "chlap",
    "chsig",
    "euclidean",
    "tangent_linear",
    "tangent_rbf",
    "tangent_laplace",
    "tangent_binomial",
)
# Tangent vectors are shortened smoothly to this, as gradients vanish at the boundary.
_LONGEST_TANGENT = 2.0
_TAU, _GAMMA, _THETA = 1.0, 1.0, -1.0


def _in_ball(tangent: torch.Tensor, c: float) -> torch.Tensor:
    length = (c**0.5 * tangent.norm(dim=1, keepdim=True)).clamp_min(1e-9)
    return tangent * torch.tanh(_LONGEST_TANGENT * torch.tanh(length / _LONGEST_TANGENT)) / length


def _log_similarity(
    kernel: str, samples: torch.Tensor, classes: torch.Tensor, c: float
) -> torch.Tensor:
    """log h(k(z, e)): h is exp for CHL, CHPoly and CHSig, and the identity for positive kernels."""
    if kernel == "euclidean":
        return -torch.cdist(samples, classes)
    z, e = _in_ball(samples, c), _in_ball(classes, c)
    if kernel == "tangent_binomial":
        return -2 * torch.log1p(-c * z @ e.T)
    if kernel.startswith("tangent"):
        lengths = [(c**0.5 * p.norm(dim=1, keepdim=True)).clamp_min(1e-9) for p in (z, e)]
        f, g = (p * torch.atanh(length) / length for p, length in zip((z, e), lengths, strict=True))
        if kernel == "tangent_linear":
            return f @ g.T
        return -(torch.cdist(f, g) ** (2 if kernel == "tangent_rbf" else 1))
    k = 1 / (1 - c * z @ e.T)
    if kernel in ("chl", "chpoly", "chsig"):
        return {"chl": k, "chpoly": (k + 1) ** 2, "chsig": torch.tanh(_GAMMA * k + _THETA)}[kernel]
    own = [1 / (1 - c * (p**2).sum(dim=1)) for p in (z, e)]
    squared = (own[0][:, None] + own[1] - 2 * k).clamp_min(1e-9)
    return -squared / (2 * _TAU**2) if kernel == "chrbf" else -squared.sqrt() / _TAU


class ZeroShotClassifier(BaseEstimator):
    """Two networks map samples and class descriptions into the ball, where a kernel compares them.

    Parameters
    ----------
    kernel
        One of `KERNELS`. "euclidean" is the baseline exp(−‖z − e‖), without a ball.
    seen_penalty
        Subtracted from the seen classes' log-similarities, in units of their usual spread.
        Without it, nearly every sample is given a seen class.
    """

    def __init__(
        self,
        kernel: str = "chlap",
        *,
        c: float = 1.0,
        n_dimensions: int = 32,
        n_hidden: int = 128,
        n_steps: int = 600,
        batch_size: int = 128,
        learning_rate: float = 2e-3,
        weight_decay: float = 1e-3,
        seen_penalty: float = 0.0,
        random_state: int = 0,
    ) -> None:
        self.kernel = kernel
        self.c = c
        self.n_dimensions = n_dimensions
        self.n_hidden = n_hidden
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.seen_penalty = seen_penalty
        self.random_state = random_state

    def _network(self, n_inputs: int) -> torch.nn.Module:
        layers = torch.nn.Linear(n_inputs, self.n_hidden), torch.nn.ReLU()
        return torch.nn.Sequential(*layers, torch.nn.Linear(self.n_hidden, self.n_dimensions))

    def fit(self, X: Any, y: Any, attributes: Any) -> Self:
        """`attributes` describes every class, unseen ones too; `y` holds positions among them."""
        (X, y), attributes = check_X_y(X, y), check_array(attributes)
        if self.kernel not in KERNELS:
            raise InputError(f"kernel must be one of {', '.join(KERNELS)}, not {self.kernel!r}")
        if y.dtype.kind not in "iu" or y.min() < 0 or y.max() >= len(attributes):
            raise InputError(
                f"y must hold positions among the {len(attributes)} rows of attributes"
            )
        self.seen_, targets = np.unique(y, return_inverse=True)
        self.scaler_ = StandardScaler().fit(X)
        self.attributes_ = _tensor(
            StandardScaler().fit(attributes[self.seen_]).transform(attributes)
        )
        samples, seen = _tensor(self.scaler_.transform(X)), self.attributes_[self.seen_]
        # Classes are drawn equally often, as the score averages over classes.
        chance = _tensor(1 / np.bincount(targets)[targets])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            self.networks_ = torch.nn.ModuleList(map(self._network, (X.shape[1], seen.shape[1])))
            optimiser = torch.optim.Adam(
                self.networks_.parameters(), self.learning_rate, weight_decay=self.weight_decay
            )
            for _ in range(self.n_steps):
                batch = torch.multinomial(chance, self.batch_size, replacement=True)
                logits = self._logits(samples[batch], seen)
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(
                    logits, torch.as_tensor(targets)[batch]
                ).backward()
                optimiser.step()
        with torch.no_grad():
            self.spread_ = float(self._logits(samples[:4096], seen).std(dim=1).median())
        return self

    def _logits(self, samples: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        mapped = self.networks_[0](samples), self.networks_[1](classes)
        return _log_similarity(self.kernel, *mapped, self.c)

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with torch.no_grad():
            logits = self._logits(_tensor(self.scaler_.transform(X)), self.attributes_).numpy()
        logits[:, self.seen_] -= self.seen_penalty * self.spread_
        return logits

    def predict(self, X: Any) -> np.ndarray:
        """The best of all classes, seen or not."""
        return self.decision_function(X).argmax(axis=1)


def _tensor(values: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(values, dtype=torch.float32)


def harmonic_scores(y_true: Any, y_predicted: Any, seen: Any) -> dict[str, float]:
    """The mean per-class accuracy on seen and on unseen classes, and their harmonic mean."""
    classes = np.unique(y_true)
    is_seen = np.isin(classes, seen)
    if is_seen.all() or not is_seen.any():
        raise InputError("y_true must hold both seen and unseen classes")
    recall = recall_score(y_true, y_predicted, labels=classes, average=None)
    s, u = float(recall[is_seen].mean()), float(recall[~is_seen].mean())
    return {"seen": s, "unseen": u, "harmonic": 2 * s * u / (s + u) if s + u else 0.0}
