"""Holding a result against labels, after the fact."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
from anndata import AnnData

from cellarbor._analyses.reference import stored_reference
from cellarbor._analyses.scoring import diagnose as diagnosis
from cellarbor._analyses.scoring.pipeline import score_data
from cellarbor._analyses.scoring.type_tree import tree_of_types
from cellarbor._errors import InputError
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.files import check_output
from cellarbor._io.yaml_files import validated
from cellarbor._model import fields
from cellarbor._model.config import ReferenceConfig
from cellarbor._model.result import Result
from cellarbor._tasks.session import session
from cellarbor.tl._reference import HierarchySource, Levels, given_reference


def score(
    adata: AnnData,
    levels: Levels = None,
    *,
    hierarchy: HierarchySource = None,
    label: str | None = None,
    use_rep: str | Sequence[str] = (),
    metric: str = "auto",
    sample_size: int = 3000,
    random_state: int = 0,
    key: str = "hdd",
) -> pd.DataFrame:
    """Score the distance, each of its scales, and any embeddings against a held-out hierarchy.

    Parameters
    ----------
    levels
        Columns of `obs`, coarse to fine.
    hierarchy, label
        Or a hierarchy (a file, or from :func:`cellarbor.read_hierarchy`) and the column whose
        names or ontology IDs place cells in it.
    use_rep, metric
        Embeddings in `obsm` to score on the same cells. With these, no run is needed.

    Returns
    -------
    The table with the columns score, distance, value, low, high and null. If `adata` holds a run,
    it is also written to ``uns["hdd"]["scores"]``, with the reference and its misplaced types
    (``uns["hdd"]["misplaced"]``) beside it.
    """
    dataset = HeldDataset(adata)
    settings = {"key": key, "sample_size": sample_size, "seed": random_state}
    config = validated(ReferenceConfig, settings)
    reference = given_reference(dataset, levels, hierarchy, label)
    if reference is None:
        raise InputError("give levels, or a hierarchy and a label, to score against")
    names = [use_rep] if isinstance(use_rep, str) else use_rep
    with session(in_process=True) as context:
        table, additions = score_data(context, dataset, reference, config, names, metric)
    additions.attach(adata)
    return table


def type_tree(
    adata: AnnData,
    levels: Levels = None,
    *,
    hierarchy: HierarchySource = None,
    label: str | None = None,
    n_replicates: int = 100,
    random_state: int = 0,
    key: str = "hdd",
) -> None:
    """Build the tree over your own cell types by HDD, with support for its branches.

    The types are those of `levels` (one column is enough) or of `hierarchy` and `label`; by
    default those last scored against. Support resamples each type's cells, with the diffusion
    fixed: it does not cover donors, batches, preprocessing or wrong labels.

    Writes ``uns["hdd"]["types"]``: `names`, `distances`, `linkage`, `support`, and the tables
    `clades` (each reference clade's best match) and `misplaced`.
    """
    if n_replicates < 1:
        raise InputError("n_replicates must be at least 1")
    result = Result(HeldDataset(adata), key)
    reference = given_reference(result.dataset, levels, hierarchy, label) or stored_reference(
        result
    )
    if reference is None:
        raise InputError("give the obs column of types, or score the run first")
    with session(in_process=True) as context:
        found = tree_of_types(context, result, reference, n_replicates, random_state)
    fields.additions_of(key, {fields.TYPES: found}).attach(adata)


def diagnose(
    adata: AnnData, *, audit_cells: int = 0, random_state: int = 0, key: str = "hdd"
) -> pd.Series:
    """Measure Gromov's δ and, once scored, how the distance grows with tree distance.

    With `audit_cells`, also the rank agreement on that many cells between landmark HDD and the
    same method with every cell its own landmark. Nothing is written.
    """
    result = Result(HeldDataset(adata), key)
    with session(in_process=True) as context:
        found = diagnosis.diagnose(context, result, stored_reference(result), random_state)
        if audit_cells:
            found |= diagnosis.audit(context, result, audit_cells, random_state)
    return pd.Series(found)


def report(
    adata: AnnData,
    path: str | PathLike[str],
    *,
    describe_by: str | None = None,
    compare: AnnData | str | PathLike[str] | None = None,
    overwrite: bool = False,
    key: str = "hdd",
) -> None:
    """Write the report, one HTML file that opens offline.

    Parameters
    ----------
    describe_by
        The column of `obs` that describes the clades when the page opens.
    compare
        An earlier result, or the path of its file, to show what has changed since.
    """
    from cellarbor._report.page import write_report
    from cellarbor._tasks.comparison import earlier_result
    from cellarbor._tasks.editing import opened

    earlier = None if compare is None else earlier_result(opened(compare), key)
    check_output(Path(path), list(earlier.dataset.paths) if earlier else [], overwrite)
    result = Result(HeldDataset(adata), key)
    with session(in_process=True) as context:
        write_report(context, result, Path(path), describe_by, earlier)
