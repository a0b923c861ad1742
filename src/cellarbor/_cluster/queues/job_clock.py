"""Inside a job: how much of its time is gone, and how much must be kept in hand."""

import os
import time

JOB_STARTED = "CELLARBOR_JOB_STARTED"
"""Set by the first line of a job script, on the node's own clock."""


def safety_margin(walltime: int) -> float:
    """How long before its walltime a job stops by itself."""
    return min(max(0.1 * walltime, min(15, walltime / 3)), 300)


def job_age() -> float:
    """The seconds since the job began, its setup included."""
    started = os.environ.get(JOB_STARTED, "")
    return max(time.time() - int(started), 0) if started.isdigit() else 0
