"""LDA rules on a clade's own genes, which give any cell of the clade its part."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cellarbor._numerics.clustering.split_test import shrunk
from cellarbor._numerics.kmeans import group_means
from cellarbor._numerics.preprocessing.expression_rows import of_genes
from cellarbor._numerics.preprocessing.scaling import Scaling


@dataclass(frozen=True)
class GeneRule:
    """Along its axes, the cells of each compact part are a round Gaussian of unit variance."""

    genes: np.ndarray
    ceilings: np.ndarray
    means: np.ndarray
    axes: np.ndarray
    """Genes × axes, for log values that are cut off at the ceilings and centred."""
    centres: np.ndarray
    """Parts × axes."""
    log_shares: np.ndarray
    groups: np.ndarray
    """Each part's group."""

    @classmethod
    def fit(
        cls,
        genes: np.ndarray,
        scaling: Scaling,
        means: np.ndarray,
        axes: np.ndarray,
        points: np.ndarray,
        part: np.ndarray,
    ) -> tuple[Self, np.ndarray]:
        """From `points`, which are (scaled values − means) @ axes. Also their way to its axes."""
        sizes = np.bincount(part)
        centres = group_means(points, part, len(sizes)).astype(float)
        residuals = points - centres[part]
        covariance = shrunk(residuals.T @ residuals, len(points))
        turn = np.linalg.inv(np.linalg.cholesky(covariance)).T
        turn = turn @ scipy.linalg.orth(((centres[1:] - centres[0]) @ turn).T)
        found = means / scaling.weights, scaling.weights[:, None] * axes @ turn, centres @ turn
        arrays = [values.astype(np.float32) for values in (*found, np.log(sizes / sizes.sum()))]
        return cls(genes, scaling.ceilings, *arrays, np.arange(len(sizes))), turn  # type: ignore

    def of_groups(self, groups: np.ndarray) -> Self:
        kept = np.isin(self.groups, groups)
        by_part = {name: getattr(self, name)[kept] for name in ("centres", "log_shares", "groups")}
        return replace(self, **by_part)

    def coordinates(self, logged: sp.csr_matrix) -> np.ndarray:
        """Of cells with just its genes."""
        clipped = Scaling(np.ones_like(self.ceilings), self.ceilings)(logged)
        return clipped @ self.axes - self.means @ self.axes

    def log_odds(self, coordinates: np.ndarray) -> np.ndarray:
        """Cells × parts, up to a constant for each cell."""
        return coordinates @ self.centres.T + self.log_shares - (self.centres**2).sum(axis=1) / 2

    def choose(self, coordinates: np.ndarray) -> np.ndarray:
        return self.groups[self.log_odds(coordinates).argmax(axis=1)]

    def flat(self) -> dict[str, np.ndarray]:
        return {name: values.ravel() for name, values in vars(self).items()}

    @classmethod
    def of_flat(cls, arrays: dict[str, np.ndarray]) -> Self:
        rows = {"axes": len(arrays["genes"]), "centres": len(arrays["groups"])}
        own = {field.name: arrays[field.name] for field in fields(cls)}
        return cls(**own | {name: own[name].reshape(n, -1) for name, n in rows.items()})


@dataclass(frozen=True)
class GeneRules:
    """All of a run. Its groups are numbered so that each comes after its parent."""

    parent: np.ndarray
    """Of each group; −1 for the first, which holds all cells."""
    rules: dict[int, GeneRule]
    """Of the groups that were divided in their own genes. Genes are columns of the run's input."""

    @cached_property
    def paths(self) -> np.ndarray:
        """Groups × levels: the shared embedding's group that holds each, then ever narrower."""
        paths: list[list[int]] = []
        for group, parent in enumerate(self.parent.tolist()):
            paths.append([*(paths[parent] if parent in self.rules else []), group])
        levels = max(map(len, paths))
        return np.array([path + path[-1:] * (levels - len(path)) for path in paths])

    def follow(
        self, logged: sp.csr_matrix, groups: np.ndarray, offsets: Any = lambda group, rows: 0
    ) -> np.ndarray:
        """Each cell's narrowest group. `offsets(group, rows)` are those of the cells' batches."""
        groups = groups.copy()
        for group, rule in sorted(self.rules.items()):
            if len(rows := np.flatnonzero(groups == group)):
                coordinates = rule.coordinates(of_genes(logged[rows], rule.genes))
                groups[rows] = rule.choose(coordinates - offsets(group, rows))
        return groups

    def as_arrays(self) -> dict[str, np.ndarray]:
        """The rules end to end, as a file takes thousands of small arrays badly."""
        flat = [rule.flat() for rule in self.rules.values()]
        arrays = {"parent": self.parent, "divided": np.array(list(self.rules), int)}
        for name in flat[0] if flat else ():
            arrays[name] = np.concatenate([own[name] for own in flat])
            arrays[f"{name}_ends"] = np.cumsum([len(own[name]) for own in flat])
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        names = [name for name in arrays if f"{name}_ends" in arrays]
        pieces = {name: np.split(arrays[name], arrays[f"{name}_ends"]) for name in names}
        rules = {
            int(group): GeneRule.of_flat({name: pieces[name][number] for name in names})
            for number, group in enumerate(arrays["divided"])
        }
        return cls(np.asarray(arrays["parent"]), rules)
