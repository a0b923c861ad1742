"""Clusters the unknown cells, and finds each group's place on the tree and its markers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cellarbor._analyses.mapping.atlas import Sampled
from cellarbor._analyses.mapping.calibration import extended
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.rows import RowArray
from cellarbor._engine.sampling import fetch, sample_positions
from cellarbor._engine.stage import Stage, Step
from cellarbor._fit.clades.markers import find_markers
from cellarbor._fit.values import Expression
from cellarbor._io.columns import as_stored
from cellarbor._io.fingerprints import array_key
from cellarbor._model.clades import ROOT, Clades
from cellarbor._model.metric import searchable
from cellarbor._numerics.clustering.split_test import DISTINCT
from cellarbor._numerics.clustering.subclustering import Cells, LDARule, divide
from cellarbor._numerics.counting import positions_of, recoded, sizes_of
from cellarbor._numerics.kmeans import indicator
from cellarbor._numerics.mapping.thresholds import CLEARLY_CLOSER

_CELLS_DIVIDED = 4000
UNKNOWN = Step("unknown", 1, lambda size: 24 * size.block * size.width + 12_000 * _CELLS_DIVIDED)


@dataclass(frozen=True)
class Groups:
    """From the largest to the smallest."""

    of_cell: np.ndarray
    """−1 for a known cell."""
    beside: np.ndarray
    """The clade that each would be the sister of."""
    closest: np.ndarray
    """The reference cell in that clade that is nearest to it, by its place in the index."""

    @property
    def names(self) -> list[str]:
        return [f"U{number + 1}" for number in range(len(self.beside))]


def _distinct_groups(points: np.ndarray, rng: np.random.Generator) -> LDARule:
    """By the tests of a run. Groups without a gap between them stay one."""
    points = rng.permutation(points)
    division = divide(Cells(points, points), True, rng)
    if division.assigner is None:
        return LDARule(np.zeros((points.shape[1], 1)), np.zeros(1), np.zeros(1, int))
    touching = sp.lil_matrix((division.n_groups,) * 2)
    for pair, boundary in division.boundaries.items():
        touching[pair] = boundary.verdict != DISTINCT
    joined, rule = connected_components(touching, directed=False)[1], division.assigner
    return LDARule(rule.weights, rule.offsets, joined[rule.group_of_part])


def _closest_relative(
    mean: np.ndarray, means: np.ndarray, is_tip: np.ndarray, parent: np.ndarray, sister: np.ndarray
) -> int:
    """The clade whose sister a group with this mean would be. `means` are NaN for empty clades.

    From the nearest tip it rises until it is clearly nearer to a clade than that clade's sister.
    """
    to_group, to_sister = (np.linalg.norm(means - other, axis=1) for other in (mean, means[sister]))
    clade = int(np.nanargmin(np.where(is_tip, to_group, np.nan)))
    while parent[clade] >= 0 and not to_group[clade] < CLEARLY_CLOSER * to_sister[clade]:
        clade = parent[clade]
    return int(clade)


def _rule(points: np.ndarray, seed: int) -> Arrays:
    return vars(_distinct_groups(points, np.random.default_rng([seed, 22])))


def _assigned(
    arrays: list[RowArray], rows: slice, is_unknown: np.ndarray, metric: str, rule: Parts
) -> Arrays:
    corrected, extra = (array.read(rows)[is_unknown] for array in arrays)
    points, assigner = extended(corrected, extra, metric), LDARule(**rule.read(0))
    group = assigner(points)
    # At the length of the reference's points, so that their distances can be compared.
    points = searchable(points, metric)
    members = indicator(group, assigner.group_of_part.max() + 1)
    return {"group": group, "sums": members.T @ points.astype(float)}


def _places(
    means: np.ndarray, points: np.ndarray, tips: np.ndarray, clades: Clades
) -> tuple[np.ndarray, np.ndarray]:
    """For each group's mean: the clade beside it, and the nearest of `points` in that."""
    points = np.pad(points, ((0, 0), (0, means.shape[1] - points.shape[1])))
    sizes = np.bincount(tips, minlength=len(clades))
    # The sample favours small clades, so each counts as it did in the run.
    weights = (clades.n_cells / np.maximum(sizes, 1))[tips, None]
    sums, totals = (
        clades.summed_up(indicator(tips, len(clades)).T @ (weights * values))
        for values in (points, 1)
    )
    centres = sums / np.where(totals > 0, totals, np.nan)
    beside, closest = np.empty((2, len(means)), int)
    for group, mean in enumerate(means):
        beside[group] = _closest_relative(
            mean, centres, clades.is_tip, clades.parent, clades.sister
        )
        inside = np.flatnonzero((tips >= beside[group]) & (tips < clades.end[beside[group]]))
        closest[group] = inside[np.linalg.norm(points[inside] - mean, axis=1).argmin()]
    return beside, closest


def group_unknown(
    context: Context,
    placed: Stage,
    is_unknown: np.ndarray,
    anchors: Sampled,
    anchor_tips: np.ndarray,
    clades: Clades,
    *,
    metric: str,
    seed: int,
) -> Groups:
    cells, of_cell = positions_of(is_unknown), np.full(len(is_unknown), -1, np.int32)
    if len(cells) == 0:
        return Groups(of_cell, cells, cells)
    arrays = [placed.rows("corrected"), placed.rows("extra")]

    def build(stage: Stage) -> dict:
        some = cells[sample_positions(len(cells), _CELLS_DIVIDED, seed)]
        corrected, extra = (fetch(context, array, some) for array in arrays)
        rule = stage.compute_parts("dividing", _rule, [(extended(corrected, extra, metric), seed)])
        blocks = [rows for rows in arrays[0].blocks if is_unknown[rows].any()]
        tasks = [(arrays, rows, is_unknown[rows], metric, rule) for rows in blocks]
        stage.compute_parts("assigning", _assigned, tasks)
        return {}

    inputs = {"placed": placed.key, "cells": array_key(is_unknown), "seed": seed}
    parts = context.stage(UNKNOWN, inputs, build).parts("assigning")
    group = np.concatenate([part["group"].astype(np.int16) for part in parts])
    sums, sizes = sum(part["sums"] for part in parts), sizes_of(group)
    order = np.argsort(-sizes, kind="stable")
    of_cell[cells] = recoded(group, np.argsort(order))
    order = order[sizes[order] > 0]
    means = np.asarray(sums)[order] / sizes[order, None]
    beside, closest = _places(means, searchable(anchors.embedding, metric), anchor_tips, clades)
    return Groups(of_cell, beside, anchors.at[closest])


def group_markers(
    context: Context, expression: Expression, groups: Groups, n_markers: int
) -> pd.DataFrame:
    """Against all other cells of the query."""
    # As the tips of a ladder, whose last rung holds the known cells, groups are clades like any.
    rungs = [ROOT + "2" * number for number in range(len(groups.beside) + 1)]
    ids = np.array([name for rung in rungs for name in (rung, f"{rung}1")][:-1], object)
    ladder = Clades(ids, *[np.empty(0, int)] * 6)
    tips = np.where(groups.of_cell >= 0, 2 * groups.of_cell + 1, len(ids) - 1).astype(np.int32)
    table = find_markers(context, expression, ladder, tips, n_markers).astype({"gene": object})
    table.insert(
        0,
        "group",
        table["clade"].astype(object).map(dict(zip(ids[1::2], groups.names, strict=True))),
    )
    table = table[table["group"].notna() & (table["against"] == "rest")]
    return as_stored(table.drop(columns=["clade", "against"]).astype({"group": object}))
