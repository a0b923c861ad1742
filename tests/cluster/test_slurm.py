"""On a real Slurm, listening on loopback."""

import asyncio
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from cluster.runs import RESOURCES, assert_like_a_local_run
from distributed import Security
from distributed.comm import connect
from support import start, wait_until

from cellarbor import CellarborError
from cellarbor._cluster import preflight, supervisor
from cellarbor._cluster.config import ClusterConfig
from cellarbor._tasks.session import session

pytestmark = pytest.mark.xdist_group("slurm")


def is_searching(folder):
    return any(folder.glob("work/stages/neighbors-*"))


def test_cancelled_workers_are_replaced(cli, slurm, words, folder):
    # Neither worker may join before the driver first looks at the queue.
    driver = start("run", *words(setup="[sleep 5]"), log=folder / "log")
    wait_until(lambda: is_searching(folder) or driver.poll())
    subprocess.run(["scancel", *slurm()], check=True)
    assert driver.wait() == 0, (folder / "log").read_text()
    assert slurm() == []
    assert "waiting for 2 of 2 worker jobs" in (folder / "log").read_text()
    assert "was lost, and is replaced" in (folder / "log").read_text()
    assert_like_a_local_run(cli, folder)


def test_a_submitted_driver_is_cancelled_meets_its_walltime_and_carries_on(
    cli, slurm, words, folder
):
    cli("submit", *words())
    assert "still in the queue" in cli("submit", *words(), code=1)
    wait_until(lambda: is_searching(folder) or not slurm())
    subprocess.run(["scancel", *slurm("cellarbor")], check=True)
    wait_until(lambda: not slurm())
    assert "state: interrupted" in cli("status", folder / "work")

    cli(
        "submit",
        *words(
            driver="{walltime: 15s}",
            options="{job_extra_directives: [--comment=x]}",
            setup="[sleep 6]",
        ),
    )
    wait_until(lambda: not slurm())
    assert "stopped ahead of the walltime" in cli("status", folder / "work")

    cli("submit", *words())
    assert "cancelled" in cli("cancel", folder / "work")
    assert slurm() == []

    cli("submit", *words())
    wait_until(lambda: not slurm())
    assert "state: finished" in cli("status", folder / "work")
    assert "points: reused" in (folder / "work/logs/driver.log").read_text()
    assert_like_a_local_run(cli, folder)


def test_ctrl_c_empties_the_queue(slurm, words, folder):
    driver = start("run", *words(), log=folder / "log")
    wait_until(lambda: len(slurm()) == 2)
    driver.send_signal(signal.SIGINT)
    assert driver.wait() == 130
    assert slurm() == []


def test_a_job_that_dies_at_start_up_is_reported_with_its_log(cli, slurm, words):
    printed = cli("run", *words(setup="[echo no such module, exit 1]"), code=1)
    assert "ended at start-up" in printed
    assert "  no such module" in printed
    assert slurm() == []
    assert "sbatch failed" in cli("run", *words(queue="nowhere"), code=1)


async def knock(address, security):
    comm = await connect(address, timeout=2, **security.get_connection_args("client"))
    await comm.close()


def test_keys_threads_checks_and_adaptive_scaling(slurm, tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "SECONDS_IDLE_BEFORE_SHRINKING", 1)
    config = ClusterConfig(**RESOURCES, adapt={"maximum": 2})
    with session(tmp_path, config) as context:
        address = context.client.scheduler.address
        asyncio.run(knock(address, context.client.security))
        for stranger in (
            (address, Security.temporary()),
            (address.replace("tls", "tcp"), Security()),
        ):
            with pytest.raises(OSError):  # noqa: PT011
                asyncio.run(knock(*stranger))
        assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("keys/*")} == {0}
        with pytest.raises(CellarborError, match=r"cannot see .*elsewhere"):
            preflight.check_workers(context.client, tmp_path, [tmp_path / "elsewhere"])
        [pools] = context.map("threads", threadpoolctl.threadpool_info, [()])
        assert {pool["num_threads"] for pool in pools} == {1}
        assert len(slurm()) == 1
        context.map("sleeping", time.sleep, [(0.1,)] * 12)
        assert (tmp_path / "logs/worker2.sh").exists()
        wait_until(lambda: len(slurm()) == 1)
    assert slurm() == []


def test_a_job_of_two_cores_holds_two_workers_that_keep_their_heap(slurm, tmp_path):
    with session(tmp_path, ClusterConfig(**RESOURCES | {"jobs": 1, "cores": 2})) as context:
        wait_until(lambda: list(context.client.nthreads().values()) == [1, 1])
        assert len(slurm()) == 1
        assert set(context.client.run(os.getenv, "NUMBA_NUM_THREADS").values()) == {"1"}
        kept_bytes = context.client.run(os.getenv, "MALLOC_TRIM_THRESHOLD_").values()
        assert min(map(int, kept_bytes)) > 2**24
    assert slurm() == []


def test_workers_retire_ahead_of_their_walltime(slurm, tmp_path, caplog):
    caplog.set_level("INFO", "cellarbor")
    with session(tmp_path, ClusterConfig(**RESOURCES | {"walltime": "30s"}, replacements=0)):
        wait_until(lambda: "worker1 retired ahead of its walltime" in caplog.text)
        wait_until(lambda: (tmp_path / "logs/worker2.sh").exists())
    assert slurm() == []


def test_keys_are_removed_while_a_busy_worker_is_still_ending(slurm, tmp_path):
    """A cancelled driver is killed after the same grace time as its workers."""
    work, started = tmp_path / "work", tmp_path / "started"

    def jobs_left_once_the_keys_are_gone():
        wait_until(lambda: not (work / "keys").exists())
        return slurm()

    with ThreadPoolExecutor(1) as watcher:
        with session(work, ClusterConfig(**RESOURCES)) as context:
            busy = context.client.submit(lambda: (started.touch(), time.sleep(60)))
            wait_until(started.exists)
            assert not busy.done()
            left = watcher.submit(jobs_left_once_the_keys_are_gone)
        assert len(left.result()) == 1
    assert slurm() == []
