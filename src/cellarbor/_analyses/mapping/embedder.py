"""From a query's own matrix to the embedding that the reference's tree was built in."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import brentq

from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._io.features import find_features, find_names, has_names, require_names
from cellarbor._io.matrix import Block, canonical, dense
from cellarbor._model.result import Result
from cellarbor._model.transform import Normalisation, Transform

logger = logging.getLogger("cellarbor")

LEAST_SHARE_OF_GENES = 0.5
_SHARE_WITHOUT_A_WARNING = 0.8
# With fewer of all the reference's genes, a cell's total is no measure of its depth.
_SHARE_FOR_A_TOTAL = 0.7
_FILLING_ROUNDS = 3
_LISTED = 3


@dataclass(frozen=True)
class Columns:
    """Where the query has each of the genes, or dimensions, that the reference uses; or −1."""

    at: np.ndarray
    names: np.ndarray
    has_most_genes: bool = True
    """Of all the reference's genes, and not only of those that it uses."""

    @property
    def missing(self) -> np.ndarray:
        return self.names[self.at < 0]


def _some(names: Any) -> str:
    return ", ".join(map(str, names[:_LISTED]))


def _match_genes(reference: Result, transform: Transform, var: pd.DataFrame) -> Columns:
    element, genes = reference.model.health.input, transform.genes
    is_there = element != "raw/X" or "raw/X" in reference.dataset.keys("")
    everything = reference.dataset.var(element if is_there else "X")
    require_names(everything, "the reference")
    require_names(var, "the query")
    at = transform.columns
    if at.max() >= len(everything) or not np.array_equal(everything.index[at], genes):
        # The reference has lost genes, or their order, since its run.
        everything = everything[~everything.index.duplicated(keep=False)]
        everything = everything.reindex(everything.index.union(genes, sort=False))
        at = everything.index.get_indexer(genes)
    columns = Columns(
        find_features(everything, var)[at], genes, len(var) >= _SHARE_FOR_A_TOTAL * len(everything)
    )
    n_found = len(genes) - len(columns.missing)
    if n_found < LEAST_SHARE_OF_GENES * len(genes):
        in_any_case = (find_names(list(genes), var) >= 0).mean() >= LEAST_SHARE_OF_GENES
        raise InputError(
            f"the query has only {n_found:,} of the {len(genes):,} genes that the reference uses, "
            f"and needs {LEAST_SHARE_OF_GENES:.0%}. It lacks {_some(columns.missing)}, and its own "
            f"begin with {_some(var.index)}. "
            + (
                "The names differ in case. If it is another species, rename them to orthologues"
                if in_any_case
                else "Put matching names in var_names, var['gene_ids'] or var['gene_symbols']"
            )
        )
    return columns


def _match_dimensions(reference: Result, query: Dataset, element: str) -> Columns:
    theirs = reference.model.health.input
    width = reference.dataset.matrix(str(reference.model.health.embedding)).shape[1]
    is_there = theirs == "X" or reference.dataset.has(theirs)
    wanted, var = reference.dataset.features(theirs) if is_there else None, query.features(element)
    if wanted is None or var is None or not (has_names(wanted) and has_names(var)):
        if (found := query.matrix(element).shape[1]) != width:
            raise InputError(
                f"{element} has {found:,} columns in the query, and the reference was built on "
                f"{width:,}; both must come from one model, such as the same scVI or PCA"
            )
        return Columns(np.arange(width), np.arange(width))
    columns = Columns(find_features(wanted, var), wanted.index.to_numpy(object))
    if len(columns.missing):
        raise InputError(
            f"the reference was built on the columns of {theirs} as they are, and the query lacks "
            f"{len(columns.missing):,} of them, such as {_some(columns.missing)}"
        )
    return columns


def match_columns(reference: Result, query: Dataset, element: str) -> Columns:
    transform = reference.model.transform
    if transform is None:
        return _match_dimensions(reference, query, element)
    columns = _match_genes(reference, transform, query.var(element))
    if n_missing := len(columns.missing):
        is_many = n_missing > (1 - _SHARE_WITHOUT_A_WARNING) * len(columns.at)
        logger.log(
            logging.WARNING if is_many else logging.INFO,
            "%d of the reference's %d genes are missing from the query, such as %s",
            *(n_missing, len(columns.at), _some(columns.missing)),
        )
    return columns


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

    normalisation: Normalisation
    undoes_logarithm: bool
    means: np.ndarray
    axes: np.ndarray
    filling: np.ndarray
    """Adds what the missing genes would have given, as the others predict them."""

    def values(self, block: Block) -> Any:
        values = self.normalisation(canonical(block).expm1() if self.undoes_logarithm else block)
        values.sort_indices()  # so that sums do not depend on the order of the query's genes
        return values

    def embed(self, values: sp.csr_matrix) -> np.ndarray:
        return ((values @ self.axes - self.means @ self.axes) @ self.filling).astype(np.float32)


Embedder = AsGiven | Projection


def projection_for(
    transform: Transform, columns: Columns, kind: str, depth: float, sample: Callable[[], Block]
) -> Projection:
    """The query's values, of this kind and median total, are brought to the reference's scale."""
    if (kind == "scaled") != (transform.kind == "scaled"):
        raise InputError(
            f"the reference was built on {transform.kind} values, and the query holds {kind} ones; "
            "scaled values go only with scaled ones, so name another --layer"
        )
    present = columns.at >= 0
    lost = transform.axes[~present].astype(float)
    powers = [np.linalg.matrix_power(lost.T @ lost, n) for n in range(_FILLING_ROUNDS + 1)]
    filling = np.sum(powers, axis=0)
    is_as_it_is = kind == transform.kind and (
        kind != "normalised" or np.isclose(depth, transform.depth, rtol=0.01)
    )
    steps = Normalisation(kind if is_as_it_is else "counts", transform.depth, columns.at[present])
    undoes = kind == "log" and not is_as_it_is
    found = Projection(steps, undoes, transform.means[present], transform.axes[present], filling)
    if steps.kind == "counts" and (transform.kind == "log" or not columns.has_most_genes):
        return replace(found, normalisation=replace(steps, depth=_matching_depth(found, sample())))
    return found


def _matching_depth(projection: Projection, sample: Block) -> float:
    """The total at which the genes have the mean that they have in the reference."""
    at_one = replace(projection, normalisation=replace(projection.normalisation, depth=1.0))
    shares = np.expm1(at_one.values(sample).data.astype(float))
    wanted = projection.means.sum(dtype=float) * sample.shape[0]

    def excess(log_depth: float) -> float:
        return np.log1p(np.exp(log_depth) * shares).sum() - wanted

    if not excess(-10) < 0 < excess(60):
        raise InputError(
            "the query's cells hardly express any of the genes that the reference uses"
        )
    return float(np.exp(brentq(excess, -10, 60, xtol=1e-4)))
