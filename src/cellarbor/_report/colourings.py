"""The ways to colour a result's cells. Every figure takes its colours from here."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.colors import is_color_like, to_hex

from cellarbor._analyses.audit.results import stored_audit
from cellarbor._analyses.reference import Reference, stored_reference
from cellarbor._io.columns import as_categories, labels_in
from cellarbor._model import fields
from cellarbor._model.clades import Clades
from cellarbor._model.result import Result
from cellarbor._numerics.counting import cross_counts, recoded
from cellarbor._report import colours
from cellarbor._report.names import given_names

Kind = Literal["clade", "level", "type", "name", "sample", "finding", "column", "measure", "hidden"]
"""A hidden one is not offered, and serves a link that picks cells by it."""

_MOST_LEVELS = 6
_MOST_CLADES_TOLD_APART = 120
_SHARE_OF_A_COLOUR = 0.08


@dataclass(frozen=True)
class Colouring:
    title: str
    kind: Kind
    labels: pd.Categorical
    """For every cell. Types come in the order of the tree."""
    colours: list[str]
    missing: str = "no label"
    values: Callable[[], np.ndarray] | None = None
    """Reads those of a measure, whose labels are ranges of them."""

    @property
    def is_column(self) -> bool:
        return self.kind not in ("clade", "name", "finding", "hidden")

    @property
    def by_name(self) -> dict[str, str]:
        return dict(zip(self.labels.categories, self.colours, strict=True))


def by_cell(names: Any, codes: np.ndarray) -> pd.Categorical:
    """The name of each cell's code. Names may repeat, or be missing."""
    distinct = pd.Categorical(names)
    return pd.Categorical.from_codes(recoded(codes, distinct.codes), distinct.categories)


def _relisted(labels: pd.Categorical, names: Any) -> pd.Categorical:
    """As `set_categories`, which takes 8 bytes a cell."""
    codes = recoded(labels.codes, pd.Index(names).get_indexer(labels.categories))
    return pd.Categorical.from_codes(codes, names)


def _level_labels(result: Result, reference: Reference) -> dict[str, pd.Categorical]:
    """Columns are read as they are: a cell that is not scored may still have a broad label."""
    levels = list(reference.level_names.values())
    if levels and all(level in result.dataset.keys("obs") for level in levels):
        return {level: labels_in(result.dataset, level) for level in levels}
    names, by_type = np.array(reference.hierarchy.names, object), {}
    picks = np.linspace(0, len(reference.depths) - 1, min(len(reference.depths), _MOST_LEVELS))
    for depth in (reference.depths[at] for at in picks.round().astype(int)):
        nodes, members = reference.groups_at(depth)
        held = members.toarray()
        groups = np.where(held.any(axis=0), names[nodes][held.argmax(axis=0)], None)
        by_type[reference.level_name(depth)] = groups
    by_type["type"] = names[reference.type_nodes]
    return {title: by_cell(groups, reference.types) for title, groups in by_type.items()}


def _shaded_by_branch(clades: Clades) -> dict[str, str]:
    """Hundreds of unrelated colours would be confetti, so each large branch keeps to one."""
    n_tips = clades.summed_up(clades.is_tip.astype(int))
    is_small = n_tips <= n_tips[0] * _SHARE_OF_A_COLOUR
    branches = list(clades.ids[is_small & ~is_small[clades.parent]])
    found: dict[str, str] = {}
    tips = clades.index[clades.is_tip]
    for branch, colour in colours.extended({}, branches).items():
        own = tips[tips.str.startswith(branch)]
        found |= zip(own, colours.shades(colour, len(own)), strict=True)
    return found


