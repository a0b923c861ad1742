"""Differential abundance: which clades grow or shrink with a condition."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from cellarbor._analyses.abundance.pipeline import tested
from cellarbor._analyses.conditions.question import Question
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result
from cellarbor._model.storage import holds_result


def abundance(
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
    relative_to: str | Sequence[str] | None = None,
    fdr: float = 0.05,
    key: str = "hdd",
) -> pd.DataFrame:
    """Test which clades hold more or fewer of a sample's cells under a condition.

    Each clade is compared with the cells that do not change, by a moderated Welch test of its log
    odds. Like treeclimbR (Huang et al. 2021), it picks the level at which a change happens.

    Parameters
    ----------
    sample
        The `obs` column of samples, which are the unit of the test; at least three a condition.
    condition
        The `obs` column of groups, or of a number such as the age.
    control, case
        The values to compare. By default the first category is the control, and every other value
        is compared with it.
    paired
        The `obs` column within which samples are compared, such as the donor.
    donor
        The `obs` column of donors, if some gave several samples. Those under one condition then
        count as one.
    covariates
        `obs` columns to adjust for, each with one value in a sample.
    groupby
        An `obs` column of labels, to test in place of the clades. It needs no run.
    relative_to
        Clades or labels that are known not to change.
    fdr
        The false discovery rate among the selected clades.

    Returns
    -------
    A table by clade ID, with the plain ``share_change`` and the relative ``log2_fold_change``,
    their intervals, ``q`` and the Boolean ``selected``. No selected clade lies in another. Its
    ``attrs["compared_with"]`` names the cells that fold changes are against.
    :func:`cellarbor.pl.abundance` draws it. If `adata` holds a run, the latest test is kept in
    ``uns["hdd"]["abundance"]``, for :func:`cellarbor.get.shares`, :func:`cellarbor.pl.shares` and
    the report.
    """
    columns = {"paired": paired, "donor": donor, "groupby": groupby}
    question = Question.of(covariates, control, case, sample=sample, condition=condition, **columns)
    dataset = HeldDataset(adata)
    found = tested(dataset, key, question, fdr, relative_to)
    if holds_result(dataset, key):
        found.additions(Result(dataset, key)).attach(adata)
    return found.table
