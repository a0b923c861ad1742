"""Finding the hierarchy. No label is read here."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from anndata import AnnData

from cellarbor._errors import InputError
from cellarbor._fit.checks import check_input
from cellarbor._fit.clades.tree import tree_again
from cellarbor._fit.diffusion.ball import place_in_ball
from cellarbor._fit.diffusion.distances import landmark_distances, leaf_distances
from cellarbor._io.additions import Additions
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.yaml_files import validated
from cellarbor._model import fields
from cellarbor._model.config import Config, ReferenceConfig
from cellarbor._model.result import Result
from cellarbor._tasks.analysis import analyse
from cellarbor._tasks.comparison import earlier_result
from cellarbor._tasks.editing import opened
from cellarbor._tasks.plan import make_plan
from cellarbor._tasks.session import session


def hdd(
    adata: AnnData,
    *,
    use_rep: str | None = None,
    key_added: str = "hdd",
    layer: str | None = None,
    batch_key: str | None = None,
    integrate: str | Sequence[str] | None = None,
    qc: bool = False,
    n_neighbors: int = 15,
    n_landmarks: int | None = None,
    metric: str = "auto",
    random_state: int = 0,
    inherit: AnnData | str | PathLike[str] | None = None,
    workdir: str | PathLike[str] | None = None,
    copy: bool = False,
    **settings: Any,
) -> AnnData | None:
    """Find the hyperbolic diffusion distance (Lin et al., ICML 2023), its clades and ball.

    Parameters
    ----------
    use_rep
        An embedding in `obsm`, used as it is. By default PCA is computed from the expression.
    layer
        Where the expression is: a layer, or "raw"; by default `X`.
    batch_key
        The `obs` column of batches, for the choice of variable genes and a warning.
    integrate
        The `obs` column or columns whose batches are corrected for. The corrected embedding is
        written to ``obsm["hdd_integrated"]``.
    qc
        Set empty droplets, dying cells and doublets aside first, in each `sample`. They get no
        clade, and ``obs["hdd_qc"]`` says why. The settings `min_molecules`, `min_genes`,
        `max_mito` and `max_doublet_score` override :func:`cellarbor.get.thresholds`, with a number
        or a dictionary by sample. `mito_genes` names the mitochondrial genes.
    n_landmarks
        The states that the diffusion runs on; by default 512, growing to 4,096 with the data.
    inherit
        An earlier result, or the path of its file. A clade that is the same population keeps its
        accession, name and colour, whether or not the runs share cells. The tree is not affected.
    workdir
        Keep finished work here, so that a later call redoes only what has changed.
    settings
        Any other setting of `cellarbor run`, such as ``graph="connectivities"``,
        ``method="exact"``, ``search="pynndescent"`` or ``within="C12"``.

    Returns
    -------
    A copy if `copy` is set. Either way these fields are written, beside the state that
    :func:`cellarbor.get.distances` reads:

    ``obs["hdd_clade"]``
        Each cell's narrowest supported clade. See :func:`cellarbor.get.clades`.
    ``obs["hdd_leaf"]``, ``obs["hdd_cut_8"]``
        Its leaf, −1 if it was excluded, and its group in a cut of the tree into eight.
    ``uns["hdd"]["linkage"]``
        The SciPy linkage over the leaves.
    ``uns["hdd"]["markers"]``
        With expression, each clade's marker genes. See :func:`cellarbor.get.markers`.
    ``obsm["X_hdd"]``, ``obsm["X_hdd_disk"]``
        Poincaré-ball coordinates, and the place on the disk that :func:`cellarbor.pl.disk` draws.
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
    config = validated(Config, settings | named | sizes | {"qc": qc, "integrate": integrate or ()})
    adata = adata.copy() if copy else adata
    dataset = HeldDataset(adata)
    check_input(dataset, config)
    old = None if inherit is None else earlier_result(opened(inherit), config.key)
    plan = make_plan(dataset, config)
    with session(in_process=plan.is_small, workdir=workdir) as context:
        analyse(context, dataset, config, old=old).attach(adata)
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
    found = result.model.tree
    if found is None and result.model.clades and result.model.clades.edit is not None:
        raise InputError("the linkage of an edited tree cannot be built again; restore it")
    if found is None:
        with session(in_process=True) as context:
            found = tree_again(context, leaf_distances(context, result.model), result.model)
        fields.additions_of(key, {fields.LINKAGE: found.linkage}).attach(adata)
    if n_groups is not None:
        groups = found.cut(result.leaves, int(n_groups))
        adata.obs[key_added or fields.CUT.name(key, n_groups)] = groups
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
    with session(in_process=True) as context:
        is_exact = result.model.method == "exact"
        between = landmark_distances(context, result.model)
        weights = result.matrix(fields.LEAF_WEIGHTS) if is_exact else result.states.step
        placed = place_in_ball(context, result.cells_key, weights, between, n_dimensions)
        Additions(obsm={key_added or fields.BALL.name(key): placed}).attach(adata)
    return adata if copy else None
