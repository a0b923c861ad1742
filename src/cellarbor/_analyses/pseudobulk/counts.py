"""Finding the raw counts of a data set, and summing their rows."""

import logging
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._io.matrix import Block, Matrix
from cellarbor._model.config import Config
from cellarbor._model.result import Result
from cellarbor._model.selection import source_key
from cellarbor._model.storage import holds_result
from cellarbor._numerics.kmeans import indicator

logger = logging.getLogger("cellarbor")

_USUAL_LAYER = "layers/counts"
_ROWS_LOOKED_AT = 256
# Beyond this a float64 holds only whole numbers, whatever the values were.
_LARGEST_COUNT = 2**53


def _first_fault(block: Block) -> float | None:
    values = block.data if isinstance(block, sp.csr_matrix) else block
    is_count = values >= 0
    if values.dtype.kind == "f":
        is_count &= (values == np.rint(values)) & (values < np.float64(_LARGEST_COUNT))
    return None if is_count.all() else float(values[~is_count][0])


@dataclass(frozen=True)
class CountCheck:
    """Light enough for a task to carry."""

    element: str
    advice: str

    def __call__(self, block: Block) -> Block:
        if (value := _first_fault(block)) is not None:
            raise InputError(
                f"{self.element} holds values that are not raw counts, such as {value:.6g}; "
                + self.advice
            )
        return block


def raw_counts(dataset: Dataset, key: str, layer: str | None) -> tuple[Matrix, CountCheck]:
    """By default what the run read, or X; or the layer `counts` if those are no counts."""
    held = [*dataset.keys(""), *(f"layers/{name}" for name in dataset.keys("layers"))]
    if not held:
        raise InputError(
            f"{dataset.name} holds no expression, and raw counts are needed; an output made with "
            "--slim lacks them"
        )
    if layer is not None:
        element = source_key(dataset, Config(layer=layer))
    else:
        of_run = Result(dataset, key).model.health.input if holds_result(dataset, key) else None
        element = next(name for name in (of_run, "X", _USUAL_LAYER, *held) if name in held)
        if element != _USUAL_LAYER and _USUAL_LAYER in held:
            first = dataset.matrix(element).read(slice(0, min(dataset.n_obs, _ROWS_LOOKED_AT)))
            if _first_fault(first) is not None:
                logger.info("%s holds no raw counts, so %s is read", element, _USUAL_LAYER)
                element = _USUAL_LAYER
    others = [name.removeprefix("layers/").removesuffix("/X") for name in held if name != element]
    advice = "the sums need them as they were before any normalising, or estimated counts rounded"
    if others:
        advice += f". Name them with --layer; there are {', '.join(others)}"
    return dataset.matrix(element), CountCheck(element, advice)


def summed_rows(block: Block, owner: np.ndarray) -> tuple[np.ndarray, Block]:
    """The owners that occur, without −1, and the exact sum of the rows of each."""
    present, position = np.unique(np.append(owner, -1), return_inverse=True)
    members = indicator(position[:-1], len(present)).T.tocsr()[1:].astype(np.float64)
    if isinstance(block, sp.csr_matrix):
        return present[1:], members @ block
    return present[1:], members @ block.astype(np.float64, copy=False)
