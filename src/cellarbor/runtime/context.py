"""What a step runs in: a Dask client, a work folder, progress, and a record of what it cost."""

import logging
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
import psutil
from dask.core import flatten
from distributed import Client, Future, KilledWorker, Scheduler, Worker
from distributed.comm import get_address_host
from threadpoolctl import threadpool_limits

from cellarbor.errors import CellarborError
from cellarbor.runtime.cluster_config import ClusterConfig
from cellarbor.runtime.clusters import Cluster, open_cluster
from cellarbor.runtime.memory import size_in_words, watching_memory
from cellarbor.runtime.progress import Progress, duration, plain_lines
from cellarbor.runtime.stage import Stage
from cellarbor.store.work_folder import WorkFolder

logger = logging.getLogger("cellarbor")

# Up to here, starting worker processes takes longer than the work, so threads do it.
MOST_CELLS_IN_PROCESS = 100_000
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Bounds what the scheduler holds when tasks carry rows of an in-memory AnnData.
_FEWEST_TASKS_IN_FLIGHT = 64
_SECONDS_BETWEEN_RECORDS = 2.0
_SECONDS_BETWEEN_CHECKS = 0.5


@dataclass
class Cost:
    """What one stage took. A reused stage carries the figures of the run that computed it."""

    stage: str
    seconds: float = 0.0
    worker_peak_bytes: int = 0
    driver_peak_bytes: int = 0
    reused: bool = False


