"""Differential expression as an output keeps it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cellarbor._analyses.clades import clade_table
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.columns import as_stored
from cellarbor._model import fields
from cellarbor._model.result import Result

_TABLES = ("table", "responses", "groups")


def _packed(table: pd.DataFrame) -> pd.DataFrame:
    """Names repeat, and may be missing, so they are stored as categories."""
    table = as_stored(table)
    text = {name: table[name].astype("category") for name in table.select_dtypes(object)}
    return table.assign(
        **{n: c.cat.set_categories(c.cat.categories.astype(object)) for n, c in text.items()}
    )


def _unpacked(table: pd.DataFrame) -> pd.DataFrame:
    text = dict.fromkeys(table.select_dtypes("category"), object)
    return table.astype(text).reset_index(drop=True)


def sure_size(rows: pd.DataFrame) -> pd.Series:
    """How large a change is at the least; by this, responses are ordered."""
    return rows["log2_fold_change"].abs() - 2 * rows["standard_error"]


@dataclass(frozen=True)
class DifferentialExpression:
    table: pd.DataFrame
    """A row for each group and gene that could be tested."""
    responses: pd.DataFrame
    """A row for each gene and group in which its change is shared."""
    groups: pd.DataFrame
    """A row for each group: its size, and how many genes were tested and passed."""
    about: dict[str, Any]
    """The `comparison` in words, `fdr`, `design` and `warnings`."""

    @property
    def n_sure_genes(self) -> int:
        """Those that respond at the false discovery rate of all groups taken together."""
        return self.responses["gene"][self.responses["q_of_gene"] <= self.about["fdr"]].nunique()

    def of_case(self, case: str | None) -> "DifferentialExpression":
        """One of several comparisons; by default the first."""
        cases = list(self.groups["case"].unique()) if "case" in self.groups else []
        if case is not None and case not in cases:
            raise InputError(f"the cases to choose from are: {', '.join(cases) or 'none'}")
        if not cases:
            return self
        tables = (getattr(self, name) for name in _TABLES)
        table, responses, groups = (t[t["case"] == (case or cases[0])] for t in tables)
        return DifferentialExpression(table, responses, groups, self.about)

    def names(self, result: Result) -> dict[str, str]:
        """Today's names of the groups that are clades."""
        names = None if "groupby" in self.about["design"] else clade_table(result)["name"]
        return {} if names is None else names.dropna().to_dict()

    def additions(self, result: Result) -> Additions:
        stored = {name: _packed(getattr(self, name)) for name in _TABLES} | self.about
        stored |= {"warnings": "\n".join(self.about["warnings"]), "n_obs": result.dataset.n_obs}
        return fields.additions_of(result.key, {fields.DE: stored})


def stored_de(result: Result) -> DifferentialExpression | None:
    if (stored := result.stored(fields.DE)) is None:
        return None
    about = {name: stored[name] for name in ("comparison", "fdr", "design")}
    about["warnings"] = str(stored["warnings"]).splitlines()
    if stored["n_obs"] != result.dataset.n_obs:
        stale = f"it was made on {stored['n_obs']:,} cells, which are not those at hand"
        about["warnings"].append(stale)
    table, responses, groups = (_unpacked(stored[name]) for name in _TABLES)
    return DifferentialExpression(table, responses, groups, about)


def de_of(result: Result) -> DifferentialExpression:
    if (found := stored_de(result)) is None:
        raise InputError(
            f"{result.dataset.name} holds no test of expression yet; run ca.tl.de first, or "
            "`cellarbor de` with an output in .h5ad"
        )
    return found
