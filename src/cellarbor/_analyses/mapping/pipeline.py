"""The steps of a mapping in order, and the account of what they found."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._analyses.mapping.atlas import open_atlas, sample_atlas
from cellarbor._analyses.mapping.cell_fields import coordinate_fields, state_fields, tree_fields
from cellarbor._analyses.mapping.labels import by_kernel, by_labelling, label_fields, learnt_labels
from cellarbor._analyses.mapping.placing import UNKNOWN_ABOVE, place_cells
from cellarbor._analyses.mapping.query import Query, calibrate, open_query
from cellarbor._analyses.mapping.request import MapRequest
from cellarbor._analyses.mapping.results import Mapping
from cellarbor._analyses.mapping.unknown import Groups, group_markers, group_unknown
from cellarbor._analyses.naming.pipeline import name_fields, with_labels
from cellarbor._analyses.quality import warn_of_quality
from cellarbor._engine.context import Context, cost_table
from cellarbor._fit.pipeline import expression_beside
from cellarbor._fit.quality.findings import suspect_column
from cellarbor._fit.quality_control import quality_fields
from cellarbor._fit.values import Expression
from cellarbor._io.additions import Additions, ExtendedDataset
from cellarbor._io.columns import as_stored
from cellarbor._model import fields
from cellarbor._model.quality import poor_clades
from cellarbor._model.result import GENES_IN_A_NAME, Result, run_tag
from cellarbor._model.storage import sparing_users_columns
from cellarbor._model.transform import Normalisation

logger = logging.getLogger("cellarbor")


def _markers(context: Context, request: MapRequest, query: Query, groups: Groups) -> Any:
    n_markers = request.reference.model.params.n_markers
    keep = query.batches.of_cell >= 0
    if not (n_markers and len(groups.beside)):
        return None
    if query.kind == "embedding":
        expression = expression_beside(context, request.query, request.config)
    else:
        normalisation = Normalisation(query.kind, float(np.median(query.source.survey.depth[keep])))
        var, kept = request.query.var(query.source.element), query.columns.kept
        var = var if kept is None else var.iloc[kept]
        expression = Expression(query.source, var, keep, normalisation)
    return expression and group_markers(context, expression, groups, n_markers)


def _group_table(
    request: MapRequest, groups: Groups, novelty: np.ndarray, markers: pd.DataFrame | None
) -> pd.DataFrame:
    clades, is_unknown = request.reference.clades, groups.of_cell >= 0
    by_group = pd.Series(novelty[is_unknown]).groupby(groups.of_cell[is_unknown])
    genes: list[Any] = [
        [] if markers is None else markers["gene"][markers["group"] == n] for n in groups.names
    ]
    table = {
        "group": np.array(groups.names, object),
        "n_cells": by_group.size().to_numpy(),
        "clade": clades.ids[np.maximum(clades.parent[groups.beside], 0)],
        "beside": clades.ids[groups.beside],
        "novelty": by_group.median().to_numpy(),
        "name": np.array([" ".join(list(own)[:GENES_IN_A_NAME]) for own in genes], object),
    }
    return as_stored(pd.DataFrame(table))


def _account(
    context: Context,
    request: MapRequest,
    query: Query,
    groups: Groups,
    clade: np.ndarray,
    novelty: np.ndarray,
) -> Mapping:
    reference, is_unknown = request.reference, groups.of_cell >= 0
    markers, n_placed = _markers(context, request, query, groups), int((clade >= 0).sum())
    if 2 * is_unknown.sum() > n_placed:
        cause = (
            "its embedding is not the reference's" if request.config.rep else "it is another tissue"
        )
        logger.warning(
            "most of the query's cells are unknown; perhaps %s, or it has only one of the "
            "reference's types and a large batch effect",
            cause,
        )
    return Mapping(
        reference=Path(reference.dataset.name).name,
        n_cells=len(clade),
        n_excluded=len(clade) - n_placed,
        n_unsure=int(((clade >= 0) & ~reference.clades.is_tip[clade] & ~is_unknown).sum()),
        n_unknown=int(is_unknown.sum()),
        n_batches=len(query.batches) * request.corrects,
        n_genes=len(request.columns.at) if reference.model.transform else 0,
        missing_genes=query.columns.missing.astype(object),
        groups=_group_table(request, groups, novelty, markers),
        markers=markers,
        label=request.options.label,
    )


def _quality(request: MapRequest, query: Query, clade: np.ndarray) -> Additions:
    """A cell that falls into a poor clade of the reference is as suspect as those there."""
    clades, poor = request.reference.clades, poor_clades(request.reference)["reason"]
    of_clade = poor.reindex(clades.index).to_numpy(object)
    suspect = {fields.SUSPECT: suspect_column(of_clade, clade)} if len(poor) else {}
    source = query.source if query.columns.kept is None else None
    return quality_fields(
        query.samples, request.config, query.screening, source, clades, clade, lambda _: suspect
    )


def map_cells(context: Context, request: MapRequest) -> Additions:
    """Everything that a mapping adds to the query."""
    reference, key, seed = request.reference, request.config.key, request.config.seed
    clades, query = reference.clades, open_query(context, request)
    atlas, cells = open_atlas(context, reference, request.plain, seed)
    samples = sample_atlas(context, atlas, cells, request.plain, seed)
    calibration = calibrate(context, request, query, atlas, samples)
    labelling = learnt_labels(context, request, atlas, cells)
    threshold = request.options.threshold
    placed = place_cells(
        context, query, calibration, atlas, labelling, reference, threshold=threshold, seed=seed
    )
    novelty = placed.rows("novelty").read()
    is_unknown, anchors = novelty > UNKNOWN_ABOVE, samples[0]
    tips, metric = reference.tips[cells[anchors.at]], request.plain.metric
    groups = group_unknown(
        context, placed, is_unknown, anchors, tips, clades, metric=metric, seed=seed
    )
    on_the_tree, clade = tree_fields(request, atlas, cells, placed, groups)

    earlier = fields.top_elements(request.query, key)
    additions = Additions(stale=[name for name in earlier if name != query.source.element])
    additions |= state_fields(request, placed) | on_the_tree
    additions |= coordinate_fields(request, atlas, placed)
    unknown = pd.Categorical.from_codes(groups.of_cell, pd.Index(groups.names, dtype=object))
    additions |= fields.additions_of(key, {fields.NOVELTY: novelty, fields.UNKNOWN: unknown})
    if request.options.only_places:
        return additions
    additions |= _quality(request, query, clade)
    warn_of_quality(Result(ExtendedDataset(request.query, additions), key))
    found = _account(context, request, query, groups, clade, novelty)
    if request.labels is not None:
        if labelling:
            guesses = by_labelling(labelling, placed)
        else:
            mapped = Result(ExtendedDataset(request.query, additions), key)
            guesses = by_kernel(context, request, mapped)
        additions |= label_fields(request, guesses, clade, is_unknown)
        found = replace(found, label_accuracy=guesses.accuracy)
    names = with_labels(reference, request.labels)
    additions |= name_fields(key, names, np.where(is_unknown, -1, clade))
    stored = replace(found, tag=run_tag(placed.key)).stored()
    additions |= Additions(uns={fields.QUERY_MAPPING.name(key, stored["tag"]): stored})
    record = {fields.MAPPING: stored, fields.STAGES: cost_table(context.costs)}
    return sparing_users_columns(request.query, key, additions | fields.additions_of(key, record))
