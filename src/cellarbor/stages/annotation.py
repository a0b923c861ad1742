"""Scoring a finished run against a reference, and what that stores."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cellarbor.config import ReferenceConfig
from cellarbor.errors import InputError
from cellarbor.runtime.context import Context
from cellarbor.stages.points import settle_metric
from cellarbor.stages.reference import Reference
from cellarbor.stages.result import Result
from cellarbor.stages.score import Embedding, score
from cellarbor.store.dataset import Additions, Dataset


def named_embeddings(dataset: Dataset, names: Sequence[str], metric: str) -> list[Embedding]:
    if metric not in ("auto", "cosine", "euclidean"):
        raise InputError(f"metric must be auto, cosine or euclidean, not {metric!r}")
    matrices = {name: dataset.matrix("X" if name == "X" else f"obsm/{name}") for name in names}
    return [Embedding(name, m, settle_metric(metric, m.shape[1])) for name, m in matrices.items()]


def plain_embedding(result: Result) -> Embedding | None:
    """The coordinates that the run started from, if the data still hold them."""
    source = result.info["health"].get("embedding", "")
    group, _, name = source.rpartition("/")
    if name not in result.dataset.keys(group):
        return None
    return Embedding("embedding", result.dataset.matrix(source), result.info["health"]["metric"])


def scored_fields(
    context: Context,
    result: Result,
    reference: Reference,
    config: ReferenceConfig,
    others: Sequence[Embedding] = (),
) -> Additions:
    plain = plain_embedding(result)
    embeddings = [*([plain] if plain else []), *others]
    table = score(
        context, reference, result, embeddings, sample_size=config.sample_size, seed=config.seed
    )
    info: dict[str, Any] = {k: v for k, v in result.info.items() if k != "types"}
    info |= {"scores": table, "reference": reference.stored()}
    return Additions(obs={f"{result.key}_reference": reference.types}, uns={result.key: info})


def score_data(
    context: Context,
    dataset: Dataset,
    reference: Reference,
    config: ReferenceConfig,
    names: Sequence[str],
    metric: str,
) -> tuple[pd.DataFrame, Additions]:
    """Score the run that the data hold and the named embeddings; without a run, those alone."""
    others = named_embeddings(dataset, names, metric)
    if others and config.key not in dataset.keys("uns"):
        sample = {"sample_size": config.sample_size, "seed": config.seed}
        return score(context, reference, None, others, **sample), Additions()
    additions = scored_fields(context, Result(dataset, config.key), reference, config, others)
    return additions.uns[config.key]["scores"], additions
