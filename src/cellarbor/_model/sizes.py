"""The sizes that a run's time and memory follow from, known before it starts."""

from dataclasses import dataclass

from cellarbor._io.blocks import block_rows_for
from cellarbor._io.matrix import rows_read_at_once
from cellarbor._model.config import MOST_CELLS_SEARCHED_EXACTLY, MOST_CLADES, Config
from cellarbor._numerics.diffusion.landmarks import default_landmark_count

_EDGES_FOR_A_NEIGHBOR = 2
_LANDMARKS_OF_A_MILLION_CELLS = 1472


def sample_cap(width: int, is_first: bool) -> int:
    """The most cells that a clade is divided by. The others follow them."""
    return max(min(20_000 if is_first else 8000, 2**25 // max(width, 1)), 1000)


def partition_cap(config: Config, n_points: int) -> int:
    """Large partitions cut few types apart, and there must be enough for the workers to share."""
    return min(config.partition_size, max(n_points // 8, 65_536))


def settle_search(asked: str, n_points: int) -> str:
    if asked != "auto":
        return asked
    return "exact" if n_points <= MOST_CELLS_SEARCHED_EXACTLY else "pynndescent"


@dataclass(frozen=True)
class Work:
    """A stage's seconds on the machine of docs/performance.md, scaled from `benchmarks.speed`."""

    alone: float = 0
    """In one process."""
    shared: float = 0
    """Of one worker, which several divide among them."""
    most_tasks: int | None = None
    """By default, the blocks."""


@dataclass(frozen=True)
class Sizes:
    config: Config
    cells: int
    columns: int
    values: int
    """Stored in the matrix that the run starts from."""

    beside: "Sizes | None" = None
    """Of X, if the run starts from something else."""

    most_scales = 20

    @property
    def expression(self) -> "Sizes":
        """Of the matrix that markers are read from."""
        return self.beside or (self if self.is_expression else Sizes(self.config, self.cells, 0, 0))

    @property
    def millions(self) -> float:
        return self.cells / 1e6

    @property
    def billion_values(self) -> float:
        return self.values / 1e9

    @property
    def landmark_ratio(self) -> float:
        return self.landmarks / _LANDMARKS_OF_A_MILLION_CELLS

    @property
    def state_ratio(self) -> float:
        return self.states / _LANDMARKS_OF_A_MILLION_CELLS

    @property
    def is_expression(self) -> bool:
        return not (self.config.rep or self.config.graph)

    @property
    def is_exact(self) -> bool:
        return self.config.method == "exact"

    @property
    def is_partitioned(self) -> bool:
        search = settle_search(self.config.search, self.cells)
        return not self.config.graph and search != "exact"

    @property
    def width(self) -> int:
        """Of the embedding."""
        if self.config.graph:
            return 0
        return self.config.n_pcs if self.is_expression else self.columns

    @property
    def genes(self) -> int:
        return min(self.config.n_genes, self.columns)

    @property
    def neighbors(self) -> int:
        return max(self.values // self.cells, 1) if self.config.graph else self.config.n_neighbors

    @property
    def edges(self) -> int:
        """Of a cell."""
        return _EDGES_FOR_A_NEIGHBOR * self.neighbors

    @property
    def block(self) -> int:
        return min(block_rows_for(self.cells), self.cells)

    @property
    def partition(self) -> int:
        return min(partition_cap(self.config, self.cells), self.cells)

    @property
    def landmarks(self) -> int:
        return min(self.config.n_landmarks or default_landmark_count(self.cells), self.cells)

    @property
    def states(self) -> int:
        return self.cells if self.is_exact else self.landmarks

    @property
    def spectrum_bytes(self) -> int:
        return 8 * self.states**2

    @property
    def reading_bytes(self) -> int:
        """To read and convert one piece of the matrix."""
        return 48 * min(rows_read_at_once(self.columns), self.cells) * self.values // self.cells

    @property
    def leaves(self) -> int:
        """With a clade for each 500 cells; few atlases have more."""
        return min(self.landmarks + min(self.cells // 500, MOST_CLADES), self.cells)

    @property
    def distance_bytes(self) -> int:
        """To compute the distances between all leaves."""
        m = self.leaves
        return 32 * m * self.states + 48 * m * m + 24 * min(self.states**2, 2**24)
