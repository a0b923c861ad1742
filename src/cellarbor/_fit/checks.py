"""Refusing what can be seen to be wrong before any worker is started."""

import logging

from cellarbor._errors import InputError
from cellarbor._fit.quality_control import check_quality_settings
from cellarbor._io.dataset import Dataset
from cellarbor._io.features import require_names
from cellarbor._io.joining.stacked_dataset import StackedDataset
from cellarbor._model.batches import check_batches
from cellarbor._model.config import Config
from cellarbor._model.selection import chosen_cells, require_enough, source_key
from cellarbor._model.storage import check_key_is_ours
from cellarbor._numerics.diffusion import paper

logger = logging.getLogger("cellarbor")

_MOSTLY = 0.5


def check_input(dataset: Dataset, config: Config) -> None:
    key = source_key(dataset, config)
    require_enough(dataset.n_obs, "cells")
    n_columns = dataset.matrix(key).shape[1]
    if isinstance(dataset, StackedDataset) and not key.startswith("obsm/"):
        most = max(file.matrix(key).shape[1] for file in dataset.files)
        for file in dataset.files if not config.rep else ():
            require_names(file.var(key), file.name)
        if n_columns < 2:
            firsts = (f"{f.name} has {f.var_names(key)[:1].tolist()}" for f in dataset.files[:5])
            raise InputError(f"the input files share fewer than 2 gene names: {', '.join(firsts)}")
        if n_columns < most:
            level = logging.WARNING if n_columns < _MOSTLY * most else logging.INFO
            logger.log(
                level, "the files share %d of up to %d genes; only those are kept", n_columns, most
            )
    if n_columns == 0:
        raise InputError(f"{key} has no columns")
    if config.rep and f"X_{config.key}" == config.rep:
        raise InputError(
            f"the result would replace its own input {config.rep}; "
            "choose another --key (key_added in Python)"
        )
    check_key_is_ours(dataset, config.key)
    if config.batch:
        dataset.require("obs", config.batch)
    check_quality_settings(dataset, config)
    chosen = chosen_cells(dataset, config.within)
    check_batches(dataset, config, chosen)
    n_chosen = int(chosen.sum())
    if config.method == "exact":
        paper.check_size(n_chosen)
