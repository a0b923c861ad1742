"""Checks the query, the reference and the options, before any worker starts."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cellarbor import kernels
from cellarbor._analyses.embeddings import Embedding, plain_embedding
from cellarbor._analyses.labelling import labels_of
from cellarbor._analyses.mapping.columns import Columns, match_columns
from cellarbor._errors import InputError
from cellarbor._fit.mitochondria import mitochondrial_genes
from cellarbor._fit.quality_control import check_quality_settings
from cellarbor._io.dataset import Dataset
from cellarbor._io.joining.stacked_dataset import StackedDataset
from cellarbor._io.yaml_files import validated
from cellarbor._model.batches import MOST_CORRECTED_COLUMNS, batches_in
from cellarbor._model.config import Config
from cellarbor._model.result import Result
from cellarbor._model.selection import require_enough, source_key
from cellarbor._model.storage import check_key_is_ours

logger = logging.getLogger("cellarbor")

# With more, a column of samples is used only when asked for, as it could pass the limits.
_MOST_SAMPLES = 100


@dataclass(frozen=True)
class Options:
    label: str | None = None
    integrate: str | tuple[str, ...] | None = None
    correct: bool = True
    rep: str | None = None
    layer: str | None = None
    kind: str = "auto"
    threshold: float = 0.7
    kernel: str | None = None
    key_added: str | None = None
    seed: int = 0
    quality: Mapping[str, Any] = field(default_factory=dict)
    """The settings of quality control."""
    only_places: bool = False
    """For a comparison of trees, which needs no names, markers or account."""


@dataclass(frozen=True)
class MapRequest:
    query: Dataset
    reference: Result
    options: Options
    config: Config
    """How the query is read: its matrix, its batches, and the key of its fields."""
    plain: Embedding
    """The reference's."""
    columns: Columns
    labels: pd.Categorical | None
    corrects: bool


def _check_options(options: Options) -> None:
    if not 0.5 < options.threshold <= 1:
        raise InputError(f"the threshold is a share above 0.5 and up to 1, not {options.threshold}")
    if options.integrate and not options.correct:
        raise InputError("give either --integrate or --no-correction, not both")
    if options.kernel and not options.label:
        raise InputError("--kernel is for labels, so give --label too")
    if options.kernel and options.kernel not in kernels.__all__:
        raise InputError(
            f"there is no kernel {options.kernel!r}; there are {', '.join(kernels.__all__)}"
        )


def _embedding_of(reference: Result) -> Embedding:
    name, health = reference.dataset.name, reference.model.health
    if len(reference.clades) and reference.model.params.graph:
        raise InputError(f"{name} was built on a graph, which has no coordinates for new cells")
    if reference.model.centres is None:
        raise InputError(
            f"{name} began as an output of format 1, which takes no new cells; "
            "run it again with --inherit"
        )
    own = (reference.nodes >= 0) & ~reference.is_mapped
    if not own.any() and reference.queries:
        raise InputError(
            f"{name} holds mapped cells; map onto the output that they were mapped onto"
        )
    require_enough(int(reference.one_of_each_node(own).sum()), "distinct cells in the reference")
    if (plain := plain_embedding(reference)) is None:
        advice = "; a run on X itself cannot be --slim" * (health.embedding == "X")
        raise InputError(f"{name} has lost {health.embedding}, which its tree was built on{advice}")
    return plain


def _source_settings(query: Dataset, reference: Result, options: Options) -> dict:
    params, name = reference.model.params, reference.dataset.name
    if params.rep:
        if options.layer:
            raise InputError(f"{name} was built on {params.rep}, not on expression; drop --layer")
        rep = options.rep or params.rep
        if rep != "X" and not query.has(f"obsm/{rep}"):
            raise InputError(
                f"{name} was built on the embedding {params.rep}, so the query needs its cells in "
                f"that same embedding. It has no {rep!r}; name it with --rep (there are: "
                f"{', '.join(query.keys('obsm')) or 'none'})"
            )
        return {"rep": rep}
    if options.rep:
        raise InputError(f"{name} was built on expression, so the query must give that; drop --rep")
    if not (options.layer or query.keys("") or query.keys("layers")):
        raise InputError(f"{name} was built on expression, and {query.name} holds none")
    is_shared = params.layer in query.keys("layers") or (
        params.layer == "raw" and "raw/X" in query.keys("")
    )
    return {"layer": options.layer or (params.layer if is_shared else None)}


def _batch_columns(query: Dataset, reference: Result, options: Options) -> str | tuple[str, ...]:
    if options.integrate or not options.correct:
        return options.integrate or ()
    columns = tuple(
        name
        for name in reference.model.params.integrate
        if name in query.keys("obs") and query.column(name).notna().any()
    )
    samples = reference.model.params.sample or "sample"
    if samples not in columns and samples in query.keys("obs"):  # noqa: SIM102
        if 1 < query.column(samples).nunique() <= min(_MOST_SAMPLES, query.n_obs // 50):
            columns += (samples,)
    if not columns and isinstance(query, StackedDataset):
        columns = (query.file_column,)
    if columns := columns if query.n_obs >= 10 else ():
        logger.info("the query's batches are taken from %s", " and ".join(map(repr, columns)))
    return columns


def checked_request(query: Dataset, reference: Result, options: Options) -> MapRequest:
    _check_options(options)
    plain = _embedding_of(reference)
    width = plain.matrix.shape[1]
    if query.n_obs == 0:
        raise InputError(f"{query.name} has no cells")
    settings = _source_settings(query, reference, options) | {
        "key": options.key_added or reference.key,
        "integrate": _batch_columns(query, reference, options),
        "kind": options.kind,
        "seed": options.seed,
    }
    if (sample := reference.model.params.sample) in query.keys("obs"):
        settings["sample"] = sample
    named = reference.model.params.mito_genes
    if named and query.keys("") and len(mitochondrial_genes(query.var(query.keys("")[0]), named)):
        settings["mito_genes"] = named
    asked = {name: value for name, value in options.quality.items() if value != ()}
    config = validated(Config, settings | asked)
    check_quality_settings(query, config)
    element = source_key(query, config)
    query.matrix(element)
    if config.rep in (f"X_{config.key}", f"{config.key}_integrated"):
        raise InputError(f"the result would replace its own input {config.rep}; give --key-added")
    check_key_is_ours(query, config.key)
    corrects = options.correct and width <= MOST_CORRECTED_COLUMNS
    if options.correct and not corrects:
        logger.warning("batches are corrected in at most %d dimensions", MOST_CORRECTED_COLUMNS)
    if corrects:
        batches_in(query, config.integrate, np.ones(query.n_obs, bool), width)
    labels = labels_of(reference, options.label) if options.label else None
    columns = match_columns(reference, query, element)
    return MapRequest(query, reference, options, config, plain, columns, labels, corrects)
