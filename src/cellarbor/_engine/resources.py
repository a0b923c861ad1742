"""What this process may use, and the environment that keeps a worker within its share."""

import os

_CORES_OF_A_JOB = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "NCPUS",
    "LSB_DJOB_NUMPROC",
)

# One thread a worker: numba's default layer aborts under threads, and BLAS sums vary with them.
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    # What glibc settles on by itself. In a job of several cores Dask's nanny would lower it,
    # and every large array would then be paged in anew.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
    # Dask's sampling profiler costs a few percent, and nothing here reads it.
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    # At Dask's own pace, an idle worker's checks on itself take 3% of a core.
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__DISK": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "500ms",
    # Most of a worker's memory is not Dask's to spill, so a paused worker would never resume.
    "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
}


def available_cores() -> int:
    """The cores of this job or container, which may be few of the machine's."""
    from dask.system import cpu_count

    granted = [os.environ.get(name, "") for name in _CORES_OF_A_JOB]
    return max(min([cpu_count(), *(int(count) for count in granted if count.isdigit())]), 1)


def available_memory() -> int:
    from distributed.system import memory_limit

    megabytes = os.environ.get("SLURM_MEM_PER_NODE", "")
    granted = int(megabytes) * 2**20 if megabytes.isdigit() else 0
    return min(granted, memory_limit()) if granted else memory_limit()
