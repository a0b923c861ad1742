import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from dirty_samples import GENES, IS_MITO, clean, dirty, drawn, rates
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import median_abs_deviation
from sklearn.metrics import average_precision_score

from cellarbor._io.matrix import canonical
from cellarbor._numerics.quality import droplets, limits
from cellarbor._numerics.quality.screening import REASONS, Overrides, screen_sample
from cellarbor._simulation import dirt

MITO = np.flatnonzero(IS_MITO)


def reasons(*parts, mito=MITO, **asked):
    """Of each part's barcodes."""
    found = screen_sample(canonical(sp.vstack(parts, "csr")), mito, Overrides(**asked), 0)
    ends = np.cumsum([part.shape[0] for part in parts])
    return np.split(np.array(REASONS)[found["reason"]], ends[:-1])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_each_kind_of_dirt_gets_its_reason():
    adata = dirty(300)
    (found,), truth = reasons(adata.X), adata.obs["truth"].to_numpy()
    for kind, least in {"empty droplet": 0.95, "dying": 0.9, "doublet": 0.85}.items():
        assert np.mean(found[truth == kind] == kind) >= least
    assert np.mean(found[truth == "cell"] == "pass") > 0.98


@pytest.mark.parametrize("n_droplets", [0, 60, 20_000])
def test_a_shallow_type_is_kept_among_droplets_of_its_depth(rng, n_droplets):
    cells, shallow = clean(200, rng), drawn(rates("D"), 50, rng, depth=150)
    # Ambient RNA is not quite the mean of the cells.
    ambient = np.asarray(cells.sum(axis=0), float).ravel() * rng.lognormal(0, 0.3, len(GENES))
    empty = dirt.droplets(ambient, rng.lognormal(4, 0.6, n_droplets).astype(int), rng)
    of_cells, of_shallow, of_empty = reasons(cells, shallow, empty)
    assert np.mean(of_cells == "pass") > 0.97
    assert np.mean(of_shallow == "pass") > 0.9
    assert np.sum(of_empty == "pass") <= 3


def test_a_shallow_majority_is_not_taken_for_ambient_rna(rng):
    found = reasons(clean(80, rng, depth=6000), drawn(rates("D"), 800, rng, depth=600))
    assert np.mean(found[1] == "pass") > 0.95


def test_the_droplets_of_a_single_type_are_known_by_their_counts(rng):
    cells = clean(300, rng, "A")
    of_cells, of_empty = reasons(cells, dirt.droplets(rates("A"), rng.poisson(40, 5000), rng))
    assert np.mean(of_cells == "pass") > 0.9
    assert set(of_empty) == {"empty droplet"}


def test_a_type_rich_in_mitochondria_is_kept_unless_it_has_lost_its_molecules(rng):
    rich, broken = drawn(rates("D", 0.35), 80, rng), drawn(rates("E", 0.35), 80, rng, depth=300)
    _, of_rich, of_broken = reasons(clean(200, rng), rich, broken)
    assert np.mean(of_rich == "pass") > 0.95
    assert set(of_broken) == {"dying"}


def test_dying_cells_may_be_the_majority(rng):
    found = reasons(clean(100, rng), clean(200, rng, depth=300, mito=0.4))
    assert np.mean(found[0] == "pass") > 0.95
    assert np.mean(found[1] == "dying") > 0.98


def test_cells_between_two_stages_are_not_doublets(rng):
    stage = np.concatenate([rng.random(80), np.repeat([0, 1], 360)])[:, None]
    (found,) = reasons(drawn(stage * rates("A") + (1 - stage) * rates("B"), 800, rng))
    assert np.mean(found[:80] == "doublet") <= 0.05


def test_fixed_limits_are_obeyed_exactly():
    counts = dirty().X
    molecules, n_genes = np.asarray(counts.sum(axis=1)).ravel(), counts.getnnz(axis=1)
    share = np.asarray(counts[:, MITO].sum(axis=1)).ravel() / molecules
    asked = {"min_molecules": 100, "max_mito": 0.3, "min_genes": 270, "max_doublet_score": 1}
    expected = np.select(
        [molecules < 100, share > 0.3, n_genes < 270],
        ["few molecules", "dying", "few genes"],
        "pass",
    )
    assert len(set(expected)) == 4
    assert (reasons(counts, **asked)[0] == expected).all()


@given(st.integers(1, 130), st.integers(2, 40), st.sampled_from([0.05, 1, 30]), st.integers(0, 3))
def test_any_counts_get_a_verdict(n_cells, n_genes, mean, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(mean * rng.lognormal(0, seed, (n_cells, 1)), (n_cells, n_genes))
    counts = counts if seed else np.repeat(counts[:1] + 0.5, n_cells, axis=0)
    found = screen_sample(canonical(counts), np.arange(seed % 2), Overrides(), seed)
    assert ((found["score"] >= 0) & (found["score"] <= 1)).all()
    assert (found["reason"][counts.sum(axis=1) == 0] == REASONS.index("empty droplet")).all()
    assert (found["kind"][found["reason"] == 0] >= 0).all()


def test_a_barcode_is_left_out_of_its_own_kind(rng):
    counts, kind = clean(20, rng, depth=100), np.repeat([0, 1, 2], 20)
    ambient = np.mean([rates(name) for name in "ABC"], axis=0)
    found = droplets._gains_left_out(counts, kind, ambient)
    dense = counts.toarray()
    for cell in 0, 25, 59:
        others = dense[kind == kind[cell]].sum(axis=0) - dense[cell]
        shares = ambient * (others + 3) / (others.sum() * ambient + 3)
        expected = dense[cell] @ np.log(shares / shares.sum() / ambient)
        assert found[cell, kind[cell]] == pytest.approx(expected, abs=1)


def test_the_limits_are_three_deviations_from_the_median(rng):
    share, molecules = rng.normal(0.08, 0.04, 1001), rng.lognormal(7, 0.8, 1001)
    spread = median_abs_deviation(share, scale="normal")
    assert limits.mito_limit(share, np.ones(1001)) == pytest.approx(
        np.median(share) + 3 * spread, 1e-4
    )
    spread = median_abs_deviation(np.log(molecules), scale="normal")
    expected = np.median(molecules) / np.exp(3 * spread)
    assert limits.molecule_limit(molecules) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("n_droplets", [0, 1000, 300_000])
def test_the_usual_cell_is_found_among_any_number_of_droplets(rng, n_droplets):
    molecules = np.append(rng.lognormal(np.log(3000), 0.5, 2000), rng.lognormal(3, 1, n_droplets))
    assert droplets.usual_depth(molecules) == pytest.approx(3000, rel=0.1)


def test_known_doublets_rank_high_and_a_lineage_has_few(public_data):
    def screened(name):
        adata = anndata.read_h5ad(public_data / f"cells/{name}.h5ad")
        mito = np.flatnonzero(adata.var_names.str.startswith("MT-"))
        return adata.obs, screen_sample(canonical(adata.X), mito, Overrides(), 0)

    sets = map(screened, ["doublets_pbmc_a", "doublets_hashing"])
    assert np.mean([average_precision_score(o["doublet"], f["score"]) for o, f in sets]) > 0.45
    assert np.mean(screened("paul")[1]["reason"] == REASONS.index("doublet")) < 0.05
