"""Each queue's answers, given by shell scripts that stand in for its commands."""

import pytest
from cluster.runs import RESOURCES

from cellarbor._cluster import launchers
from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.queues import commands
from cellarbor._cluster.queues.commands import Queue, QueueError, Refused, TryLater
from cellarbor._cluster.queues.dialects import DIALECTS, Phase

BANNER = "2027.01.15\n3 nodes are down, see ticket 4711\n99"

LISTINGS = {
    "slurm": """\
1|RUNNING|None|cellarbor
2|PENDING|PartitionTimeLimit|a|b
3|OUT_OF_MEMORY|OutOfMemory|cellarbor
4|PENDING|ReqNodeNotAvail, UnavailableNodes:n[1-3]|cellarbor
""",
    "pbs": """
server:
                                                            Req'd  Req'd   Elap
Job ID          Username Queue    Jobname    SessID NDS TSK Memory Time  S Time
--------------- -------- -------- ---------- ------ --- --- ------ ----- - -----
1.server        me       workq    cellarbor   21090   1   4    8gb 04:00 R 00:01
3.server        me       workq    cellarbor*  21095   1   4    8gb 04:00 C 00:09
4.a-long-serve* me       workq    cellarbor*     --   1   4    8gb 04:00 Q   --
""",
    "sge": """\
job-ID  prior   name       user  state submit/start at     queue       slots ja-task-ID
---------------------------------------------------------------------------------------
      1 0.50000 cellarbor- me    r     12/26/2026 20:27:49 all.q@node      1
       Full jobname:     cellarbor-worker-abcdef
      2 0.50000 j.sh       me    Eqw   12/26/2026 20:27:49                 1
       Full jobname:     j.sh
      4 0.00000 cellarbor  me    qw    12/26/2026 20:27:49                 1
""",
    "lsf": "1 RUN cellarbor\n3 EXIT cellarbor\n4 PEND DONE\n",
    "htcondor": """\
1 2 cellarbor undefined
2 5 cellarbor Job has gone over cgroup memory limit
3 4 cellarbor undefined
4 1 cellarbor undefined
""",
}


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("slurm", "Submitted batch job 812"),
        ("slurm", "Submitted batch job 812 on cluster north2"),
        ("pbs", "812.pbs-01.example.org"),
        ("sge", 'Your job 812 ("cellarbor") has been submitted'),
        ("lsf", "Job <812> is submitted to default queue <normal>."),
        ("htcondor", "Submitting job(s).\n1 job(s) submitted to cluster 812."),
    ],
)
def test_a_banner_is_not_taken_for_the_number(kind, answer):
    dialect = DIALECTS[kind]
    assert dialect.job_number(f"{BANNER}\n{answer}\n{BANNER}\n") == "812"
    assert dialect.job_number(f"{BANNER}\n812\n") == "812"
    assert dialect.job_number("3 nodes are down\n") is None


@pytest.mark.parametrize("kind", LISTINGS)
def test_live_stuck_and_ended_jobs_are_told_apart(kind):
    expected = {"1": Phase.LIVE, "2": Phase.STUCK, "3": Phase.ENDED, "4": Phase.LIVE}
    expected.pop({"sge": "3", "lsf": "2", "pbs": "2"}.get(kind), None)
    jobs = DIALECTS[kind].jobs_in(f"{BANNER}\n{LISTINGS[kind]}")
    assert {number: job.phase for number, job in jobs.items()} == expected


@pytest.mark.parametrize("complaint", ["No unfinished job found", "Job <7> is not found"])
def test_lsf_fails_to_say_that_no_job_is_left(command, complaint):
    command("bjobs", f"echo '{complaint}' >&2; exit 255")
    assert Queue("lsf").listing() == {}
    command("bjobs", "echo 'LSF is down. Please wait ...' >&2; exit 255")
    with pytest.raises(QueueError, match="LSF is down"):
        Queue("lsf").listing()


def test_a_held_htcondor_job_stops_the_run_with_its_reason(cli, command, tmp_path, monkeypatch):
    monkeypatch.setattr(launchers.QueueLauncher, "seconds_between_checks", 0.1)
    command("condor_submit", "echo '1 job(s) submitted to cluster 2.'")
    command("condor_q", f"[[ -s {tmp_path}/bin/condor_rm.calls ]] || echo '2 5 x Out of quota'")
    removals = command("condor_rm", "")
    (tmp_path / "c.yaml").write_text("{kind: htcondor, memory: 2G, host: 127.0.0.1}")
    printed = cli("doctor", "--cluster", tmp_path / "c.yaml", "--workdir", tmp_path, code=1)
    assert "worker1 is stuck in the queue (job 2 held (Out of quota))" in printed
    assert set(removals()) == {"2"}


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        ("echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1", TryLater),
        ("echo 'sbatch: error: QOSMaxWallDurationPerJobLimit' >&2; exit 1", Refused),
        ("printf 'caf\\xe9' >&2; exit 1", Refused),
    ],
)
def test_a_full_queue_is_told_from_a_wrong_request(command, tmp_path, lines, error):
    command("sbatch", lines)
    with pytest.raises(error):
        Queue("slurm").submit(tmp_path / "job.sh", ClusterConfig(**RESOURCES))


def test_a_command_that_hangs_is_given_up(command, monkeypatch):
    monkeypatch.setattr(commands, "SECONDS_FOR_A_COMMAND", 0.1)
    command("squeue", "exec sleep 60")
    with pytest.raises(TryLater, match="squeue did not answer"):
        Queue("slurm").listing()


def test_slurms_variables_do_not_win_over_the_cluster_file(command, tmp_path, monkeypatch):
    for name in ("TIMELIMIT", "WAIT", "ACCOUNT"):
        monkeypatch.setenv(f"SBATCH_{name}", "1")
    command("sbatch", f"echo ${{!SBATCH_@}} >{tmp_path}/seen; echo 5")
    assert Queue("slurm").submit(tmp_path / "job.sh", ClusterConfig(**RESOURCES)) == "5"
    assert (tmp_path / "seen").read_text().split() == ["SBATCH_ACCOUNT"]


def test_a_job_has_ended_only_when_listings_keep_leaving_it_out(command, tmp_path, monkeypatch):
    command("sbatch", "echo 5")
    command("squeue", "((call != 3)) || echo '5|PENDING|Priority|x'")
    launcher = launchers.QueueLauncher(ClusterConfig(**RESOURCES), "tcp://x:1", None, tmp_path)
    launcher.start(tmp_path / "worker1.log")

    def phase():
        return launcher.states(["worker1"])["worker1"].phase

    monkeypatch.setattr(launchers, "SECONDS_THAT_SHOW_ABSENCE", 0)
    assert [phase() for _ in range(6)] == [*[Phase.LIVE] * 5, Phase.ENDED]
    monkeypatch.setattr(launchers, "SECONDS_THAT_SHOW_ABSENCE", 3600)
    assert phase() is Phase.LIVE
