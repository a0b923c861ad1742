"""The binary tree over the leaves."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cellarbor._numerics.clustering.linkage import cut
from cellarbor._numerics.counting import recoded

logger = logging.getLogger("cellarbor")

MAIN_BRANCHES = 8


@dataclass(frozen=True)
class Tree:
    """Nodes are numbered as in SciPy: the leaves, then one for each row of the linkage."""

    linkage: np.ndarray

    @property
    def n_leaves(self) -> int:
        return len(self.linkage) + 1

    @property
    def nodes(self) -> np.ndarray:
        return np.arange(2 * self.n_leaves - 1)

    @property
    def heights(self) -> np.ndarray:
        return np.concatenate([np.zeros(self.n_leaves), self.linkage[:, 2]])

    @cached_property
    def parents(self) -> np.ndarray:
        """−1 for the root."""
        parents = np.full(len(self.nodes), -1)
        parents[self.linkage[:, :2].astype(int)] = self.nodes[self.n_leaves :, None]
        return parents

    @cached_property
    def places(self) -> np.ndarray:
        """Each leaf's position from the left."""
        return cut(self.linkage, self.n_leaves)

    @cached_property
    def _from_the_left(self) -> np.ndarray:
        return np.argsort(self.places)

    def members(self, node: int) -> np.ndarray:
        """The leaves below a node, from the left."""
        count = int(self.linkage[node - self.n_leaves, 3]) if node >= self.n_leaves else 1
        first = node
        while first >= self.n_leaves:
            first = int(self.linkage[first - self.n_leaves, 0])
        return self._from_the_left[self.places[first] :][:count]

    def cut(self, leaves: np.ndarray, n_groups: int) -> pd.Categorical:
        """The group of cells with these leaves, numbered from the left; missing if excluded."""
        group = cut(self.linkage, n_groups)
        if n_groups > len(group):
            logger.info("the tree has only %d leaves, so that many groups", len(group))
        names = pd.Index([str(number) for number in range(group.max() + 1)], dtype=object)
        return pd.Categorical.from_codes(recoded(leaves, group), names)
