"""Estimators for scikit-learn on the kernels of `cellarbor.kernels`.

Zero-shot learning is in `cellarbor.learn.zero_shot`, which needs PyTorch.
"""

from cellarbor.learn._nystroem import HyperbolicNystroem
from cellarbor.learn._svm import HyperbolicSVC, HyperbolicSVCCV, KreinSVC

__all__ = ["HyperbolicNystroem", "HyperbolicSVC", "HyperbolicSVCCV", "KreinSVC"]
