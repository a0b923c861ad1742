"""The steps in order. No label is read here."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor._engine.context import Context
from cellarbor._errors import InputError
from cellarbor._fit.clades.batch_mixing import MIXING, batch_mixing, single_batch_share
from cellarbor._fit.clades.disk import DISK, place_on_disk
from cellarbor._fit.clades.islands import ISLANDS, find_islands
from cellarbor._fit.clades.leaves import LEAVES, nest_leaves
from cellarbor._fit.clades.markers import MARKERS, marker_fields
from cellarbor._fit.clades.own_genes import OWN_GENES, divide_again
from cellarbor._fit.clades.splits import SPLITS, with_tested_splits
from cellarbor._fit.clades.subclustering import GROUPS, groups_of_graph, groups_of_points
from cellarbor._fit.clades.tree import TREE, clades_in, find_tree
from cellarbor._fit.diffusion.ball import BALL, place_in_ball
from cellarbor._fit.diffusion.distances import (
    DISTANCES,
    LEAF_DISTANCES,
    landmark_distances,
    leaf_distances,
)
from cellarbor._fit.diffusion.graph import GRAPH, given_graph, knn_graph
from cellarbor._fit.diffusion.landmarks import LANDMARKS, coarsen_graph, place_landmarks
from cellarbor._fit.diffusion.neighbors import NEIGHBORS, find_neighbors, neighbor_matrix
from cellarbor._fit.diffusion.operator import OPERATOR, landmark_operator
from cellarbor._fit.diffusion.paper_operator import PAPER_OPERATOR, paper_operator
from cellarbor._fit.diffusion.partitioned_search import begin_loading
from cellarbor._fit.diffusion.transition_matrix import TRANSITIONS, transition_matrix
from cellarbor._fit.embedding.genes import GENES, choose_genes
from cellarbor._fit.embedding.integration import CORRECTION, INTEGRATED, integrate
from cellarbor._fit.embedding.kinds import expression_of, totals_of
from cellarbor._fit.embedding.pca import AXES, BATCH_MEANS, PCA, principal_components
from cellarbor._fit.embedding.points import POINTS, prepare_points, usable_cells
from cellarbor._fit.embedding.survey import INPUT, open_source
from cellarbor._fit.quality.screening import SCREENING, Screening
from cellarbor._fit.quality_control import passing, run_quality, screen, warn_of_droplets
from cellarbor._fit.values import (
    Components,
    Expression,
    Groups,
    Landmarks,
    Leaves,
    Neighbors,
    Nodes,
    Points,
    Transitions,
)
from cellarbor._io.additions import Additions
from cellarbor._io.dataset import Dataset
from cellarbor._io.fingerprints import fingerprint
from cellarbor._io.matrix import Converted, Densified, HeldMatrix, Matrix
from cellarbor._model import fields
from cellarbor._model.batches import Batches, batches_to_correct
from cellarbor._model.clades import Clades
from cellarbor._model.config import Config
from cellarbor._model.model import Health, Model
from cellarbor._model.quality import samples_of
from cellarbor._model.result import cells_key, run_tag
from cellarbor._model.selection import batch_codes, batch_column
from cellarbor._model.sizes import Sizes
from cellarbor._model.storage import model_fields, sparing_users_columns

logger = logging.getLogger("cellarbor")

FITTING_STEPS = (
    *(INPUT, SCREENING, GENES, BATCH_MEANS, AXES, PCA, CORRECTION, INTEGRATED),
    *(POINTS, NEIGHBORS, GRAPH, LANDMARKS, TRANSITIONS),
    *(OPERATOR, PAPER_OPERATOR, DISTANCES, ISLANDS, GROUPS, OWN_GENES),
    *(LEAVES, LEAF_DISTANCES, TREE, SPLITS, DISK, MIXING, MARKERS, BALL),
)
_PACKAGES = ("cellarbor", "anndata", "scanpy", "dask", "zarr", "pynndescent", "numpy", "scipy")


@dataclass(frozen=True)
class Diffused:
    """A run up to its distance."""

    model: Model
    nodes: Nodes
    landmarks: Landmarks
    steps: Transitions
    expression: Expression | None
    components: Components | None
    points: Points | None
    neighbors: Neighbors | None
    batches: Batches | None
    """Those that were corrected for."""
    screening: Screening | None
    samples: pd.Categorical


def diffuse(context: Context, dataset: Dataset, config: Config) -> Diffused:
    # Of a raw matrix or one clade, few cells may be left to search.
    is_whole = not (config.qc or config.within)
    loading = begin_loading(context, Sizes(config, dataset.n_obs, 0, 0)) if is_whole else None
    unscreened = open_source(context, dataset, config)
    samples = samples_of(dataset, config)
    warn_of_droplets(samples, config, unscreened)
    screening = screen(context, dataset, config, samples, unscreened)
    source = passing(context, unscreened, screening, config.seed)
    expression = components = to_correct = integrated = points = neighbors = None
    health: dict[str, Any] = {"n_cells": dataset.n_obs}
    if screening:
        health["n_set_aside"] = int(unscreened.chosen.sum() - source.chosen.sum())
    if config.graph:
        nodes, graph = given_graph(context, source)
        landmarks = coarsen_graph(context, graph, config)
    else:
        if loading is None:
            loading = begin_loading(context, Sizes(config, int(source.chosen.sum()), 0, 0))
        to_correct = batches_to_correct(dataset, config, usable_cells(source, config))
        if not config.rep:
            expression = expression_of(source, dataset.var(source.element), config.kind)
            batches = batch_codes(dataset, batch_column(dataset, config))
            gene_batches = batches if config.batch else to_correct or batches
            genes = choose_genes(context, expression, gene_batches, config)
            components = principal_components(context, expression, genes, config.n_pcs, to_correct)
        if to_correct:
            integrated = integrate(context, components or source, to_correct, config)
        points = prepare_points(context, source, components, config, integrated)
        nodes, neighbors = points.nodes, find_neighbors(context, points, config, loading)
        graph = knn_graph(context, neighbors)
        landmarks = place_landmarks(context, points, neighbors, config)
        health |= neighbors.summary | {"metric": points.metric, "embedding": points.source}
    steps = transition_matrix(context, graph, landmarks)
    if config.method == "exact":
        operator = paper_operator(context, points, graph, landmarks, config)
    else:
        operator = landmark_operator(context, steps, landmarks, config)
    diffusion = operator.diffusion
    model = Model(
        run=fingerprint([operator.key, diffusion.times, diffusion.n_fine_scales, config.alpha]),
        method=config.method,
        params=config,
        versions={name: version(name) for name in _PACKAGES},
        health=Health(
            **health | nodes.summary | graph.summary,
            n_leaves=landmarks.count,
            n_landmarks=landmarks.count,
        ),
        diffusion=diffusion,
        transform=components.transform if components else None,
        totals=totals_of(expression),
        centres=landmarks.centres.read() if landmarks.centres else None,
        correction=integrated.correction if integrated else None,
    )
    return Diffused(
        model,
        nodes,
        landmarks,
        steps,
        expression,
        components,
        points,
        neighbors,
        to_correct,
        screening,
        samples,
    )


def _groups(context: Context, run: Diffused, seed: int) -> Groups:
    if run.points is None:
        return groups_of_graph(context, run.landmarks, run.steps, seed)
    drift = run.components.drift if run.components else None
    between = landmark_distances(context, run.model)
    islands = find_islands(context, run.points, drift, run.landmarks, run.steps, between, seed)
    groups = groups_of_points(context, run.points, drift, run.landmarks, islands, seed)
    if run.expression and run.components and run.model.params.own_genes:
        embedded = run.points, run.components.transform
        return divide_again(context, run.expression, *embedded, groups, run.batches, seed)
    return groups


def _with_leaves(context: Context, run: Diffused, groups: Groups) -> tuple[Model, Leaves]:
    between, before = landmark_distances(context, run.model), run.model.diffusion
    leaves = nest_leaves(context, run.model, run.nodes, run.landmarks, between, groups)
    diffusion = replace(before, leaf_step=leaves.step, landmark_step=before.landmark_starts)
    health = replace(run.model.health, n_leaves=len(leaves.sizes))
    rules = groups.rules if groups.own_points else None
    return replace(run.model, diffusion=diffusion, health=health, own_genes=rules), leaves


def expression_beside(context: Context, dataset: Dataset, config: Config) -> Expression | None:
    """For the markers of a run from an embedding or a graph: X, or raw if X is scaled."""
    expression = None
    for element in dataset.keys(""):
        settings = config.model_copy(
            update={"rep": None, "graph": None, "layer": element.split("/")[0]}
        )
        try:
            if dataset.matrix(element).shape[1] > 0:
                source = open_source(context, dataset, settings)
                expression = expression_of(source, dataset.var(element), config.kind, aside=True)
        except InputError as error:
            logger.warning("%s gives no markers: %s", element, error)
        if expression and expression.normalisation.kind != "scaled":
            break
    return expression


def _landmark_weights(run: Diffused) -> Matrix:
    """How the landmarks' ball points are mixed for each cell."""
    by_node: Matrix = run.steps.to_landmarks
    if run.model.method == "exact" and run.landmarks.count == len(run.nodes):
        by_node = HeldMatrix(sp.identity(run.landmarks.count, np.float32, format="csr"))
    return run.nodes.cell_rows(by_node)


