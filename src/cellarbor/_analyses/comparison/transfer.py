"""Where the cells of one tree land in another, by mapping a sample of each of its clades."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from cellarbor._analyses.embeddings import plain_embedding
from cellarbor._analyses.expression import expression_elements
from cellarbor._analyses.mapping.pipeline import map_cells
from cellarbor._analyses.mapping.request import Options, checked_request
from cellarbor._engine.context import Context
from cellarbor._engine.sampling import balanced_sample, fetch
from cellarbor._fit.pipeline import fit
from cellarbor._io.additions import ExtendedDataset
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._io.matrix import dense, take
from cellarbor._model import fields
from cellarbor._model.config import Config
from cellarbor._model.result import Result
from cellarbor._numerics.diffusion.graph import normalised_rows
from cellarbor._numerics.taxonomy.thresholds import (
    CELLS_MAPPED_OF_A_CLADE,
    FEWEST_MAPPED,
    MOST_MAPPED,
)

_BARE_MAJORITY = 0.51
_CELLS_LOOKED_AT = 50


def table_of(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_matrix:
    """How often each pair occurs."""
    return sp.csr_matrix((np.ones(len(rows)), (rows, columns)), shape)


@dataclass(frozen=True)
class Side:
    """One tree's cells, in a space that the other tree has too."""

    result: Result
    rep: str | None
    """An embedding of both; None for expression."""

    @property
    def element(self) -> str | None:
        """None if the data lack it."""
        dataset = self.result.dataset
        if self.rep:
            element = "X" if self.rep == "X" else f"obsm/{self.rep}"
            return element if dataset.has(element) else None
        elements = expression_elements(self.result)
        some = np.arange(min(_CELLS_LOOKED_AT, dataset.n_obs))
        unscaled = (name for name in elements if take(dataset.matrix(name), some).min() >= 0)
        return next(unscaled, elements[0] if elements else None)

    @property
    def is_reference(self) -> bool:
        """Whether cells can be mapped onto the result itself."""
        result, model = self.result, self.result.model
        is_in_space = model.params.rep == self.rep if self.rep else model.transform is not None
        is_whole = model.centres is not None and plain_embedding(result) is not None
        return is_in_space and is_whole and not result.queries

    def maps_onto(self, other: "Side") -> bool:
        return bool(self.element and (other.is_reference or other.element))

    def sample(self, context: Context) -> tuple[Dataset, np.ndarray]:
        """With each cell's clade."""
        result, element, params = self.result, str(self.element), self.result.model.params
        dataset = result.dataset
        size = CELLS_MAPPED_OF_A_CLADE * int(result.clades.is_tip.sum())
        size = min(max(size, FEWEST_MAPPED), MOST_MAPPED)
        cells = np.sort(balanced_sample(result.tips, size, np.random.default_rng(0)))
        values = fetch(context, dataset.matrix(element), cells, wide=True)
        batches = [name for name in params.integrate if dataset.has(f"obs/{name}")]
        obs = pd.DataFrame(
            {f"batch_{n}": dataset.column(name).array[cells] for n, name in enumerate(batches)},
            index=np.arange(len(cells)).astype(str),
        )
        if element.startswith("obsm/"):
            adata = AnnData(obs=obs, obsm={str(self.rep): dense(values)})
        else:
            adata = AnnData(values, obs)
            adata.var = dataset.var(element)
        sample = HeldDataset(adata)
        sample.name = dataset.name
        return sample, result.tips[cells]


def _reference(context: Context, side: Side) -> tuple[Result, sp.csr_matrix]:
    """With leaves × clades of shares. A tree that takes no new cells lends a run on its sample."""
    result, n_clades = side.result, len(side.result.clades)
    if side.is_reference:
        leaves = np.arange(result.tree.n_leaves)
        return result, table_of(leaves, result.clades.of_leaf, (len(leaves), n_clades))
    sample, tips = side.sample(context)
    config = Config(rep=side.rep, integrate=tuple(sample.keys("obs")), n_markers=0)
    run = Result(ExtendedDataset(sample, fit(context, sample, config)))
    is_in = run.leaves >= 0
    counts = table_of(run.leaves[is_in], tips[is_in], (run.tree.n_leaves, n_clades))
    return run, normalised_rows(counts)


def landing_shares(context: Context, source: Side, target: Side) -> np.ndarray:
    """The source's clades × the target's. What a row lacks to 1 came out as unknown."""
    (reference, clade_of_leaf), (sample, tips) = _reference(context, target), source.sample(context)
    options = Options(
        integrate=tuple(sample.keys("obs")), threshold=_BARE_MAJORITY, only_places=True
    )
    found = map_cells(context, checked_request(sample, reference, options)).obs
    leaves = found[fields.LEAF.name(reference.key)]
    is_known = (leaves >= 0) & found[fields.UNKNOWN.name(reference.key)].isna()
    n_clades = len(source.result.clades)
    counts = table_of(tips[is_known], leaves[is_known], (n_clades, clade_of_leaf.shape[0]))
    sizes = np.maximum(np.bincount(tips, minlength=n_clades), 1)
    return (sp.diags(1 / sizes) @ counts @ clade_of_leaf).astype(np.float32).toarray()
