"""Scoring a finished run against a reference, and what that stores."""

from collections.abc import Sequence

import pandas as pd

from cellarbor._analyses.embeddings import Embedding, named_embeddings, plain_embedding
from cellarbor._analyses.reference import Reference, check_not_ours
from cellarbor._analyses.scoring.stage import score
from cellarbor._analyses.scoring.type_tree import misplaced_types
from cellarbor._engine.context import Context
from cellarbor._io.additions import Additions
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._model.config import ReferenceConfig
from cellarbor._model.result import Result
from cellarbor._model.storage import holds_result


def scored_fields(
    context: Context,
    result: Result,
    reference: Reference,
    config: ReferenceConfig,
    others: Sequence[Embedding] = (),
) -> Additions:
    check_not_ours(result.dataset, reference.columns)
    plain = plain_embedding(result)
    embeddings = [*([plain] if plain else []), *others]
    table = score(
        context, reference, result, embeddings, sample_size=config.sample_size, seed=config.seed
    )
    values = {
        fields.SCORES: table,
        fields.REFERENCE: reference.stored(),
        fields.REFERENCE_TYPE: reference.types,
    }
    return fields.additions_of(result.key, values, stale=[fields.TYPES, fields.MISPLACED])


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
    if others and not holds_result(dataset, config.key):
        sample = {"sample_size": config.sample_size, "seed": config.seed}
        return score(context, reference, None, others, **sample), Additions()
    result = Result(dataset, config.key)
    additions = scored_fields(context, result, reference, config, others)
    misplaced = misplaced_types(context, result, reference)
    additions |= fields.additions_of(config.key, {fields.MISPLACED: misplaced})
    return additions.uns[fields.SCORES.name(config.key)], additions
