"""All that a run has learnt, apart from the cells that it learnt it from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cellarbor._model.clades import Clades
from cellarbor._model.config import Config
from cellarbor._model.correction import Correction
from cellarbor._model.diffusion import Diffusion
from cellarbor._model.transform import Transform
from cellarbor._model.tree import Tree
from cellarbor._model.value_kinds import Totals
from cellarbor._numerics.clustering.gene_rules import GeneRules

LOW_RECALL = 0.25
HIGH_DISTANCE_RATIO = 1.1


@dataclass(frozen=True)
class Health:
    """What the run met in its input. A run on a graph has no embedding, and so no search."""

    input: str
    kind: str
    n_cells: int
    n_outside: int
    n_empty: int
    n_duplicates: int
    n_components: int
    component_sizes: np.ndarray
    n_leaves: int
    n_set_aside: int | None = None
    """With quality control. They count among `n_outside`."""
    n_landmarks: int | None = None
    n_genes: int | None = None
    embedding: str | None = None
    metric: str | None = None
    search: str | None = None
    k: int | None = None
    n_partitions: int | None = None
    recall: float | None = None
    distance_ratio: float | None = None
    batch: str | None = None
    single_batch_share: float | None = None


def is_low_recall(recall: float, distance_ratio: float) -> bool:
    return recall < LOW_RECALL or distance_ratio > HIGH_DISTANCE_RATIO


@dataclass(frozen=True)
class Model:
    run: str
    method: str
    params: Config
    versions: Mapping[str, str]
    health: Health
    diffusion: Diffusion
    tree: Tree | None = None
    clades: Clades | None = None
    """None in format 1."""
    transform: Transform | None = None
    """None if the run started from an embedding or a graph, and in format 1."""
    centres: np.ndarray | None = None
    correction: Correction | None = None
    """None unless batches were corrected."""
    totals: Totals | None = None
    """None without `transform`, for scaled values, and before format 3."""
    own_genes: GeneRules | None = None
    """None unless a group was divided in its own genes."""

    @property
    def nesting(self) -> np.ndarray | None:
        """Leaves × levels: the groups, from broad to narrow, whose leaves stay together."""
        # An edit may have put leaves of several groups into one clade.
        if self.clades is None or self.own_genes is None or self.clades.edit is not None:
            return self.clades.of_leaf[:, None] if self.clades else None
        return np.c_[self.own_genes.paths[self.clades.group_of_leaf], self.clades.of_leaf]

    def __post_init__(self) -> None:
        if self.clades is not None and self.clades.accession is None:
            object.__setattr__(self, "clades", self.clades.with_accessions(self.run))
