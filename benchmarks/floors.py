"""The least time that each stage could take here: the bytes or the arithmetic that it needs."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import common
from cellarbor._engine.resources import available_cores
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._model.config import Config
from cellarbor._model.sizes import Sizes
from cellarbor._numerics.knn.thresholds import POINTS_IN_A_BIN, PROBES
from cellarbor._tasks.plan import make_plan

_COMPARED_WITH_A_CELL = POINTS_IN_A_BIN * np.diff([0, *PROBES]) @ list(PROBES.values())
_COARSE_SCALES = 12


def sizes_of(path: Path) -> Sizes:
    return make_plan(FileDataset(path), Config()).size


def _fastest(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def _rates() -> tuple[float, float]:
    """Bytes copied and operations in single precision, each second, with all cores at work."""
    block, square = np.ones(2**28, np.uint8), np.ones((2000, 2000), np.float32)
    target = block.copy()
    with threadpool_limits(1):
        copying = block.nbytes / _fastest(lambda: np.copyto(target, block))
        multiplying = 2 * len(square) ** 3 / _fastest(lambda: square @ square)
    return copying * available_cores(), multiplying * available_cores()


def _seconds_of(work: str) -> float:
    square, started = np.random.default_rng(0).random((1000, 1000), np.float32), time.monotonic()
    with threadpool_limits(1):
        for _ in range(100):
            square @ square if work == "products" else np.sort(square, axis=None)
    return time.monotonic() - started


def gain_of_a_second_core() -> dict[str, float]:
    """The most that two workers could gain. Virtual cores may be halves of one real core."""
    with ProcessPoolExecutor(2) as pool:

        def gain(work: str) -> float:
            alone, together = (max(pool.map(_seconds_of, [work] * n)) for n in (1, 2))
            return 2 * alone / together

        return {work: median(gain(work) for _ in range(3)) for work in ("products", "sorting")}


def _needs(size: Sizes) -> dict[str, tuple[float, float]]:
    """Bytes read and written, and operations. One in double precision counts twice."""
    n, width, m = size.cells, size.width, size.landmarks
    points, edges = 4 * n * width, 8 * n * size.edges
    matrix = size.values * (8 if size.is_expression else 4)
    between = 0, 4 * _COARSE_SCALES * m**3
    return {
        "input": (matrix, 0),
        "genes": (matrix, 0),
        "axes": (matrix, 0),
        "pca": (matrix + points, 0),
        "points": (2 * points, 0),
        "neighbors": (points, 2 * n * width * _COMPARED_WITH_A_CELL),
        "graph": (2 * edges, 0),
        "landmarks": (points, 2 * n * width * m),
        "steps": (3 * edges, 0),
        "operator": (0, 18 * m**3),
        "distances": between,
        "groups": (3 * points, 0),
        "leaves": (edges, 0),
        "leaf distances": between,
        "own genes": (2 * matrix, 0),
        "splits": (points, 0),
        "markers": (matrix, 0),
        "disk": (points, 0),
        "ball": (edges, 0),
        "start and output": (2 * matrix + 3 * edges, 0),
    }


def show(seconds: pd.Series, size: Sizes) -> None:
    needs = pd.DataFrame(_needs(size), ["bytes", "operations"]).T.reindex(seconds.index)
    table = (needs / 1e9).set_axis(["GB", "G operations"], axis=1)
    table = table.assign(floor=(needs / _rates()).max(axis=1), seconds=seconds)
    common.show("Seconds by stage, beside their floor", table)