def _with_tag(nodes: Any, tag: int) -> np.ndarray:
    return np.column_stack([nodes, np.full(len(nodes), tag, np.int32)])


def _cell_fields(context: Context, run: Diffused, config: Config) -> Additions:
    node_of_cell, weights = run.nodes.node_of_cell, _landmark_weights(run)
    between, cells = landmark_distances(context, run.model), cells_key(run.model.run, node_of_cell)
    tagged = partial(_with_tag, tag=run_tag(run.model.run))
    numbers = run.nodes.stored or HeldMatrix(node_of_cell[:, None])
    values: dict[fields.Field, Any] = {
        fields.NODE: Converted(numbers, tagged, n_columns=2),
        fields.BALL: place_in_ball(context, cells, weights, between, config.ball_dimensions),
    }
    if run.neighbors:
        values[fields.KNN] = neighbor_matrix(context, run.neighbors, run.nodes)
    if run.components:
        values[fields.PCA] = run.components.array
    if run.points and run.model.correction:
        values[fields.INTEGRATED] = run.points.plain
    if config.method == "exact":
        values[fields.LEAF_WEIGHTS] = Densified(weights)
    return fields.additions_of(config.key, values)


def _with_clades(context: Context, run: Diffused, seed: int) -> tuple[Model, np.ndarray]:
    """And each node's leaf."""
    model, leaves = _with_leaves(context, run, groups := _groups(context, run, seed))
    nesting = groups.paths[groups.ends[leaves.group]]
    tree = find_tree(context, leaf_distances(context, model), leaves.sizes, nesting)
    clades = clades_in(tree, leaves, groups)
    if run.points:
        tip = clades.of_leaf.astype(np.int16)[leaves.of_node]
        clades = with_tested_splits(
            context, run.points, groups, clades, tip, run.samples.codes, seed
        )
    return replace(model, tree=tree, clades=clades), leaves.of_node


