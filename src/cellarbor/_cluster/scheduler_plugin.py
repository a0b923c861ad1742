"""A scheduler plugin: which jobs' workers came, how they left, and what they left undone."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from dask.utils import key_split
from distributed import Scheduler, SchedulerPlugin

from cellarbor._cluster.queues.job_clock import safety_margin

# A task may be cut off once by bad luck, late in a worker's life, but not for this many lives.
_LIFETIMES_SPENT_IN_VAIN = 1.5
_LIFETIMES_FOR_A_LOST_RESULT = 0.5


def job_of(worker_name: object) -> str:
    """Dask numbers the workers of one job as worker3-0, worker3-1 and so on."""
    return str(worker_name).split("-")[0]


@dataclass
class _Worker:
    job: str
    joined: float
    last_finish: float
    is_retiring: bool = False


class WorkerWatch(SchedulerPlugin):
    """The scheduler's thread writes here, and the keeper's reads."""

    name = "cellarbor-roster"

    def __init__(self, walltime: int | None) -> None:
        self.ever_joined: set[str] = set()
        self.out_of_time: set[str] = set()
        """Jobs whose last worker to leave had used up its time."""
        self.endless_task: tuple[str, float] | None = None
        """The label of a task that outlasts workers, and the seconds that a worker lives."""
        self._walltime = walltime
        self._workers: dict[str, _Worker] = {}
        self._assigned: dict[Any, float] = {}
        self._lives_spent: dict[Any, float] = defaultdict(float)

    def connected(self) -> set[str]:
        return {worker.job for worker in list(self._workers.values())}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._scheduler, now = scheduler, time.monotonic()
        job = job_of(scheduler.workers[worker].name)
        self._workers[worker] = _Worker(job, joined=now, last_finish=now)
        self.ever_joined.add(job)

    def transition(self, key: Any, start: str, finish: str, *args: Any, **details: Any) -> None:
        if finish == "processing":
            self._assigned[key] = time.monotonic()
        elif start == "processing":
            self._assigned.pop(key, None)
        if finish == "memory" and details.get("worker") in self._workers:
            self._workers[details["worker"]].last_finish = time.monotonic()

    def log_event(self, topic: str, msg: Any) -> None:
        # Unlike the hook `remove_worker`, the events tell why it left and what it was doing.
        if topic not in self._workers or not isinstance(msg, dict):
            return
        if msg.get("status") == "closing_gracefully":
            self._workers[topic].is_retiring = True
        elif msg.get("action") == "remove-worker":
            tasks, results = msg["processing-tasks"], msg["lost-computed-tasks"]
            self._note_leaving(self._workers[topic], tasks, results)
            del self._workers[topic]

    def _note_leaving(self, worker: _Worker, tasks: set[Any], lost_results: set[Any]) -> None:
        now, walltime = time.monotonic(), self._walltime
        life = now - worker.joined
        # Compiled code can keep a worker from retiring until the queue ends it.
        is_old = walltime is not None and life >= walltime - 2 * safety_margin(walltime)
        if not (worker.is_retiring or is_old):
            self.out_of_time.discard(worker.job)
            return
        self.out_of_time.add(worker.job)
        # The last worker has nobody to hand its results to, and a graph of tasks starts over.
        wasted = dict.fromkeys(lost_results, _LIFETIMES_FOR_A_LOST_RESULT)
        if tasks:
            running = min(tasks, key=lambda key: self._scheduler.tasks[key].priority or ())
            began = max(self._assigned.get(running, worker.joined), worker.last_finish)
            wasted[running] = (now - began) / life
        for key, share in wasted.items():
            self._lives_spent[key] += share
            if self._lives_spent[key] >= _LIFETIMES_SPENT_IN_VAIN:
                self.endless_task = key_split(key).replace("_", " "), life
