"""Finds the reference's genes, or dimensions, among the columns that a query has measured."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._analyses.mapping.rescaling import QueryValues, ReferenceScale, rescaling_for
from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._io.features import KIND, find_features, find_names, has_names, require_names
from cellarbor._model.result import Result
from cellarbor._model.transform import Transform
from cellarbor._numerics.mapping.missing_genes import expected_detections, padded
from cellarbor._numerics.mapping.thresholds import (
    FEWEST_CELLS_FOR_ZEROS,
    LEAST_PADDED_SHARE,
    LEAST_SHARE_OF_GENES,
    SHARE_WITHOUT_A_WARNING,
    SURE_DETECTIONS,
)

logger = logging.getLogger("cellarbor")

_LISTED = 3


@dataclass(frozen=True)
class Columns:
    of_features: np.ndarray
    """Where the query has each column of the reference's input; or −1."""
    used: np.ndarray
    """Those that the tree was built on."""
    names: np.ndarray
    """Of those."""
    kept: np.ndarray | None = None
    """If the query also holds other modalities, its columns without them. Positions count these."""

    @property
    def at(self) -> np.ndarray:
        return self.of_features[self.used]

    @property
    def missing(self) -> np.ndarray:
        return self.names[self.at < 0]


def _some(names: Any) -> str:
    return ", ".join(map(str, names[:_LISTED]))


def _features_of(reference: Result, transform: Transform) -> tuple[pd.DataFrame, np.ndarray]:
    """What its `var` still says of the run's features, and the tree's genes among them."""
    element, totals, used = reference.model.health.input, reference.model.totals, transform.columns
    is_there = element != "raw/X" or "raw/X" in reference.dataset.keys("")
    var = reference.dataset.var(element if is_there else "X")
    distinct = var[~var.index.duplicated(keep=False)]
    if totals is not None:
        is_as_it_was = np.array_equal(var.index, totals.features)
        return var if is_as_it_was else distinct.reindex(totals.features), used
    if used.max() < len(var) and np.array_equal(var.index[used], transform.genes):
        return var, used
    var = distinct.reindex(distinct.index.union(pd.unique(transform.genes), sort=False))
    return var, var.index.get_indexer(transform.genes)


def _without_other_modalities(columns: Columns, var: pd.DataFrame) -> Columns:
    """Antibodies may be on another scale than the genes, so they are not even looked at."""
    if KIND not in var:
        return columns
    found = columns.of_features
    is_kept = var[KIND].isin(var[KIND].iloc[found[found >= 0]].unique()).to_numpy()
    if is_kept.all():
        return columns
    others = _some(var[KIND][~is_kept].unique())
    logger.info("the query's features of other kinds (%s) are left aside", others)
    found = np.where(found >= 0, np.cumsum(is_kept)[found] - 1, -1)
    return replace(columns, of_features=found, kept=np.flatnonzero(is_kept))


def _require_genes(columns: Columns, reason: str) -> None:
    if (n_found := (columns.at >= 0).sum()) < LEAST_SHARE_OF_GENES * len(columns.used):
        raise InputError(
            f"the query has only {n_found:,} of the {len(columns.used):,} genes that the reference "
            f"uses, and needs {LEAST_SHARE_OF_GENES:.0%}. It lacks {_some(columns.missing)}, "
            + reason
        )


def _match_genes(reference: Result, transform: Transform, var: pd.DataFrame) -> Columns:
    features, used = _features_of(reference, transform)
    if has_names(features) or has_names(var) or sorted(features.index) != sorted(var.index):
        require_names(features, "the reference")
        require_names(var, "the query")
        found = find_features(features, var)
    else:  # as two parts of one AnnData are, which earlier releases mapped
        logger.warning(
            "the genes of the reference and of the query are only numbered, and are matched by "
            "those numbers. The result is wrong unless both come from one matrix; else name them"
        )
        found = np.argsort(var.index)[np.argsort(np.argsort(features.index))]
    columns = Columns(found, used, transform.genes)
    if (columns.at >= 0).mean() < LEAST_SHARE_OF_GENES:
        advice = (
            "The names differ in case. If it is another species, rename them to orthologues"
            if (find_names(list(transform.genes), var) >= 0).mean() >= LEAST_SHARE_OF_GENES
            else "Put matching names in var_names, var['gene_ids'] or var['gene_symbols']"
        )
        _require_genes(columns, f"and its own begin with {_some(var.index)}. {advice}")
    return _without_other_modalities(columns, var)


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
        return Columns(*[np.arange(width)] * 3)  # type: ignore[arg-type]
    columns = Columns(
        find_features(wanted, var), np.arange(len(wanted)), wanted.index.to_numpy(object)
    )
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
    return _match_genes(reference, transform, query.var(element))


def _padded(
    columns: Columns, reference: ReferenceScale, query: QueryValues, least_share: float
) -> np.ndarray:
    """Which of the reference's features these cells have only as zeros that cannot be true."""
    found, at, transform = columns.of_features, columns.at, reference.transform
    is_seen = np.bincount(query.sample.indices, minlength=query.sample.shape[1]) > 0
    is_silent = (found >= 0) & ~is_seen[found]
    if not is_silent.any() or (is_silent | (found < 0))[columns.used].all():
        return is_silent
    values = rescaling_for(reference, query, found, at)[0].of_the_tree(query.sample, transform, at)
    genes, is_padded = columns.used[at >= 0], np.zeros_like(is_silent)
    if reference.totals:  # The other features matter only for the depth, and vary little.
        expected = reference.totals.shares * query.sample.nnz * (found >= 0)
        expected[genes] = 0
        is_padded = padded(is_silent, expected, expected > SURE_DETECTIONS, least_share)
    weights = np.ones(len(at)) if transform.weights is None else transform.weights
    known = transform.means[at >= 0], transform.axes[at >= 0], reference.variances, weights[at >= 0]
    is_padded[genes] = padded(is_silent[genes], *expected_detections(values, *known), least_share)
    return is_padded


def measured_columns(
    columns: Columns, reference: ReferenceScale, query: QueryValues, batch: np.ndarray
) -> Columns:
    """Without the genes that an outer join has filled with zeros, in all cells or in a `batch`."""
    is_padded = np.zeros(len(columns.of_features), bool)
    if query.scale.kind != "scaled" and len(batch) >= FEWEST_CELLS_FOR_ZEROS:
        is_padded = _padded(columns, reference, query, 0)
        sizes = np.bincount(batch)
        for number in np.flatnonzero((sizes >= FEWEST_CELLS_FOR_ZEROS) & (sizes < len(batch))):
            cells = replace(query, sample=query.sample[batch == number])
            rest = replace(columns, of_features=np.where(is_padded, -1, columns.of_features))
            is_padded |= _padded(rest, reference, cells, LEAST_PADDED_SHARE)
    columns = replace(columns, of_features=np.where(is_padded, -1, columns.of_features))
    n_zeros, n_missing = is_padded[columns.used].sum(), len(columns.missing)
    zeros = f"; {n_zeros:,} of them are there, but only as zeros in all cells or in a batch"
    _require_genes(columns, f"and {n_missing - _LISTED:,} more{zeros}. Map the data as measured")
    if n_missing:
        is_many = n_missing > (1 - SHARE_WITHOUT_A_WARNING) * len(columns.used)
        logger.log(
            logging.WARNING if is_many else logging.INFO,
            "%d of the reference's %d genes are missing from the query, such as %s%s",
            *(n_missing, len(columns.used), _some(columns.missing), zeros if n_zeros else ""),
        )
    return columns
