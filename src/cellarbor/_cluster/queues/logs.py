"""The jobs' scripts and logs in the work folder."""

import re
from contextlib import suppress
from pathlib import Path

from cellarbor._cluster.folders import give_up_folder, make_own_folder, own_folder

_LINES_SHOWN = 12
_JOB_FILE = re.compile(r"(driver|worker\d+)\.(sh|log|out)")


def log_folder(folder: Path) -> Path:
    return own_folder(folder, "logs")


def make_log_folder(folder: Path) -> Path:
    return make_own_folder(folder, "logs")


def queue_output(log: Path) -> Path:
    """Where a queue that would overwrite the log writes what it has to say of the job."""
    return log.with_suffix(".out")


def forget_log(log: Path) -> None:
    """Keep an earlier run's job of the same name from being taken for this one."""
    log.unlink(missing_ok=True)
    queue_output(log).unlink(missing_ok=True)


def remove_logs(folder: Path) -> None:
    """Clear a work folder that we made, so that even an unmarked `logs` in it is ours."""
    for logs in {log_folder(folder), folder / "logs"}:
        if logs.is_dir() and not logs.is_symlink():
            for path in logs.iterdir():
                if _JOB_FILE.fullmatch(path.name):
                    path.unlink()
            give_up_folder(logs)
            with suppress(OSError):
                logs.rmdir()


def _last_lines(path: Path) -> list[str]:
    if not path.is_file():
        return []
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8192, 0))
        return file.read().decode(errors="replace").splitlines()[-_LINES_SHOWN:]


def end_of_log(log: Path) -> str:
    lines = _last_lines(log) + _last_lines(queue_output(log))
    if not lines:
        return "(the log is empty)" if log.is_file() else "(the job wrote no log)"
    return "\n".join(f"  {line}" for line in lines)
