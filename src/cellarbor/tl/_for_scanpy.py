"""Results in the forms that scanpy's own tools take."""

from anndata import AnnData

from cellarbor.runtime.context import api_context
from cellarbor.stages.reranking import neighbor_fields
from cellarbor.stages.result import Result
from cellarbor.stages.types import dendrogram_fields
from cellarbor.store.dataset import HeldDataset


def neighbors(adata: AnnData, *, n_neighbors: int = 15, key: str = "hdd") -> None:
    """Rank each cell's neighbours and theirs by HDD, with ties broken by the embedding.

    Writes ``obsp["hdd_distances"]``, ``obsp["hdd_connectivities"]`` and ``uns["hdd_neighbors"]``.
    Give ``neighbors_key="hdd_neighbors"`` to `sc.tl.umap`, `sc.tl.leiden` or `sc.tl.paga`.
    """
    result = Result(HeldDataset(adata), key)
    with api_context(is_small=adata.n_obs <= 20_000) as context:
        neighbor_fields(context, result, n_neighbors).attach(adata)


def dendrogram(
    adata: AnnData, groupby: str, *, key: str = "hdd", key_added: str | None = None
) -> None:
    """Order the categories of ``obs[groupby]`` by HDD, for ``sc.pl.dotplot(dendrogram=True)``.

    Writes ``uns["dendrogram_<groupby>"]``, or ``uns[key_added]``.
    """
    result = Result(HeldDataset(adata), key)
    with api_context() as context:
        found = dendrogram_fields(context, result, groupby)
    adata.uns[key_added or f"dendrogram_{groupby}"] = found
