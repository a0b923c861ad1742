"""Holding labels against the tree, and naming its clades."""

import pandas as pd
from anndata import AnnData

from cellarbor._analyses.audit.pipeline import audit_labels, labels_to_audit
from cellarbor._analyses.audit.results import Audit
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.yaml_files import validated
from cellarbor._model.config import ReferenceConfig
from cellarbor._model.result import Result
from cellarbor._tasks.naming import MarkerSource, Naming
from cellarbor._tasks.session import MOST_CELLS_IN_PROCESS, session
from cellarbor.tl._reference import HierarchySource, Levels, given_reference


def audit(
    adata: AnnData,
    label: str,
    *,
    hierarchy: HierarchySource = None,
    levels: Levels = None,
    random_state: int = 0,
    key: str = "hdd",
) -> Audit:
    """List what speaks against a column of labels. No label is changed.

    Parameters
    ----------
    label
        The `obs` column to check.
    hierarchy, levels
        To find misplaced types: a hierarchy that holds those labels, or columns, coarse to fine.

    Returns
    -------
    The tables `labels`, `covering` (labels that cover several distinct clades), `alike` (labels
    that the data cannot tell apart), `unlabelled` (clades without a label) and `misplaced`, as
    attributes. They are also written to ``uns["hdd"]["audit"]``, beside:

    ``obs["hdd_doubt"]``
        From 0 to 1. Above 0.5, the other cells make another label more probable.
    ``obs["hdd_suggestion"]``
        The label that they suggest.
    ``obs["hdd_name"]``
        The name of the cell's clade, as from :func:`name_clades`.
    """
    seed = validated(ReferenceConfig, {"seed": random_state}).seed
    result = Result(HeldDataset(adata), key)
    labels = labels_to_audit(result, label)
    reference = given_reference(
        result.dataset, levels, hierarchy, None if hierarchy is None else label
    )
    with session(in_process=adata.n_obs <= MOST_CELLS_IN_PROCESS) as context:
        found, additions = audit_labels(context, result, label, labels, reference, seed)
    additions.attach(adata)
    return found


def name_clades(
    adata: AnnData, label: str | None = None, *, markers: MarkerSource = None, key: str = "hdd"
) -> pd.DataFrame:
    """Name each clade by labels, else by your marker genes, else by its own markers.

    Parameters
    ----------
    label
        An `obs` column of labels. It may be missing for some cells.
    markers
        A dictionary from types to their genes, or such a table or its path. "CD8A-" is a gene
        that the type lacks.

    Returns
    -------
    A table by clade ID with `name`, its `source`, and the `evidence` for it from 0 to 1. It is also
    written to ``uns["hdd"]["names"]``, and each cell's to ``obs["hdd_name"]``.
    :func:`cellarbor.get.clades` and the report then use these names.
    """
    result = Result(HeldDataset(adata), key)
    naming = Naming.checked(result, label, markers)
    with session(in_process=adata.n_obs <= MOST_CELLS_IN_PROCESS or markers is None) as context:
        names = naming.run(context)
    naming.additions(names).attach(adata)
    return names
