"""Adaptive scaling: how many jobs the waiting tasks call for, and which to give back."""

from collections.abc import Sequence

from distributed import Scheduler

from cellarbor._cluster.scheduler_plugin import job_of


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
