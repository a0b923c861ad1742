"""Opens a query, and runs the stage that calibrates on a sample of its cells."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cellarbor._analyses.mapping.atlas import Atlas, Sampled
from cellarbor._analyses.mapping.calibration import Calibration, QuerySample
from cellarbor._analyses.mapping.columns import Columns, measured_columns
from cellarbor._analyses.mapping.embedder import AsGiven, Embedder, Projection
from cellarbor._analyses.mapping.request import MapRequest
from cellarbor._analyses.mapping.rescaling import QueryValues, reference_scale, rescaling_for
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays, Parts
from cellarbor._engine.sampling import balanced_sample
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._fit.embedding.kinds import on_one_scale, settle_kind
from cellarbor._fit.embedding.survey import open_source
from cellarbor._fit.quality.screening import Screening
from cellarbor._fit.quality_control import passing, screen, warn_of_droplets
from cellarbor._fit.values import Source
from cellarbor._io.fingerprints import array_key, fingerprint
from cellarbor._io.matrix import Block, rows_read_at_once, spans, stack
from cellarbor._model.batches import Batches, batches_in
from cellarbor._model.correction import Correction
from cellarbor._model.quality import samples_of
from cellarbor._model.transform import Transform
from cellarbor._model.value_kinds import Scale

logger = logging.getLogger("cellarbor")

_CELLS_OF_A_BATCH = 500
_FEWEST_SAMPLED, _MOST_SAMPLED = 10_000, 50_000
_MOST_SAMPLED_VALUES = 2**27
_NAMES_LISTED = 10
CALIBRATION = Step("calibration", 6, lambda size: 4 * _MOST_SAMPLED_VALUES)


@dataclass(frozen=True)
class Query:
    key: str
    source: Source
    kind: str
    columns: Columns
    embedder: Embedder
    batches: Batches
    """A cell that is all zeros, or was set aside, has none, and is left out."""
    screening: Screening | None
    samples: pd.Categorical


def _projection(
    request: MapRequest, transform: Transform, source: Source, scale: Scale, batches: Batches
) -> tuple[Projection, Columns]:
    if (scale.kind == "scaled") != (transform.kind == "scaled"):
        raise InputError(
            f"the reference was built on {transform.kind} values, and the query holds {scale.kind} "
            "ones; scaled values go only with scaled ones, so name another --layer"
        )
    batch = batches.of_cell[source.survey.sampled]
    values = QueryValues(source.survey.sample[batch >= 0], scale)
    reference = reference_scale(request.reference, transform)
    columns = measured_columns(request.columns, reference, values, batch[batch >= 0])
    rescaling, doubt = rescaling_for(reference, values, columns.of_features, columns.at)
    if doubt:
        logger.warning(doubt)
    return Projection.of(transform, columns.at, rescaling), columns


def open_query(context: Context, request: MapRequest) -> Query:
    config, transform, columns = request.config, request.reference.model.transform, request.columns
    source = open_source(context, request.query, config, columns.kept)
    samples, whole = samples_of(request.query, config), source if columns.kept is None else None
    warn_of_droplets(samples, config, source)
    screening = screen(context, request.query, config, samples, whole)
    source = passing(context, source, screening, config.seed)
    zero_is_nothing = config.rep in (None, "X") or request.plain.metric == "cosine"
    keep = source.chosen & ((source.survey.depth > 0) | (not zero_is_nothing))
    if not keep.any():
        raise InputError(f"{source.element} of {request.query.name} is all zeros")
    if n_zero := int((source.chosen & ~keep).sum()):
        logger.warning("%d all-zero cells are excluded; their leaf is -1", n_zero)
    by = config.integrate if request.corrects else ()
    batches = batches_in(request.query, by, keep, request.plain.matrix.shape[1])
    kind, rescaled = "embedding", None
    embedder: Embedder = AsGiven(columns.at)
    if transform:
        kind, first = (
            settle_kind(source.survey, config.kind, source.element),
            source.survey.scales[0],
        )
        source = on_one_scale(source, kind)
        scale = replace(source.survey.scales[0], kind=kind, unit=first.unit)
        embedder, columns = _projection(request, transform, source, scale, batches)
        rescaled = embedder.rescaling.factor, embedder.rescaling.counted is None
    key = fingerprint(
        [source.survey.key, array_key(columns.of_features), kind, rescaled, batches.key]
    )
    return Query(key, source, kind, columns, embedder, batches, screening, samples)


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
    cells = np.sort(balanced_sample(batches.of_cell, size, np.random.default_rng(seed)))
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
