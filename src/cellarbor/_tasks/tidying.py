"""Removing a work folder that we made, without what somebody else has put into it."""

import re
from contextlib import suppress
from pathlib import Path

from cellarbor._cluster.queues.logs import remove_logs
from cellarbor._cluster.queues.records import remove_records
from cellarbor._cluster.tls import remove_keys
from cellarbor._engine.work_folder import WorkFolder
from cellarbor._io.files import remove, remove_leftovers

_STAGE = re.compile(r".+-[0-9a-f]{16}")
_RECORDS = ("cellarbor-run.json", "cellarbor.lock", "cellarbor-work.json")


def remove_work_folder(folder: Path) -> None:
    """A folder that has to stay keeps its version file, and so can be used again."""
    work = WorkFolder(folder)
    for stage in work.stages.glob("*"):
        if _STAGE.fullmatch(stage.name):
            remove(stage)
    remove_keys(folder)
    remove_logs(folder)
    remove_records(folder)
    with suppress(OSError):
        work.stages.rmdir()
    for name in _RECORDS:
        remove_leftovers(folder / name)
    if {path.name for path in folder.iterdir()} <= set(_RECORDS):
        remove(folder)
