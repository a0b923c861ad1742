"""Two ways to start Dask workers: as processes here, or as jobs in a queue."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from cellarbor._cluster.config import ClusterConfig, KeyFiles
from cellarbor._cluster.queues.commands import LISTINGS_THAT_SHOW_ABSENCE, Queue, QueueError
from cellarbor._cluster.queues.dialects import Listed, Phase
from cellarbor._cluster.queues.directives import job_class
from cellarbor._cluster.queues.logs import forget_log
from cellarbor._cluster.queues.records import record_workers
from cellarbor._cluster.queues.scripts import WORKER_JOB_NAME, worker_arguments, worker_script
from cellarbor._engine.resources import WORKER_ENVIRONMENT

SECONDS_THAT_SHOW_ABSENCE = 15.0


class Launcher(Protocol):
    """Starts jobs. Each is named by the stem of its log."""

    seconds_between_checks: float

    def start(self, log: Path) -> None: ...

    def states(self, names: Collection[str]) -> dict[str, Listed]:
        """How each of these jobs stands. One is given as ended only on good evidence."""

    def stop(self, names: Collection[str]) -> None: ...

    def close(self) -> None:
        """Stop every job, and wait until they are gone."""


class ProcessLauncher:
    """Fresh interpreters, so that the caller's script needs no `__main__` guard."""

    seconds_between_checks = 0.2

    def __init__(self, address: str, memory: int, keys: KeyFiles | None, scratch: str) -> None:
        self._address, self._memory, self._keys, self._scratch = address, memory, keys, scratch
        self._processes: dict[str, subprocess.Popen] = {}

    def start(self, log: Path) -> None:
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker"]
        command += worker_arguments(self._address, log.stem, self._memory, self._keys)
        command += ["--no-nanny", "--host", "127.0.0.1", "--local-directory", self._scratch]
        with log.open("w") as file:
            self._processes[log.stem] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=os.environ | WORKER_ENVIRONMENT,
            )

    def states(self, names: Collection[str]) -> dict[str, Listed]:
        starting = Listed(Phase.LIVE, "starting")
        codes = {name: self._processes[name].poll() for name in names}
        return {
            name: starting if code is None else Listed(Phase.ENDED, f"exit status {code}")
            for name, code in codes.items()
        }

    def stop(self, names: Collection[str]) -> None:
        # Blocks are committed by renaming, so a worker holds nothing that needs a gentle end.
        for name in names:
            self._processes[name].kill()
        for name in names:
            self._processes[name].wait()

    def close(self) -> None:
        self.stop(self._processes)


@dataclass
class _QueuedJob:
    number: str
    missed: int = 0
    """The latest listings in a row that left it out."""
    first_missed: float = 0.0


class QueueLauncher:
    seconds_between_checks = 2.0

    def __init__(
        self, config: ClusterConfig, address: str, keys: KeyFiles | None, folder: Path
    ) -> None:
        self._config, self._address, self._keys, self._folder = config, address, keys, folder
        self._queue = Queue(config.kind)
        # By this name a job is found even if the answer to its submission was lost.
        self._job_name = f"{WORKER_JOB_NAME}-{secrets.token_hex(3)}"
        self._jobs: dict[str, _QueuedJob] = {}
        self._unended: set[str] = set()
        job_class(config.kind)

    def start(self, log: Path) -> None:
        script = log.with_suffix(".sh")
        forget_log(log)
        script.write_text(
            worker_script(self._config, self._address, self._keys, log, self._job_name)
        )
        self._record()
        try:
            number = self._queue.submit(script, self._config)
        except QueueError:
            if not (found := self._unknown_jobs()):
                script.unlink()
                raise
            number = found[-1]
        self._jobs[log.stem] = _QueuedJob(number)
        self._unended.add(number)
        self._record()

    def states(self, names: Collection[str]) -> dict[str, Listed]:
        listing = self._queue.listing()
        self._unended -= {number for number, job in listing.items() if job.phase is Phase.ENDED}
        states = {}
        for name, job in self._jobs.items():
            job.missed = 0 if job.number in listing else job.missed + 1
            if job.missed == 1:
                job.first_missed = time.monotonic()
            if name in names:
                listed = listing.get(job.number) or self._unlisted(job)
                reason = self._queue.why_stuck(job.number) if listed.phase is Phase.STUCK else ""
                state = f"job {job.number} {listed.state}" + (f": {reason}" if reason else "")
                states[name] = replace(listed, state=state)
        return states

    def stop(self, names: Collection[str]) -> None:
        self._queue.cancel({self._jobs[name].number for name in names} & self._unended)

    def close(self) -> None:
        if self._queue.clear(self._unended, self._job_name):
            record_workers(self._folder, self._config.kind, [], None)

    def _record(self) -> None:
        record_workers(self._folder, self._config.kind, sorted(self._unended), self._job_name)

    def _unknown_jobs(self) -> list[str]:
        known = {job.number for job in self._jobs.values()}
        with suppress(QueueError):
            ours = {n for n, job in self._queue.listing().items() if job.name == self._job_name}
            return sorted(ours - known, key=int)
        return []

    @staticmethod
    def _unlisted(job: _QueuedJob) -> Listed:
        long_enough = time.monotonic() - job.first_missed >= SECONDS_THAT_SHOW_ABSENCE
        if job.missed >= LISTINGS_THAT_SHOW_ABSENCE and long_enough:
            return Listed(Phase.ENDED, "is no longer in the queue")
        return Listed(Phase.LIVE, "is not listed")
