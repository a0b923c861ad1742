"""Wall time, peak memory and accuracy of cellarbor and of scanpy, in turns.

Each run is a fresh process on the same file. Run nothing else meanwhile.
"""

import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks import common, floors, timed_runs
from benchmarks.common import LEVELS
from cellarbor._cluster.config import ClusterConfig
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._model.config import Config
from cellarbor._model.sizes import Sizes
from cellarbor._tasks.plan import make_plan, stage_seconds
from cellarbor._tasks.resource_check import fit_cluster

EMBEDDING = {"rep": "X_pca"}
MILLION = ("-n", 1_000_000)
COUNTS = ("-n", 500_000, "--genes", 20_000)

Source = tuple | Path
"""The options of `cellarbor simulate`, or a file."""


class Bench:
    def __init__(self, folder: Path, options: Namespace) -> None:
        self.folder, self.options = folder, options
        self._simulated: tuple = ()

    def file(self, source: Source) -> Path:
        if isinstance(source, Path):
            return source
        path = self.folder / "input.h5ad"
        if source != self._simulated:
            common.measured("-m", "cellarbor", "simulate", "-o", path, "--overwrite", *source)
            self._simulated = source
        return path

    def ours(self, source: Source, settings: dict, *flags: object, cluster: str = "") -> dict:
        (path := self.folder / "cluster.yaml").write_text(cluster)
        flags += ("--cluster", path) if cluster else ()
        return timed_runs.ours(self.file(source), self.folder / "out.h5ad", settings, *flags)

    def scanpy(self, source: Source, rep: str) -> dict:
        return timed_runs.scanpy(self.file(source), self.folder / "peer.npz", rep)

    def public(self, name: str) -> Path:
        if self.options.data is None:
            raise SystemExit(f"{name} needs --data, the folder of the public data")
        return self.options.data / "cells" / f"{name}.h5ad"

    def turns(self, name: str, runs: dict[str, Callable[[], dict]]) -> pd.DataFrame:
        """The medians. Tools take turns, as the speed of a shared machine drifts."""
        found = pd.DataFrame(
            common.remembered(self.options.results, f"{name}-{tool}-{turn}", run) | {"tool": tool}
            for turn in range(self.options.turns)
            for tool, run in runs.items()
        )
        by_tool = found.groupby("tool", sort=False)
        table = by_tool.median(numeric_only=True)
        table["fastest"], table["slowest"] = by_tool["seconds"].min(), by_tool["seconds"].max()
        common.show(name, table.assign(ratio=table["seconds"] / table["seconds"].iloc[0]))
        stages = found.dropna(subset="stages").groupby("tool", sort=False)["stages"]
        return pd.DataFrame({tool: pd.DataFrame(list(own)).median() for tool, own in stages})


def _embedded(n_cells: int) -> Sizes:
    return Sizes(Config(**EMBEDDING), n_cells, 50, 50 * n_cells)


def million(bench: Bench) -> None:
    runs = {
        "cellarbor": partial(bench.ours, MILLION, EMBEDDING),
        "cellarbor --search ivf": partial(bench.ours, MILLION, EMBEDDING | {"search": "ivf"}),
        "cellarbor, one worker": partial(bench.ours, MILLION, EMBEDDING, cluster="cores: 1"),
        "scanpy": partial(bench.scanpy, MILLION, "X_pca"),
    }
    floors.show(bench.turns("million", runs)["cellarbor"], _embedded(1_000_000))
    common.show("Two processes of bare work, against one", [floors.gain_of_a_second_core()])


def counts(bench: Bench) -> None:
    runs = {
        "cellarbor": partial(bench.ours, COUNTS, {}),
        "scanpy": partial(bench.scanpy, COUNTS, "X"),
    }
    seconds = bench.turns("counts", runs)["cellarbor"]
    floors.show(seconds, floors.sizes_of(bench.file(COUNTS)))


def hipc_flow(bench: Bench) -> None:
    source = bench.public("hipc_flow")
    runs = {
        "cellarbor": partial(bench.ours, source, {"rep": "X_markers"}),
        "scanpy": partial(bench.scanpy, source, "X_markers"),
    }
    bench.turns("hipc_flow", runs)


def small(bench: Bench) -> None:
    for name in ("zeisel", "kang"):
        source = bench.public(name)
        ours, peer = partial(bench.ours, source, {}), partial(bench.scanpy, source, "X")
        bench.turns(name, {"cellarbor": ours, "scanpy": peer})


def ten_million(bench: Bench) -> None:
    """The model is set to this machine's pace by the million alone."""
    sizes = {"1M": 1_000_000, "10M": 10_000_000}
    runs = {name: partial(bench.ours, ("-n", n), EMBEDDING) for name, n in sizes.items()}
    table = bench.turns("ten_million", runs)
    pace = table["1M"].sum() / sum(stage_seconds(_embedded(sizes["1M"]), 2).values())
    predicted = pd.Series(stage_seconds(_embedded(sizes["10M"]), 2)) * pace
    predicted["start and output"] = predicted.pop("start") + predicted.pop("output")
    table["10M, predicted"] = predicted
    table.loc["total"] = table.sum()
    common.show("The cost model, in seconds", table)


def scoring(bench: Bench) -> None:
    settings = EMBEDDING | {"levels": ",".join(LEVELS)}
    names = ("zeisel", "moffitt", "cbmc")
    stages = bench.turns(
        "scoring", {n: partial(bench.ours, bench.public(n), settings) for n in names}
    )
    common.show("The share of scoring in a run", [stages.loc["scores"] / stages.sum()])


def exact(bench: Bench) -> None:
    settings = EMBEDDING | {"method": "exact"}
    n_cells = bench.options.exact_cells
    run = partial(bench.ours, ("-n", n_cells), settings)
    seconds = bench.turns(f"exact-{n_cells}", {"cellarbor": run})["cellarbor"]
    plan = make_plan(FileDataset(bench.file(("-n", n_cells))), Config(**settings))
    planned = stage_seconds(plan.size, fit_cluster(plan, ClusterConfig()).cores)
    common.show("Seconds by stage", {"measured": seconds, "planned": planned})


def slurm(bench: Bench) -> None:
    """Needs a Slurm on this machine: see tests/slurm-local.sh."""
    queue = "{kind: slurm, jobs: 2, cores: 1, memory: 4GB, walltime: 1h, host: 127.0.0.1}"
    run = partial(bench.ours, ("-n", 200_000), EMBEDDING)
    bench.turns(
        "slurm", {"local": partial(run, cluster="cores: 2"), "Slurm": partial(run, cluster=queue)}
    )


def main() -> None:
    every = million, counts, hipc_flow, small, ten_million, scoring, exact, slurm
    parts = {part.__name__: part for part in every}
    parser = common.parser(__doc__, list(parts))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--exact-cells", type=int, default=20_000)
    parser.add_argument("--compiled", action="store_true", help="skip the runs that warm up")
    options = parser.parse_args()
    options.results /= "speed"
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options)
        if not options.compiled:
            # Both sides compile before they are timed. Scanpy uses pynndescent from 8,192 cells.
            bench.ours(("-n", 10_000), EMBEDDING | {"search": "pynndescent"})
            bench.ours(("-n", 2_000, "--genes", 3_000), {})
            bench.scanpy(("-n", 10_000), "X_pca")
        for name in options.only:
            parts[name](bench)


if __name__ == "__main__":
    main()
