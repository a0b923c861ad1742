"""The branches that are shown, and the labels in them. Format 1 has only those of a cut."""

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.expression import expression_in
from cellarbor._engine.context import Context
from cellarbor._fit.clades.markers import find_markers
from cellarbor._io.additions import ExtendedDataset
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.result import Result
from cellarbor._numerics.counting import cross_counts


def top_clades(result: Result, most: int) -> np.ndarray:
    """The positions of the clades down to `most` ends, the highest splits first."""
    clades = result.clades
    divided = np.sort(clades.node[~clades.is_tip])[::-1][: most - 1]
    return np.flatnonzero((clades.parent < 0) | np.isin(clades.node[clades.parent], divided))


def label_counts(clades: Clades, tips: np.ndarray, codes: np.ndarray, n: int) -> sp.coo_matrix:
    """Clades × labels: the cells of each, those of a clade's parts included."""
    sizes = clades.summed_up(np.ones(len(clades), int))
    inner = np.concatenate([np.arange(at, at + size) for at, size in enumerate(sizes)])
    holds = sp.csr_matrix((np.ones(len(inner), np.int32), inner, np.append(0, sizes.cumsum())))
    return (holds @ cross_counts(tips, codes, (len(clades), n))).tocoo()


def with_markers(context: Context, result: Result) -> Result:
    """For the branches of format 1, which stored none."""
    config, expression = result.model.params, expression_in(context, result)
    if expression is None:
        return result
    markers = find_markers(context, expression, result.clades, result.tips, config.n_markers)
    additions = fields.additions_of(result.key, {fields.MARKERS: markers})
    return Result(ExtendedDataset(result.dataset, additions), result.key)
