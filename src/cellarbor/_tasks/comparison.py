"""Comparing two results, and letting one inherit from the other."""

import logging
from contextlib import nullcontext

import pandas as pd
from threadpoolctl import threadpool_limits

from cellarbor._analyses.clades import with_clades
from cellarbor._analyses.comparison.inheritance import as_an_edit, inherited
from cellarbor._analyses.comparison.overlap import Overlap, overlap_of
from cellarbor._analyses.comparison.pipeline import CHANGES, comparison_table
from cellarbor._analyses.editing.edits import Edit
from cellarbor._analyses.editing.markers import Workers
from cellarbor._engine.context import Context
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.dataset import Dataset
from cellarbor._model.result import Result
from cellarbor._model.storage import result_keys
from cellarbor._tasks.editing import colours_of, with_colours

logger = logging.getLogger("cellarbor")


def earlier_result(dataset: Dataset, key: str, own_key: str | None = None) -> Result:
    """By default under the new run's key, or its only one. Its faults show before any work."""
    keys = result_keys(dataset)
    result = with_clades(Result(dataset, own_key or (keys[0] if len(keys) == 1 else key)))
    result.tips  # noqa: B018
    return result


def _overlap(old: Result, new: Result, workers: Workers) -> Overlap:
    with threadpool_limits(1):
        return overlap_of(old, with_clades(new), workers)


def compared(old: Result, new: Result, workers: Workers) -> pd.DataFrame:
    return comparison_table(_overlap(old, new, workers))


def counts_in_words(table: pd.DataFrame) -> str:
    side = {change: "new" if change == "new" else "old" for change in CHANGES}
    counts = {c: table.loc[table["change"] == c, side[c]].nunique() for c in CHANGES}
    listed = ", ".join(f"{count:,} {change}" for change, count in counts.items())
    return f"Narrowest clades, by {table['evidence'].iloc[0]}: {listed}."


def inheritance(context: Context, old: Result, new: Result) -> Additions:
    """What a new run takes over. The run is too dear to be lost if that fails."""
    try:
        overlap = _overlap(old, new, lambda: nullcontext(context))
    except InputError as error:
        logger.warning(
            "nothing is inherited, as %s. `cellarbor edit --inherit` can do it later", error
        )
        return Additions()
    return with_colours(new, inherited(overlap, colours_of(old)))


def inheriting_edits(old: Result, new: Result, workers: Workers) -> list[Edit]:
    edit = as_an_edit(_overlap(old, new, workers), colours_of(old))
    return [edit] if edit else []
