"""Opening the Dask cluster that a run works on, and closing it whatever happens."""

import logging
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster, Scheduler, SpecCluster

from cellarbor._cluster import tls
from cellarbor._cluster.config import ClusterConfig, KeyFiles
from cellarbor._cluster.launchers import Launcher, ProcessLauncher, QueueLauncher
from cellarbor._cluster.network import scheduler_place
from cellarbor._cluster.preflight import check_workers
from cellarbor._cluster.queues.commands import QueueError
from cellarbor._cluster.queues.defaults import notes_on, with_default_walltime
from cellarbor._cluster.queues.records import cancel_recorded_workers
from cellarbor._cluster.scheduler_plugin import WorkerWatch
from cellarbor._cluster.supervisor import Supervisor
from cellarbor._engine.resources import available_cores, available_memory
from cellarbor._engine.workers import Cluster
from cellarbor._errors import CellarborError
from cellarbor._numerics.compiling import ensure_numba_cache

logger = logging.getLogger("cellarbor")

_DASK_SETTINGS = {
    # Compiled code holds the interpreter for minutes, and the worker sends no heartbeat meanwhile.
    "distributed.scheduler.worker-ttl": "30 minutes",
    # Cancelled jobs count against the task that they were running.
    "distributed.scheduler.allowed-failures": 5,
    # Tasks are long and few, so none may wait behind another while a worker is idle.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing-interval": "50ms",
    "distributed.scheduler.http.routes": ["distributed.http.health"],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.disk": False,
    "distributed.worker.memory.pause": False,
    "distributed.admin.large-graph-warning-threshold": "2GB",
}


def local_workers(config: ClusterConfig) -> tuple[int, int]:
    """The number of workers of a local cluster, and the memory of each."""
    jobs = config.jobs or 1
    n_workers = jobs * (config.cores or (1 if config.jobs else available_cores()))
    return n_workers, (config.memory * jobs if config.memory else available_memory()) // n_workers


def workers_asked_for(config: ClusterConfig) -> int:
    return config.most_jobs * (config.cores or 1) if config.is_queue else local_workers(config)[0]


@contextmanager
def open_cluster(
    config: ClusterConfig,
    *,
    folder: Path,
    must_see: Sequence[Path] = (),
    in_process: bool = False,
) -> Iterator[Cluster]:
    """Start workers, or with `in_process` threads, and wait until the first can work."""
    with starting_cluster(config, folder, in_process) as cluster:
        while not cluster.client.nthreads():
            cluster.check()
            time.sleep(0.1)
        if config.kind != "local":
            check_workers(cluster.client, folder, must_see)
        yield cluster


@contextmanager
def starting_cluster(
    config: ClusterConfig, folder: Path, in_process: bool = False
) -> Iterator[Cluster]:
    """A scheduler whose workers are on their way."""
    ensure_numba_cache()
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_DASK_SETTINGS))
        stack.enter_context(_quiet("distributed"))
        if config.kind == "existing":
            yield Cluster(stack.enter_context(_connect(config)))
        elif in_process and config.kind == "local":
            yield Cluster(_threads(stack, config))
        else:
            for note in notes_on(config):
                logger.warning("%s", note)
            yield _own_workers(stack, with_default_walltime(config), folder)


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """Dask logs each failed task at length; the error itself reaches the caller."""
    levels = {noisy: noisy.level for noisy in map(logging.getLogger, (name, f"{name}.client"))}
    for noisy in levels:
        noisy.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for noisy, level in levels.items():
            noisy.setLevel(level)


def _connect(config: ClusterConfig) -> Client:
    security = tls.security_from(config.tls) if isinstance(config.tls, KeyFiles) else None
    try:
        return Client(config.address, security=security, set_as_default=False, timeout="20s")
    except (OSError, ValueError, TypeError) as error:
        raise CellarborError(f"cannot reach the scheduler {config.address}: {error}") from None


def _threads(stack: ExitStack, config: ClusterConfig) -> Client:
    # Not Dask's inproc transport, which opens a socket towards a public address to learn its own.
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=local_workers(config)[0],
        processes=False,
        host="127.0.0.1",
        protocol="tls://",
        security=True,
        memory_limit=None,
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        local_directory=stack.enter_context(tempfile.TemporaryDirectory(prefix="cellarbor-")),
    )
    stack.enter_context(cluster)
    return stack.enter_context(Client(cluster, set_as_default=False))


def _own_workers(stack: ExitStack, config: ClusterConfig, folder: Path) -> Cluster:
    place = scheduler_place(config)
    keys = stack.enter_context(tls.temporary_keys(folder)) if config.tls else None
    security = tls.security_from(keys) if keys else None
    roster = WorkerWatch(config.walltime if config.is_queue else None)
    options: dict[str, Any] = place | {
        "plugins": [roster],
        "port": 0,
        "protocol": "tls" if keys else "tcp",
        "security": security,
        "dashboard": "dashboard" in config.model_fields_set,
        "dashboard_address": config.dashboard,
    }
    try:
        with warnings.catch_warnings(action="ignore"):  # a taken port is replaced by a free one
            own = SpecCluster(scheduler={"cls": Scheduler, "options": options}, security=security)
    except RuntimeError as error:
        raise CellarborError(f"cannot listen on {place}: {error.__cause__ or error}") from None
    stack.enter_context(own)
    address = own.scheduler_address
    launcher: Launcher
    if config.is_queue:
        n_jobs = config.adapt.minimum if config.adapt else config.jobs or 1
        try:
            cancel_recorded_workers(folder)
        except QueueError as error:  # they end by themselves, as their scheduler is gone
            logger.warning("an earlier run's jobs may still be in the queue: %s", error)
        launcher = QueueLauncher(config, address, keys, folder)
    else:
        n_jobs, memory = local_workers(config)
        scratch = tempfile.TemporaryDirectory(prefix="cellarbor-", dir=config.scratch)
        launcher = ProcessLauncher(address, memory, keys, stack.enter_context(scratch))
    keeper = Supervisor(launcher, own.scheduler, roster, config, n_jobs, folder)
    stack.enter_context(keeper.running())
    if keys:
        # A cancelled driver may be killed while it waits for its workers to end, so keys go first.
        stack.callback(tls.remove_keys, folder)
    client = stack.enter_context(Client(address, security=security, set_as_default=False))
    return Cluster(client, keeper.check, workers_asked_for(config), lambda: keeper.standing)
