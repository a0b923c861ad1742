"""Embeds, corrects and places every cell of the query among its neighbours, block by block."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.labelling import VOTERS, HeldLabelling, Labelling, votes_of
from cellarbor._analyses.mapping.atlas import Atlas
from cellarbor._analyses.mapping.calibration import Calibration, extended
from cellarbor._analyses.mapping.embedder import Embedder, Projection
from cellarbor._analyses.mapping.own_genes import OwnGenes
from cellarbor._analyses.mapping.query import Query
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts, concatenated
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.sampling import balanced_sample, fetch
from cellarbor._engine.stage import Stage, Step
from cellarbor._io.matrix import (
    Block,
    Converted,
    ReadByWorkers,
    Readers,
    canonical,
    readers,
    with_labels,
)
from cellarbor._model.result import Result
from cellarbor._numerics.clustering.gene_rules import GeneRules
from cellarbor._numerics.knn.brute_force import Lists
from cellarbor._numerics.mapping import places, thresholds, votes
from cellarbor._numerics.mapping.own_genes import fit_offsets

UNKNOWN_ABOVE = 1.0
_CELLS_FOR_OFFSETS, _VALUES_FOR_OFFSETS = 20_000, 2**24
PLACING = Step(
    "placing", 2, lambda size: 80 * size.block * (size.width + VOTERS) + size.reading_bytes
)


class _Held:
    """What a task reads of the reference, once for all its pieces."""

    def __init__(self, placer: "Placer") -> None:
        self.calibration = Calibration.from_arrays(placer.calibration.read(0))
        self.index = placer.atlas.index.read()
        self.own_genes = (
            OwnGenes.from_arrays(placer.own_genes.read(0)) if placer.own_genes else None
        )
        self.labelling = placer.labelling.read() if placer.labelling else None
        stored = {n: getattr(placer.atlas, n) for n in ("node", "tip", "state", "ball", "disk")}
        self.atlas = {name: rows.read() for name, rows in stored.items() if rows}


@dataclass(frozen=True)
class Placer:
    """All that a task needs beside its cells."""

    embedder: Embedder
    calibration: Parts
    atlas: Atlas
    labelling: Labelling | None
    parent: np.ndarray
    end: np.ndarray
    k: int
    threshold: float
    own_genes: Parts | None = None

    def __call__(self, pieces: Readers, batch: np.ndarray) -> Arrays:
        """For the cells that have a batch. Only the rules of own genes read a piece again."""
        held, embedded, used = _Held(self), [], []
        for read, (block, cells) in zip(pieces, with_labels(pieces, batch), strict=True):
            if (cells >= 0).any():
                embedded.append(self._embedded(block[cells >= 0], cells[cells >= 0], held))
                used.append((read, cells))
        found, points, (index, distance) = self._located(concatenated(embedded), held)
        placed, end = [], 0
        for read, cells in used:
            rows = slice(end, end := end + int((cells >= 0).sum()))
            near = index[rows], distance[rows]
            own = read()[cells >= 0] if held.own_genes else None
            placed.append(self._placed(own, cells[cells >= 0], points[rows], near, held))
        return found | concatenated(placed)

    def _embedded(self, block: Block, batch: np.ndarray, held: _Held) -> Arrays:
        values, residuals = self.embedder.values(block), held.calibration.residuals
        embedding, correction = self.embedder.embed(values), held.calibration.correction
        corrected = correction.apply(embedding, batch) if correction else embedding
        along = values @ residuals.axes if residuals.axes.size else embedding[:, :0]
        extra = residuals.of(along, corrected, batch)
        return {"embedding": embedding, "corrected": corrected, "extra": extra}

    def _located(self, found: Arrays, held: _Held) -> tuple[Arrays, np.ndarray, Lists]:
        """With their novelty, the points that were searched for, and their neighbours."""
        corrected, extra = found["corrected"], found["extra"]
        points = extended(corrected, extra, self.atlas.index.metric)
        searched = np.ascontiguousarray(points[:, : corrected.shape[1]])
        near = held.index.search(searched, max(self.k, VOTERS))
        novelty = held.calibration.displacements.novelty(points, near[1], extra.shape[1])
        return found | {"novelty": novelty}, searched, near

    def _placed(
        self, block: Block | None, batch: np.ndarray, points: np.ndarray, lists: Lists, held: _Held
    ) -> Arrays:
        (index, distance), found = lists, {}
        near = index[:, :VOTERS], distance[:, :VOTERS]
        voters, weights = near[0], votes.vote_weights(near[1])
        if "ball" in held.atlas:
            found["ball"] = places.ball_midpoints(held.atlas["ball"], voters, weights)
        if (own := held.own_genes) and block is not None and isinstance(self.embedder, Projection):
            logged = self.embedder.rescaling(block, own.columns)
            voters, weights = own.votes(logged, batch, voters, weights, points, held.index.points)
        return (
            found
            | self._state(held.atlas, index[:, : self.k], distance[:, : self.k])
            | self._on_the_tree(held.atlas, voters, weights)
            | self._labels(held.labelling, points, near, voters, weights)
        )

    def with_offsets(
        self, own: OwnGenes, block: Block, batch: np.ndarray, n_batches: int
    ) -> Arrays:
        """Those of the batches along the rules' axes, from the known cells of a sample."""
        assert isinstance(self.embedder, Projection)
        held = _Held(self)
        found, _, near = self._located(self._embedded(block, batch, held), held)
        groups = own.favoured(near[0][:, :VOTERS], votes.vote_weights(near[1][:, :VOTERS]))
        groups[found["novelty"] > UNKNOWN_ABOVE] = -1
        logged = self.embedder.rescaling(block, own.columns)
        offsets = fit_offsets(own.rules, logged, groups, batch, n_batches)
        return replace(own, offsets=offsets).as_arrays()

    def _state(self, atlas: Arrays, index: np.ndarray, distance: np.ndarray) -> Arrays:
        nodes = atlas["node"][index]
        is_same = distance[:, 0] <= thresholds.SAME_CELL * distance[:, -1]
        return {
            "nodes": nodes,
            "states": atlas["state"][index],
            "weights": votes.step_weights(distance),
            "twin": np.where(is_same, nodes[:, 0], -1),
        }

    def _on_the_tree(self, atlas: Arrays, index: np.ndarray, weights: np.ndarray) -> Arrays:
        tips = atlas["tip"][index]
        clade = votes.agreed_clades(tips, weights, self.parent, self.end, self.threshold)
        each = np.arange(len(index))
        first = (votes.lie_in(tips, clade, self.end) * weights).argmax(axis=1)
        found = {"clade": clade, "closest": index[each, first]}
        if "disk" in atlas:
            is_mate = tips == tips[each, first, None]
            found["polar"] = places.polar_means(atlas["disk"][index], weights * is_mate)
        return found

    def _labels(
        self,
        labelling: HeldLabelling | None,
        points: np.ndarray,
        near: Lists,
        voters: np.ndarray,
        weights: np.ndarray,
    ) -> Arrays:
        """What the rules of own genes have moved among the voters, they move among the labels."""
        if labelling is None:
            return {}
        labels, n_labels = labelling.labels, labelling.n_labels
        moved = votes.as_rows(labels[voters], weights, n_labels)
        moved -= votes_of(near, labels, n_labels, None)
        label, probability = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
        for rows, found in labelling.probabilities(points, near):
            change = moved[rows].toarray()
            # A smaller change is noise, as where the labels cut across those clades.
            change *= change.max(axis=1, keepdims=True) > thresholds.DECISIVE_VOTE
            found = np.maximum(found + change, 0)
            found /= np.maximum(found.sum(axis=1, keepdims=True), 1e-30)
            label[rows], probability[rows] = found.argmax(axis=1), found.max(axis=1)
        return {"label": label, "probability": probability}


