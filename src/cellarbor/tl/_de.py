"""Differential expression: which genes change with a condition within each clade."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from cellarbor._analyses.conditions.question import Question
from cellarbor._analyses.de.pipeline import checked_request, differential_expression
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor._model.storage import holds_result
from cellarbor._tasks.session import MOST_CELLS_IN_PROCESS, session


def de(
    adata: AnnData,
    *,
    sample: str,
    condition: str,
    control: str | float | None = None,
    case: str | float | None = None,
    paired: str | None = None,
    donor: str | None = None,
    covariates: str | Sequence[str] | None = None,
    groupby: str | None = None,
    layer: str | None = None,
    fdr: float = 0.05,
    key: str = "hdd",
) -> pd.DataFrame:
    """Test which genes change with a condition in each clade, and where a change is shared.

    Raw counts are summed by sample, and tested with PyDESeq2 (Love et al. 2014; Muzellec et al.
    2023). The design is given as to :func:`abundance`.

    Parameters
    ----------
    groupby
        An `obs` column of labels, to test in place of the clades. It needs no run.
    layer
        The layer of raw counts, or "raw". By default those that the run read, or `X`, or else the
        layer "counts".
    fdr
        The false discovery rate at which responses are placed on the tree.

    Returns
    -------
    A row for each group and gene that could be tested, with ``group``, ``gene``,
    ``log2_fold_change``, ``p`` and ``q``; with several cases, one for each ``case``. ``shared_in``
    is the broadest clade, at or above the group, in which the gene's response is shared. If `adata`
    holds a run, the latest test is kept in ``uns["hdd"]["de"]``, for
    :func:`cellarbor.get.responses`, :func:`cellarbor.pl.responses` and the report.
    """
    columns = {"paired": paired, "donor": donor, "groupby": groupby}
    question = Question.of(covariates, control, case, sample=sample, condition=condition, **columns)
    dataset = HeldDataset(adata)
    request = checked_request(dataset, key, question, layer, fdr)
    with session(in_process=adata.n_obs <= MOST_CELLS_IN_PROCESS) as context:
        found = differential_expression(context, request)
    if holds_result(dataset, key):
        found.additions(Result(dataset, key)).attach(adata)
    found.table.attrs = found.about
    return found.table
