"""Fits a query's batch correction, residual axes and novelty, on a sample of its cells."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._analyses.mapping.batch_transfer import choose_lenders, with_borrowed
from cellarbor._model.correction import Correction
from cellarbor._model.metric import searchable
from cellarbor._numerics.knn.brute_force import Lists
from cellarbor._numerics.mapping import thresholds
from cellarbor._numerics.mapping.novelty import Anchors, Displacements, measure_displacements
from cellarbor._numerics.mapping.residuals import Residuals, fit_residuals, gene_gains
from cellarbor._numerics.mapping.shared_types import GroupMeans, SharedTypes, shared_types
from cellarbor._numerics.mapping.votes import neighbor_means


@dataclass(frozen=True)
class QuerySample:
    embedding: np.ndarray
    batch: np.ndarray
    levels: np.ndarray
    """As in `Batches`."""
    values: sp.csr_matrix | None = None
    """Log-normalised. With the reference's means and axes, for the genes that both have."""
    means: Any = None
    axes: Any = None


def extended(embedding: np.ndarray, extra: np.ndarray, metric: str) -> np.ndarray:
    """The points that are searched, and beside them the extra axes on the same scale."""
    if metric == "cosine":
        extra = extra / np.maximum(np.linalg.norm(embedding, axis=1, keepdims=True), 1e-30)
    return np.hstack([searchable(embedding, metric), extra.astype(np.float32)])


@dataclass(frozen=True)
class Calibration:
    correction: Correction | None
    residuals: Residuals
    displacements: Displacements

    @classmethod
    def fit(
        cls,
        query: QuerySample,
        reference: np.ndarray,
        clusters: Correction | None,
        metric: str,
        seed: int,
    ) -> Self:
        """`reference` is a sample of its embedding. Without `clusters`, no cell is moved.

        A new type must not pass for a batch effect. So each round fits the effects again, on the
        cells that the round before has found to be known, and the first on the shared types.
        """
        anchors, rng = Anchors.of(searchable(reference, metric), seed), np.random.default_rng(seed)
        batch, n_batches = query.batch, query.levels.shape[1]
        shared = _shared_types(query, reference, seed)
        is_known, correction, places = shared.is_shared, None, query.embedding

        def nearest(embedding: np.ndarray) -> Lists:
            return anchors.cells.search(searchable(embedding, metric), thresholds.K)

        for number in range(thresholds.CALIBRATION_ROUNDS):
            if clusters:
                correction = _corrected_by(query, is_known, clusters)
                if number == 0:
                    known = places[is_known], batch[is_known]
                    lenders = choose_lenders(
                        correction, clusters, *known, lambda at: nearest(at)[1].mean()
                    )
                correction = with_borrowed(correction, clusters, lenders)
                places = correction.apply(query.embedding, batch)
            if correction and number == 0:
                # Of a batch that may be all of one new type, nothing is known yet.
                is_known = is_known & (~correction.shifts.is_lone[batch] | (shared.effect > 0))
            near = nearest(places)[0]
            residuals, along = Residuals.none(places.shape[1], n_batches), places[:, :0]
            if query.values is not None:
                gains = np.ones(len(query.axes))
                if number > 0 and is_known.sum() >= thresholds.FEWEST_CELLS_FOR_AN_EFFECT:
                    expected = neighbor_means(reference, near[is_known])
                    if (
                        expected.var(axis=0).sum()
                        > thresholds.VARIED_FOR_GAINS * reference.var(axis=0).sum()
                    ):
                        gains = gene_gains(query.values[is_known], expected, query.axes)
                cells = query.values, places, batch, n_batches, is_known
                residuals = fit_residuals(
                    *cells, means=query.means, axes=query.axes, gains=gains, rng=rng
                )
                along = query.values @ residuals.axes if residuals.axes.size else along
            points = extended(places, residuals.of(along, places, batch), metric)
            unit = np.linalg.norm(places, axis=1) + 1e-30 if metric == "cosine" else 1
            in_units = replace(shared, effect=shared.effect / unit)
            displacements, is_known = measure_displacements(anchors, points, near, in_units, seed)
        return cls(correction, residuals, displacements)

    def as_arrays(self) -> dict[str, Any]:
        parts = {
            "correction": self.correction.as_arrays() if self.correction else {},
            "residuals": vars(self.residuals),
            "displacements": self.displacements.as_arrays(),
        }
        return {f"{part}.{k}": v for part, arrays in parts.items() for k, v in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        def part(name: str) -> dict[str, Any]:
            return {k.partition(".")[2]: v for k, v in arrays.items() if k.startswith(f"{name}.")}

        return cls(
            Correction.from_arrays(part("correction")) if part("correction") else None,
            Residuals(**part("residuals")),
            Displacements.from_arrays(part("displacements")),
        )


def _shared_types(query: QuerySample, reference: np.ndarray, seed: int) -> SharedTypes:
    batch, points, values = query.batch, query.embedding, query.values
    found = SharedTypes(np.ones(len(batch), bool), np.zeros(len(batch)))
    if values is not None:  # New types may differ from each other only beyond the reference's axes.
        cells = values, points, batch, query.levels.shape[1], found.is_shared
        gains, rng = np.ones(len(query.axes)), np.random.default_rng(seed)
        residuals = fit_residuals(*cells, means=query.means, axes=query.axes, gains=gains, rng=rng)
        if residuals.axes.size:
            points = np.hstack([points, residuals.of(values @ residuals.axes, points, batch)])
    for rows in pd.Series(batch).groupby(batch).indices.values():
        if len(rows) < 2 * thresholds.CELLS_IN_A_GROUP:
            continue
        groups = GroupMeans.of(points[rows], (points if values is None else values)[rows], seed)
        if values is not None:
            places = (groups.means - query.means) @ query.axes
            beyond = groups.means - query.means - places @ query.axes.T
            groups = replace(groups, means=np.hstack([places, beyond]))
        own = shared_types(groups, reference)
        found.is_shared[rows], found.effect[rows] = own.is_shared, own.effect
    return found


def _corrected_by(query: QuerySample, cells: np.ndarray, clusters: Correction) -> Correction:
    embedding, batch = query.embedding[cells], query.batch[cells]
    return clusters.for_query(lambda summed: summed(embedding, batch), query.levels)
