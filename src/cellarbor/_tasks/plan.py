"""What a run will need, from the input's shape alone: time, memory, disk space and files."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import scipy.sparse as sp

from cellarbor._analyses.scoring.stage import SCORES
from cellarbor._engine.memory import size_in_words
from cellarbor._engine.progress import duration
from cellarbor._engine.shuffle import MOST_FILES_GATHERED
from cellarbor._engine.stage import Step
from cellarbor._errors import InputError
from cellarbor._fit.pipeline import FITTING_STEPS
from cellarbor._io.anndata.file_matrix import FileMatrix
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._io.formats.matrix_market import MarketMatrix
from cellarbor._io.matrix import HeldMatrix, Matrix, StackedMatrix
from cellarbor._model.config import Config
from cellarbor._model.selection import source_key
from cellarbor._model.sizes import Sizes, Work
from cellarbor._tasks.session import MOST_CELLS_IN_PROCESS

# A process with the libraries loaded, compiled code included, and the allocator's slack.
_BASE_BYTES = 650 * 2**20
_DRIVER_BYTES_A_CELL, _MORE_FOR_COUNTS, _MORE_FOR_QC = 24, 50, 40
_COPIES_OF_THE_SPECTRUM = 3
_MOST_VALUES_IN_PROCESS = 50_000_000


def _steps_of(size: Sizes) -> list[Step]:
    return [step for step in (*FITTING_STEPS, SCORES) if step.memory(size)]


def stage_seconds(size: Sizes, n_workers: int, is_spread: bool = False) -> dict[str, float]:
    """In the order of a run. `is_spread` if the workers write the output, as for zarr."""
    writing = 3 * size.millions + 4 * size.expression.billion_values
    work = {"start": Work(5.5)} | {step.name: step.time(size) for step in _steps_of(size)}
    work["output"] = Work(0.2 * writing, 0.8 * writing) if is_spread else Work(writing)
    n_blocks = -(-size.cells // size.block)
    return {
        stage: own.alone + own.shared / min(n_workers, own.most_tasks or n_blocks)
        for stage, own in work.items()
    }


@dataclass(frozen=True)
class Plan:
    size: Sizes
    stage_bytes: dict[str, int]
    """The peak of one worker in each stage."""
    remedies: dict[str, str]
    driver_bytes: int
    work_bytes: int
    passing_bytes: int
    """Those of the work folder that are free again before the output is written."""
    output_bytes: int
    n_files: int
    is_small: bool
    """Whether threads would finish before worker processes had started."""
    is_spread: bool
    """Whether the workers write the output, which they can for a zarr store made from files."""

    @property
    def worker_bytes(self) -> int:
        return max(self.stage_bytes.values())

    @property
    def driver_bytes_beside_workers(self) -> int:
        """The driver reads the spectrum only once the workers have passed their peak."""
        return self.driver_bytes - _COPIES_OF_THE_SPECTRUM * self.size.spectrum_bytes

    def describe(self, n_workers: int) -> str:
        seconds = sum(stage_seconds(self.size, n_workers, self.is_spread).values())
        lines = [
            ("cells", f"{self.size.cells:,}"),
            ("workers", f"{n_workers:,}"),
            ("time, roughly", duration(seconds)),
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
    if isinstance(matrix, HeldMatrix) and sp.issparse(matrix.values):
        return matrix.values.nnz
    return matrix.shape[0] * matrix.shape[1]


def _parsed_bytes(matrix: Matrix) -> int:
    """Matrix Market's text is kept in the work folder as numbers."""
    if isinstance(matrix, StackedMatrix):
        return sum(map(_parsed_bytes, matrix.pieces))
    return 12 * matrix.non_zeros if isinstance(matrix, MarketMatrix) else 0


def size_on_disk(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def make_plan(dataset: Dataset, config: Config, slim: bool = False, output: Path = Path()) -> Plan:
    matrix = dataset.matrix(source_key(dataset, config))
    size = Sizes(config, dataset.n_obs, matrix.shape[1], _stored_values(matrix))
    if (config.n_markers or config.qc) and not size.is_expression and dataset.keys(""):
        with suppress(InputError):  # the run then goes on without markers
            other = dataset.matrix(dataset.keys("")[0])
            beside = Sizes(config, size.cells, other.shape[1], _stored_values(other))
            size = replace(size, beside=beside)
    n, width, k, edges, m = size.cells, size.width, size.neighbors, size.edges, size.landmarks
    steps = _steps_of(size)
    added = 8 * k + 8 * edges + 8 * min(edges, m) + 4 * config.ball_dimensions + 40
    added += 4 * width * bool(config.integrate)
    scaffolding = 1.3 * (4 * width + 16 * k + 24) if size.is_partitioned else 12 * k
    n_blocks = -(-n // size.block)
    if n_blocks > MOST_FILES_GATHERED:  # shuffles take two rounds, and bring neighbours' values
        scaffolding = max(scaffolding, 28 * edges)
    spectrum = size.spectrum_bytes
    copied = sum(map(size_on_disk, dataset.paths))
    if slim:
        copied = min(copied, n * (100 + 4 * width * len(dataset.keys("obsm"))))
    has_counts = size.expression.columns > 0
    a_cell = _DRIVER_BYTES_A_CELL + _MORE_FOR_COUNTS * has_counts + _MORE_FOR_QC * config.qc
    return Plan(
        size=size,
        stage_bytes={step.name: _BASE_BYTES + step.memory(size) for step in steps},
        remedies={step.name: step.remedy for step in steps if step.remedy},
        driver_bytes=_BASE_BYTES
        + a_cell * n
        + _COPIES_OF_THE_SPECTRUM * spectrum
        + 40 * size.block * edges
        + 600 * m * width,
        work_bytes=int(
            n * (4 * width * (1 + size.is_expression) + added + max(8 * edges, scaffolding))
        )
        + spectrum
        + _parsed_bytes(matrix)
        + 8 * size.expression.values * config.qc  # in case the samples must be sorted
        + 4 * size.most_scales * (m * m + size.leaves**2),
        passing_bytes=int(n * max(scaffolding - 8 * edges, 0)),
        output_bytes=copied + n * (added + 4 * width * size.is_expression) + spectrum,
        n_files=200 + 16 * n_blocks + (6 * -(-n // size.partition) if size.is_partitioned else 0),
        is_small=n <= MOST_CELLS_IN_PROCESS and size.values <= _MOST_VALUES_IN_PROCESS,
        is_spread=type(dataset) is not HeldDataset and output.suffix.lower() == ".zarr",
    )
