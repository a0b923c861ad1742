import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import saved

from cellarbor._fit.embedding.kinds import expression_of
from cellarbor._fit.embedding.survey import open_source
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.joining.stacked_dataset import StackedDataset
from cellarbor._model.config import Config
from cellarbor._model.value_kinds import scale_of

BASES = st.sampled_from([np.e, 2, 10]) | st.floats(1.1, 50)
TOTALS = st.sampled_from([1, 1e4, 1e6]) | st.floats(1, 1e7)


def counts(seed=0, n=60):
    rng = np.random.default_rng(seed)
    means = np.random.default_rng(0).lognormal(0, 1.2, (2, 200))[np.arange(n) % 2]
    return rng.poisson(means * rng.lognormal(0, 0.4, (n, 1))).astype(float)


def normalised(values, total=1e4, base=None):
    values = values / values.sum(axis=1, keepdims=True) * total
    return np.log1p(values) / np.log(base) if base else values


def without_molecules(values):
    """As TPM are, by the genes' lengths."""
    return values / np.random.default_rng(1).uniform(0.5, 5, values.shape[1])


def judged(values, stated=None):
    return scale_of(sp.csr_matrix(values.astype("f")), 0, values.max(), False, stated)


def as_read(context, dataset):
    expression = expression_of(open_source(context, dataset, Config()), dataset.var(), "auto")
    return expression.normalisation(
        expression.source.matrix.read(slice(0, dataset.n_obs))
    ).toarray()


@given(BASES | st.none(), TOTALS, st.booleans())
def test_any_base_and_total_are_worked_out(base, total, is_tpm):
    found = judged(normalised(without_molecules(counts()) if is_tpm else counts(), total, base))
    assert found.kind == ("log" if base else "normalised")
    assert found.unit == pytest.approx(np.log(base or 1), rel=1e-3)
    assert found.total == pytest.approx(total, rel=1e-2)
    assert found.has_one_total


@pytest.mark.parametrize("base", [np.e, 2, 10])
def test_the_base_shows_through_size_factors_lost_genes_and_rounding(base):
    logged, factors = normalised(counts(), base=base), np.random.default_rng(0).lognormal(size=60)
    for values in (
        np.log1p(counts() / factors[:, None]) / np.log(base),
        np.log1p(counts()) / np.log(base),
        logged[:, :50],
        logged[:1],
        logged.round(2),
        logged.astype(np.float16),
        normalised(without_molecules(counts()), 1e6, base)[:, :197],
    ):
        # The values outweigh what is said of them.
        assert judged(values, stated=np.log(5)).unit == pytest.approx(np.log(base), rel=1e-3)


def test_values_that_show_no_base_take_the_stated_one_or_get_a_warning(context, caplog):
    values = np.log2(1 + without_molecules(counts()))
    stated = anndata.AnnData(values, uns={"log1p": {"base": 2}})
    np.testing.assert_allclose(as_read(context, HeldDataset(stated)), values * np.log(2), 1e-6)
    assert not caplog.text
    np.testing.assert_allclose(as_read(context, HeldDataset(anndata.AnnData(values))), values, 1e-6)
    assert "show no base of a logarithm" in caplog.text


@pytest.mark.parametrize("total", [1, 100])
def test_fractions_are_brought_to_the_size_of_counts(context, total):
    for values, depth in (
        (counts(), np.median(counts().sum(axis=1))),
        (without_molecules(counts()), 1e4),
    ):
        found = as_read(context, HeldDataset(anndata.AnnData(normalised(values, total))))
        np.testing.assert_allclose(found, normalised(values, depth, np.e), rtol=1e-4)


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(BASES, TOTALS, st.booleans(), st.booleans())
def test_a_join_is_the_same_in_any_base_and_total(context, tmp_path, base, total, logged, swap):
    scales = [(1e4, np.e if logged else None), (total, base if logged else None)]
    files = [anndata.AnnData(normalised(counts(n), *scales[n - swap])) for n in (0, 1)]
    files[0].var_names = [f"g{n}" for n in range(200)]
    files[1].var_names = [*files[0].var_names[:150], *(f"own{n}" for n in range(50))]
    joined = StackedDataset([HeldDataset(a, tmp_path / f"{n}.h5ad") for n, a in enumerate(files)])
    expected = normalised(np.vstack([counts(0), counts(1)]), 1e4, np.e)[:, :150]
    np.testing.assert_allclose(as_read(context, joined), expected, atol=2e-3)


def test_markers_have_the_same_fold_changes_in_any_base(ca, cli, tmp_path):
    natural = anndata.AnnData(normalised(counts(n=120), base=np.e))
    ca.tl.hdd(natural, n_landmarks=16, n_pcs=5)
    other = saved(anndata.AnnData(normalised(counts(n=120), base=2)), tmp_path / "in.h5ad")
    printed = cli("run", other, "-o", tmp_path / "o.h5ad", "--n-landmarks", 16, "--n-pcs", 5)
    assert "logarithms to base 2 of a total of 10,000" in printed
    found, expected = (ca.get.markers(a, "C1") for a in (tmp_path / "o.h5ad", natural))
    assert list(found["gene"]) == list(expected["gene"])
    np.testing.assert_allclose(found["log2_fold_change"], expected["log2_fold_change"], rtol=1e-4)
