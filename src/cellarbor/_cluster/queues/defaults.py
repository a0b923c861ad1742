"""The time that jobs get when cluster.yaml does not say, and what else a user should be told."""

import os
import re

from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.queues.dialects import DIALECTS
from cellarbor._cluster.queues.directives import directives

DEFAULT_WALLTIME = 30 * 60


def _time_requests(config: ClusterConfig) -> list[str]:
    dialect = DIALECTS[config.kind]
    lines = re.finditer(dialect.time_directive, directives(config, "job"), re.MULTILINE)
    variable = dialect.overriding_variables.get("walltime", "")
    overriding = [f"{variable}={os.environ[variable]}"] if variable in os.environ else []
    return [line[0] for line in lines] + overriding


def _takes_the_default(config: ClusterConfig) -> bool:
    """Not so on HTCondor, nor where options, Dask's own settings or a variable set the time."""
    if not config.is_queue or config.walltime:
        return False
    requests = _time_requests(config)
    return len(requests) == 1 and bool(re.search(r"[ =]00:30(:00)?$", requests[0]))


def with_default_walltime(config: ClusterConfig) -> ClusterConfig:
    """Make dask-jobqueue's default our own, so that jobs stop ahead of it."""
    if _takes_the_default(config):
        return config.model_copy(update={"walltime": DEFAULT_WALLTIME})
    return config


def notes_on(config: ClusterConfig) -> list[str]:
    """What the jobs will get that the cluster file does not show."""
    notes = []
    if _takes_the_default(config):
        driver = "" if config.driver.walltime else ", and so does a submitted driver"
        notes.append(
            f"no walltime is given, so each worker job gets {DEFAULT_WALLTIME // 60} minutes"
            f"{driver}; set `walltime` in the cluster file"
        )
    elif config.is_queue and not config.walltime and (requests := _time_requests(config)):
        notes.append(
            f"the jobs' time comes from `{requests[-1]}`, so they cannot stop ahead of it; "
            "set `walltime` in the cluster file instead"
        )
    if config.kind == "htcondor" and (config.queue or config.driver.queue):
        notes.append(
            "HTCondor has no named queues, so `queue` has no effect; choose machines with "
            "`options: {job_extra_directives: {requirements: ...}}`"
        )
    return notes
