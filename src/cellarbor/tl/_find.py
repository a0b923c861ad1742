"""Finding the hierarchy. No label is read here."""

from os import PathLike
from typing import Any

from anndata import AnnData

from cellarbor import pipeline
from cellarbor.config import Config, ReferenceConfig
from cellarbor.errors import InputError
from cellarbor.plan import make_plan
from cellarbor.runtime.context import api_context
from cellarbor.stages import tree as tree_stage
from cellarbor.stages.result import Result
from cellarbor.store.dataset import Additions, HeldDataset
from cellarbor.yaml_files import validated


def hdd(
    adata: AnnData,
    *,
    use_rep: str | None = None,
    key_added: str = "hdd",
    layer: str | None = None,
    batch_key: str | None = None,
    n_neighbors: int = 15,
    n_landmarks: int | None = None,
    metric: str = "auto",
    random_state: int = 0,
    workdir: str | PathLike[str] | None = None,
    copy: bool = False,
    **settings: Any,
) -> AnnData | None:
    """Find the hyperbolic diffusion distance (Lin et al., ICML 2023), its tree and ball.

    Parameters
    ----------
    use_rep
        An embedding in `obsm`, used as it is. By default PCA is computed from the expression.
    layer
        Where the expression is: a layer, or "raw"; by default `X`.
    batch_key
        The `obs` column of batches, for the choice of variable genes and a warning.
    n_landmarks
        The leaves of the tree; by default 512, growing to 4,096 with the data.
    workdir
        Keep finished work here, so that a later call redoes only what has changed.
    settings
        Any other setting of `cellarbor run`, such as ``graph="connectivities"``,
        ``method="exact"``, ``search="pynndescent"`` or ``within="hdd_cut_8=3"``.

    Returns
    -------
    A copy if `copy` is set. Either way these fields are written, beside the state that
    :func:`cellarbor.get.distances` reads:

    ``obs["hdd_leaf"]``, ``obs["hdd_cut_8"]``
        Each cell's leaf, −1 if it was excluded, and its main branch.
    ``uns["hdd"]["linkage"]``
        The SciPy linkage over the leaves.
    ``obsm["X_hdd"]``
        Poincaré-ball coordinates.
    ``obsp["hdd_knn"]``
        The kNN graph.
    """
    named = {"rep": use_rep, "key": key_added, "layer": layer, "batch": batch_key}
    named |= {"metric": metric, "seed": random_state}  # type: ignore[dict-item]
    if wrong := sorted(settings.keys() & {*ReferenceConfig.model_fields, *named}):
        raise InputError(
            f"hdd takes no {wrong[0]!r}: labels go to ca.tl.score, and the other names are "
            "use_rep, key_added, batch_key and random_state"
        )
    sizes = {"n_neighbors": n_neighbors, "n_landmarks": n_landmarks}
    config = validated(Config, settings | named | sizes)
    adata = adata.copy() if copy else adata
    dataset = HeldDataset(adata)
    pipeline.check_input(dataset, config)
    with api_context(is_small=make_plan(dataset, config).is_small, workdir=workdir) as context:
        pipeline.analyse(context, dataset, config).attach(adata)
    return adata if copy else None


def tree(
    adata: AnnData,
    *,
    n_groups: int | None = None,
    key: str = "hdd",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cut the tree into groups, building it again if ``uns["hdd"]["linkage"]`` is gone.

    With `n_groups`, writes the categorical ``obs["hdd_cut_<n_groups>"]``, or ``obs[key_added]``.
    """
    if n_groups is not None and (n_groups < 1 or n_groups != int(n_groups)):
        raise InputError(f"n_groups must be a whole number from 1, not {n_groups}")
    adata = adata.copy() if copy else adata
    result = Result(HeldDataset(adata), key)
    if "linkage" not in result.info:
        with api_context() as context:
            between_leaves = tree_stage.leaf_distances(context, result)
            linkage = tree_stage.find_tree(context, result, between_leaves)
        adata.uns[key] = {**result.info, "linkage": linkage}
    if n_groups is not None:
        groups = tree_stage.cut_column(adata.uns[key]["linkage"], result.leaves, int(n_groups))
        adata.obs[key_added or f"{key}_cut_{n_groups}"] = groups
    return adata if copy else None


def ball(
    adata: AnnData,
    *,
    n_dimensions: int = 10,
    key: str = "hdd",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place every cell in the Poincaré ball of curvature −1.

    Writes ``obsm["X_hdd"]``, or ``obsm[key_added]``. Excluded cells have NaN.
    """
    validated(Config, {"ball_dimensions": n_dimensions})
    adata = adata.copy() if copy else adata
    result = Result(HeldDataset(adata), key)
    with api_context() as context:
        between_leaves = tree_stage.leaf_distances(context, result)
        placed = tree_stage.place_in_ball(context, result, between_leaves, n_dimensions)
        Additions(obsm={key_added or f"X_{key}": placed}).attach(adata)
    return adata if copy else None
