"""Editing a result's clades, from what the user gives to the fields, with the clades' colours."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from cellarbor._analyses.clades import with_clades
from cellarbor._analyses.editing.edits import Edit, as_yaml, parsed_list, read_edits
from cellarbor._analyses.editing.markers import Workers
from cellarbor._analyses.editing.pipeline import edit_clades, restored, tell_of_lost_findings
from cellarbor._analyses.editing.results import (
    COLOUR,
    clade_fields,
    extended,
    stored_edits,
    written,
)
from cellarbor._analyses.editing.sources import Sources
from cellarbor._analyses.taxonomy import level_columns, taxonomy_table
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions, ExtendedDataset
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.anndata.output import is_anndata_path, write_output
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._io.files import written_aside
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.colourings import Colourings
from cellarbor._report.table_files import write_table

EditSource: TypeAlias = Sequence[Mapping[str, Any]] | AnnData | str | PathLike[str]


def opened(data: AnnData | str | PathLike[str]) -> Dataset:
    if not isinstance(data, AnnData | str | PathLike):
        raise InputError(
            f"a result is an AnnData or the path of its file, not {type(data).__name__}"
        )
    return HeldDataset(data) if isinstance(data, AnnData) else FileDataset(Path(data))


def _edits_of(result: Result) -> list[Edit]:
    if not (edits := stored_edits(result)):
        raise InputError(f"{result.dataset.name} holds no edits")
    return edits


def edits_in(source: EditSource, key: str) -> tuple[list[Edit], Result | None]:
    """With the edited output that they come from, if they do."""
    if not isinstance(source, AnnData | str | PathLike):
        return parsed_list(source, "edits"), None
    if not isinstance(source, AnnData) and not is_anndata_path(Path(source)):
        return read_edits(Path(source)), None
    edited = Result(opened(source), key)
    return _edits_of(edited), edited


def colours_of(result: Result) -> np.ndarray:
    """As the figures show them; empty text for a clade that has parts."""
    shown, clades = Colourings(result).clades.by_name, result.clades
    return np.where(clades.is_tip, np.array([shown.get(i, "") for i in clades.ids], object), "")


def with_colours(result: Result, additions: Additions) -> Additions:
    """New clades get colours that suit the kept ones, and scanpy gets the list of all."""
    entry = f"{fields.CLADE.name(result.key)}_colors"
    after = extended(result, additions | Additions(stale=[f"uns/{entry}"]))
    listed = {entry: np.array(Colourings(after).clades.colours, object)}
    return (
        additions
        | fields.additions_of(result.key, {COLOUR: colours_of(after)})
        | Additions(uns=listed)
    )


def edit_result(
    result: Result,
    edits: Sequence[Edit],
    workers: Workers,
    *,
    edited: Result | None = None,
    branch_data: Dataset | None = None,
) -> Additions:
    """Format 1 has no clades, so its edits start from the branches that its report shows."""
    start = with_clades(result)
    first = written(result.key, clade_fields(start.clades))
    start = Result(ExtendedDataset(result.dataset, first), result.key)
    sources = Sources(start, edited, branch_data)
    with threadpool_limits(1):
        additions = edit_clades(sources, edits, colours_of(start), workers)
    if result.model.clades is None and fields.CLADE.name(result.key) not in additions.obs:
        additions |= fields.additions_of(
            result.key, {fields.CLADE: start.clades.column(start.tips)}
        )
    tell_of_lost_findings(start, additions)
    return with_colours(start, first | additions)


def undone(result: Result, n: int | None, workers: Workers) -> Additions:
    """Without the last n edits, or without any."""
    edits = _edits_of(result)
    if n is not None and not 1 <= n <= len(edits):
        raise InputError(f"from 1 to {len(edits)} edits can be undone, not {n}")
    additions = with_colours(result, restored(result))
    tell_of_lost_findings(result, additions)
    if left := edits[:-n] if n else []:
        additions |= edit_result(extended(result, additions), left, workers, edited=result)
    return additions


def export_curation(result: Result, what: str, named: bool, output: Path) -> None:
    """The taxonomy, its levels or the edits."""
    suffix = output.suffix.lower()
    if what == "taxonomy":
        if suffix != ".csv":
            raise InputError(f"a taxonomy is written as .csv, unlike {output}")
        write_table(taxonomy_table(result, named), output)
    elif what == "levels" and is_anndata_path(output):
        stale = fields.LEVEL.found_in(result.dataset, result.key)
        write_output(
            output, result.dataset, Additions(obs=level_columns(result, named), stale=stale)
        )
    elif what == "levels":
        cells = {"cell": result.dataset.obs_names().to_numpy(object)}
        write_table(pd.DataFrame(cells | level_columns(result, named)), output)
    elif suffix not in (".yaml", ".yml"):
        raise InputError(f"edits are written as .yaml, unlike {output}")
    else:
        with written_aside(output) as aside:
            aside.write_text(as_yaml(_edits_of(result)), encoding="utf-8")
