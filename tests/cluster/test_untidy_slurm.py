"""On a real Slurm, behind commands that chatter, refuse and fail as they do at real sites."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster.runs import RESOURCES, assert_like_a_local_run
from support import start, wait_until

from cellarbor import CellarborError
from cellarbor._cluster import launchers, supervisor
from cellarbor._cluster.clusters import starting_cluster
from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.queues.commands import Queue
from cellarbor._tasks.session import session

pytestmark = pytest.mark.xdist_group("slurm")

BANNER = 'echo "Maintenance on 2027-01-15: 40 nodes will be down"; echo 4711'
OVER_THE_LIMIT = """echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2
    echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy" >&2
    exit 1"""
TIMED_OUT = 'echo "error: Socket timed out on send/recv operation" >&2; exit 1'
# Such a job stays in the queue, and costs nothing.
HELD = {"options": {"job_extra_directives": ["--hold"]}}


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(supervisor, "SECONDS_BEFORE_SUBMITTING_AGAIN", 0.1)
    monkeypatch.setattr(launchers, "SECONDS_THAT_SHOW_ABSENCE", 0)
    monkeypatch.setattr(launchers.QueueLauncher, "seconds_between_checks", 0.1)


def test_a_run_behind_a_banner_a_limit_and_a_failing_squeue(cli, slurm, words, folder, command):
    with pytest.MonkeyPatch.context() as site:
        site.setenv("SQUEUE_PARTITION", "elsewhere")
        site.setenv("SCANCEL_PARTITION", "elsewhere")
        submissions = command(
            "sbatch", f'{BANNER}\n((call == 1)) || {{ {OVER_THE_LIMIT}; }}\n$real "$@"'
        )
        listings = command("squeue", f'((call % 3 != 1)) || {{ {TIMED_OUT}; }}\n$real "$@"')
        # The worker may not join before the driver has asked the queue, and been refused twice.
        driver = start("run", *words(setup="[sleep 7]"), log=folder / "log")
    assert driver.wait() == 0, (folder / "log").read_text()
    assert len(listings()) > 6
    command("squeue", '$real "$@"')
    assert slurm() == []
    printed = (folder / "log").read_text()
    assert "QOSMaxSubmitJobPerUserLimit" in printed
    assert "going on with 1 of 2, and trying again" in printed
    assert "was lost" not in printed
    assert len(submissions()) > 2
    assert_like_a_local_run(cli, folder)


def test_no_job_is_given_up_or_left_behind(slurm, tmp_path, command, hurried, caplog):
    """Answers get lost, listings come back empty, and the first cancel fails."""
    submissions = command(
        "sbatch",
        f"""case $call in
            1|3) {OVER_THE_LIMIT};;
            2) $real "$@" >/dev/null; {TIMED_OUT};;
            4) $real --parsable "$@";;
            5) $real "$@" >/dev/null; touch "$0.blind"; {TIMED_OUT};;
            *) rm "$0.blind"; {BANNER}; $real "$@"; {BANNER};;
        esac""",
    )
    listings = command(
        "squeue",
        '[[ -e ${0%/*}/sbatch.blind ]] || ((call > 9 && call % 3 == 0)) || $real "$@"',
    )
    command("scancel", f'((call > 1)) || {{ {TIMED_OUT}; }}\n$real "$@"')
    config = ClusterConfig(**RESOURCES | HELD, jobs=3)
    with starting_cluster(config, tmp_path) as cluster:
        wait_until(lambda: cluster.check() or (len(submissions()) >= 6 and len(listings()) > 20))
    command("squeue", '$real "$@"')
    assert slurm() == []
    assert "was lost" not in caplog.text


def test_a_full_queue_is_borne_only_so_long(slurm, tmp_path, command, hurried, monkeypatch):
    monkeypatch.setattr(supervisor, "SECONDS_OF_PATIENCE", 1)
    command("sbatch", OVER_THE_LIMIT)
    with (
        pytest.raises(CellarborError, match=r"no worker for .*QOSMaxSubmitJobPerUserLimit"),
        session(tmp_path, ClusterConfig(**RESOURCES)),
    ):
        pass


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to list the jobs as a plain user")
def test_jobs_in_a_hidden_partition_are_seen(slurm, command):
    submit = ["sbatch", "--parsable", "--hold", "--wrap=true"]
    number = subprocess.check_output(submit, text=True).strip()
    command("squeue", 'setpriv --reuid=65534 --regid=65534 --clear-groups $real "$@"')
    subprocess.run(["scontrol", "update", "PartitionName=debug", "Hidden=YES"], check=True)
    try:
        assert slurm() == []
        assert list(Queue("slurm").still_queued([number])) == [number]
    finally:
        subprocess.run(["scontrol", "update", "PartitionName=debug", "Hidden=NO"], check=True)


def test_status_submit_and_cancel_outlast_a_bad_listing(cli, slurm, words, folder, command):
    cli("submit", *words(driver="{options: {job_extra_directives: [--hold]}}"))
    flaky = f'case $((call % 3)) in 1) ;; 2) {TIMED_OUT};; 0) $real "$@";; esac'
    command("squeue", flaky)
    assert "state: submitted" in cli("status", folder / "work")
    assert "still in the queue" in cli("submit", *words(), code=1)
    command("squeue", TIMED_OUT)
    assert "state: unknown" in cli("status", folder / "work")
    command("squeue", flaky)
    assert "cancelled" in cli("cancel", folder / "work")
    command("squeue", '$real "$@"')
    assert slurm() == []


def test_a_driver_refused_without_the_workers_options_gets_them(cli, slurm, words, command):
    command("sbatch", 'grep -q -- --hold "${@: -1}" || { echo no QOS >&2; exit 1; }\n$real "$@"')
    printed = cli("submit", *words(options="{job_extra_directives: [--hold]}"))
    assert "no QOS; trying with the workers' `options`" in printed
    assert len(slurm("cellarbor")) == 1


def test_one_bad_node_does_not_end_the_run(slurm, tmp_path, caplog):
    # The good job waits until the bad one has been replaced.
    logs = tmp_path / "logs"
    setup = f"mkdir {tmp_path}/bad && exit 1; until ls {logs}/worker3.sh; do sleep 0.2; done"
    with session(tmp_path, ClusterConfig(**RESOURCES, jobs=2, setup=setup)):
        assert "was lost, and is replaced (job " in caplog.text
    assert slurm() == []


def test_a_task_that_outlasts_its_workers_stops_the_run(slurm, tmp_path):
    with session(tmp_path, ClusterConfig(**RESOURCES | {"walltime": "30s"})) as context:
        with pytest.raises(
            CellarborError, match=r"long nap: this step takes longer .* raise `walltime`"
        ):
            context.map("long nap", time.sleep, [(600,)])
        assert not (tmp_path / "logs/worker4.sh").exists()
    assert slurm() == []


def test_adaptive_scaling_reaches_its_maximum_and_gives_back_pending_jobs(
    slurm, tmp_path, monkeypatch
):
    monkeypatch.setattr(supervisor, "SECONDS_IDLE_BEFORE_SHRINKING", 3600)
    # A job fills the node, so the others stay pending.
    config = ClusterConfig(**RESOURCES, adapt={"maximum": 70}, options={"job_cpu": 8})
    gate = tmp_path / "gate"

    def wait_at_the_gate():
        while not gate.exists():
            time.sleep(0.05)

    with session(tmp_path, config) as context, ThreadPoolExecutor(1) as thread:
        first_job, first_worker = slurm(), context.client.nthreads()
        work = thread.submit(context.map, "waiting", wait_at_the_gate, [()] * 100)
        try:
            wait_until(lambda: len(slurm()) == 70)
        finally:
            gate.touch()
        work.result()
        wait_until(lambda: not any(context.client.has_what().values()))
        monkeypatch.setattr(supervisor, "SECONDS_IDLE_BEFORE_SHRINKING", 0)
        wait_until(lambda: len(slurm()) == 1)
        assert (slurm(), context.client.nthreads()) == (first_job, first_worker)
    assert slurm() == []
