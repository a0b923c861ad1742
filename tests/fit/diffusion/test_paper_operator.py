import pytest
from support import cells
from threadpoolctl import threadpool_info

from cellarbor._engine.resources import available_cores
from cellarbor._fit.diffusion import paper_operator
from cellarbor._numerics.diffusion import paper


@pytest.mark.skipif(available_cores() < 2, reason="needs two cores")
@pytest.mark.parametrize(("most_on_one_core", "threads"), [(50, available_cores()), (60, 1)])
def test_only_a_large_eigendecomposition_gets_all_cores(ca, monkeypatch, most_on_one_core, threads):
    seen, eigenpairs = set(), paper.eigenpairs

    def watched(matrix):
        seen.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return eigenpairs(matrix)

    monkeypatch.setattr(paper, "eigenpairs", watched)
    monkeypatch.setattr(paper_operator, "_MOST_STATES_ON_ONE_CORE", most_on_one_core)
    ca.tl.hdd(cells(60), use_rep="X_pca", method="exact", n_landmarks=8)
    assert seen == {threads}
