"""Talking to a batch queue whose commands may chatter, refuse, time out or leave a job out."""

import getpass
import logging
import os
import re
import subprocess
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.queues.dialects import DIALECTS, Listed, Phase
from cellarbor._errors import CellarborError

logger = logging.getLogger("cellarbor")

SECONDS_FOR_A_COMMAND = 120.0
SECONDS_TO_LEAVE_THE_QUEUE = 45.0
LISTINGS_THAT_SHOW_ABSENCE = 3
"""One listing without a job proves nothing; this many in a row do."""
_FAILED_LISTINGS_ALLOWED = 4
_SECONDS_BETWEEN_LISTINGS = 0.3


class QueueError(CellarborError):
    """A queue's command failed, or gave an answer that cannot be read."""


class Refused(QueueError):
    """The queue will not do it as it was asked."""


class TryLater(QueueError):
    """The queue is busy or full. If it did not answer, it may still have done it."""


class NoQueueHere(QueueError):
    """The command is not installed."""


class Queue:
    def __init__(self, kind: str) -> None:
        self.kind, self._dialect = kind, DIALECTS[kind]

    def submit(self, script: Path, config: ClusterConfig) -> str:
        """Put the script in the queue, and give the job's number."""
        command, given = [self._dialect.submit], ""
        if self.kind == "slurm":
            # Slurm's own messages join the job's log. It reads % and \ in that path as patterns.
            log = str(script.with_suffix(".log"))
            command.append("--output=" + (os.devnull if "\\" in log else log.replace("%", "%%")))
        if self.kind == "lsf":
            given = script.read_text()
        else:
            command.append(script.name)
        overriding = self._dialect.overriding_variables.items()
        without = [variable for key, variable in overriding if getattr(config, key)]
        answer = self._call(command, without, given, script.parent)
        number = self._dialect.job_number(answer)
        if number is None:
            raise QueueError(f"{command[0]} gave no job number: {' '.join(answer.split())}")
        return number

    def listing(self) -> dict[str, Listed]:
        """The user's jobs by number, as one query gives them."""
        command = [word.replace("{user}", getpass.getuser()) for word in self._dialect.listing]
        try:
            return self._dialect.jobs_in(self._call(command))
        except QueueError as error:
            if re.search(self._dialect.no_jobs, str(error)):
                return {}
            raise

    def still_queued(self, jobs: Collection[str], name: str | None = None) -> dict[str, Listed]:
        """Those of these jobs, and of any with this name, that have not ended."""
        found: dict[str, Listed] = {}
        answers = failures = 0
        while answers < LISTINGS_THAT_SHOW_ABSENCE and (name or found.keys() < set(jobs)):
            if answers or failures:
                time.sleep(_SECONDS_BETWEEN_LISTINGS * 2**failures)
            try:
                listing = self.listing()
            except QueueError as error:
                failures += 1
                if failures >= _FAILED_LISTINGS_ALLOWED or isinstance(error, NoQueueHere):
                    raise
                continue
            answers, failures = answers + 1, 0
            found |= {n: job for n, job in listing.items() if n in jobs or job.name == (name or "")}
        return {number: job for number, job in found.items() if job.phase is not Phase.ENDED}

    def why_stuck(self, number: str) -> str:
        """The reason that a listing leaves out, if the queue gives one."""
        with suppress(QueueError):
            details = self._dialect.explain and self._call([*self._dialect.explain, number])
            if reason := re.search(r"error reason +\d+: *(.*)", details or ""):
                return reason[1].strip()
        return ""

    def cancel(self, jobs: Collection[str]) -> bool:
        """Ask once; gives whether that went well. It may fail only because a job has ended."""
        try:
            if jobs:
                self._call([self._dialect.cancel, *sorted(jobs)])
        except QueueError:
            return False
        return True

    def clear(self, jobs: Collection[str], name: str | None = None) -> bool:
        """Cancel these jobs and any with this name; gives whether the queue shows them gone."""
        deadline, pause = time.monotonic() + SECONDS_TO_LEAVE_THE_QUEUE, _SECONDS_BETWEEN_LISTINGS
        left, doubt = set(jobs), ""
        cancelled: set[str] = set()
        while time.monotonic() < deadline:
            # A second signal would cut short a driver that is cancelling its own workers.
            if self.cancel(left - cancelled):
                cancelled |= left
            try:
                left, doubt = set(self.still_queued(left, name)), ""
            except NoQueueHere:
                return not left
            except QueueError as error:
                if not left:
                    return False
                doubt = f" ({error})"
            if not left:
                return True
            time.sleep(pause)
            pause = min(1.5 * pause, 5)
        logger.warning(
            "cancelled jobs may still be in the queue%s: %s; `cellarbor cancel` tries again",
            *(doubt, ", ".join(sorted(left))),
        )
        return False

    def _call(
        self,
        command: Sequence[str],
        without: Collection[str] = (),
        given: str = "",
        cwd: Path | None = None,
    ) -> str:
        unwanted = (*self._dialect.unwanted_variables, *without)
        try:
            done = subprocess.run(
                command,
                input=given,
                cwd=cwd,
                capture_output=True,
                text=True,
                errors="replace",
                env={key: text for key, text in os.environ.items() if not key.startswith(unwanted)},
                timeout=SECONDS_FOR_A_COMMAND,
                start_new_session=True,  # Ctrl-C must not cut off a submission before its answer
            )
        except FileNotFoundError:
            raise NoQueueHere(f"{command[0]} was not found (is this the login node?)") from None
        except subprocess.TimeoutExpired:
            raise TryLater(f"{command[0]} did not answer") from None
        if done.returncode:
            complaint = " ".join((done.stderr.strip() or done.stdout).split())
            may_pass = re.search(self._dialect.try_later, f"{done.stdout} {complaint}")
            raise (TryLater if may_pass else Refused)(f"{command[0]} failed: {complaint}")
        return done.stdout
