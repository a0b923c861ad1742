"""The test of one clade's sums, by PyDESeq2 (Muzellec et al. 2023)."""

import threading
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from cellarbor._numerics.abundance.thresholds import FEWEST_SAMPLES, LEAST_FREEDOM
from cellarbor._numerics.de import thresholds
from cellarbor._numerics.de.small_samples import corrected_test
from cellarbor._numerics.linear_models import Design

MEASURES = ("log2_fold_change", "standard_error", "p", "q", "mean_count")
# Python's filters of warnings belong to the process, and workers may be its threads.
_ONE_AT_A_TIME = threading.Lock()


def usable_design(design: Design, is_usable: np.ndarray) -> Design | None:
    """Among the usable replicates that say something of the change; None if those are too few."""
    kept = is_usable[design.samples]
    if kept.sum() < 2 * FEWEST_SAMPLES:
        return None
    kept[kept] = design.among(kept).in_contrast
    is_binary = len(np.unique(design.condition)) == 2
    sides = [kept & side for side in design.sides]
    if kept.sum() < 2 * FEWEST_SAMPLES or (is_binary and min(map(np.sum, sides)) < FEWEST_SAMPLES):
        return None
    design = design.among(kept)
    return None if design.freedom < LEAST_FREEDOM or design.is_confounded else design


def _scaling_genes(counts: np.ndarray) -> np.ndarray:
    totals, sizes = counts.sum(axis=0), counts.sum(axis=1)
    n_high = (totals * sizes.min() / sizes.sum() >= thresholds.LEAST_EXPECTED_COUNT).sum()
    return np.argsort(-totals, kind="stable")[: max(n_high, thresholds.FEWEST_SCALING_GENES)]


def fitted(counts: np.ndarray, design: Design, inference: Any) -> tuple[Any, pd.DataFrame]:
    """PyDESeq2's model of samples × genes, and its results for one unit of the condition."""
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    # From 0 to 1, as coefficients are bounded and a condition may be in years or seconds.
    span = np.ptp(design.condition)
    condition = (design.condition - design.condition.min()) / span
    columns = np.column_stack(
        [condition, design.covariates, np.eye(design.block.max() + 1)[design.block]]
    )
    terms = pd.DataFrame(columns).rename(index=str, columns=str)
    model = DeseqDataSet(
        counts=pd.DataFrame(counts).rename(index=str, columns=str),
        metadata=terms[[]],
        design=terms,
        size_factors_fit_type="poscounts",
        control_genes=_scaling_genes(counts),
        inference=inference,
        quiet=True,
    )
    model.deseq2()
    contrast = np.eye(terms.shape[1])[0] / span
    test = DeseqStats(model, contrast, independent_filter=False, inference=inference, quiet=True)
    test.summary()
    return model, test.results_df


def _tested_genes(counts: np.ndarray) -> np.ndarray:
    is_common = (counts > 0).sum(axis=0) >= thresholds.FEWEST_SAMPLES_WITH_A_GENE
    return np.flatnonzero(is_common & (counts.sum(axis=0) >= thresholds.FEWEST_COUNTS))


def tested_sums(sums: np.ndarray, n_cells: np.ndarray, design: Design) -> dict[str, np.ndarray]:
    """From replicates × genes: the genes that could be tested, and their `MEASURES`."""
    nothing = {"genes": np.empty(0, int), "n_samples": np.array(0)}
    nothing |= dict.fromkeys(MEASURES, np.empty(0))
    is_usable = n_cells >= thresholds.FEWEST_CELLS_IN_A_SUM
    while (usable := usable_design(design, is_usable)) is not None:
        genes = _tested_genes(sums[usable.samples])
        if len(genes) < thresholds.FEWEST_GENES:
            return nothing
        counts = sums[usable.samples][:, genes]
        # A sample has a size factor only if it has an abundant gene that is ever counted twice.
        abundant = counts[:, _scaling_genes(counts)]
        is_empty = ~abundant[:, abundant.max(axis=0) > 1].any(axis=1)
        if not is_empty.any():
            break
        is_usable[usable.samples[is_empty]] = False
    else:
        return nothing
    # It warns when it falls back on a flat trend of dispersions, which is no cause for concern.
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        from cellarbor._analyses.de.inference import ManyGenes

        model, found = fitted(counts, usable, ManyGenes(n_cpus=1))
    log_means = model.varm["LFC"].to_numpy() @ model.obsm["design_matrix"].to_numpy().T
    mu = np.maximum(np.exp(log_means) * model.obs["size_factors"].to_numpy(), model.min_mu)
    change, error, mean = found[["log2FoldChange", "lfcSE", "baseMean"]].to_numpy().T
    error, p = corrected_test(
        change, error, counts.T, mu, model.var["dispersions"].to_numpy(), usable
    )
    # DESeq2 gives no p where one sample decides the fit.
    p[found["pvalue"].isna().to_numpy() | np.isnan(p)] = 1
    measures = change, error, p, false_discovery_control(p), mean
    return {"genes": genes, "n_samples": np.array(len(counts))} | dict(
        zip(MEASURES, measures, strict=True)
    )
