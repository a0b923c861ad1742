"""Trying a cluster file on one small job."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from cellarbor._cluster.advice import SHARE_THE_INSTALLATION, Check, FailedCheck
from cellarbor._cluster.clusters import starting_cluster
from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.installation import differences
from cellarbor._cluster.preflight import faults_of_workers
from cellarbor._cluster.queues.directives import user_options
from cellarbor._cluster.queues.logs import end_of_log, log_folder
from cellarbor._cluster.worker_start import introduction_in
from cellarbor._engine.progress import duration
from cellarbor._engine.workers import Cluster

_MOST_SECONDS = 15 * 60
_SECONDS_TO_CONNECT = 20


@dataclass
class Findings:
    checks: list[Check]
    passed: set[Check] = field(default_factory=set)
    faults: list[FailedCheck] = field(default_factory=list)
    log: str | None = None
    """The end of the job's own log."""

    def describe(self) -> str:
        lines = []
        for check in self.checks:
            faults = [fault for fault in self.faults if fault.check is check]
            verdict = "FAILED" if faults else "ok" if check in self.passed else "not checked"
            lines.append(f"{verdict:<13}{check.value}")
            lines += dict.fromkeys(f"{'':<13}- {fault.what}" for fault in faults)
            lines += dict.fromkeys(f"{'':<13}What to do: {fault.advice}." for fault in faults)
        if self.faults and self.log:
            lines += ["", "The end of the job's log:", self.log]
        return "\n".join(lines)


def _one_small_job(config: ClusterConfig) -> ClusterConfig:
    """One worker with its share of the memory, and otherwise the request of a real run."""
    small = {"jobs": 1, "adapt": None, "cores": 1, "replacements": 0}
    if not config.is_queue:
        return config.model_copy(update=small)
    options = user_options(config)
    theirs = options.get("worker_extra_args") or []
    options["worker_extra_args"] = ["--death-timeout", _SECONDS_TO_CONNECT, *theirs]
    share = {
        "memory": (config.memory or 0) // (config.cores or 1),
        "walltime": config.walltime and min(config.walltime, _MOST_SECONDS),
    }
    return config.model_copy(update=small | share | {"options": options})


def _log(folder: Path) -> Path:
    """Of the one job that the queue took; those that it turned away have used up numbers."""
    scripts = log_folder(folder).glob("worker*.sh")
    return next(scripts, log_folder(folder) / "worker1").with_suffix(".log")


def _why_late(config: ClusterConfig, log: Path) -> tuple[Check, str]:
    if not config.is_queue:
        return Check.STARTS, "start workers" if config.address else "give a longer --wait"
    if not log.with_suffix(".sh").exists():
        return Check.ACCEPTED, "try again when the queue has room"
    if introduction_in(log):
        return Check.CONNECTS, "give a longer --wait, or set `interface`"
    slow_part = "shorten `setup`" if log.exists() else "choose a `queue` with free nodes"
    return Check.STARTS, f"give a longer --wait, or {slow_part}"


def _await_worker(cluster: Cluster, config: ClusterConfig, seconds: float, folder: Path) -> None:
    deadline = time.monotonic() + seconds
    while not cluster.client.nthreads():
        cluster.check()
        if time.monotonic() > deadline:
            check, advice = _why_late(config, _log(folder))
            what = f"no worker joined within {duration(seconds)} ({cluster.standing()})"
            raise FailedCheck(check, what, advice)
        time.sleep(0.1)


def _read_the_log(log: Path, findings: Findings) -> None:
    """What a job that did not join has shown all the same."""
    if log.exists():
        findings.passed.add(Check.SEES_FILES)
    if findings.faults[0].check is not Check.ACCEPTED:
        findings.passed.add(Check.ACCEPTED)
    if worker := introduction_in(log):
        findings.passed |= {Check.STARTS, Check.SAME_VERSIONS}
        unlike = differences(worker.versions)
        if unlike and findings.faults[0].check is not Check.SAME_VERSIONS:
            what = f"on {worker.host}, {', '.join(unlike.values())}"
            findings.faults.append(FailedCheck(Check.SAME_VERSIONS, what, SHARE_THE_INSTALLATION))


def examine(config: ClusterConfig, under: Path, inputs: Sequence[Path], seconds: float) -> Findings:
    """Start one worker with a work folder of its own in `under`, and leave nothing behind."""
    findings = Findings([c for c in Check if config.is_queue or c is not Check.ACCEPTED])
    with TemporaryDirectory(prefix="cellarbor-doctor-", dir=under) as name:
        folder = Path(name)
        try:
            with starting_cluster(_one_small_job(config), folder) as cluster:
                try:
                    _await_worker(cluster, config, seconds, folder)
                    grave, slight = faults_of_workers(cluster.client, folder, inputs)
                finally:  # before the cancel adds its own lines
                    findings.log = None if config.kind == "existing" else end_of_log(_log(folder))
            findings.passed, findings.faults = set(Check), grave + slight
        except FailedCheck as fault:
            findings.faults = [fault]
            _read_the_log(_log(folder), findings)
    return findings
