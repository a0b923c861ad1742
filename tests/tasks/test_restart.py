"""Runs that are killed, repeated, changed or short of room, as real processes."""

import os
import re
import resource
import signal
import subprocess
import sys

import anndata
import h5py
import numpy as np
import psutil
import pytest
from support import LEVELS, QUICK, cells, saved, some_distances, start, wait_until

from cellarbor._engine.work_folder import WorkFolder
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.anndata.output import write_output
from cellarbor._model.config import Config
from cellarbor._tasks import run as run_task
from cellarbor._tasks.plan import make_plan

SCORED = ["--levels", "level_1,level_2", "--sample-size", "200"]


@pytest.fixture
def run(tmp_path):
    """The words of a run on 9,000 cells, which are three blocks."""
    source = saved(cells(9000), tmp_path / "in.h5ad")
    return [
        "run",
        source,
        "-o",
        tmp_path / "out.h5ad",
        "--workdir",
        tmp_path / "work",
        "--overwrite",
    ]


@pytest.fixture
def two_workers(tmp_path):
    (tmp_path / "cluster.yaml").write_text("cores: 2")
    return ["--cluster", tmp_path / "cluster.yaml"]


def computed(printed):
    return set(re.findall(r"^([\w ]+): done", printed, re.M)) - {"input", "output"}


# Stops the driver dead in the middle of a stage, just after its first blocks are committed.
KILLER = """
import os, sys
from cellarbor.cli.main import main
from cellarbor._engine.context import Context
from cellarbor._engine.stage import Stage
from cellarbor._io.anndata import output

def dying(function, in_stage):
    def call(first, *args):
        function(first, *args)
        if in_stage(first) == stage:
            os.kill(os.getpid(), 9)
    return call

Context._record_step = dying(Context._record_step, lambda self: self.work.last_run()["stage"])
output.add_columns = dying(output.add_columns, lambda obs: "output")

import cellarbor._tasks.run, sknetwork  # once, for all the drivers
for stage in os.environ["STAGES"].split(","):
    if os.fork() == 0:
        os._exit(main(sys.argv[1:]))
    code = os.waitstatus_to_exitcode(os.wait()[1])
    print(stage, code, os.path.exists(sys.argv[sys.argv.index("-o") + 1]), flush=True)
"""


@pytest.mark.slow
def test_the_driver_killed_in_each_stage_ends_as_an_unbroken_run(cli, tmp_path):
    source = saved(cells(4500, n_genes=80, non_zeros=40, separation=3), tmp_path / "in.h5ad")
    options = [source, "--n-genes", 50, "--n-pcs", 8, "--n-landmarks", 48, *SCORED]
    cli("run", *options, "-o", tmp_path / "unbroken.h5ad")
    words = ["run", *options, "-o", tmp_path / "out.h5ad", "--workdir", tmp_path / "work"]
    stages = ["genes", "axes", "pca", "points", "neighbors", "graph", "landmarks", "steps"]
    stages += ["operator", "distances", "groups", "leaves", "leaf distances", "tree", "disk"]
    stages += ["markers", "ball", "scores", "output"]
    command = [sys.executable, "-c", KILLER, *map(str, words)]
    killed = subprocess.run(
        command, env=os.environ | {"STAGES": ",".join(stages)}, capture_output=True, text=True
    )
    assert killed.stdout.splitlines() == [f"{stage} -9 False" for stage in stages], killed.stderr
    assert "state: killed" in cli("status", tmp_path / "work")
    assert computed(cli(*words)) == set()
    np.testing.assert_array_equal(
        *(some_distances(tmp_path / f"{n}.h5ad") for n in ("out", "unbroken"))
    )
    assert not list(tmp_path.glob("*.partial"))


def in_stage(folder, name):
    return any(folder.glob(f"stages/{name}-*"))


