"""Running tasks on a Dask client, with progress, in bounded numbers at once."""

import queue
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import dask
import psutil
from dask.core import flatten
from distributed import Client, Future, KilledWorker, Scheduler, Worker

from cellarbor._engine.memory import watching_memory
from cellarbor._engine.progress import Advance
from cellarbor._errors import CellarborError

# Bounds what the scheduler holds when tasks carry rows of an in-memory AnnData.
_FEWEST_TASKS_IN_FLIGHT = 64
_SECONDS_BETWEEN_CHECKS = 0.5
_SECONDS_BETWEEN_COUNTS = 2.0


@dataclass(frozen=True)
class Cluster:
    client: Client
    check: Callable[[], None] = lambda: None
    """Raises if no more workers will come."""
    most_workers: int = 0
    """How far the cluster grows if it is shown enough tasks."""
    standing: Callable[[], str] = lambda: "the scheduler has no workers"
    """Says why workers are missing."""


@contextmanager
def _naming_lost_workers(label: str) -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise CellarborError(
            f"{label}: workers died again and again on one block, most likely out of memory; "
            "give each worker more `memory`, or in a queue a longer `walltime`, and run the same "
            "command again"
        ) from error


def _tasks_left(dask_scheduler: Scheduler) -> int:
    unfinished: Any = ("waiting", "queued", "processing", "no-worker")
    return sum(g.states[state] for g in dask_scheduler.task_groups.values() for state in unfinished)


def _peak_since(started: float, dask_worker: Worker) -> int:
    samples = dask_worker.monitor.quantities
    since = zip(list(samples["time"]), list(samples["memory"]), strict=False)
    return max([psutil.Process().memory_info().rss, *(int(m) for t, m in since if t >= started)])


def _run_measured(func: Callable[..., Any], args: tuple, *_: Any) -> tuple[Any, int]:
    with watching_memory() as peak:
        result = func(*args)
    return result, peak.bytes


class Workers:
    def __init__(
        self,
        cluster: Cluster,
        progress: Callable[[str, int], AbstractContextManager[Advance]],
        on_peak: Callable[[int], None],
        on_step: Callable[[str, int, int], None],
        stage: Callable[[], str],
    ) -> None:
        self._stage = stage
        self.client, self._check, self._progress = cluster.client, cluster.check, progress
        self._note_peak, self._record_step = on_peak, on_step
        self._most_workers = cluster.most_workers

    def start(self, label: str, func: Callable[..., Any], *args: Any) -> Future:
        """One task that runs beside the stages that follow."""
        return self.client.submit(partial(_run_measured, func, args), key=(self._key(label), 0))

    def result(self, label: str, started: Future) -> Any:
        with _naming_lost_workers(label):
            while not self._are_done([started]):
                pass
            result, peak = started.result()
        started.release()
        self._note_peak(peak)
        return result

    def map(
        self,
        label: str,
        func: Callable[..., Any],
        tasks: Iterable[tuple],
        after: Sequence[Future] = (),
    ) -> list[Any]:
        """Run `func(*task)` for each task on the workers; the results come in the tasks' order.

        The first tasks each wait for one of `after`, and then go to its worker if that is free.
        """
        # A partial is opaque to Dask, which would otherwise search the arguments for graphs.
        calls = [partial(_run_measured, func, task) for task in tasks]
        results: list[Any] = [None] * len(calls)
        with self._progress(label, len(calls)) as advance, _naming_lost_workers(label):
            for done, (number, (result, peak)) in enumerate(
                self._completed(label, calls, after), 1
            ):
                results[number] = result
                self._note_peak(peak)
                advance()
                self._record_step(label, done, len(calls))
        return results

    @contextmanager
    def computing(self, label: str) -> Iterator[None]:
        """Send Dask collections that are computed in this block to the run's workers."""
        started = time.time()
        with dask.config.set(scheduler=partial(self._get, label)), _naming_lost_workers(label):
            yield
        peaks = self.client.run(_peak_since, started, on_error="ignore")
        self._note_peak(max(peaks.values(), default=0))

    def count(self) -> int:
        """Those that have joined by now, or that were asked for if those are more."""
        return max(sum(self.client.nthreads().values()), self._most_workers, 1)

    def _key(self, label: str) -> str:
        """Dask's dashboard shows a key up to its first hyphen."""
        name = ": ".join(filter(None, [self._stage(), label]))
        return f"{re.sub('[- ]', '_', name)}-{uuid.uuid4().hex}"

    def _tasks_in_flight(self) -> int:
        return max(_FEWEST_TASKS_IN_FLIGHT, 4 * self.count())

    def _completed(
        self, label: str, calls: list[partial], after: Sequence[Future]
    ) -> Iterator[tuple[int, Any]]:
        # Dask heeds where a task's input lies only in a small group of tasks.
        keys, waiting = (self._key(label), self._key(label)), enumerate(calls)
        running: dict[Future, int] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

        def fill(window: int) -> None:
            for number, call in islice(waiting, max(window - len(running), 0)):
                needed = after[number : number + 1]
                key = keys[len(needed)], number
                future = self.client.submit(call, *needed, key=key, priority=-number)
                running[future] = number
                future.add_done_callback(finished.put)

        try:
            window, measured = self._tasks_in_flight(), time.monotonic()
            fill(window)
            while running:
                if time.monotonic() - measured >= _SECONDS_BETWEEN_COUNTS:
                    window, measured = self._tasks_in_flight(), time.monotonic()
                    fill(window)
                try:
                    future = finished.get(timeout=_SECONDS_BETWEEN_CHECKS)
                except queue.Empty:
                    self._check()
                    continue
                # The worker may have died since, in which case the task runs again.
                while not self._are_done([future]):
                    pass
                result = future.result()
                number = running.pop(future)
                fill(window)
                yield number, result
                future.release()
        finally:
            for future in running:
                future.release()

    def _are_done(self, futures: list[Future]) -> bool:
        self._check()
        deadline = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        while not all(future.done() for future in futures):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def _get(self, label: str, graph: Any, keys: Any, **_: Any) -> Any:
        nested = self.client.get(graph, keys, sync=False)
        futures = list(flatten([nested], container=(list, tuple)))
        try:
            if not self._are_done(futures):
                total = left = max(self.client.run_on_scheduler(_tasks_left), 1)
                with self._progress(label, total) as advance:
                    while not self._are_done(futures):
                        now_left = min(self.client.run_on_scheduler(_tasks_left), left)
                        for _step in range(left - now_left):
                            advance()
                        left = now_left
                        self._record_step(label, total - left, total)
            return self.client.gather(nested)
        finally:
            for future in futures:
                future.release()
