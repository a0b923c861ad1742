"""The work folder of a task that writes a file: beside the output, and kept only while of use."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.queues.logs import remove_logs
from cellarbor._cluster.queues.records import remove_records
from cellarbor._cluster.tls import remove_keys
from cellarbor._engine.context import Context
from cellarbor._engine.work_folder import WorkFolder, default_work_folder
from cellarbor._errors import InputError, full_disk_behind
from cellarbor._io.files import lies_within, remove, remove_leftovers
from cellarbor._tasks.session import session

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


def checked_work_folder(workdir: Path | None, inputs: Sequence[Path], output: Path) -> Path:
    folder = (workdir or default_work_folder(output)).absolute()
    for path in (*inputs, output):
        if lies_within(folder, path):
            raise InputError(f"the work folder {folder} may not lie inside {path}")
    is_foreign = folder.is_dir() and not WorkFolder(folder).exists() and any(folder.iterdir())
    if workdir is None and is_foreign:
        raise InputError(f"{folder} holds other files; name a --workdir")
    return folder


@contextmanager
def working(
    workdir: Path | None,
    inputs: Sequence[Path],
    output: Path,
    cluster: ClusterConfig | None,
    *,
    in_process: bool,
    must_see: Sequence[Path],
) -> Iterator[Context]:
    """The default folder stays after an interruption, so that the same command goes on."""
    folder = checked_work_folder(workdir, inputs, output)
    is_new, is_ours = workdir is None and not folder.exists(), False
    try:
        with session(folder, cluster, in_process=in_process, must_see=must_see) as context:
            is_ours = workdir is None
            context.work.record(inputs=list(inputs), output=output.absolute())
            yield context
    except Exception as error:
        # A disk may fill before the folder is claimed, or before it holds anything to go on from.
        is_of_no_use = folder.is_dir() and not any(WorkFolder(folder).stages.glob("*/*"))
        is_full = full_disk_behind(error) is not None
        if (is_ours and isinstance(error, InputError)) or (is_new and is_full and is_of_no_use):
            remove_work_folder(folder)
        raise
    if is_ours:
        remove_work_folder(folder)