def _place_block(
    rows: slice, pieces: Readers, batch: np.ndarray, placer: Placer, layouts: dict[str, RowLayout]
) -> Arrays:
    found, filled = placer(pieces, batch) if (batch >= 0).any() else {}, {}
    for name, layout in layouts.items():
        nothing = np.nan if layout.dtype is np.float32 else -1
        filled[name] = np.full((len(batch), *layout.shape[1:]), nothing, layout.dtype)
        filled[name][batch >= 0] = found.get(name, nothing)
    return filled


def _own_genes(
    stage: Stage, context: Context, query: Query, placer: Placer, rules: GeneRules, seed: int
) -> Parts:
    own = OwnGenes.of(rules, query.columns.of_features, placer.atlas)
    if Calibration.from_arrays(placer.calibration.read(0)).correction is None:
        return stage.compute_parts("own genes", OwnGenes.as_arrays, [(own,)])
    batch, sample = query.batches.of_cell, query.source.survey.sample
    size = min(_CELLS_FOR_OFFSETS, _VALUES_FOR_OFFSETS * sample.shape[0] // max(sample.nnz, 1))
    cells = np.sort(balanced_sample(batch, size, np.random.default_rng(seed)))
    block = fetch(context, Converted(query.source.matrix, canonical), cells, wide=True)
    task = placer, own, block, batch[cells], len(query.batches)
    return stage.compute_parts("own genes", Placer.with_offsets, [task])


def place_cells(
    context: Context,
    query: Query,
    calibration: tuple[str, Parts],
    atlas: Atlas,
    labelling: Labelling | None,
    reference: Result,
    *,
    threshold: float,
    seed: int,
) -> Stage:
    n_indexed, width = atlas.index.points.shape
    clades, rules = reference.clades, reference.model.own_genes
    k = min(reference.model.params.n_neighbors, n_indexed)
    matrix, batch = query.source.matrix, query.batches.of_cell

    def build(stage: Stage) -> dict:
        n_extra = Calibration.from_arrays(calibration[1].read(0)).residuals.offsets.shape[1]
        reals = {"corrected": (width,), "extra": (n_extra,), "novelty": (), "weights": (k,)}
        reals |= {"embedding": (width,)} if query.kind != "embedding" else {}
        reals |= {"ball": atlas.ball.shape[1:]} if atlas.ball else {}
        reals |= {"polar": (2,)} if atlas.disk else {}
        reals |= {"probability": ()} if labelling else {}
        whole = {"nodes": (k,), "states": (k,), "twin": (), "clade": (), "closest": ()}
        whole |= {"label": ()} if labelling else {}
        layouts = {
            name: RowLayout((len(batch), *shape), dtype)
            for shapes, dtype in ((reals, np.float32), (whole, np.int32))
            for name, shape in shapes.items()
        }
        tree = clades.parent, clades.end
        placer = Placer(query.embedder, calibration[1], atlas, labelling, *tree, k, threshold)
        if rules and atlas.group:
            placer = replace(
                placer, own_genes=_own_genes(stage, context, query, placer, rules, seed)
            )
        stage.fill(
            "placing cells",
            _place_block,
            layouts,
            *(placer, layouts),
            per_block=lambda rows: (readers(matrix, rows), batch[rows]),
        )
        return {}

    inputs = {"calibration": calibration[0], "labels": labelling and labelling.key}
    return context.stage(PLACING, inputs | {"k": k, "threshold": threshold}, build)


@dataclass(frozen=True)
class WeightedRows(ReadByWorkers):
    """Lists of columns and of their weights, as a sparse matrix."""

    columns: RowArray
    weights: RowArray
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns.shape[0], self.n_columns

    def read(self, rows: slice) -> sp.csr_matrix:
        return votes.as_rows(self.columns.read(rows), self.weights.read(rows), self.n_columns)
