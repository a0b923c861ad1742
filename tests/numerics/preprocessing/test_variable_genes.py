import anndata
import numpy as np
import pytest

from cellarbor._numerics.preprocessing.variable_genes import normalised_dispersions, variable_genes


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    return rng.poisson(rng.lognormal(0, 0.7, 400) * rng.gamma(4, 0.25, (600, 400))).astype(float)


def chosen(counts, batch, n_genes):
    members = np.eye(batch.max() + 1)[batch].T
    return variable_genes(members.sum(axis=1), members @ counts, members @ counts**2, n_genes)


def test_dispersions_are_scanpys(counts):
    import scanpy as sc

    theirs = sc.pp.highly_variable_genes(anndata.AnnData(np.log1p(counts)), inplace=False)
    ours = normalised_dispersions(len(counts), counts.sum(axis=0), (counts**2).sum(axis=0))
    np.testing.assert_allclose(ours, theirs["dispersions_norm"], atol=1e-5)


def test_random_batches_choose_the_genes_of_no_batches(counts):
    cells = np.arange(len(counts))
    np.testing.assert_array_equal(chosen(counts, cells % 4, 50), chosen(counts, cells * 0, 50))


def test_genes_of_types_are_preferred_to_genes_of_batches(counts):
    cells = np.arange(len(counts))
    counts[cells % 2 == 0, :30] *= 4
    counts[cells < 300, 30:130] *= 8
    assert (chosen(counts, cells * 0, 40) < 30).sum() < 15
    assert (chosen(counts, cells // 300, 40) < 30).sum() > 20


def test_a_constant_gene_is_never_chosen(counts):
    counts[:, :2] = 0, 3
    assert chosen(counts, np.zeros(len(counts), int), 400).tolist() == list(range(2, 400))
