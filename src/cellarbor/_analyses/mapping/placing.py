"""Embeds, corrects and places every cell of the query among its neighbours, block by block."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.labelling import VOTERS, Labelling
from cellarbor._analyses.mapping.atlas import Atlas
from cellarbor._analyses.mapping.calibration import Calibration, extended
from cellarbor._analyses.mapping.embedder import Embedder
from cellarbor._analyses.mapping.query import Query
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.stage import Stage, Step
from cellarbor._io.matrix import ReadByWorkers, Readers, readers, with_labels
from cellarbor._model.clades import Clades
from cellarbor._numerics.knn.brute_force import Lists
from cellarbor._numerics.mapping import places, thresholds, votes

PLACING = Step("placing", 1, lambda size: 80 * size.block * (size.width + VOTERS))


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

    def __call__(self, pieces: Readers, batch: np.ndarray) -> Arrays:
        """For the cells that have a batch."""
        calibration = Calibration.from_arrays(self.calibration.read(0))
        embedding, along = self._embedded(pieces, batch >= 0, calibration.residuals.axes)
        batch, correction = batch[batch >= 0], calibration.correction
        corrected = correction.apply(embedding, batch) if correction else embedding
        extra = calibration.residuals.of(along, corrected, batch)
        points = extended(corrected, extra, self.atlas.index.metric)
        searched = np.ascontiguousarray(points[:, : corrected.shape[1]])
        index, distance = self.atlas.index.search(searched, max(self.k, VOTERS))
        voters = index[:, :VOTERS], distance[:, :VOTERS]
        return (
            {"embedding": embedding, "corrected": corrected, "extra": extra}
            | {"novelty": calibration.displacements.novelty(points, distance, extra.shape[1])}
            | self._state(index[:, : self.k], distance[:, : self.k])
            | self._on_the_tree(*voters)
            | self._labels(searched, voters)
        )

    def _embedded(self, pieces: Readers, keep: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
        found = []
        for block, is_kept in with_labels(pieces, keep):
            values = self.embedder.values(block)[is_kept]
            embedding = self.embedder.embed(values)
            found.append((embedding, values @ axes if axes.size else embedding[:, :0]))
        return [np.concatenate(part) for part in zip(*found, strict=True)]

    def _state(self, index: np.ndarray, distance: np.ndarray) -> Arrays:
        nodes = self.atlas.node.read()[index]
        is_same = distance[:, 0] <= thresholds.SAME_CELL * distance[:, -1]
        return {
            "nodes": nodes,
            "states": self.atlas.state.read()[index],
            "weights": votes.step_weights(distance),
            "twin": np.where(is_same, nodes[:, 0], -1),
        }

    def _on_the_tree(self, index: np.ndarray, distance: np.ndarray) -> Arrays:
        tips, weights = self.atlas.tip.read()[index], votes.vote_weights(distance)
        clade = votes.agreed_clades(tips, weights, self.parent, self.end, self.threshold)
        each, first = np.arange(len(index)), votes.lie_in(tips, clade, self.end).argmax(axis=1)
        found = {"clade": clade, "closest": index[each, first]}
        if self.atlas.ball:
            found["ball"] = places.ball_midpoints(self.atlas.ball.read(), index, weights)
        if self.atlas.disk:
            is_mate = tips == tips[each, first, None]
            found["polar"] = places.polar_means(self.atlas.disk.read()[index], weights * is_mate)
        return found

    def _labels(self, points: np.ndarray, voters: Lists) -> Arrays:
        if self.labelling is None:
            return {}
        label, probability = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
        for rows, found in self.labelling.probabilities(points, voters):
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


def place_cells(
    context: Context,
    query: Query,
    calibration: tuple[str, Parts],
    atlas: Atlas,
    labelling: Labelling | None,
    clades: Clades,
    *,
    k: int,
    threshold: float,
) -> Stage:
    n_indexed, width = atlas.index.points.shape
    k, matrix, batch = min(k, n_indexed), query.source.matrix, query.batches.of_cell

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
