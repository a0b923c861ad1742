"""A run on a data set that is open: the fit, what it inherits, then the scores."""

import logging

from cellarbor._analyses.quality import warn_of_quality
from cellarbor._analyses.reference import Reference, check_not_ours
from cellarbor._analyses.scoring.pipeline import scored_fields
from cellarbor._engine.context import Context, cost_table
from cellarbor._fit.pipeline import fit
from cellarbor._io.additions import Additions, ExtendedDataset
from cellarbor._io.dataset import Dataset
from cellarbor._model import fields
from cellarbor._model.config import Config
from cellarbor._model.result import Result

logger = logging.getLogger("cellarbor")


def analyse(
    context: Context,
    dataset: Dataset,
    config: Config,
    reference: Reference | None = None,
    old: Result | None = None,
) -> Additions:
    """Everything that a run adds to the data. Nothing before the scores sees `reference`."""
    if config.sample:
        dataset.require("obs", config.sample)
    check_not_ours(dataset, reference.columns if reference else ())
    if old is None and dataset.has(fields.EDITS.element(config.key)):
        logger.warning(
            "this run replaces an edited tree; --inherit would keep its accessions and names"
        )
    additions = fit(context, dataset, config)
    result = Result(ExtendedDataset(dataset, additions), config.key)
    if old is not None:
        from cellarbor._tasks.comparison import inheritance  # late: it loads scikit-learn

        additions |= inheritance(context, old, result)
        result = Result(ExtendedDataset(dataset, additions), config.key)
    warn_of_quality(result)
    if reference is not None:
        additions |= scored_fields(context, result, reference, config)
    return additions | fields.additions_of(config.key, {fields.STAGES: cost_table(context.costs)})
