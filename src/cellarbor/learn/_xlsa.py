"""The files in which the usual data sets of zero-shot learning are published."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import scipy.io

from cellarbor._errors import InputError


@dataclass(frozen=True)
class ZeroShotData:
    """Samples and classes are rows; labels and the three splits are positions from 0."""

    features: np.ndarray
    labels: np.ndarray
    attributes: np.ndarray
    train: np.ndarray
    test_seen: np.ndarray
    test_unseen: np.ndarray


def _variables(path: Path, names: tuple[str, ...]) -> list[np.ndarray]:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        content = scipy.io.loadmat(path, variable_names=names)
    except (ValueError, OSError, NotImplementedError, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"{path} is not a readable MATLAB file: {error}") from None
    if missing := [name for name in names if name not in content]:
        raise InputError(f"{path} lacks {', '.join(missing)}")
    return [content[name] for name in names]


def load_xlsa(folder: str | PathLike[str]) -> ZeroShotData:
    """Read res101.mat and att_splits.mat, the usual form of CUB, AWA1 and AWA2."""
    features, labels = _variables(Path(folder, "res101.mat"), ("features", "labels"))
    names = ("att", "trainval_loc", "test_seen_loc", "test_unseen_loc")
    attributes, *splits = _variables(Path(folder, "att_splits.mat"), names)
    labels, *splits = (values.ravel().astype(np.int64) - 1 for values in (labels, *splits))
    positions, n_classes = np.concatenate(splits), attributes.shape[1]
    n_samples = len(labels)
    if features.shape[1] != n_samples or not 0 <= positions.min() <= positions.max() < n_samples:
        raise InputError(f"the features, labels and splits in {folder} do not fit each other")
    if not 0 <= labels.min() <= labels.max() < n_classes:
        raise InputError(f"the labels in {folder} are not between 1 and {n_classes}")
    return ZeroShotData(features.T, labels, attributes.T, *splits)
