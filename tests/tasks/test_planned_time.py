import anndata
import numpy as np
import pytest

from cellarbor._analyses.scoring.stage import SCORES
from cellarbor._cluster.config import ClusterConfig
from cellarbor._fit.pipeline import FITTING_STEPS
from cellarbor._io.dataset import HeldDataset
from cellarbor._model.config import Config
from cellarbor._model.sizes import Sizes
from cellarbor._tasks.plan import make_plan, stage_seconds
from cellarbor._tasks.resource_check import fit_cluster


def sizes(n_cells=1_000_000, **settings):
    columns = 50 if "rep" in settings else 20_000
    return Sizes(Config(**settings), n_cells, columns, n_cells * min(columns, 1000))


def test_every_step_has_a_time_in_the_order_of_a_run():
    order = ["start", *(step.name for step in (*FITTING_STEPS, SCORES)), "output"]
    runs = sizes(integrate="donor", levels="type", qc=True), sizes(5000, rep="E", method="exact")
    planned = [list(stage_seconds(size, 2)) for size in runs]
    assert {name for own in planned for name in own} == set(order)
    assert all(min(stage_seconds(size, 2).values()) > 0 for size in runs)
    assert [sorted(own, key=order.index) for own in planned] == planned


def test_workers_help_until_the_blocks_run_out_and_share_a_zarr_output():
    one, two, all_blocks, more = (stage_seconds(sizes(), n) for n in (1, 2, 16, 1000))
    assert sum(one.values()) / 2 < sum(two.values()) < sum(one.values())
    assert more == all_blocks
    assert stage_seconds(sizes(), 16, is_spread=True)["output"] < more["output"] == one["output"]


@pytest.mark.parametrize(("gibibytes", "n_workers"), [(14, 1), (23, 2), (200, 4)])
def test_the_exact_method_gets_as_many_workers_as_fit(monkeypatch, gibibytes, n_workers):
    monkeypatch.setattr("cellarbor._cluster.clusters.available_cores", lambda: 4)
    cells = anndata.AnnData(shape=(20_000, 0), obsm={"E": np.ones((20_000, 50), np.float32)})
    plan = make_plan(HeldDataset(cells), Config(rep="E", method="exact"))
    assert fit_cluster(plan, ClusterConfig(memory=f"{gibibytes}GiB")).cores == n_workers
