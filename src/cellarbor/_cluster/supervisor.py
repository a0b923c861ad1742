"""The supervisor: it starts jobs as tasks call for them, replaces lost ones, or gives up."""

import logging
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from distributed import Scheduler

from cellarbor._cluster.advice import (
    CHECK_THE_REQUEST,
    RUN_WHERE_THE_QUEUE_IS,
    Check,
    FailedCheck,
    start_up_failure,
)
from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.launchers import Launcher
from cellarbor._cluster.queues.commands import NoQueueHere, QueueError, TryLater
from cellarbor._cluster.queues.dialects import Listed, Phase
from cellarbor._cluster.queues.logs import end_of_log, make_log_folder
from cellarbor._cluster.scheduler_plugin import WorkerWatch, job_of
from cellarbor._engine.progress import duration
from cellarbor._errors import CellarborError

logger = logging.getLogger("cellarbor")

SECONDS_IDLE_BEFORE_SHRINKING = 60.0
SECONDS_BEFORE_SUBMITTING_AGAIN = 5.0
SECONDS_OF_PATIENCE = 30 * 60.0
"""How long a run without any worker bears a queue that refuses it or does not answer."""
_SLOWEST_SUBMITTING = 300.0
_SECONDS_BETWEEN_NOTES = 60.0
_SLOWEST_QUEUE_CHECK = 30.0
_SECONDS_TO_END = 3.0


