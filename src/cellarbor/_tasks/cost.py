"""How long each stage takes, from the sizes of a run and its number of workers.

A stage's growth follows from its algorithm. Its seconds are those of `benchmarks.speed` at a
million cells and from counts, on the machine of docs/performance.md. The exact operator's leave
two fifths to spare at 20,000 cells, and those of a graph are estimates.
"""

from dataclasses import dataclass

from cellarbor._model.sizes import Sizes

_MEASURED_LANDMARKS = 1472
_MEASURED_PARTITION = 125_000
_SECONDS_TO_START = 5.5
_COARSE_SCALES = 12
_CORES_OF_A_NODE = 16


@dataclass(frozen=True)
class _Work:
    alone: float = 0
    """Seconds in one process."""
    shared: float = 0
    """Seconds of one worker, which several divide among them."""
    most_tasks: int | None = None
    """By default, the blocks."""


def _embedding(size: Sizes) -> dict[str, _Work]:
    millions, values = size.cells / 1e6, size.values / 1e8
    work = {"input": _Work(1.5, (1.9 if size.is_expression else 1.2) * values)}
    if size.is_expression:
        genes = size.genes / 2000
        work["genes"] = _Work(0.5, 1.2 * values)
        if size.config.integrate:
            work["batch means"] = _Work(0, 3 * values)
        work["axes"] = _Work(2 * genes**3, 2.4 * values + 31 * millions * genes**2)
        work["pca"] = _Work(0, 3.5 * values)
    if size.config.integrate:
        work["correction"] = _Work(6 * min(10 * millions, 1), 10 * millions)
        work["integrated"] = _Work(0, 5 * millions)
    return work


def _search(size: Sizes) -> _Work:
    millions, columns = size.cells / 1e6, 0.5 + size.width / 100
    if not size.is_partitioned:
        return _Work(0.3, 3000 * millions**2 * columns)
    # A cell meets the members of its probed bins, and all bins of its partition.
    compared = 0.87 * size.config.search_effort + 0.13 * size.partition / _MEASURED_PARTITION
    partitions = -(-2 * size.cells // size.partition)
    return _Work(4, 42 * millions * columns * compared, partitions)


def _diffusion(size: Sizes) -> dict[str, _Work]:
    millions, m = size.cells / 1e6, size.landmarks / _MEASURED_LANDMARKS
    edges, columns = millions * size.neighbors / 15, size.width / 50
    work = {}
    if not size.config.graph:
        work = {"points": _Work(0.8 * millions, 1.2 * millions * columns)}
        work["neighbors"] = _search(size)
    work["graph"] = _Work(0.7, 5.5 * edges)
    work["landmarks"] = _Work(3 * m**2 * columns, 5 * millions * m * columns)
    if size.config.graph:
        work["landmarks"] = _Work(30 * edges)
    work["steps"] = _Work(0.9 * m**2, 1.6 * edges)
    if size.is_exact:
        work["exact operator"] = _Work(0, 0.3 * (size.cells / 1000) ** 3, _CORES_OF_A_NODE)
    else:
        work["operator"] = _Work(2.1 * m**3)
    return work


def _tree(size: Sizes) -> dict[str, _Work]:
    millions, m = size.cells / 1e6, size.landmarks / _MEASURED_LANDMARKS
    states = size.states / _MEASURED_LANDMARKS
    # Groups are divided by samples, so their time follows the types, which grow more slowly.
    work = {
        "distances": _Work(0, 6 * m * states**2, _COARSE_SCALES),
        "islands": _Work(0.8 * m**2),
        "groups": _Work(5 * min(50 * millions, 1), 7 * millions**0.5 + 4 * millions),
        "leaves": _Work(0.4 * millions, 0.8 * millions),
        "leaf distances": _Work(0, 6 * m * states**2, _COARSE_SCALES),
        "tree": _Work(0.2 * m**2),
    }
    if size.config.n_markers and size.expression.values:
        work["markers"] = _Work(1, 2.1 * size.expression.values / 1e8)
    work["disk"] = _Work(min(50 * millions, 1) + 0.25 * millions, 3.5 * millions)
    work["ball"] = _Work(0.4 * m**2, 0.8 * millions)
    if size.config.has_reference:
        work["scores"] = _Work(1, 8 * states * (min(size.config.sample_size, size.cells) / 3000))
    return work


def stage_seconds(size: Sizes, n_workers: int, is_spread: bool = False) -> dict[str, float]:
    """In the order of a run. `is_spread` if the workers write the output, as for zarr."""
    writing = 3 * size.cells / 1e6 + 0.4 * size.expression.values / 1e8
    work = {"start": _Work(_SECONDS_TO_START)} | _embedding(size) | _diffusion(size) | _tree(size)
    work["output"] = _Work(0.2 * writing, 0.8 * writing) if is_spread else _Work(writing)
    n_blocks = -(-size.cells // size.block)
    return {
        stage: own.alone + own.shared / min(n_workers, own.most_tasks or n_blocks)
        for stage, own in work.items()
    }
