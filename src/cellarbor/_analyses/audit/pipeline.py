"""The steps of an audit in order, and the fields that they give."""

import numpy as np
import pandas as pd

from cellarbor._analyses.audit.alike import labels_alike
from cellarbor._analyses.audit.covering import labels_covering
from cellarbor._analyses.audit.doubt import Doubts, doubt_labels
from cellarbor._analyses.audit.results import DOUBTFUL, Audit
from cellarbor._analyses.audit.unlabelled import clades_without_a_label
from cellarbor._analyses.embeddings import plain_embedding
from cellarbor._analyses.labelling import labels_of
from cellarbor._analyses.naming.pipeline import name_fields, with_labels
from cellarbor._analyses.reference import Reference
from cellarbor._analyses.scoring.type_tree import misplaced_types
from cellarbor._engine.context import Context
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.columns import as_stored
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._model.selection import FEWEST_CELLS
from cellarbor._model.storage import sparing_users_columns
from cellarbor._numerics.counting import sizes_of

_WRITTEN = (fields.DOUBT, fields.SUGGESTION, fields.NAME)


def labels_to_audit(result: Result, column: str) -> pd.Categorical:
    """With every refusal that needs no workers."""
    if len(result.clades) and column in (field.name(result.key) for field in _WRITTEN):
        raise InputError(f"an audit writes {column!r} anew; copy it to another column first")
    labels = labels_of(result, column)
    if (count := np.count_nonzero(result.one_of_each_node(labels.codes >= 0))) < FEWEST_CELLS:
        raise InputError(f"an audit needs {FEWEST_CELLS} distinct labelled cells, not {count}")
    return labels


def _label_table(labels: pd.Categorical, found: Doubts) -> pd.DataFrame:
    names, is_doubtful = np.asarray(labels.categories, object), found.doubt >= DOUBTFUL
    swaps = np.zeros((len(names), len(names)), int)
    np.add.at(swaps, (labels.codes[is_doubtful], found.suggestion[is_doubtful]), 1)
    sizes, doubtful = sizes_of(labels.codes), swaps.sum(axis=1)
    table = {
        "label": names,
        "n_cells": sizes,
        "n_doubtful": doubtful,
        "share_doubtful": doubtful / sizes,
        "suggestion": np.where(doubtful > 0, names[swaps.argmax(axis=1)], ""),
    }
    return as_stored(pd.DataFrame(table).sort_values("n_doubtful", ascending=False, kind="stable"))


def audit_labels(
    context: Context,
    result: Result,
    column: str,
    labels: pd.Categorical,
    reference: Reference | None,
    seed: int,
) -> tuple[Audit, Additions]:
    plain = plain_embedding(result)
    found = doubt_labels(context, result, plain, labels, seed)
    audit = Audit(
        label=column,
        labels=_label_table(labels, found),
        covering=labels_covering(context, result, plain, labels, found.doubt < DOUBTFUL, seed),
        alike=labels_alike(labels, found),
        unlabelled=clades_without_a_label(result, labels),
        misplaced=reference and misplaced_types(context, result, reference),
    )
    values = {
        fields.AUDIT: audit.stored(),
        fields.DOUBT: found.doubt,
        fields.SUGGESTION: pd.Categorical.from_codes(found.suggestion, labels.categories),
    }
    named = name_fields(result.key, with_labels(result, labels), result.tips)
    additions = fields.additions_of(result.key, values) | named
    return audit, sparing_users_columns(result.dataset, result.key, additions)
