"""Results in the forms that scanpy's own tools take."""

from anndata import AnnData

from cellarbor._analyses.reranking import neighbor_fields
from cellarbor._analyses.scoring.type_tree import dendrogram_fields
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor._tasks.session import session


def neighbors(adata: AnnData, *, n_neighbors: int = 15, key: str = "hdd") -> None:
    """Rank each cell's neighbours and theirs by HDD, with ties broken by the embedding.

    Writes ``obsp["hdd_distances"]``, ``obsp["hdd_connectivities"]`` and ``uns["hdd_neighbors"]``.
    Give ``neighbors_key="hdd_neighbors"`` to `sc.tl.umap`, `sc.tl.leiden` or `sc.tl.paga`.
    """
    result = Result(HeldDataset(adata), key)
    with session(in_process=adata.n_obs <= 20_000) as context:
        neighbor_fields(context, result, n_neighbors).attach(adata)


def dendrogram(
    adata: AnnData, groupby: str, *, key: str = "hdd", key_added: str | None = None
) -> None:
    """Order the categories of ``obs[groupby]`` by HDD, for ``sc.pl.dotplot(dendrogram=True)``.

    Writes ``uns["dendrogram_<groupby>"]``, or ``uns[key_added]``.
    """
    result = Result(HeldDataset(adata), key)
    with session(in_process=True) as context:
        found = dendrogram_fields(context, result, groupby)
    adata.uns[key_added or f"dendrogram_{groupby}"] = found
