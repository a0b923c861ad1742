import anndata
import numpy as np
import pytest
from sklearn.neighbors import kneighbors_graph
from support import cells

from benchmarks.report import vote
from cellarbor._numerics.disk.fan import to_polar


@pytest.mark.parametrize("settings", [{}, {"method": "exact"}, {"graph": "near"}], ids=str)
def test_sisters_lie_side_by_side_and_types_stay_apart(ca, settings):
    adata = cells(400)
    adata.obsp["near"] = kneighbors_graph(adata.obsm["X_pca"], 15, metric="cosine")
    ca.tl.hdd(adata, use_rep=None if "graph" in settings else "X_pca", n_landmarks=48, **settings)
    angle, radius = to_polar(adata.obsm["X_hdd_disk"])
    assert radius.max() < 1
    clades = ca.get.clades(adata)
    assert len(clades) > 1
    for name in clades.index[~clades["is_narrowest"]]:
        first, second = (angle[ca.get.cells(adata, name + digit)] for digit in "12")
        assert first.max() < second.min()
    types = adata.obs["level_4"].cat.codes.to_numpy()
    assert vote(adata.obsm["X_hdd_disk"], types) > 0.85 * vote(adata.obsm["X_pca"], types)


def test_one_population_fills_the_middle_in_order_over_several_blocks(ca):
    points = np.random.default_rng(0).normal(size=(4400, 2)).astype(np.float32)
    points[1], chosen = points[4399], np.arange(4400) != 7
    adata = anndata.AnnData(obsm={"X_pca": points}, obs={"part": chosen.astype(str)})
    ca.tl.hdd(adata, use_rep="X_pca", n_landmarks=32, within="part=True")
    disk = adata.obsm["X_hdd_disk"]
    assert np.array_equal(np.isfinite(disk).all(axis=1), chosen)
    assert np.array_equal(disk[1], disk[4399])
    assert np.abs(disk[chosen].mean(axis=0)).max() < 0.05
    quadrant = (points > 0) @ [1, 2]
    assert vote(disk[chosen], quadrant[chosen]) > 0.9
