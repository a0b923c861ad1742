"""Differential abundance as an output keeps it, so that a report can show it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.conditions.groups import group_names
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.columns import as_stored
from cellarbor._model import fields
from cellarbor._model.clades import ROOT
from cellarbor._model.result import Result

_LISTS = ("warnings", "conditions", "reference")


@dataclass(frozen=True)
class Abundance:
    table: pd.DataFrame
    """Its `attrs` say what was compared, and with which warnings."""
    samples: pd.DataFrame | None
    """With `sample`, `condition` and `n_cells`. Format 2 did not keep them."""
    counts: np.ndarray | None
    """The table's rows × samples."""

    def require_samples(self) -> tuple[pd.DataFrame, np.ndarray]:
        if self.samples is None or self.counts is None:
            raise InputError("this abundance test was stored without its samples; run it again")
        return self.samples, self.counts

    def shares(self) -> pd.DataFrame:
        """A row for each clade and sample."""
        samples, counts = self.require_samples()
        samples = samples.rename(columns={"n_cells": "n_cells_in_sample"})
        rows = self.table.index.to_frame(index=False).merge(samples, how="cross")
        rows.insert(len(rows.columns) - 1, "n_cells", counts.ravel())
        return rows.assign(share=rows["n_cells"] / rows["n_cells_in_sample"])

    def additions(self, result: Result) -> Additions:
        about, (samples, counts) = self.table.attrs, self.require_samples()
        table = self.table.drop(columns=["parent", "name"], errors="ignore")
        stored = about | {name: np.array(about[name], object) for name in _LISTS if about[name]}
        stored = {name: value for name, value in stored.items() if not isinstance(value, list)} | {
            "table": as_stored(table.rename(columns=_numbered(about["conditions"])).reset_index()),
            "samples": as_stored(samples),
            "counts": counts,
            "warnings": "\n".join(about["warnings"]),
            "n_obs": result.dataset.n_obs,
        }
        return fields.additions_of(result.key, {fields.ABUNDANCE: stored})


def of_condition(measure: str, condition: object) -> str:
    """The name of a column where there are several cases."""
    return f"{measure}:{condition}"


def _numbered(conditions: list[str]) -> dict[str, str]:
    """A condition may have a slash in its name, which a stored column may not."""
    return {
        of_condition(measure, name): of_condition(measure, number)
        for number, name in enumerate(conditions)
        for measure in ("share", "log2_fold_change", "p")
    }


def with_tree(table: pd.DataFrame, result: Result | None) -> pd.DataFrame:
    """With the columns `parent` and, if the run has any names, `name`. Labels have neither."""
    if result is None:
        return table
    clades = result.clades
    parents = pd.Series(np.append(clades.ids, [None])[clades.parent], clades.index, object)  # type: ignore[arg-type]
    first = {"parent": parents.reindex(table.index, fill_value=ROOT)}
    if (names := group_names(result, table.index)) is not None:
        first["name"] = names
    return pd.DataFrame(first).join(table)


def stored_abundance(result: Result) -> Abundance | None:
    """The test as it was given, with today's names."""
    stored = result.stored(fields.ABUNDANCE)
    if stored is None:
        return None
    about = {name: stored[name] for name in ("comparison", "fdr", "design")}
    about |= {name: list(stored.get(name, ())) for name in ("conditions", "reference")}
    steady = about["design"].get("relative_to", "the clades that do not change")
    about["compared_with"] = stored.get("compared_with", steady)
    about["warnings"] = str(stored["warnings"]).splitlines()
    if stored["n_obs"] != result.dataset.n_obs:
        stale = f"it was made on {stored['n_obs']:,} cells, which are not those at hand"
        about["warnings"].append(stale)
    names = {number: name for name, number in _numbered(about["conditions"]).items()}
    table = stored["table"].set_index(stored["table"].columns[0]).rename(columns=names)
    table = with_tree(table, None if "groupby" in about["design"] else result)
    table.attrs = about
    return Abundance(table, stored.get("samples"), stored.get("counts"))


def abundance_of(result: Result) -> Abundance:
    if (found := stored_abundance(result)) is None:
        raise InputError(
            f"{result.dataset.name} holds no abundance test yet; run ca.tl.abundance first, or "
            "`cellarbor abundance` with an output in .h5ad"
        )
    return found


def directions(table: pd.DataFrame) -> np.ndarray:
    """For each clade: 0 if it is selected as more, 1 as fewer, and 2 if it is not selected."""
    return np.where(table["selected"], (table["log2_fold_change"] <= 0).astype(int), 2)
