"""The query, surveyed; and what a sample of it tells of its batches and its new types."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cellarbor._analyses.mapping.atlas import Atlas, Sampled
from cellarbor._analyses.mapping.calibration import Calibration, QuerySample
from cellarbor._analyses.mapping.embedder import AsGiven, Embedder, Projection, projection_for
from cellarbor._analyses.mapping.request import MapRequest
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.sampling import balanced_sample, fetch, sample_positions
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._fit.embedding.kinds import settle_kind
from cellarbor._fit.embedding.survey import open_source
from cellarbor._fit.values import Source
from cellarbor._io.fingerprints import array_key, fingerprint
from cellarbor._io.matrix import Block, rows_read_at_once, spans, stack
from cellarbor._model.batches import Batches, batches_in
from cellarbor._model.correction import Correction

logger = logging.getLogger("cellarbor")

_CELLS_FOR_A_DEPTH = 2000
_CELLS_OF_A_BATCH = 500
_FEWEST_SAMPLED, _MOST_SAMPLED = 10_000, 50_000
_MOST_SAMPLED_VALUES = 2**27
_NAMES_LISTED = 10
CALIBRATION = Step("calibration", 2, lambda size: 4 * _MOST_SAMPLED_VALUES)


@dataclass(frozen=True)
class Query:
    key: str
    source: Source
    kind: str
    embedder: Embedder
    batches: Batches
    """A cell that is all zeros has none, and is left out."""


def open_query(context: Context, request: MapRequest) -> Query:
    config, transform = request.config, request.reference.model.transform
    source = open_source(context, request.query, config)
    zero_is_nothing = config.rep in (None, "X") or request.plain.metric == "cosine"
    keep = (source.survey.depth > 0) | (not zero_is_nothing)
    if not keep.any():
        raise InputError(f"{source.element} of {request.query.name} is all zeros")
    if not keep.all():
        logger.warning("%d all-zero cells are excluded; their leaf is -1", (~keep).sum())
    kind, embedder = "embedding", AsGiven(request.columns.at)
    projection = None
    if transform:
        kind, cells = settle_kind(source.survey, config.kind, source.element), np.flatnonzero(keep)

        def some_cells() -> Block:
            some = cells[sample_positions(len(cells), _CELLS_FOR_A_DEPTH, config.seed)]
            return fetch(context, source.matrix, some, wide=True)

        depth = float(np.median(source.survey.depth[keep]))
        projection = projection_for(transform, request.columns, kind, depth, some_cells)
    columns = config.integrate if request.corrects else ()
    batches = batches_in(request.query, columns, keep, request.plain.matrix.shape[1])
    scale = projection and projection.normalisation.depth
    key = fingerprint([source.survey.key, array_key(request.columns.at), kind, scale, batches.key])
    return Query(key, source, kind, projection or embedder, batches)


def _values(read: Callable[[], Block], at: np.ndarray, embedder: Embedder) -> Block:
    return embedder.values(read()[at])


def _calibrate(
    sample: QuerySample,
    anchors: np.ndarray,
    clusters: Correction | np.ndarray | None,
    metric: str,
    seed: int,
) -> Arrays:
    """A reference that corrected nothing gives a sample in place of its clusters."""
    if isinstance(clusters, np.ndarray):
        clusters = Correction.around(clusters, seed)
    return Calibration.fit(sample, anchors, clusters, metric, seed).as_arrays()


def _sample(context: Context, query: Query, width: int, seed: int) -> QuerySample:
    batches, embedder, matrix = query.batches, query.embedder, query.source.matrix
    size = np.clip(_CELLS_OF_A_BATCH * len(batches), _FEWEST_SAMPLED, _MOST_SAMPLED)
    size = min(
        size, _MOST_SAMPLED_VALUES // (width if isinstance(embedder, Projection) else 8 * width)
    )
    cells = np.flatnonzero(batches.of_cell >= 0)
    cells = np.sort(
        cells[balanced_sample(batches.of_cell[cells], size, np.random.default_rng(seed))]
    )
    pieces = spans(cells, rows_read_at_once(matrix.shape[1]))
    tasks = [(matrix.defer(span), at, embedder) for span, at in pieces]
    values = stack(context.map("sampling the query", _values, tasks))
    known = embedder.embed(values), batches.of_cell[cells], batches.levels
    if isinstance(embedder, Projection):
        return QuerySample(*known, values, embedder.means, embedder.axes)
    return QuerySample(*known)


def calibrate(
    context: Context, request: MapRequest, query: Query, atlas: Atlas, samples: tuple[Sampled, ...]
) -> tuple[str, Parts]:
    seed, (balanced, usual) = request.config.seed, samples

    def build(stage: Stage) -> dict:
        clusters = request.reference.model.correction or usual.embedding
        task = (
            _sample(context, query, len(request.columns.at), seed),
            balanced.embedding,
            clusters if request.corrects else None,
            *(request.plain.metric, seed),
        )
        stage.compute_parts("calibrating", _calibrate, [task])
        return {}

    inputs = {"query": query.key, "atlas": atlas.key, "corrects": request.corrects, "seed": seed}
    stage = context.stage(CALIBRATION, inputs, build)
    correction = Calibration.from_arrays(stage.parts("calibrating").read(0)).correction
    if correction and (is_lone := correction.shifts.is_lone).any():
        names = [" × ".join(values) for values in query.batches.names[is_lone][:_NAMES_LISTED]]
        logger.warning(
            "%s no mix of types in common with the reference, as if sorted for one type. Its "
            "batch effect cannot be told from a new type, so check its unknown cells",
            f"a batch ({', '.join(names)}) shows" if len(query.batches) > 1 else "the query shows",
        )
    return stage.key, stage.parts("calibrating")
