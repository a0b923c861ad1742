"""What a mapping found, as it is stored and read back."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._model import fields
from cellarbor._model.result import Result

logger = logging.getLogger("cellarbor")


@dataclass(frozen=True)
class Mapping:
    """The counts are those of the whole query, whatever part of it is at hand."""

    reference: str
    n_cells: int
    n_excluded: int
    n_unsure: int
    """Known cells that stopped at a clade that has parts."""
    n_unknown: int
    n_batches: int
    """That were corrected; 0 if none was."""
    n_genes: int
    """That the reference uses; 0 if it was built on an embedding."""
    missing_genes: np.ndarray
    groups: pd.DataFrame
    """Of unknown cells: group, n_cells, clade, beside, novelty and name."""
    markers: pd.DataFrame | None = None
    """Of those groups: group, and the columns of a clade's markers. None without expression."""
    label: str | None = None
    label_accuracy: float | None = None
    """On reference cells that were held out."""
    tag: int | None = None
    """Of its cells; None in format 2."""

    @property
    def n_mapped(self) -> int:
        return self.n_cells - self.n_excluded

    @property
    def n_sure(self) -> int:
        """Those that reach a narrowest clade."""
        return self.n_mapped - self.n_unsure - self.n_unknown

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def _tags(result: Result) -> np.ndarray:
    return result.matrix(fields.NODE).read(slice(0, result.dataset.n_obs))[:, 1]


def _suffixes(result: Result) -> dict[int, str]:
    """By tag. Each query numbered its groups from U1, so that of the second becomes U1.2."""
    first = result.stored(fields.MAPPING).get("tag") if result.has(fields.MAPPING) else None
    tags = sorted(result.queries, key=lambda tag: tag != first)
    return {tag: f".{number}" * (number > 1) for number, tag in enumerate(tags, start=1)}


def unknown_groups(result: Result) -> pd.Categorical:
    """Each cell's group, missing for a known cell. Those of joined queries stay apart."""
    groups = pd.Categorical(result.dataset.column(fields.UNKNOWN.name(result.key)))
    if len(result.queries) < 2:
        return groups
    cells, names = np.flatnonzero(groups.codes >= 0), np.full(len(groups), None, object)
    suffixes = pd.Series(_tags(result)[cells]).map(_suffixes(result)).to_numpy(object)
    names[cells] = np.asarray(groups[cells], object) + suffixes
    return pd.Categorical(names)


def _from_the_cells(result: Result, tag: int, joined: Mapping) -> Mapping:
    """For a query of format 2, whose own record a join has lost."""
    is_own = _tags(result) == tag
    tips, column = result.tips[is_own], result.dataset.column
    cells = pd.DataFrame(
        {
            "group": np.asarray(column(fields.UNKNOWN.name(result.key)), object)[is_own],
            "novelty": column(fields.NOVELTY.name(result.key)).to_numpy()[is_own],
            "clade": result.clades.ids[tips],
        }
    )
    groups = cells.groupby("group", as_index=False).agg(
        n_cells=("clade", "size"),
        clade=("clade", "first"),
        beside=("clade", "first"),
        novelty=("novelty", "median"),
    )
    return replace(
        joined,
        n_cells=len(cells),
        n_excluded=int((tips < 0).sum()),
        n_unsure=int(((tips >= 0) & ~result.clades.is_tip[tips] & cells["group"].isna()).sum()),
        n_unknown=int(groups["n_cells"].sum()),
        groups=groups.assign(name=""),
        markers=None,
    )


def _of_joined_queries(result: Result, first: Mapping) -> Mapping:
    by_suffix = {}
    for tag, suffix in _suffixes(result).items():
        is_stored = result.dataset.has(fields.QUERY_MAPPING.element(result.key, tag))
        own = result.dataset.uns(fields.QUERY_MAPPING.name(result.key, tag)) if is_stored else None
        by_suffix[suffix] = Mapping(**own) if own else _from_the_cells(result, tag, first)

    def joined(name: str) -> Any:
        tables = [
            table.assign(group=table["group"].astype(object) + suffix)
            for suffix, found in by_suffix.items()
            if (table := getattr(found, name)) is not None and len(table)
        ]
        return pd.concat(tables, ignore_index=True) if tables else getattr(by_suffix[""], name)

    each, counts = by_suffix.values(), ("cells", "excluded", "unsure", "unknown", "batches")
    sums: dict[str, Any] = {f"n_{n}": sum(getattr(m, f"n_{n}") for m in each) for n in counts}
    missing = pd.unique(np.concatenate([np.asarray(m.missing_genes, object) for m in each]))
    return replace(
        first, **sums, missing_genes=missing, groups=joined("groups"), markers=joined("markers")
    )


def stored_mapping(result: Result) -> Mapping | None:
    if (stored := result.stored(fields.MAPPING)) is None:
        return None
    found = Mapping(**stored)
    is_joined = len(result.queries) > 1 and all(map(result.has, (fields.UNKNOWN, fields.NOVELTY)))
    return _of_joined_queries(result, found) if is_joined else found


def mapping_of(result: Result) -> Mapping:
    if (found := stored_mapping(result)) is None:
        raise InputError(f"{result.dataset.name} holds no mapped cells; use `cellarbor map` first")
    result.warn_if_a_part("groups of unknown cells, and their markers,")
    if any("." in name for name in found.groups["group"]):
        logger.warning(
            "these are %d joined queries, and obs[%r] numbers the groups of each from U1. Here, "
            "U1.2 is U1 of the second; ca.get.cells gives its cells",
            *(len(result.queries), fields.UNKNOWN.name(result.key)),
        )
    return found


def unknown_markers(result: Result, group: str | None = None) -> pd.DataFrame:
    found = mapping_of(result)
    if found.markers is None:
        cause = "no markers were sought in this query" if found.n_unknown else "no cell is unknown"
        raise InputError(f"there are no markers of unknown cells, as {cause}")
    chosen = found.markers if group is None else found.markers[found.markers["group"] == group]
    return chosen.reset_index(drop=True)
