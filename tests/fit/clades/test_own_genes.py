import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from support import subtyped_counts

from cellarbor._fit.clades import own_genes

# Three components hold the four types, and leave none for the subtype.
SETTINGS = {"n_landmarks": 24, "n_pcs": 3, "copy": True}


def agreement(adata):
    return adjusted_rand_score(adata.obs["type"], adata.obs["hdd_clade"])


def test_a_subtype_that_the_shared_components_miss_gets_a_tested_clade_with_markers(ca):
    counts = subtyped_counts()
    assert ca.tl.hdd(counts, own_genes=False, **SETTINGS).obs["hdd_clade"].nunique() == 4
    adata = ca.tl.hdd(counts, **SETTINGS)
    assert agreement(adata) > 0.99
    first, subtype = (adata.obs["hdd_clade"][adata.obs["type"] == t].mode()[0] for t in (0, 4))
    table = ca.get.clades(adata)
    assert table.loc[subtype, "parent"] == table.loc[first, "parent"]
    assert table.loc[subtype, "verdict"] == "distinct"
    assert table.loc[subtype, "stability"] > 0.9
    markers = ca.get.markers(adata, subtype, against="sister")["gene"][:12]
    assert set(markers) == {f"g{i}" for i in range(12)}
    assert table["split_effect"][~table["is_narrowest"]].is_unique
    linkage = adata.uns["hdd"].pop("linkage")
    ca.tl.tree(adata)
    np.testing.assert_allclose(adata.uns["hdd"]["linkage"], linkage, rtol=1e-5)


@pytest.mark.parametrize("integrate", [None, "batch"])
def test_cells_outside_the_samples_follow_in_one_more_pass(ca, monkeypatch, integrate):
    counts = subtyped_counts(2400)
    counts.obs["batch"] = pd.Categorical(np.arange(2400) % 2)
    if integrate:
        counts.X[1::2, 6:30] += np.random.default_rng(0).poisson(1, (1200, 24))
    monkeypatch.setattr(own_genes, "_sample_cap", lambda values: 250)
    assert agreement(ca.tl.hdd(counts, integrate=integrate, **SETTINGS)) > 0.98


def test_own_genes_stop_at_the_limit_of_clades_and_say_so(ca, monkeypatch, caplog):
    monkeypatch.setattr(own_genes, "MOST_CLADES", 4)
    assert ca.tl.hdd(subtyped_counts(), **SETTINGS).obs["hdd_clade"].nunique() == 4
    assert "--within" in caplog.text
