"""Job scripts: a queue's directives, the user's setup, then our command."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from cellarbor._cluster import tls
from cellarbor._cluster.config import ClusterConfig, KeyFiles
from cellarbor._cluster.network import is_loopback
from cellarbor._cluster.queues.directives import directives, user_options
from cellarbor._cluster.queues.job_clock import JOB_STARTED, safety_margin
from cellarbor._cluster.queues.logs import queue_output
from cellarbor._engine.resources import WORKER_ENVIRONMENT

WORKER_JOB_NAME = "cellarbor-worker"

_FOR_THE_INTERPRETER = ("PYTHONPATH", "LD_LIBRARY_PATH", "NUMBA_CACHE_DIR")
# Slurm and LSF hand a job the whole environment. Many HTCondor pools forbid asking for that.
_CARRIED_VARIABLES = {
    "pbs": _FOR_THE_INTERPRETER,
    "sge": _FOR_THE_INTERPRETER,
    "htcondor": (*_FOR_THE_INTERPRETER, "PATH", "HOME", "LANG", "CONDOR_CONFIG"),
}


def _on_one_line(text: str) -> str:
    """Bash's $'...' quoting."""
    for character, escaped in ("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\r", "\\r"):
        text = text.replace(character, escaped)
    return f"$'{text}'"


def quoted(words: Iterable[object]) -> str:
    """Words for Bash. No line break stays, as Grid Engine reads directives on any line."""
    return " ".join(_on_one_line(w) if "\n" in w else shlex.quote(w) for w in map(str, words))


def _submit_description(header: str, shell: str) -> str:
    """HTCondor's file, which has one line for the command and expands $(...) and $$(...) in it."""
    from dask_jobqueue.htcondor import quote_arguments

    command = "eval " + re.sub(r"(?<=\$)\$", r"\\x24", _on_one_line(shell))
    arguments = quote_arguments(["-c", command]).replace("$", "$(DOLLAR)")
    program = "executable = /bin/bash\ntransfer_executable = false"
    return f'{header}\n\n{program}\narguments = "{arguments}"\n\nqueue\n'


def job_script(config: ClusterConfig, name: str, lines: Sequence[str], log: Path) -> str:
    """A script that asks for the resources in `config`, runs its setup, then these shell lines."""
    header = directives(config, name, queue_output(log).name)
    carried = [key for key in _CARRIED_VARIABLES.get(config.kind, ()) if os.environ.get(key)]
    body = [
        f"export {JOB_STARTED}=$(date +%s)",
        f"exec >>{quoted([log])} 2>&1",
        *(f"export {key}={quoted([os.environ[key]])}" for key in carried),
        *(user_options(config).get("job_script_prologue") or []),
        *config.setup,
        *lines,
    ]
    shell = "\n".join(body)
    if config.kind == "htcondor":
        return _submit_description(header, shell)
    return f"{header}\n\n{shell}\n"


def worker_arguments(address: str, name: str, memory: int, keys: KeyFiles | None) -> list[str]:
    """What Dask's worker command is given, here and in a queue."""
    return [
        *(address, "--name", name, "--nthreads", "1"),
        *("--memory-limit", str(memory), "--death-timeout", "60", "--no-dashboard"),
        *("--dashboard-address", "127.0.0.1:0", *tls.worker_arguments(keys)),
    ]


def worker_script(
    config: ClusterConfig,
    address: str,
    keys: KeyFiles | None,
    log: Path,
    job_name: str = WORKER_JOB_NAME,
) -> str:
    """The script of a job whose workers are named after their log."""
    cores = config.cores or 1
    command = [config.python or sys.executable, "-m", "cellarbor._cluster.worker_start"]
    command += worker_arguments(address, log.stem, (config.memory or 0) // cores, keys)
    command += ["--nworkers", str(cores)] if cores > 1 else ["--no-nanny"]
    if config.interface:
        command += ["--interface", config.interface]
    elif config.host and is_loopback(config.host):
        command += ["--host", "127.0.0.1"]
    if config.walltime:
        margin = safety_margin(config.walltime)
        command += ["--lifetime", f"{config.walltime - 1.5 * margin:.0f}s"]
        command += ["--lifetime-stagger", f"{margin / 3:.0f}s"]
    command += map(str, user_options(config).get("worker_extra_args") or [])
    # The one place where the shell expands a path: node-local scratch is known only on the node.
    scratch = quoted([config.scratch]) if config.scratch else '"${TMPDIR:-/tmp}"'
    lines = [
        "export " + " ".join(f"{key}={value}" for key, value in WORKER_ENVIRONMENT.items()),
        f"exec {quoted(command)} --local-directory {scratch}",
    ]
    return job_script(config, job_name, lines, log)