def _from_nodes(
    context: Context, run: Diffused, clades: Clades, leaf_of_node: np.ndarray, seed: int
) -> dict[fields.Field, Any]:
    tip = clades.of_leaf.astype(np.int16)[leaf_of_node]
    places = place_on_disk(context, run.points, run.steps, clades, tip, seed)
    found: dict[fields.Field, Any] = {fields.DISK: run.nodes.cell_rows(places)}
    if run.batches and run.neighbors:
        found[fields.MIXING] = batch_mixing(
            context, run.neighbors, run.nodes, run.batches, clades, tip
        )
    return found


def fit(context: Context, dataset: Dataset, config: Config) -> Additions:
    """Everything that a run without labels adds to the data."""
    key, run = config.key, diffuse(context, dataset, config)
    model, leaf = _with_clades(context, run, config.seed)
    tree, clades = model.tree, model.clades
    assert tree is not None
    assert clades is not None
    of_nodes = _from_nodes(context, run, clades, leaf, config.seed)
    leaf = run.nodes.by_cell(leaf).astype(np.int32)
    tips = np.append(clades.of_leaf, -1).astype(np.int16)[leaf]
    found: dict[fields.Field, Any] = {fields.CLADE: clades.column(tips), fields.LEAF: leaf}
    expression = run.expression
    if config.n_markers and len(clades) > 1:  # noqa: SIM102
        if expression := expression or expression_beside(context, dataset, config):
            found |= marker_fields(context, expression, clades, tips, config.n_markers)
    health, column = model.health, batch_column(dataset, config)
    if column and (batches := batch_codes(dataset, column)) is not None:
        share = single_batch_share(tree, leaf, batches, column)
        health = replace(health, batch=column, single_batch_share=share)
    quality = run_quality(
        context,
        run.samples,
        config,
        run.screening,
        expression,
        clades,
        tips,
        found.get(fields.PROFILES),
    )
    stale = [element for element in fields.top_elements(dataset, key) if element != health.input]
    cuts = {fields.CUT.name(key, n): tree.cut(leaf, n) for n in config.cuts}
    additions = (
        Additions(stale=stale)
        | model_fields(replace(model, health=health), key)
        | fields.additions_of(key, found | of_nodes)
        | _cell_fields(context, run, config)
        | Additions(obs=cuts)
        | quality
    )
    return sparing_users_columns(dataset, key, additions)
