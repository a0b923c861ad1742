"""The samples that quality is judged in, and the stored findings in plain words."""

import numpy as np
import pandas as pd

from cellarbor._errors import InputError
from cellarbor._io.columns import labels_in
from cellarbor._io.dataset import Dataset
from cellarbor._model.batches import MISSING
from cellarbor._model.config import Config
from cellarbor._model.selection import MOST_BATCHES, batch_column

ONE_SAMPLE = "all"
POOR_CLADES = {"empty droplet": "empty droplets", "dying": "dying cells", "doublet": "doublets"}
"""By the word in obs, what a clade of them is called."""
_USUAL_SAMPLE_COLUMN = "sample"
_LISTED = 5


def lane_column(dataset: Dataset, config: Config) -> str | None:
    """Doublets and ambient RNA arise within a lane, so a sample goes before a batch."""
    named = config.sample, _USUAL_SAMPLE_COLUMN, batch_column(dataset, config), *config.integrate
    return next((name for name in named if name in dataset.keys("obs")), None)


def samples_of(dataset: Dataset, config: Config) -> pd.Categorical:
    """Cells without a sample form one of their own."""
    if (column := lane_column(dataset, config)) is None:
        return pd.Categorical.from_codes(np.zeros(dataset.n_obs, np.int8), [ONE_SAMPLE])
    samples = labels_in(dataset, column)
    if len(samples.categories) > MOST_BATCHES:
        if not config.qc:
            return pd.Categorical.from_codes(np.zeros(dataset.n_obs, np.int8), [ONE_SAMPLE])
        raise InputError(
            f"{column!r} has {len(samples.categories):,} samples, and the limit is "
            f"{MOST_BATCHES:,}; name the column of lanes with --sample"
        )
    if samples.isna().any():
        samples = samples.set_categories(samples.categories.union([MISSING], sort=False))
    return samples.fillna(MISSING) if samples.isna().any() else samples


def some_names(names: object) -> str:
    listed = list(map(str, names))  # type: ignore[call-overload]
    more = f" and {len(listed) - _LISTED:,} more" * (len(listed) > _LISTED)
    return ", ".join(listed[:_LISTED]) + more
