"""Differential abundance: which clades grow or shrink with a condition."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from cellarbor._analyses.abundance.pipeline import tested
from cellarbor._analyses.abundance.samples import Question
from cellarbor._io.columns import as_categories
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.result import Result


def abundance(
    adata: AnnData,
    *,
    sample: str,
    condition: str,
    control: str | float | None = None,
    case: str | float | None = None,
    paired: str | None = None,
    covariates: str | Sequence[str] | None = None,
    relative_to: str | None = None,
    fdr: float = 0.05,
    key: str = "hdd",
) -> pd.DataFrame:
    """Test which clades hold more or fewer of a sample's cells under a condition.

    Each clade is compared with the cells that do not change. Like treeclimbR (Huang et al. 2021),
    it picks the level of the tree at which a change happens.

    Parameters
    ----------
    sample
        The `obs` column of samples, which are the unit of the test; at least three a condition.
    condition
        The `obs` column of two groups, or of a number such as the age.
    control, case
        The values to compare. Of two, the first category is by default the control.
    paired
        The `obs` column within which samples are compared, such as the donor.
    covariates
        `obs` columns to adjust for, each with one value in a sample.
    relative_to
        The ID of a clade that is known not to change.
    fdr
        The false discovery rate among the selected clades.

    Returns
    -------
    A table by clade ID, with ``log2_fold_change``, ``q`` and the Boolean ``selected``. No selected
    clade lies in another. :func:`cellarbor.pl.abundance` draws it. The latest table is also kept,
    with its design, in ``uns["hdd"]["abundance"]``, where the report finds it.
    """
    values = (None if v is None else as_categories(pd.Series([v]))[0] for v in (control, case))
    question = Question(sample, condition, Question.columns(covariates or ()), paired, *values)
    table, additions = tested(Result(HeldDataset(adata), key), question, fdr, relative_to)
    additions.attach(adata)
    return table
