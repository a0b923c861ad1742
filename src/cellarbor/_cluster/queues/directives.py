"""A job's request in each queue's terms, written by dask-jobqueue."""

import signal
import warnings
from functools import cache
from importlib import import_module
from typing import Any

from cellarbor._cluster.config import ClusterConfig
from cellarbor._cluster.queues.dialects import DIALECTS
from cellarbor._errors import InputError


@cache
def job_class(kind: str) -> Any:
    """Call it in the main thread first: importing dask-jobqueue takes over Ctrl-C."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    module = import_module(f"dask_jobqueue.{kind}")
    signal.signal(signal.SIGINT, on_interrupt)
    return getattr(module, DIALECTS[kind].job_class)


def user_options(config: ClusterConfig) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in config.options.items()}


def _resources(config: ClusterConfig, output: str) -> dict[str, Any]:
    """Our keys in the terms of each queue's job class."""
    cores, memory, walltime = config.cores or 1, config.memory or 0, config.walltime or 0
    options: dict[str, Any] = {"cores": cores, "memory": memory}
    clock = f"{walltime // 3600:02}:{walltime // 60 % 60:02}:{walltime % 60:02}"
    has_own_output = "log_directory" in user_options(config)
    directives = [] if has_own_output else [f"-o {output}"]
    if config.kind == "slurm":
        options["account"], directives = config.account, ["--nodes=1", "--open-mode=append"]
    elif config.kind == "pbs":
        options["account"] = config.account
        directives += ["-j oe"]
    elif config.kind == "sge":
        # Grid Engine counts memory for each slot, and by default ignores a script's first line.
        per_slot = -(-memory // (cores * 2**20))
        options |= {"project": config.account, "resource_spec": f"mem_free={per_slot}M"}
        directives += ["-S /bin/bash", *([f"-pe smp {cores}"] if cores > 1 else [])]
    elif config.kind == "lsf":
        options["project"], minutes = config.account, -(-walltime // 60)
        clock = f"{minutes // 60:02}:{minutes % 60:02}"
    else:
        wanted = {"accounting_group": config.account, "allowed_execute_duration": walltime}
        wanted |= {} if has_own_output else {"output": output, "error": output}
        given = {key: value for key, value in wanted.items() if value}
        return options | {"disk": "10GB", "job_extra_directives": given}
    options |= {"walltime": clock if walltime else None, "queue": config.queue}
    return options | {"job_extra_directives": directives}


def directives(config: ClusterConfig, name: str, output: str = "job.out") -> str:
    """The top of a job script. `output` names the file for the queue's own messages."""
    options = _resources(config, output) | {"job_name": name}
    for key, value in user_options(config).items():
        ours = options.get(key)
        if key == "job_extra_directives" and isinstance(value, list) and isinstance(ours, list):
            replaced = tuple(str(line).split(" ")[0] + " " for line in value)
            value = [line for line in ours if not line.startswith(replaced)] + value
        elif isinstance(value, dict) and isinstance(ours, dict):
            value = ours | value
        options[key] = value
    try:
        with warnings.catch_warnings(action="ignore"):
            job = job_class(config.kind)("", name, **options | {"job_script_prologue": []})
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"options: dask-jobqueue does not take these: {error}") from None
    if config.kind == "htcondor":
        return "\n".join(f"{key} = {value}" for key, value in job.job_header_dict.items())
    return f"{job.shebang}\n\n{job.job_header}"
