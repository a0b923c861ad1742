"""The stages in order. The command line and the Python API both run this."""

import logging
from typing import Any

from cellarbor.config import Config
from cellarbor.diffusion import exact
from cellarbor.errors import InputError
from cellarbor.runtime.context import Context
from cellarbor.stages import fields, tree
from cellarbor.stages.annotation import scored_fields
from cellarbor.stages.exact import exact_diffusion
from cellarbor.stages.graph import given_graph, knn_graph
from cellarbor.stages.landmarks import coarsen_graph, place_landmarks
from cellarbor.stages.neighbors import find_neighbors
from cellarbor.stages.operator import far_field_for, first_steps, landmark_diffusion
from cellarbor.stages.points import prepare_points, source_key
from cellarbor.stages.reference import Reference
from cellarbor.stages.result import Result
from cellarbor.stages.selection import batch_codes, batch_column, chosen_cells, require_enough
from cellarbor.store.dataset import Additions, Dataset, ExtendedDataset, StackedDataset
from cellarbor.store.matrix import CellRows

logger = logging.getLogger("cellarbor")

_MOSTLY = 0.5


def check_input(dataset: Dataset, config: Config) -> None:
    """Refuse what can be seen to be wrong before any worker is started."""
    key = source_key(dataset, config)
    require_enough(dataset.n_obs, "cells")
    n_columns = dataset.matrix(key).shape[1]
    if isinstance(dataset, StackedDataset) and not key.startswith("obsm/"):
        most = max(file.matrix(key).shape[1] for file in dataset.files)
        if n_columns < 2:
            raise InputError("the input files share fewer than 2 gene names")
        if n_columns < most:
            level = logging.WARNING if n_columns < _MOSTLY * most else logging.INFO
            logger.log(
                level, "the files share %d of up to %d genes; only those are kept", n_columns, most
            )
    if n_columns == 0:
        raise InputError(f"{key} has no columns")
    if config.rep and f"X_{config.key}" == config.rep:
        raise InputError(f"the result would replace its own input {config.rep}; choose another key")
    if config.batch:
        dataset.require("obs", config.batch)
    n_chosen = int(chosen_cells(dataset, config.within).sum())
    if config.method == "exact":
        exact.check_size(n_chosen)


def diffuse(context: Context, dataset: Dataset, config: Config) -> Additions:
    points = neighbors = None
    if config.graph:
        nodes, graph = given_graph(context, dataset, config)
        landmarks = coarsen_graph(context, graph, config)
    else:
        points = prepare_points(context, dataset, config)
        nodes, neighbors = points.nodes, find_neighbors(context, points, config)
        graph = knn_graph(context, neighbors)
        landmarks = place_landmarks(context, points, neighbors, config)
    if config.method == "exact":
        diffusion = exact_diffusion(context, points, graph, landmarks, config)
    else:
        diffusion = landmark_diffusion(context, graph, landmarks, far_field_for(landmarks, config))

    key, additions = (
        config.key,
        fields.diffusion_fields(dataset, nodes, landmarks, diffusion, config),
    )
    health: dict[str, Any] = nodes.summary | graph.summary
    health |= {"n_cells": dataset.n_obs, "n_leaves": landmarks.count}
    if points and neighbors:
        health |= neighbors.summary | {"metric": points.metric, "embedding": points.source}
        additions.obsp[f"{key}_knn"] = fields.neighbor_matrix(neighbors, nodes)
        if not config.rep:
            additions.obsm[f"{key}_pca"] = points.plain
    if config.method == "exact":
        weights = fields.leaf_weights(landmarks, first_steps(context, graph, landmarks))
        additions.obsm[f"{key}_leaf_weights"] = CellRows(weights, nodes.node_of_cell)
    additions.uns[key]["health"] = health
    return additions


def _check_batches(dataset: Dataset, config: Config, result: Result) -> None:
    column = batch_column(dataset, config)
    batches = batch_codes(dataset, column)
    if batches is None:
        return
    share = tree.share_in_single_batch_branches(result.linkage, result.leaves, batches)
    result.info["health"] |= {"batch": column, "single_batch_share": share}
    if share > _MOSTLY:
        logger.warning(
            "%.0f%% of cells are in top branches that each come from one batch of %r, so the "
            "tree may show batches and not types; give an integrated embedding (scVI, Harmony) "
            "with --rep",
            *(100 * share, column),
        )


def analyse(
    context: Context, dataset: Dataset, config: Config, reference: Reference | None = None
) -> Additions:
    """Everything that a run adds to the data. Nothing before the scores sees `reference`."""
    key, additions = config.key, diffuse(context, dataset, config)
    result = Result(ExtendedDataset(dataset, additions), key)
    between_leaves = tree.leaf_distances(context, result)
    linkage = result.info["linkage"] = tree.find_tree(context, result, between_leaves)
    for n_groups in config.cuts:
        additions.obs[f"{key}_cut_{n_groups}"] = tree.cut_column(linkage, result.leaves, n_groups)
    ball = tree.place_in_ball(context, result, between_leaves, config.ball_dimensions)
    additions.obsm[f"X_{key}"] = ball
    _check_batches(dataset, config, result)
    if reference is not None:
        scored = scored_fields(context, result, reference, config)
        additions.obs |= scored.obs
        additions.uns |= scored.uns
    additions.uns[key]["stages"] = fields.cost_table(context.costs)
    fields.load_spectrum(additions.uns[key])
    return additions
