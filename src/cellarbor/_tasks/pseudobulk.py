"""Exporting pseudobulk as an AnnData file."""

import logging
from pathlib import Path

from cellarbor._analyses.pseudobulk.pipeline import pseudobulk
from cellarbor._errors import InputError
from cellarbor._io.additions import Additions
from cellarbor._io.anndata.output import check_suffix, write_output
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._model.quality import lane_column
from cellarbor._model.result import Result
from cellarbor._model.storage import holds_result

logger = logging.getLogger("cellarbor")


def export_pseudobulk(
    dataset: Dataset,
    key: str,
    sample: str | None,
    groupby: str | None,
    layer: str | None,
    output: Path,
) -> None:
    """`sample` may name several columns, with commas. By default it is the run's."""
    check_suffix(output)
    if sample is None and holds_result(dataset, key):
        sample = lane_column(dataset, Result(dataset, key).model.params)
    if sample is None:
        raise InputError("name the obs column of samples with --sample")
    names = [sample] if sample in dataset.keys("obs") else list(map(str.strip, sample.split(",")))
    sums = pseudobulk(dataset, key, names, groupby, layer)
    write_output(output, HeldDataset(sums), Additions())
    logger.info("wrote %s: %d sums by %s, of %d genes", output, sums.n_obs, sample, sums.n_vars)