@pytest.mark.slow
def test_a_killed_worker_is_replaced_and_the_peak_stays_below_the_plan(
    cli, run, two_workers, tmp_path
):
    cli("run", run[1], "-o", tmp_path / "unbroken.h5ad", *QUICK)
    driver = start(*run, *QUICK, *two_workers, *SCORED, log=tmp_path / "log")
    wait_until(lambda: in_stage(tmp_path / "work", "neighbors"))
    assert "another run" in cli(*run, *QUICK, code=1) or driver.poll() is not None
    psutil.Process(driver.pid).children()[0].kill()
    assert driver.wait() == 0
    np.testing.assert_array_equal(
        *(some_distances(tmp_path / f"{n}.h5ad") for n in ("out", "unbroken"))
    )
    assert "was lost, and is replaced" in (tmp_path / "log").read_text()
    config = Config(rep="X_pca", n_landmarks=48, levels=LEVELS, sample_size=200)
    plan, costs = make_plan(FileDataset(run[1]), config), FileDataset(run[3]).uns("hdd")["stages"]
    assert plan.worker_bytes / 5 < costs["worker_peak_bytes"].max() < plan.worker_bytes
    assert costs["driver_peak_bytes"].max() < plan.driver_bytes
    assert sum(path.is_file() for path in (tmp_path / "work").rglob("*")) < plan.n_files


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_driver_leaves_no_output_and_no_worker(run, two_workers, tmp_path, number):
    driver = start(*run, *QUICK, *two_workers, log=tmp_path / "log")
    wait_until(lambda: in_stage(tmp_path / "work", "neighbors"))
    workers = psutil.Process(driver.pid).children(recursive=True)
    listening = [c for p in (psutil.Process(driver.pid), *workers) for c in p.net_connections()]
    driver.send_signal(number)
    assert driver.wait() == (130 if number == signal.SIGINT else -9)
    wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers), 90)
    assert len(workers) == 2
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    assert not list(tmp_path.glob("*out.h5ad*"))
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_only_what_follows_from_a_change_is_computed(cli, run, tmp_path):
    everything = computed(cli(*run, *QUICK, *SCORED))
    assert computed(cli(*run, *QUICK, *SCORED)) == set()
    assert computed(cli(*run, *QUICK, *SCORED, "--levels", "level_1,level_3")) == {"scores"}
    assert computed(cli(*run, *QUICK, "--far-share", 0.1)) == {
        "operator",
        "distances",
        "leaves",
        "leaf distances",
        "tree",
        "ball",
    }
    assert everything - computed(cli(*run, *QUICK, *SCORED, "--seed", 1)) == {
        "points",
        "neighbors",
        "graph",
    }
    assert "neighbors       done" in cli("status", tmp_path / "work")

    cli(*run, *QUICK)
    expected = some_distances(run[3])
    for chunk in (tmp_path / "work").glob("stages/operator-*/vectors/c.*"):
        chunk.unlink()
    assert computed(cli(*run, *QUICK)) == {"operator"}
    np.testing.assert_array_equal(some_distances(run[3]), expected)

    adata = anndata.read_h5ad(run[1])
    adata.obsm["X_pca"][8000, 0] += 1
    saved(adata, run[1])
    assert computed(cli(*run, *QUICK, *SCORED)) == everything


@pytest.mark.parametrize("limit", [100_000, 2_000_000], ids=["work folder", "output"])
def test_a_full_disk_is_named_and_the_run_goes_on_later(cli, run, tmp_path, limit):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert start(*run, *QUICK, log=tmp_path / "log", preexec_fn=little_room).wait() == 1
    assert (tmp_path / "log").read_text().splitlines()[-1].startswith("error: the disk is full")
    assert WorkFolder(tmp_path / "work").last_run()["state"] == "failed"
    assert not list(tmp_path.glob("*out.h5ad*"))
    assert ("neighbors" in computed(cli(*run, *QUICK))) == (limit == 100_000)


@pytest.mark.parametrize("flags", [[], ["--slim"], ["--key", "taken"]], ids=str)
def test_an_input_that_a_worker_copies_gives_the_same_output(cli, tmp_path, monkeypatch, flags):
    adata = cells(300, n_genes=40)
    adata.layers["counts"], adata.raw, adata.uns["note"] = adata.X, adata, {"kept": 1}
    cli(
        "run",
        saved(adata, tmp_path / "a.h5ad"),
        "-o",
        source := tmp_path / "in.h5ad",
        *QUICK,
        "--key",
        "taken",
    )
    begun = []
    cli("run", source, "-o", tmp_path / "late.h5ad", *QUICK, *flags)
    monkeypatch.setattr("cellarbor._tasks.plan.MOST_CELLS_IN_PROCESS", 0)
    monkeypatch.setattr(
        run_task, "write_output", lambda *a, **k: begun.append(k["begun"]) or write_output(*a, **k)
    )
    cli("run", source, "-o", tmp_path / "early.h5ad", *QUICK, *flags)
    assert (begun[0] is None) == ("taken" in flags)
    early, late = (contents(tmp_path / f"{name}.h5ad") for name in ("early", "late"))
    assert early == late
    assert not list(tmp_path.glob("*work*"))


def contents(path):
    found = {}

    def note(name, element):
        values = np.asarray(element[()]).tolist() if isinstance(element, h5py.Dataset) else None
        if "/stages/" not in name:
            found[name] = repr((values, sorted(element.attrs.items())))

    with h5py.File(path) as file:
        file.visititems(note)
    return found
