"""Lets a query reach the clades that the reference found in their own genes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from cellarbor._analyses.mapping.atlas import Atlas
from cellarbor._engine.parts import Arrays
from cellarbor._numerics.clustering.gene_rules import GeneRules
from cellarbor._numerics.mapping import own_genes, thresholds, votes

_DEPUTIES_OF_A_GROUP = 16


@dataclass(frozen=True)
class OwnGenes:
    """The reference's rules, fitted to one query."""

    rules: GeneRules
    columns: np.ndarray
    """Of the query. The rules' genes are positions among these."""
    group: np.ndarray
    """The narrowest group of each cell in the index."""
    deputies: np.ndarray
    """Groups × some cells of each in the index; −1 if it has none."""
    offsets: own_genes.Offsets

    @classmethod
    def of(cls, rules: GeneRules, of_features: np.ndarray, atlas: Atlas) -> Self:
        """Without offsets."""
        assert atlas.group is not None
        used = np.unique(np.concatenate([rule.genes for rule in rules.rules.values()]))
        used = used[of_features[used] >= 0]
        position = np.full(len(of_features), -1)
        position[used] = range(len(used))
        own = {group: own_genes.for_columns(rule, position) for group, rule in rules.rules.items()}
        group = atlas.group.read()
        sizes, order = (
            np.bincount(group, minlength=len(rules.parent)),
            np.argsort(group, kind="stable"),
        )
        spaced = np.outer(sizes, np.arange(_DEPUTIES_OF_A_GROUP)) // _DEPUTIES_OF_A_GROUP
        deputies = order[np.minimum((np.cumsum(sizes) - sizes)[:, None] + spaced, len(order) - 1)]
        deputies[sizes == 0] = -1
        columns = of_features[used] if len(used) else np.zeros(1, int)
        return cls(replace(rules, rules=own), columns, group, deputies, {})

    def favoured(self, index: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The group of the shared embedding that has the most of each cell's votes."""
        broad = self.rules.paths[self.group[index], 0]
        return votes.as_rows(broad, weights, len(self.rules.parent)).argmax(axis=1).A1

    def likeliest(
        self, logged: sp.csr_matrix, favoured: np.ndarray, batch: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        found = own_genes.group_probabilities(self.rules, logged, favoured, batch, self.offsets)
        groups, shares = own_genes.likeliest(found, thresholds.LIKELIEST_GROUPS)
        return groups, shares * (self.deputies[groups, 0] >= 0)

    def votes(
        self,
        logged: sp.csr_matrix,
        batch: np.ndarray,
        index: np.ndarray,
        weights: np.ndarray,
        points: np.ndarray,
        reference: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The voters of some `points`, with deputies from the `reference`, and their weights."""
        favoured = self.favoured(index, weights)
        groups, shares = self.likeliest(logged, favoured, batch)
        # A neighbour that is all but the same cell decides alone, unless the rules are against it.
        of_nearest = (shares * (groups == self.group[index[:, :1]])).sum(axis=1)
        is_dealt = (weights[:, 0] < thresholds.DECISIVE_VOTE) | (of_nearest < thresholds.PLAUSIBLE)
        is_dealt &= np.isin(favoured, list(self.rules.rules)) & shares.any(axis=1)
        is_within = (self.rules.paths[self.group[index], 0] == favoured[:, None]) & is_dealt[
            :, None
        ]
        weights = own_genes.dealt_out(weights, self.group[index], is_within, groups, shares)
        deputies = np.repeat(index[:, :1], groups.shape[1], axis=1)
        rows, slots = np.nonzero(weights[:, index.shape[1] :])
        candidates = self.deputies[groups[rows, slots]]
        distance = [np.linalg.norm(reference[c] - points[rows], axis=1) for c in candidates.T]
        deputies[rows, slots] = candidates[np.arange(len(rows)), np.argmin(distance, axis=0)]
        return np.hstack([index, deputies]), weights

    def as_arrays(self) -> Arrays:
        arrays = {f"rules.{name}": values for name, values in self.rules.as_arrays().items()}
        arrays |= {f"offsets.{group}": values for group, values in self.offsets.items()}
        return arrays | {"columns": self.columns, "group": self.group, "deputies": self.deputies}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        def part(name: str) -> Arrays:
            return {k.partition(".")[2]: v for k, v in arrays.items() if k.startswith(f"{name}.")}

        return cls(
            GeneRules.from_arrays(part("rules")),
            *(arrays["columns"], arrays["group"], arrays["deputies"]),
            {int(group): values for group, values in part("offsets").items()},
        )
