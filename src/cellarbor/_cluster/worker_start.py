"""What a worker job runs: it introduces itself in its log, then becomes Dask's worker command."""

import json
import os
import re
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

from cellarbor._cluster.installation import versions
from cellarbor._cluster.queues.job_clock import job_age

NO_TIME_LEFT = "the setup left no time to work"


@dataclass(frozen=True)
class Introduction:
    host: str
    versions: dict[str, str]


def introduction_in(log: Path) -> Introduction | None:
    """It reaches us through the work folder, so also from a worker that cannot connect."""
    text = log.read_text(errors="replace") if log.is_file() else ""
    found = re.search(r"cellarbor worker on (\S+): (\{.*\})$", text, re.MULTILINE)
    return Introduction(found[1], json.loads(found[2])) if found else None


def _for_the_time_left(arguments: list[str]) -> list[str]:
    """Dask counts a lifetime from the worker's start, and the queue from the job's."""
    if "--lifetime" not in arguments:
        return arguments
    place, age = arguments.index("--lifetime") + 1, job_age()
    left = float(arguments[place].removesuffix("s")) - age
    if left < 1:
        sys.exit(f"{NO_TIME_LEFT}: it took {age:.0f} s")
    return [*arguments[:place], f"{left:.0f}s", *arguments[place + 1 :]]


def main(arguments: list[str]) -> None:
    print(f"cellarbor worker on {socket.gethostname()}: {json.dumps(versions())}", flush=True)
    command = [sys.executable, "-m", "distributed.cli.dask_worker", *_for_the_time_left(arguments)]
    os.execv(sys.executable, command)


if __name__ == "__main__":
    main(sys.argv[1:])
