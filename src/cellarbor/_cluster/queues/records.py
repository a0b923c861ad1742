"""The job numbers in a work folder, by which other commands find a run's jobs."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellarbor._cluster.config import QUEUE_KINDS
from cellarbor._cluster.queues.commands import Queue, QueueError
from cellarbor._cluster.queues.dialects import Listed, Phase
from cellarbor._engine.work_folder import read_record
from cellarbor._io.files import write_json

_DRIVER, _WORKERS = "cellarbor-driver-job.json", "cellarbor-worker-jobs.json"


@dataclass(frozen=True)
class DriverJob:
    kind: str
    number: str
    log: Path

    def listed(self) -> Listed | None:
        """What the queue says of the job; None once it has ended."""
        return Queue(self.kind).still_queued([self.number]).get(self.number)

    def standing(self) -> tuple[bool | None, str]:
        """Whether the job is in the queue, if that can be known, and its state in words."""
        try:
            listed = self.listed()
        except QueueError as error:
            return None, f"the queue could not be asked ({error})"
        if listed is None:
            return False, "no longer in the queue"
        if listed.phase is Phase.STUCK:
            state = f"{listed.state} {Queue(self.kind).why_stuck(self.number)}".strip()
            return True, f"{state}; it will not start, so mend that, cancel it and submit again"
        return True, listed.state


def _read(folder: Path, name: str, key: str) -> dict[str, Any]:
    # Version 0.1 wrote them without the prefix. Such a file may be the user's, so it is only read.
    for path in (folder / name, folder / name.removeprefix("cellarbor-")):
        record = read_record(path) if path.is_file() else {}
        if record.get("kind") in QUEUE_KINDS and key in record:
            return record
    return {}


def record_driver(folder: Path, job: DriverJob) -> None:
    log = job.log.relative_to(folder)
    write_json(folder / _DRIVER, {"kind": job.kind, "job": job.number, "log": log})


def recorded_driver(folder: Path) -> DriverJob | None:
    if record := _read(folder, _DRIVER, "job"):
        log = folder / record.get("log", "logs/driver.log")
        return DriverJob(record["kind"], record["job"], log)
    return None


def record_workers(folder: Path, kind: str, jobs: Collection[str], name: str | None) -> None:
    write_json(folder / _WORKERS, {"kind": kind, "jobs": list(jobs), "name": name})


def cancel_recorded_workers(folder: Path) -> list[str]:
    """Cancel the worker jobs of a driver that was killed before it could."""
    record = _read(folder, _WORKERS, "jobs")
    if not record.get("jobs") and not record.get("name"):
        return []
    queue = Queue(record["kind"])
    jobs = sorted(queue.still_queued(record["jobs"], record.get("name")))
    if not jobs or queue.clear(jobs):
        record_workers(folder, queue.kind, [], None)  # a queue hands out its numbers again
    return jobs


def remove_records(folder: Path) -> None:
    """Clear a work folder that we made."""
    for name in (_DRIVER, _WORKERS):
        (folder / name).unlink(missing_ok=True)
        (folder / name.removeprefix("cellarbor-")).unlink(missing_ok=True)
