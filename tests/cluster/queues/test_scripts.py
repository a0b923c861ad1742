"""What job scripts ask for, and what they do when Bash runs them."""

import os
import re
import shlex
import subprocess
import sys

import dask
import pytest
from cluster.runs import write_cluster_file
from support import cells, saved

from cellarbor._cluster import worker_start
from cellarbor._cluster.config import QUEUE_KINDS, ClusterConfig
from cellarbor._cluster.queues.defaults import notes_on, with_default_walltime
from cellarbor._cluster.queues.logs import make_log_folder
from cellarbor._cluster.queues.scripts import job_script, quoted, worker_script
from cellarbor._cluster.queues.submission import driver_script

AWKWARD = 'it\'s "$(touch pwned)" $$(x) `y` \\ #\n#$ -q other'


def config(kind="slurm", **settings):
    return ClusterConfig(kind=kind, memory="8G", **settings)


def worker(settings, folder):
    return worker_script(settings, "tls://x:1", None, folder / "worker1.log")


def as_htcondor_runs_it(description):
    """By the rules for `arguments` in the manual of condor_submit."""
    [arguments] = re.findall(r'^arguments = "(.*)"$', description, re.M)
    assert "$" not in arguments.replace("$(DOLLAR)", "")
    arguments = arguments.replace("$(DOLLAR)", "$").replace('""', '"')
    assert "$$(" not in arguments
    [command] = re.findall(r"^-c '((?:[^']|'')*)'$", arguments)
    return ["/bin/bash", "-c", command.replace("''", "'")]


@pytest.mark.parametrize("kind", QUEUE_KINDS)
def test_setup_is_shell_code_and_all_else_stays_text(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", AWKWARD)
    setup = "# our modules\nif true; then\n  echo loaded  # at last\nfi"
    lines = [f'printf "%s|" {quoted([AWKWARD])} "$PYTHONPATH"']
    log = tmp_path / AWKWARD / "job.log"
    log.parent.mkdir()
    script = job_script(config(kind, setup=setup), "job", lines, log)
    command = as_htcondor_runs_it(script) if kind == "htcondor" else ["bash", "-c", script]
    inherited = os.environ if kind in ("slurm", "lsf") else {"PATH": os.defpath}
    subprocess.run(command, cwd=tmp_path, env=inherited, check=True)
    assert log.read_text() == f"loaded\n{AWKWARD}|{AWKWARD}|"
    assert list(tmp_path.iterdir()) == [log.parent]
    assert "\n#$ -q other" not in script
    assert "getenv" not in script


def test_grid_engine_gets_bash_and_the_memory_of_one_slot(tmp_path):
    script = worker(config("sge", cores=4), tmp_path)
    assert "#$ -S /bin/bash\n" in script
    assert "#$ -l mem_free=2048M\n" in script


def test_lsf_gets_whole_minutes(tmp_path):
    assert "#BSUB -W 02:00\n" in worker(config("lsf", walltime="1:59:30"), tmp_path)


def test_the_driver_has_its_own_options(tmp_path):
    options = {"job_mem": "200G", "job_extra_directives": ["--exclusive"]}
    options["job_script_prologue"] = ["module load python"]
    settings = config(options=options, driver={"options": {"job_extra_directives": ["--qos=long"]}})
    for script in (driver_script(s, [], tmp_path) for s in (config(options=options), settings)):
        assert ("--exclusive" in script, "--mem=8G" in script) == (False, True)
        assert "module load python" in script
    assert "--qos=long" in driver_script(settings, [], tmp_path)
    assert re.findall("--mem=200G|--exclusive|--qos", worker(settings, tmp_path)) == [
        "--mem=200G",
        "--exclusive",
    ]


def test_a_missing_walltime_is_said_and_kept_to(cli, tmp_path, command):
    cluster = write_cluster_file(tmp_path, {"kind": "slurm", "memory": "4G", "host": "127.0.0.1"})
    source = saved(cells(50), tmp_path / "in.h5ad")
    words = [source, "--rep", "X_pca", "-o", tmp_path / "o.h5ad", "--cluster", cluster]
    command("sbatch", "exit 1")
    command("squeue", "")
    scripts = cli("submit", *words, "--dry-run")
    for printed in (cli("plan", *words), cli("run", *words, code=1), scripts):
        assert "no walltime is given, so each worker job gets 30 minutes" in printed
    assert scripts.count("#SBATCH -t 00:30:00") == 2
    assert "--lifetime 1530s" in scripts
    assert "CELLARBOR_SECONDS_LEFT=1620" in scripts


@pytest.mark.parametrize("kind", ["slurm", "pbs", "sge", "lsf"])
def test_a_time_set_elsewhere_is_not_taken_for_the_default(kind):
    assert with_default_walltime(config(kind)).walltime == 1800
    assert notes_on(config(kind, walltime="30m")) == []
    with dask.config.set({f"jobqueue.{kind}.walltime": "08:00"}):
        assert with_default_walltime(config(kind)).walltime is None
        assert "08:00`, so they cannot stop ahead" in notes_on(config(kind))[0]


def test_a_directive_or_a_variable_may_set_the_time(monkeypatch):
    assert "--time=90" in notes_on(config(options={"job_extra_directives": ["--time=90"]}))[0]
    monkeypatch.setenv("SBATCH_TIMELIMIT", "90")
    assert "SBATCH_TIMELIMIT=90" in notes_on(config())[0]


def test_htcondor_has_no_default_time_and_no_named_queue():
    assert notes_on(config("htcondor")) == []
    assert "`queue` has no effect" in notes_on(config("htcondor", queue="long"))[0]


# Stands in for the driver, in the very process that ran the setup.
ALARM_TIME = """
import signal, time
from cellarbor._cluster.queues.submission import stopping_before_walltime
with stopping_before_walltime():
    print(time.time() + signal.getitimer(signal.ITIMER_REAL)[0])
"""


def test_a_drivers_setup_is_counted_once(tmp_path):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/bash\nexec {shlex.join([sys.executable, '-c', ALARM_TIME])}")
    python.chmod(0o755)
    log = make_log_folder(tmp_path) / "driver.log"
    settings = config(walltime="1000s", python=str(python), setup=["date +%s", "sleep 4"])
    subprocess.run(["bash", "-c", driver_script(settings, [], tmp_path)], check=True)
    started, alarm = map(float, log.read_text().split())
    assert alarm - started == pytest.approx(900, abs=2.5)


def test_a_workers_setup_is_counted_once(monkeypatch):
    commands = []
    monkeypatch.setattr(os, "execv", lambda program, command: commands.append(command))
    monkeypatch.setattr(worker_start, "job_age", lambda: 100)
    worker_start.main(["--lifetime", "850s", "--lifetime-stagger", "33s"])
    assert commands[0][-4:] == ["--lifetime", "750s", "--lifetime-stagger", "33s"]
    with pytest.raises(SystemExit, match="the setup left no time"):
        worker_start.main(["--lifetime", "90s"])
