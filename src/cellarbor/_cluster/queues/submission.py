"""The driver as a job of its own: submitted, cancelled, stopped in time."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from cellarbor._cluster import tls
from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.queues.commands import Queue, Refused
from cellarbor._cluster.queues.defaults import with_default_walltime
from cellarbor._cluster.queues.directives import user_options
from cellarbor._cluster.queues.job_clock import job_age, safety_margin
from cellarbor._cluster.queues.logs import log_folder, make_log_folder
from cellarbor._cluster.queues.records import (
    DriverJob,
    cancel_recorded_workers,
    record_driver,
    recorded_driver,
)
from cellarbor._cluster.queues.scripts import job_script, quoted
from cellarbor._engine.work_folder import WorkFolder
from cellarbor._errors import InputError, OutOfTime

logger = logging.getLogger("cellarbor")

SECONDS_LEFT = "CELLARBOR_SECONDS_LEFT"
"""How long a submitted driver may work, counted from the start of its job."""
# These describe the site and not a worker's needs, so they hold for every job.
_OPTIONS_OF_THE_SITE = ("config_name", "job_script_prologue", "lsf_units", "shebang")


def _driver_request(config: ClusterConfig) -> ClusterConfig:
    driver = config.driver
    of_the_site = {k: v for k, v in user_options(config).items() if k in _OPTIONS_OF_THE_SITE}
    own = {
        "cores": 1,
        "memory": driver.memory,
        "walltime": driver.walltime or config.walltime,
        "queue": driver.queue or config.queue,
        "options": of_the_site | (driver.options or {}),
    }
    return with_default_walltime(config.model_copy(update=own))


def driver_script(config: ClusterConfig, arguments: Sequence[str], folder: Path) -> str:
    request = _driver_request(config)
    lines = [f"cd {quoted([Path.cwd()])} || exit"]
    if walltime := request.walltime:
        lines.append(f"export {SECONDS_LEFT}={walltime - safety_margin(walltime):.0f}")
    command = [config.python or sys.executable, "-m", "cellarbor", "run", *arguments]
    lines.append(f"exec {quoted(command)}")
    return job_script(request, "cellarbor", lines, log_folder(folder) / "driver.log")


def _queue_driver(config: ClusterConfig, arguments: Sequence[str], folder: Path) -> DriverJob:
    script = make_log_folder(folder) / "driver.sh"
    script.write_text(driver_script(config, arguments, folder))
    number = Queue(config.kind).submit(script, _driver_request(config))
    return DriverJob(config.kind, number, script.with_suffix(".log"))


def submit_driver(config: ClusterConfig, arguments: Sequence[str], folder: Path) -> DriverJob:
    work, earlier = WorkFolder(folder), recorded_driver(folder)
    if earlier and (listed := earlier.listed()):
        raise InputError(
            f"job {earlier.number} is still in the queue for the work folder {folder} "
            f"({listed.state}); wait for it, or use `cellarbor cancel`"
        )
    work.create()
    if work.is_in_use():
        raise InputError(f"another run is using the work folder {folder}")
    try:
        job = _queue_driver(config, arguments, folder)
    except Refused as refusal:
        # A site may admit no job without, say, a QOS, and a cluster file may name it only once.
        if config.driver.options is not None or not config.options:
            raise
        logger.warning(
            "%s; trying with the workers' `options`. Give the driver its own under `driver`",
            refusal,
        )
        driver = config.driver.model_copy(update={"options": config.options})
        job = _queue_driver(config.model_copy(update={"driver": driver}), arguments, folder)
    record_driver(folder, job)
    return job


def cancel_run(folder: Path) -> list[str]:
    """Cancel the driver, then any workers that it left. Gives the jobs that were cancelled."""
    driver = recorded_driver(folder)
    jobs = [driver.number] if driver and driver.listed() else []
    if driver:
        Queue(driver.kind).clear(jobs)
    work = WorkFolder(folder)
    if work.is_in_use() and not jobs:
        holder = work.last_run()
        raise InputError(
            f"this run was not submitted: it is process {holder.get('pid')} on "
            f"{holder.get('host')}. Stop it there, with Ctrl-C or kill"
        )
    jobs += cancel_recorded_workers(folder)
    tls.remove_keys(folder)
    return jobs


@contextmanager
def stopping_before_walltime() -> Iterator[None]:
    """In a submitted driver, stop while there is still time to cancel the workers."""
    if SECONDS_LEFT not in os.environ:
        yield
        return

    def stop(number: int, frame: FrameType | None) -> None:
        raise OutOfTime

    before = signal.signal(signal.SIGALRM, stop)
    signal.alarm(max(int(float(os.environ[SECONDS_LEFT]) - job_age()), 1))
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)
