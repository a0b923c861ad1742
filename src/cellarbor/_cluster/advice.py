"""Why a job ended before its worker joined, read from its log, and what to change."""

import re
from enum import Enum
from pathlib import Path

from cellarbor._cluster.installation import differences
from cellarbor._cluster.network import interfaces_in_words
from cellarbor._cluster.queues.dialects import Listed, Phase
from cellarbor._cluster.queues.logs import end_of_log
from cellarbor._cluster.worker_start import NO_TIME_LEFT, introduction_in
from cellarbor._engine.waiting import appears
from cellarbor._errors import CellarborError


class Check(Enum):
    """What must hold for a worker to be of use, in the order in which it shows."""

    ACCEPTED = "the queue takes the job"
    SEES_FILES = "the node sees the work folder"
    STARTS = "the worker starts"
    SAME_VERSIONS = "it has the same versions"
    CONNECTS = "it reaches the scheduler"


SHARE_THE_FILES = "put the input and --workdir on a file system that the nodes share"
SHARE_THE_INSTALLATION = (
    "install cellarbor on a file system that the nodes share, and check that `python` and "
    "`setup` in the cluster file lead to that installation"
)
RUN_WHERE_THE_QUEUE_IS = "run this where jobs can be submitted, and check `kind`"
CHECK_THE_REQUEST = (
    "check `queue`, `account`, `cores`, `memory`, `walltime` and `options` in the cluster file "
    "against what the site allows"
)


class FailedCheck(CellarborError):
    def __init__(self, check: Check, what: str, advice: str, log: Path | None = None) -> None:
        shown = f". The end of {log}:\n{end_of_log(log)}" if log else ""
        super().__init__(f"{what}; {advice}{shown}")
        self.check, self.what, self.advice = check, what, advice


def _cause(log: Path, job: Listed) -> tuple[Check, str]:
    if job.phase is Phase.STUCK:
        if re.search(r"can't chdir|can't open output|working directory|Failed to open", job.state):
            return Check.SEES_FILES, SHARE_THE_FILES
        return Check.ACCEPTED, CHECK_THE_REQUEST
    if "CANCELLED" in job.state and not log.exists():
        return Check.ACCEPTED, "somebody cancelled it; if that was the site, ask why"
    if not appears(log):
        return Check.SEES_FILES, SHARE_THE_FILES
    worker, text = introduction_in(log), log.read_text(errors="replace")
    if worker is None:
        return Check.STARTS, SHARE_THE_INSTALLATION
    if NO_TIME_LEFT in text:
        return Check.STARTS, "raise `walltime` in the cluster file, or shorten `setup`"
    if "is not a valid network interface" in text or "doesn't have an IPv4 address" in text:
        return Check.CONNECTS, "set `interface` to one that the nodes have too, or use `host`"
    if re.search(r"Timed out|timed out|TimeoutError", text):
        return Check.CONNECTS, (
            "it could not reach the scheduler, so set `interface` in the cluster file to the "
            f"network that the nodes share ({interfaces_in_words()}); if a firewall is in the "
            "way, use `cellarbor submit`, which puts the scheduler on a node"
        )
    if unlike := differences(worker.versions):
        return Check.SAME_VERSIONS, f"{', '.join(unlike.values())}, so {SHARE_THE_INSTALLATION}"
    return Check.STARTS, "check `memory`, `scratch` and `options` in the cluster file"


def start_up_failure(log: Path, job: Listed, is_queue: bool) -> FailedCheck:
    check, advice = _cause(log, job) if is_queue else (Check.STARTS, "its log should say why")
    fate = "is stuck in the queue" if job.phase is Phase.STUCK else "ended at start-up"
    return FailedCheck(check, f"{log.stem} {fate} ({job.state})", advice, log)