@dataclass(frozen=True)
class Colourings:
    result: Result

    @cached_property
    def clades(self) -> Colouring:
        column, clades = fields.CLADE.name(self.result.key), self.result.clades
        labels, tips = clades.column(self.result.tips), list(clades.ids[clades.is_tip])
        kept = zip(clades.ids[clades.is_tip], clades.text("colour")[clades.is_tip], strict=True)
        chosen = {tip: colour for tip, colour in kept if colour} | self._chosen_by_user(column)
        if len(tips) <= _MOST_CLADES_TOLD_APART:
            found = colours.extended(chosen, tips)
        else:
            found = _shaded_by_branch(clades) | chosen
        own = [found.get(name, colours.FAINT) for name in labels.categories]
        return Colouring("clade", "clade", labels, own)

    @cached_property
    def levels(self) -> list[Colouring]:
        """Of the hierarchy that was scored, from coarse to fine."""
        reference, found = stored_reference(self.result), []
        known: dict[str, str] = {}
        columns = _level_labels(self.result, reference) if reference else {}
        for title in columns:
            known |= self._chosen_by_user(title)
        for title, labels in columns.items():
            labels = self._in_tree_order(labels)
            known = colours.extended(known, list(labels.categories))
            found.append(Colouring(title, "level", labels, [known[n] for n in labels.categories]))
        return found

    @cached_property
    def type_colours(self) -> dict[str, str]:
        """A type has one colour at every level, as a clade's name, and in every other column.

        Names go by the tree alone, so cells that were mapped onto it get the same colours.
        """
        result = self.result
        known = {name: colour for level in self.levels for name, colour in level.by_name.items()}
        audit = stored_audit(result)
        audited = audit.label if audit and audit.label in result.dataset.keys("obs") else None
        if audited:
            known = self._chosen_by_user(audited) | known
        if result.has(fields.NAMES):
            known = self._chosen_by_user(fields.NAME.name(result.key)) | known
            names = given_names(result)[result.clades.is_tip].dropna()
            known = colours.extended(known, list(dict.fromkeys(names)))
        if audited:
            labels = self._in_tree_order(labels_in(result.dataset, audited))
            known = colours.extended(known, list(labels.categories))
        return known

    def of_column(self, column: str, kind: Kind = "type") -> Colouring:
        if column == fields.CLADE.name(self.result.key):
            return self.clades
        return self.of_labels(column, labels_in(self.result.dataset, column), kind)

    def of_labels(self, column: str, labels: pd.Categorical, kind: Kind = "type") -> Colouring:
        if level := next((found for found in self.levels if found.title == column), None):
            return level
        names = list(self._in_tree_order(labels).categories)
        known = {name: self.type_colours[name] for name in names if name in self.type_colours}
        found = colours.extended(known | self._chosen_by_user(column), names)
        present = labels.categories.intersection(names, sort=False)
        labels = _relisted(labels, present if kind == "sample" else names)
        return Colouring(column, kind, labels, [found[name] for name in labels.categories])

    def of_type_tree(self, found: Mapping[str, Any]) -> dict[str, str]:
        """Its types may be those of a column that was never scored, which it does not name."""
        names, dataset = set(found["names"]), self.result.dataset
        if not names <= self.type_colours.keys():
            for column in map(dataset.column, dataset.keys("obs")):
                if column.dtype.kind == "O" and names <= set(as_categories(column).categories):
                    return self.type_colours | self.of_column(str(column.name)).by_name
        return self.type_colours

    def of_columns(self, columns: Iterable[str | None], kind: Kind) -> list[Colouring]:
        """Of those that the data still hold."""
        present = self.result.dataset.keys("obs")
        return [self.of_column(c, kind) for c in dict.fromkeys(columns) if c and c in present]

    def _in_tree_order(self, labels: pd.Categorical) -> pd.Categorical:
        """By the median place of a label's cells, without labels that no included cell has."""
        tree, middles = self.result.tree, {}
        places = recoded(self.result.leaves, tree.places)
        counts = cross_counts(labels.codes, places, (len(labels.categories), tree.n_leaves))
        for label, own in enumerate(counts):
            if total := own.data.sum():
                middle = np.searchsorted(own.data.cumsum(), [(total + 1) // 2, total // 2 + 1])
                middles[label] = own.indices[middle].mean()
        return _relisted(labels, labels.categories[sorted(middles, key=middles.__getitem__)])

    def _chosen_by_user(self, column: str) -> dict[str, str]:
        """Scanpy's ``uns["<column>_colors"]``, unless it gives two names one colour."""
        dataset, entry = self.result.dataset, f"{column}_colors"
        if entry not in dataset.keys("uns") or column not in dataset.keys("obs"):
            return {}
        names = pd.Categorical(dataset.column(column)).categories
        chosen = list(np.atleast_1d(dataset.uns(entry)))[: len(names)]
        if not all(map(is_color_like, chosen)) or len(set(map(to_hex, chosen))) < len(names):
            return {}
        return dict(zip(as_categories(pd.Series(names)), map(to_hex, chosen), strict=True))
