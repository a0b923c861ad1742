"""The test of one clade's sums, against PyDESeq2's own solvers and against chance."""

import numpy as np
import pytest

from cellarbor._analyses.de import deseq
from cellarbor._numerics.linear_models import Design


def design_of(n_controls, n_cases, is_paired=False):
    samples = np.arange(n_controls + n_cases)
    return Design.of(
        samples,
        1.0 * (samples >= n_controls),
        np.empty((len(samples), 0)),
        samples % n_controls * is_paired,
    )


def drawn(design, n_genes, dispersion=0.1, fold=1.0):
    rng, n = np.random.default_rng(0), len(design.samples)
    means = (
        rng.lognormal(4.5, 1, n_genes)
        * rng.lognormal(0, 0.4, (n, 1))
        * fold ** design.condition[:, None]
    )
    shape = np.broadcast_to(1 / np.reshape(dispersion, (-1, 1)), means.shape)
    return rng.poisson(means * rng.gamma(shape) / shape).astype(float)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_paired", [False, True])
def test_fitting_many_genes_at_once_gives_what_pydeseq2s_own_solvers_give(is_paired):
    from pydeseq2.default_inference import DefaultInference

    from cellarbor._analyses.de.inference import ManyGenes

    design = design_of(8, 8, is_paired)
    counts = drawn(design, 100, fold=np.where(np.arange(100) < 10, 4, 1))
    counts[:8, 0], counts[3, 1] = 0, 50_000
    ours, theirs = (
        deseq.fitted(counts, design, kind(n_cpus=1))[1] for kind in (ManyGenes, DefaultInference)
    )
    np.testing.assert_allclose(ours["log2FoldChange"], theirs["log2FoldChange"], atol=0.02)
    np.testing.assert_allclose(ours["lfcSE"], theirs["lfcSE"], rtol=0.03)


@pytest.mark.parametrize(
    ("sizes", "dispersions"), [((3, 3), (0.1, 0.1)), ((20, 4), (0.05, 0.4)), ((4, 4), (1e-9, 1e-9))]
)
def test_without_a_change_p_is_not_too_small(sizes, dispersions):
    design = design_of(*sizes)
    counts = drawn(design, 1500, np.repeat(dispersions, sizes))
    found = deseq.tested_sums(counts, np.full(sum(sizes), 50), design)
    assert 0.005 < (found["p"] <= 0.05).mean() < 0.065
    assert (found["q"] <= 0.05).mean() <= 0.002


def test_samples_of_few_cells_take_their_partners_with_them():
    design, n_cells = design_of(5, 5, is_paired=True), np.array([4] + [50] * 9)
    assert deseq.tested_sums(drawn(design, 30), n_cells, design)["n_samples"] == 8
    n_cells[6:8] = 0
    assert len(deseq.tested_sums(drawn(design, 30), n_cells, design)["genes"]) == 0


def test_counts_that_never_vary_give_no_change():
    found = deseq.tested_sums(np.full((6, 20), 50.0), np.full(6, 50), design_of(3, 3))
    assert found["p"].min() > 0.99
    assert np.isfinite(found["standard_error"]).all()