class Context:
    def __init__(
        self, cluster: Cluster, work: WorkFolder, progress: Progress = plain_lines
    ) -> None:
        self.client = cluster.client
        self._check = cluster.check
        self.work = work
        self.costs: list[Cost] = []
        self._progress = progress
        self._open_costs: list[Cost] = []
        self._opened_stages: dict[str, Stage] = {}
        self._last_record = 0.0

    @property
    def folder(self) -> Path:
        return self.work.path

    def map(self, label: str, func: Callable[..., Any], tasks: Iterable[tuple]) -> list[Any]:
        """Run `func(*task)` for each task on the workers; the results come in the tasks' order."""
        # A partial is opaque to Dask, which would otherwise search the arguments for graphs.
        calls = [partial(_run_measured, func, task) for task in tasks]
        results: list[Any] = [None] * len(calls)
        with self._progress(label, len(calls)) as advance, _naming_lost_workers(label):
            for done, (number, (result, peak)) in enumerate(self._completed(label, calls), 1):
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

    def has_threaded_workers(self) -> bool:
        return any(count > 1 for count in self.client.nthreads().values())

    def stage(
        self, name: str, inputs: Mapping[str, Any], build: Callable[[Stage], Mapping[str, Any]]
    ) -> Stage:
        """The stage for these inputs: reused if it is whole, else built from the blocks it has."""
        stage = Stage(self.work.stages, name, inputs, self.map)
        if stage.key in self._opened_stages:
            return self._opened_stages[stage.key]
        if stage.was_committed():
            earlier = stage.reopen()
            if earlier is not None:
                logger.info("%s: reused", name)
                self.costs.append(replace(Cost(**earlier), reused=True))
                return self._opened_stages.setdefault(stage.key, stage)
            logger.warning("%s: stored blocks are missing or damaged, and are recomputed", name)
        stage.begin()
        with self.timed(name) as cost:
            summary = build(stage)
        stage.commit(summary, vars(cost))
        return self._opened_stages.setdefault(stage.key, stage)

    @contextmanager
    def timed(self, name: str) -> Iterator[Cost]:
        """Record and log the time and peak memory of a step."""
        cost, started = Cost(name), time.monotonic()
        self.work.record(stage=name, step=None)
        self._open_costs.append(cost)
        try:
            with watching_memory() as peak:
                yield cost
        finally:
            self._open_costs.pop()
        cost.seconds, cost.driver_peak_bytes = time.monotonic() - started, peak.bytes
        self.costs.append(cost)
        memory = size_in_words(max(cost.worker_peak_bytes, cost.driver_peak_bytes))
        logger.info("%s: done in %s, peak %s a process", name, duration(cost.seconds), memory)

    def _completed(self, label: str, calls: list[partial]) -> Iterator[tuple[int, Any]]:
        prefix = f"{label.replace(' ', '_')}-{uuid.uuid4().hex}"
        waiting, running = enumerate(calls), {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

        def submit(count: int) -> None:
            for number, call in islice(waiting, count):
                future = self.client.submit(call, key=(prefix, number), priority=-number)
                running[future] = number
                future.add_done_callback(finished.put)

        try:
            submit(max(_FEWEST_TASKS_IN_FLIGHT, 4 * sum(self.client.nthreads().values())))
            while running:
                try:
                    future = finished.get(timeout=_SECONDS_BETWEEN_CHECKS)
                except queue.Empty:
                    self._check()
                    continue
                # The worker may have died since, in which case the task runs again.
                while not self._are_done([future]):
                    pass
                result = future.result()
                submit(1)
                yield running.pop(future), result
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

    def _note_peak(self, peak: int) -> None:
        for cost in self._open_costs:
            cost.worker_peak_bytes = max(cost.worker_peak_bytes, peak)

    def _record_step(self, label: str, done: int, total: int) -> None:
        if time.monotonic() - self._last_record >= _SECONDS_BETWEEN_RECORDS:
            self._last_record = time.monotonic()
            self.work.record(step={"label": label, "done": done, "total": total})


@contextmanager
def _naming_lost_workers(label: str) -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise CellarborError(
            f"{label}: workers died again and again on one block, most likely out of memory; "
            "give each worker more memory and run the same command again"
        ) from error


def _tasks_left(dask_scheduler: Scheduler) -> int:
    unfinished: Any = ("waiting", "queued", "processing", "no-worker")
    return sum(g.states[state] for g in dask_scheduler.task_groups.values() for state in unfinished)


def _peak_since(started: float, dask_worker: Worker) -> int:
    samples = dask_worker.monitor.quantities
    since = zip(list(samples["time"]), list(samples["memory"]), strict=False)
    return max([psutil.Process().memory_info().rss, *(int(m) for t, m in since if t >= started)])


def _run_measured(func: Callable[..., Any], args: tuple) -> tuple[Any, int]:
    with watching_memory() as peak:
        result = func(*args)
    return result, peak.bytes


@contextmanager
def open_context(
    folder: Path,
    cluster: ClusterConfig | None = None,
    *,
    in_process: bool = False,
    must_see: Sequence[Path] = (),
    progress: Progress = plain_lines,
) -> Iterator[Context]:
    """Claim a work folder and start a cluster, the local one by default."""
    work = WorkFolder(folder)
    with (
        work.claimed(),
        open_cluster(
            cluster or ClusterConfig(), folder=work.path, must_see=must_see, in_process=in_process
        ) as opened,
        one_blas_thread(),
    ):
        yield Context(opened, work, progress)


@contextmanager
def api_context(
    *, is_small: bool = True, workdir: PathLike[str] | str | None = None
) -> Iterator[Context]:
    """A context for the Python API: on the caller's Dask client if there is one."""
    client = _callers_client()
    with ExitStack() as stack:
        if workdir is None:
            # Workers on other machines cannot see this machine's temporary folder.
            parent = Path.cwd() if client and not _is_on_this_machine(client) else None
            workdir = stack.enter_context(TemporaryDirectory(prefix="cellarbor-work-", dir=parent))
        if client is None:
            yield stack.enter_context(open_context(Path(workdir), in_process=is_small))
        else:
            work = WorkFolder(Path(workdir))
            with work.claimed(), one_blas_thread():
                yield Context(Cluster(client), work)


def _callers_client() -> Client | None:
    try:
        return Client.current()
    except ValueError:
        return None


def _is_on_this_machine(client: Client) -> bool:
    address = client.scheduler.address
    return address.startswith("inproc://") or get_address_host(address) in _LOOPBACK


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Sums in BLAS change with the number of threads, and results must not."""
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be limited)

    with threadpool_limits(1):
        yield