def jobs_needed(scheduler: Scheduler, cores: int) -> int:
    """A worker for each task that could run now."""
    held = sum(len(worker.processing) for worker in list(scheduler.workers.values()))
    return -(-(held + len(scheduler.queued) + len(scheduler.unrunnable)) // cores)


def spare_jobs(scheduler: Scheduler, oldest_first: Sequence[str]) -> list[str]:
    """Jobs that hold no work: first those without a worker yet, which cost nothing to lose."""
    workers = list(scheduler.workers.values())
    connected = {job_of(worker.name) for worker in workers}
    busy = {job_of(worker.name) for worker in workers if worker.processing or worker.has_what}
    idle = [name for name in reversed(oldest_first) if name not in busy]
    return sorted(idle, key=connected.__contains__)


class Supervisor:
    def __init__(
        self,
        launcher: Launcher,
        scheduler: Scheduler,
        roster: WorkerWatch,
        config: ClusterConfig,
        n_jobs: int,
        folder: Path,
    ) -> None:
        self._launcher, self._scheduler, self._roster = launcher, scheduler, roster
        self._config, self._wanted, self._logs = config, n_jobs, make_log_folder(folder)
        self._jobs: list[str] = []
        self._numbers = count(1)
        self._lost = 0
        self._any_accepted = False
        self._failure: Exception | None = None
        self._ended = threading.Event()
        self._last_check = self._last_busy = self._last_hope = self._last_start = time.monotonic()
        self._next_submission, self._submission_pause = 0.0, 0.0
        self._last_notes: dict[str, float] = {}
        self.standing = "its job is starting"
        """The latest word on why workers are missing."""

    def check(self) -> None:
        """Raise what stopped the supply of workers, if anything did."""
        if self._failure is not None:
            raise self._failure

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._keep, name="cellarbor-keeper", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended.set()
            thread.join(_SECONDS_TO_END)
            if thread.is_alive():  # a command hangs, and a cancelled driver has little time
                self._launcher.stop(list(self._jobs))
                thread.join()
            self._launcher.close()

    def _keep(self) -> None:
        try:
            while not self._ended.is_set():
                # One job a round, so that a long row of submissions delays nothing else.
                if not self._start_a_job():
                    self._ended.wait(0.2)
                self._release_retired()
                self._review()
                if self._config.adapt:
                    self._adapt(self._config.adapt.minimum, self._config.adapt.maximum)
        except Exception as error:
            self._failure = error

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def _note(self, topic: str, level: int, message: str) -> None:
        now = time.monotonic()
        if now >= self._last_notes.get(topic, -_SECONDS_BETWEEN_NOTES) + _SECONDS_BETWEEN_NOTES:
            self._last_notes[topic] = now
            logger.log(level, "%s", message)

    def _drop(self, names: Collection[str]) -> None:
        self._launcher.stop(names)
        self._jobs = [name for name in self._jobs if name not in names]
        # A limit on jobs has room again.
        self._next_submission, self._submission_pause = 0.0, 0.0

    def _start_a_job(self) -> bool:
        if len(self._jobs) >= self._wanted or time.monotonic() < self._next_submission:
            return False
        name = f"worker{next(self._numbers)}"
        try:
            self._launcher.start(self._log(name))
        except QueueError as refusal:
            self._bear_refusal(refusal)
            return False
        self._jobs.append(name)
        self._any_accepted, self._submission_pause = True, 0.0
        self._last_hope = self._last_start = time.monotonic()
        return True

    def _bear_refusal(self, refusal: QueueError) -> None:
        # Once the queue has taken this very request, no refusal can be the request's fault.
        if not (self._any_accepted or isinstance(refusal, TryLater)):
            is_elsewhere = isinstance(refusal, NoQueueHere)
            advice = RUN_WHERE_THE_QUEUE_IS if is_elsewhere else CHECK_THE_REQUEST
            raise FailedCheck(Check.ACCEPTED, str(refusal), advice)
        self.standing = str(refusal)
        self._give_up_if_hopeless()
        pause = max(2 * self._submission_pause, SECONDS_BEFORE_SUBMITTING_AGAIN)
        self._submission_pause = min(pause, _SLOWEST_SUBMITTING)
        self._next_submission = time.monotonic() + self._submission_pause
        self._note(
            "refusal",
            logging.WARNING,
            f"the queue refused a worker job ({refusal}); going on with {len(self._jobs)} of "
            f"{self._wanted}, and trying again in {duration(self._submission_pause)}",
        )

    def _give_up_if_hopeless(self) -> None:
        if time.monotonic() - self._last_hope > SECONDS_OF_PATIENCE:
            raise CellarborError(
                f"there has been no worker for {duration(SECONDS_OF_PATIENCE)}: {self.standing}. "
                "Finished work is kept. If you may have only one job, run without --cluster "
                "inside a job of your own"
            )

    def _release_retired(self) -> None:
        if self._roster.endless_task:
            label, life = self._roster.endless_task
            raise CellarborError(
                f"{label}: this step takes longer than the {duration(life)} for which a worker "
                "lives, and would start over for ever; raise `walltime` in the cluster file and "
                "run the same command again"
            )
        absent = set(self._jobs) - self._roster.connected()
        if retired := sorted(absent & self._roster.out_of_time):
            self._drop(retired)
            for name in retired:
                logger.info("%s retired ahead of its walltime, and is replaced", name)

    def _review(self) -> None:
        now, connected = time.monotonic(), self._roster.connected()
        if connected:
            self._last_hope = now
        absent = [name for name in self._jobs if name not in connected]
        # A long wait in the queue is polled less and less often.
        pause = max(self._launcher.seconds_between_checks, (now - self._last_start) / 20)
        if not absent or now - self._last_check < min(pause, _SLOWEST_QUEUE_CHECK):
            return
        self._last_check = now
        try:
            states = self._launcher.states(absent)
        except QueueError as error:
            self.standing = str(error)
            self._give_up_if_hopeless()
            self._note("listing", logging.WARNING, f"{error}; asking again later")
            return
        if self._ended.is_set():
            return
        self._last_hope = now
        for name, job in states.items():
            if job.phase is not Phase.LIVE and name not in self._roster.out_of_time:
                self._bury(name, job)
        waiting = [job.state for job in states.values() if job.phase is Phase.LIVE]
        if self._config.is_queue and waiting:
            self.standing = "; ".join(waiting[:3])
            note = f"waiting for {len(waiting)} of {self._wanted} worker jobs: {self.standing}"
            self._note("waiting", logging.INFO, note)

    def _bury(self, name: str, job: Listed) -> None:
        log = self._log(name)
        self._drop([name])
        self._lost += 1
        # Among several jobs, one that fails may only have met a bad node.
        allowed = min(self._wanted - 1, self._config.replacements, 1)
        if not self._roster.ever_joined and self._lost > allowed:
            raise start_up_failure(log, job, self._config.is_queue)
        if self._lost > self._config.replacements:
            raise CellarborError(
                f"{self._lost} workers were lost, more than the {self._config.replacements} that "
                f"`replacements` allows; the last: {job.state}. The end of {log}:\n"
                + end_of_log(log)
            )
        logger.warning("%s was lost, and is replaced (%s)", name, job.state)

    def _adapt(self, minimum: int, maximum: int) -> None:
        now = time.monotonic()
        needed = min(max(jobs_needed(self._scheduler, self._config.cores or 1), minimum), maximum)
        if needed >= self._wanted:
            self._wanted, self._last_busy = needed, now
        elif now - self._last_busy >= SECONDS_IDLE_BEFORE_SHRINKING:
            surplus = max(len(self._jobs) - needed, 0)
            self._drop(spare_jobs(self._scheduler, self._jobs)[:surplus])
            self._wanted, self._last_busy = max(len(self._jobs), needed), now
