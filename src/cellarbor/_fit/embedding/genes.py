"""Highly variable genes and their weights, from which the principal components are computed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from cellarbor._engine.context import Context
from cellarbor._engine.moments import gene_moments, summed_moments
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._fit.values import Expression
from cellarbor._io.fingerprints import array_key
from cellarbor._model.batches import Batches
from cellarbor._model.config import Config
from cellarbor._model.sizes import Sizes, Work
from cellarbor._model.transform import Normalisation
from cellarbor._numerics.counting import recoded, sizes_of
from cellarbor._numerics.preprocessing.scaling import Scaling
from cellarbor._numerics.preprocessing.thresholds import MOST_GENES_IN_A_PANEL, PANEL_POWER
from cellarbor._numerics.preprocessing.variable_genes import (
    as_scanpy_chooses,
    genes_above_the_trend,
    means_and_variances,
    variable_genes,
)

MOST_SCALED_GENES = 6000
_FEWEST_CELLS_IN_A_BATCH = 20
_FEWEST_CELLS_FOR_A_VOTE = 50
_MOST_VOTING_BATCHES = 100


def _memory(size: Sizes) -> int:
    batches = _MOST_VOTING_BATCHES if size.config.integrate or size.config.batch else 1
    return (size.reading_bytes + 48 * batches * size.columns) * size.is_expression


GENES = Step("genes", 2, _memory, time=lambda size: Work(0.5, 12 * size.billion_values))


def _pooled_batches(sizes: np.ndarray) -> np.ndarray:
    """Each one's new number. Those too small for variances count as one, or join the largest."""
    batch = np.arange(len(sizes))
    for _ in range(2):
        pooled = np.bincount(batch, sizes)
        small = pooled[batch] < _FEWEST_CELLS_IN_A_BATCH
        enough = sizes[small].sum() >= _FEWEST_CELLS_IN_A_BATCH
        batch = np.where(small, len(pooled) if enough else pooled.argmax(), batch)
    return np.unique(batch, return_inverse=True)[1]


def _scaled_genes(var: pd.DataFrame) -> np.ndarray:
    """Scaling has erased the variances, so the choice must have been made before."""
    flagged = np.flatnonzero(var.get("highly_variable", []))
    if len(flagged) < 2 and len(var) > MOST_SCALED_GENES:
        raise InputError(
            f"scaled values of {len(var):,} genes, more than {MOST_SCALED_GENES:,}, need "
            "var['highly_variable']; or give the counts with --layer, or an embedding with --rep"
        )
    return flagged if len(flagged) >= 2 else np.arange(len(var))


def _chosen(
    parts: Parts, counts: np.ndarray, choose: Callable[..., np.ndarray], n_genes: int
) -> Arrays:
    return {"genes": choose(counts, *summed_moments(parts), n_genes)}


def _voting_batches(batches: np.ndarray | Batches | None, keep: np.ndarray) -> np.ndarray:
    """Numbered without gaps; −1 for a cell that is left out."""
    if isinstance(batches, Batches):
        return batches.pooled(_FEWEST_CELLS_FOR_A_VOTE, _MOST_VOTING_BATCHES)
    batch = keep.astype(np.int32) - 1
    if batches is not None:
        batch[keep] = recoded(batches[keep], _pooled_batches(sizes_of(batches[keep])))
    return batch


def _weighted(parts: Parts, counts: np.ndarray, n_genes: int) -> Arrays:
    sums, squares = summed_moments(parts)
    genes = np.arange(sums.shape[1])
    if len(genes) > n_genes:
        genes = genes_above_the_trend(counts, sums, squares, n_genes)
    means, variances, _ = means_and_variances(counts, sums[:, genes], squares[:, genes])
    power = PANEL_POWER if sums.shape[1] <= MOST_GENES_IN_A_PANEL else 1
    return {"genes": genes} | vars(Scaling.of(means, variances, power))


def _variable_genes(
    context: Context, expression: Expression, batches: np.ndarray | Batches | None, config: Config
) -> Arrays:
    batch, matrix = _voting_batches(batches, expression.keep), expression.source.matrix
    counts, logged = sizes_of(batch), expression.normalisation
    is_scaled = config.preprocessing == "scaled"
    choose = variable_genes if isinstance(batches, Batches) else as_scanpy_chooses

    def build(stage: Stage) -> dict:
        convert = logged if is_scaled else logged.linear
        parts = gene_moments(stage, matrix, convert, matrix.shape[1], batch)
        func, *more = (_weighted,) if is_scaled else (_chosen, choose)
        stage.compute_parts("choosing genes", func, [(parts, counts, *more, config.n_genes)])
        return {}

    rule = "trend" if is_scaled else choose.__name__
    inputs = {"n_genes": config.n_genes, "batches": array_key(batch), "rule": rule}
    return context.stage(GENES, expression.inputs | inputs, build).parts("choosing genes").read(0)


def choose_genes(
    context: Context, expression: Expression, batches: np.ndarray | Batches | None, config: Config
) -> Normalisation:
    """What brings cells to those genes. `Batches` are those of an integration."""
    if expression.normalisation.kind == "scaled":
        found = {"genes": _scaled_genes(expression.var)}
    elif len(expression.var) <= config.n_genes and config.preprocessing == "unscaled":
        found = {"genes": np.arange(len(expression.var))}
    else:
        found = _variable_genes(context, expression, batches, config)
    if len(genes := found.pop("genes")) < 2:
        raise InputError(f"PCA needs at least 2 genes that vary, and there are {len(genes)}")
    scaling = Scaling(**found) if found else None
    return replace(expression.normalisation, columns=genes, scaling=scaling)
