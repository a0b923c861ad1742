"""What a run will need, from the input's shape alone: memory, disk space and files."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from cellarbor.config import Config
from cellarbor.diffusion.landmarks import default_landmark_count
from cellarbor.errors import InputError
from cellarbor.runtime.cluster_config import ClusterConfig
from cellarbor.runtime.clusters import local_workers
from cellarbor.runtime.context import MOST_CELLS_IN_PROCESS
from cellarbor.runtime.memory import size_in_words
from cellarbor.runtime.resources import available_memory
from cellarbor.stages.neighbors import settle_search
from cellarbor.stages.points import source_key
from cellarbor.stages.score import QUERY_BLOCK
from cellarbor.store.dataset import Dataset
from cellarbor.store.matrix import FileMatrix, Matrix, StackedMatrix, rows_read_at_once
from cellarbor.store.rows import block_rows_for

# A process with the libraries loaded, compiled code included, and the allocator's slack.
_BASE_BYTES = 650 * 2**20
_EDGES_FOR_A_NEIGHBOR = 2
_SCALES = 20
_MOST_VALUES_IN_PROCESS = 50_000_000


@dataclass(frozen=True)
class Plan:
    n_cells: int
    stage_bytes: dict[str, int]
    """The peak of one worker in each stage."""
    remedies: dict[str, str]
    driver_bytes: int
    work_bytes: int
    output_bytes: int
    n_files: int
    is_small: bool
    """Whether threads would finish before worker processes had started."""

    @property
    def worker_bytes(self) -> int:
        return max(self.stage_bytes.values())

    def describe(self) -> str:
        lines = [
            ("cells", f"{self.n_cells:,}"),
            ("memory a worker", size_in_words(self.worker_bytes)),
            *((f"  in {stage}", size_in_words(size)) for stage, size in self.stage_bytes.items()),
            ("memory of the driver", size_in_words(self.driver_bytes)),
            ("disk, work folder", size_in_words(self.work_bytes)),
            ("disk, output", size_in_words(self.output_bytes)),
            ("files, work folder", f"{self.n_files:,}"),
        ]
        return "\n".join(f"{name:<22}{value:>12}" for name, value in lines)


def _stored_values(matrix: Matrix) -> int:
    if isinstance(matrix, StackedMatrix):
        return sum(map(_stored_values, matrix.pieces))
    if isinstance(matrix, FileMatrix) and matrix.layout != "dataframe":
        return matrix.non_zeros
    return getattr(getattr(matrix, "values", None), "nnz", matrix.shape[0] * matrix.shape[1])


def size_on_disk(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def make_plan(dataset: Dataset, config: Config, slim: bool = False) -> Plan:
    matrix = dataset.matrix(source_key(dataset, config))
    n, values = dataset.n_obs, _stored_values(matrix)
    is_counts, is_exact = not (config.rep or config.graph), config.method == "exact"
    width = 0 if config.graph else config.n_pcs if is_counts else matrix.shape[1]
    k = max(values // n, 1) if config.graph else config.n_neighbors
    block, edges = min(block_rows_for(n), n), _EDGES_FOR_A_NEIGHBOR * k
    m = min(config.n_landmarks or default_landmark_count(n), n)
    states, sample = (n if is_exact else m), min(config.sample_size, n)
    partition = min(config.partition_size, n)
    is_partitioned = not config.graph and settle_search(config.search, n) == "pynndescent"

    needs = {"input": 48 * min(rows_read_at_once(matrix.shape[1]), n) * values // n}
    if is_counts:
        genes = min(config.n_genes, matrix.shape[1])
        needs["pca"] = needs["input"] + 8 * genes * (16 * genes + 4 * min(n, 4096))
    searched = partition if is_partitioned else min(n, 2**23 // max(width, 1))
    needs["neighbors"] = 16 * (block + searched) * (width + 6 * k) + 1024 * min(searched, 2**17)
    needs["graph"] = 80 * block * edges + 12 * n + (60 * n * edges if config.graph else 0)
    needs["operator"] = 26 * n * n if is_exact else 96 * m * m
    needs["tree"] = 32 * m * states + 48 * m * m + 3 * 8 * min(states**2, 2**24)
    if config.has_reference:
        held = 4 * _SCALES * sample * min(sample, QUERY_BLOCK) * -(-sample // 3000)
        needs["scores"] = needs["tree"] + 24 * sample * (states + QUERY_BLOCK) + 2 * held
    remedies = {
        "neighbors": "a lower --partition-size",
        "operator": "the default method" if is_exact else "a lower --n-landmarks",
        "tree": "a lower --n-landmarks",
        "scores": "a lower --sample-size",
        "pca": "a lower --n-genes",
    }

    added = 8 * k + 8 * edges + 8 * min(edges, m) + 4 * config.ball_dimensions + 40
    scaffolding = 1.3 * (4 * width + 16 * k + 24) if is_partitioned else 12 * k
    spectrum = 8 * states**2
    copied = sum(map(size_on_disk, dataset.paths))
    if slim:
        copied = min(copied, n * (100 + 4 * width * len(dataset.keys("obsm"))))
    n_blocks = -(-n // block)
    return Plan(
        n_cells=n,
        stage_bytes={stage: _BASE_BYTES + size for stage, size in needs.items()},
        remedies=remedies,
        driver_bytes=_BASE_BYTES + 110 * n + 3 * spectrum + 40 * block * edges + 600 * m * width,
        work_bytes=int(n * (4 * width * (1 + is_counts) + added + max(8 * edges, scaffolding)))
        + spectrum
        + 4 * _SCALES * m * m,
        output_bytes=copied + n * (added + 4 * width * is_counts) + spectrum,
        n_files=120 + 10 * n_blocks + (6 * -(-n // partition) if is_partitioned else 0),
        is_small=n <= MOST_CELLS_IN_PROCESS and values <= _MOST_VALUES_IN_PROCESS,
    )


def fit_cluster(plan: Plan, cluster: ClusterConfig) -> ClusterConfig:
    """The cluster to run on. Left to itself, a local one takes as many cores as memory allows."""
    if cluster.kind == "existing":
        return cluster
    if cluster.kind == "local" and not (cluster.jobs or cluster.cores):
        room = (cluster.memory or available_memory()) - plan.driver_bytes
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
        needs[folder.stat().st_dev] = folder, before + max(size, 0)
    for folder, size in needs.values():
        if size > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"the run needs about {size_in_words(size)} of disk space under {folder}, and "
                f"{size_in_words(free)} is free; make room, put --workdir on another disk, "
                "or leave the expression matrix out of the output with --slim"
            )
