"""Placing new cells on a finished tree."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from anndata import AnnData

from cellarbor._analyses.mapping.pipeline import map_cells
from cellarbor._analyses.mapping.request import Options, checked_request
from cellarbor._errors import InputError
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.config import QC_SETTINGS
from cellarbor._model.result import Result
from cellarbor._tasks.mapping import is_small
from cellarbor._tasks.session import session

Limit: TypeAlias = float | str | Mapping[str, float] | None


def map(
    query: AnnData,
    reference: AnnData | str | PathLike[str],
    *,
    label: str | None = None,
    integrate: str | Sequence[str] | None = None,
    correct: bool = True,
    use_rep: str | None = None,
    layer: str | None = None,
    kind: str = "auto",
    threshold: float = 0.7,
    kernel: str | None = None,
    random_state: int = 0,
    key: str = "hdd",
    key_added: str | None = None,
    workdir: str | PathLike[str] | None = None,
    copy: bool = False,
    qc: bool = False,
    sample: str | None = None,
    mito_genes: str | Sequence[str] = (),
    min_molecules: Limit = None,
    min_genes: Limit = None,
    max_mito: Limit = None,
    max_doublet_score: Limit = None,
) -> AnnData | None:
    """Place the cells of `query` on the tree of `reference`, which does not change.

    The query goes through the reference's own genes and axes, and is corrected for its batches
    as in Symphony (Kang et al. 2021). Cells of a kind that the reference lacks come out as unknown.

    Parameters
    ----------
    reference
        The result of a run, or the path of its file. One without expression serves.
    label
        The reference's `obs` column to hand on.
    integrate
        The query's `obs` columns of batches; by default those that the reference was corrected
        for, and "sample". With ``correct=False``, no cell is moved.
    use_rep, layer, kind
        Where the query has the reference's embedding or its expression, if not under the same
        name; and what those values are, as in :func:`hdd`.
    threshold
        The share of its neighbours' votes that a cell's clade must have.
    kernel
        Label by the SVM of :func:`classify`, with this kernel, such as "chlap".
    qc
        Set empty droplets, dying cells and doublets aside first, so that they do not come out as
        a new type.
    sample, mito_genes, min_molecules, min_genes, max_mito, max_doublet_score
        Its settings, as in :func:`hdd`.
    key, key_added
        The key of the reference's run, and that of the new fields; by default the same.

    Returns
    -------
    A copy if `copy` is set. Either way these fields are written, beside those of a run:

    ``obs["hdd_clade"]``
        The narrowest clade that the cell's neighbours agree on.
    ``obs["hdd_label"]``, ``obs["hdd_label_probability"]``
        With `label`. Both are missing for an unknown cell.
    ``obs["hdd_novelty"]``, ``obs["hdd_unknown"]``
        Above 1 for an unknown cell; and its group. See :func:`cellarbor.get.unknown`.
    """
    if not isinstance(query, AnnData):
        raise InputError("the query is an AnnData; for files, use `cellarbor map`")
    if query is reference and not copy:
        raise InputError("the query is the reference itself, which must not change; give copy=True")
    held = (
        HeldDataset(reference) if isinstance(reference, AnnData) else FileDataset(Path(reference))
    )
    columns = integrate if integrate is None or isinstance(integrate, str) else tuple(integrate)
    values = sample, qc, mito_genes, min_molecules, min_genes, max_mito, max_doublet_score
    quality = {n: v for n, v in zip(QC_SETTINGS, values, strict=True) if v is not None}
    options = Options(
        label,
        columns,
        correct,
        use_rep,
        layer,
        kind,
        threshold,
        kernel,
        key_added,
        random_state,
        quality=quality,
    )
    query = query.copy() if copy else query
    request = checked_request(HeldDataset(query), Result(held, key), options)
    with session(in_process=is_small(request), workdir=workdir) as context:
        map_cells(context, request).attach(query)
    return query if copy else None
