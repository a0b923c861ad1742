"""One timed run of cellarbor or of scanpy on a file, with what its result is worth."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks import common
from benchmarks.common import LEVELS, measured
from benchmarks.tree_peers import cophenetic
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.files import remove
from cellarbor._model.config import Config
from cellarbor._tasks.plan import make_plan

_CELLS_FOR_AMI = 20_000


def _accuracy(source: Path, linkage: np.ndarray, leaves: np.ndarray, groups: np.ndarray) -> dict:
    dataset = FileDataset(source)
    levels = pd.DataFrame({n: dataset.column(n) for n in LEVELS if n in dataset.keys("obs")})
    cells, truth = common.scored_cells(levels)
    some = common.scored_cells(levels, _CELLS_FOR_AMI)
    return {
        "tree": common.triplet(cophenetic(linkage, leaves[cells]), truth),
        "AMI": adjusted_mutual_info_score(some[1][:, -1], groups[some[0]]),
    }


def worth(source: Path, output: Path, seconds: float) -> dict[str, Any]:
    """The accuracy of a run, and where its time and memory went."""
    result = FileDataset(output)
    leaves, clades = np.asarray(result.column("hdd_leaf")), result.column("hdd_clade").array
    found = _accuracy(source, result.uns("hdd/linkage"), leaves, clades.codes)
    table = result.uns("hdd/stages")
    by_stage = table.groupby("stage", sort=False, observed=True)
    stages = by_stage["seconds"].sum().to_dict()
    return found | {
        "recall": result.uns("hdd/health")["recall"],
        "stages": stages | {"start and output": seconds - sum(stages.values())},
        "driver MiB": (by_stage["driver_peak_bytes"].max() / 2**20).to_dict(),
        "worker GiB": table["worker_peak_bytes"].max() / 2**30,
    }


def ours(source: Path, output: Path, settings: dict[str, Any], *flags: object) -> dict[str, Any]:
    options = [word for k, v in settings.items() for word in (f"--{k.replace('_', '-')}", v)]
    found: dict[str, Any] = measured(
        "-m", "cellarbor", "run", source, "-o", output, *options, *flags
    )
    found |= worth(source, output, found["seconds"])
    plan = make_plan(FileDataset(source), Config(**settings))
    remove(output)
    return found | {"planned worker GiB": plan.worker_bytes / 2**30}


def scanpy(source: Path, output: Path, rep: str) -> dict[str, Any]:
    found = measured("-m", "benchmarks.speed_peer", source, output, rep)
    with np.load(output) as result:
        points, groups, lists = normalize(result["points"]), result["groups"], result["found"]
        search = NearestNeighbors(n_neighbors=lists.shape[1] + 1, algorithm="brute").fit(points)
        true = search.kneighbors(points[result["checked"]], return_distance=False)
        found["recall"] = (lists[:, :, None] == true[:, None]).any(axis=2).mean()
        return found | _accuracy(source, result["linkage"], groups, groups)
