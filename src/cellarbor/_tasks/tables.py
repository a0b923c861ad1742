"""Each table of a result, by the name under which it is exported."""

import pandas as pd

from cellarbor._analyses.abundance.results import abundance_of
from cellarbor._analyses.audit.results import stored_audit
from cellarbor._analyses.clades import clade_table, marker_table
from cellarbor._analyses.de.results import de_of
from cellarbor._analyses.mapping.results import mapping_of, unknown_markers
from cellarbor._analyses.quality import qc_thresholds, sample_quality
from cellarbor._analyses.reference import stored_reference
from cellarbor._analyses.scoring.type_tree import misplaced_types
from cellarbor._errors import InputError
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._tasks.session import session


def _scores(result: Result) -> pd.DataFrame:
    if (table := result.stored(fields.SCORES)) is None:
        raise InputError(
            f"{result.dataset.name} holds no scores; use `cellarbor score`, "
            "or --what clades or markers"
        )
    return table


def _misplaced(result: Result) -> pd.DataFrame:
    """In the hierarchy of the audit, or else in that of the scores."""
    if (audit := stored_audit(result)) and audit.misplaced is not None:
        return audit.misplaced
    if (reference := stored_reference(result)) is None:
        raise InputError(
            f"{result.dataset.name} holds no hierarchy; "
            "give one to `cellarbor score` or `cellarbor audit`"
        )
    with session(in_process=True) as context:
        return misplaced_types(context, result, reference)


_READERS = {
    "clades": lambda result: clade_table(result).reset_index(),
    "markers": lambda result: marker_table(result, None, None),
    "quality": sample_quality,
    "thresholds": qc_thresholds,
    "scores": _scores,
    "misplaced": _misplaced,
    "unknown": lambda result: mapping_of(result).groups,
    "unknown-markers": unknown_markers,
    "abundance": lambda result: abundance_of(result).table.reset_index(),
    "shares": lambda result: abundance_of(result).shares(),
    "de": lambda result: de_of(result).table,
    "responses": lambda result: de_of(result).responses,
}


def table_named(result: Result, name: str) -> pd.DataFrame:
    if name not in ("markers", "unknown", "unknown-markers"):  # which say so themselves
        result.warn_if_a_part("names and tests" if name == "clades" else "tables")
    if name in _READERS:
        return _READERS[name](result)  # type: ignore[operator]
    if (audit := stored_audit(result)) is None:
        raise InputError(f"{result.dataset.name} holds no audit; use `cellarbor audit` with -o")
    return getattr(audit, name)
