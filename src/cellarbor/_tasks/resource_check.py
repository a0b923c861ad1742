"""Whether a planned run fits the workers' memory and the disk."""

import shutil
from pathlib import Path

from cellarbor._cluster.clusters import local_workers
from cellarbor._cluster.config import ClusterConfig
from cellarbor._engine.memory import size_in_words
from cellarbor._engine.resources import available_memory
from cellarbor._errors import InputError
from cellarbor._tasks.plan import Plan, size_on_disk


def fit_cluster(plan: Plan, cluster: ClusterConfig) -> ClusterConfig:
    """The cluster to run on. Left to itself, a local one takes as many cores as memory allows."""
    if cluster.kind == "existing":
        return cluster
    if cluster.kind == "local" and not (cluster.jobs or cluster.cores):
        room = (cluster.memory or available_memory()) - plan.driver_bytes_beside_workers
        cores = min(local_workers(cluster)[0], max(room // plan.worker_bytes, 1))
        cluster = cluster.model_copy(update={"cores": cores})
    cores = cluster.cores or 1
    each = (cluster.memory or 0) // cores if cluster.is_queue else local_workers(cluster)[1]
    if plan.worker_bytes > each:
        stage = max(plan.stage_bytes, key=plan.stage_bytes.__getitem__)
        gibibytes = -(-plan.worker_bytes * cores // 2**30)
        ways = [f"`memory: {gibibytes}GiB` in the cluster file"]
        ways += ["fewer `cores`"] * (cores > 1 or (cluster.jobs or 1) > 1)
        ways += [plan.remedies[stage]] if stage in plan.remedies else []
        raise InputError(
            f"a worker needs {size_in_words(plan.worker_bytes)} for the stage {stage!r}, and has "
            f"{size_in_words(each)}; use {', or '.join(ways)}"
        )
    return cluster


def _existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if folder.exists())


def check_disk(plan: Plan, work: Path, output: Path) -> None:
    work, done = work.absolute(), size_on_disk(work) if work.is_dir() else 0
    needs: dict[int, tuple[Path, int]] = {}
    for place, size in (
        (work, plan.work_bytes - done),
        (output.absolute().parent, plan.output_bytes),
    ):
        folder = _existing(place)
        before = needs.get(folder.stat().st_dev, (folder, 0))[1]
        # An h5ad is begun early, and so needs its room all the time.
        freed = min(plan.passing_bytes, before) if plan.is_spread else 0
        needs[folder.stat().st_dev] = folder, before + max(size - freed, 0)
    for folder, size in needs.values():
        if size > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"the run needs about {size_in_words(size)} of disk space under {folder}, and "
                f"{size_in_words(free)} is free; make room, put --workdir on another disk, "
                "or leave the expression matrix out of the output with --slim"
            )
