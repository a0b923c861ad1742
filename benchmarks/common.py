"""What the benchmarks share: their options, their result files, and an independent score."""

import argparse
import json
import logging
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

RESULTS = Path(__file__).parent / "results"
LEVELS = ["level_1", "level_2", "level_3", "level_4"]


def parser(description: str | None, parts: Sequence[str]) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "--only", nargs="+", choices=parts, default=list(parts), help="parts to run"
    )
    options.add_argument("--results", type=Path, default=RESULTS, help="where results are kept")
    options.add_argument("--data", type=Path, help="folder of the public data; see docs/data.md")
    return options


def run_quietly(parts: dict[str, Callable], options: argparse.Namespace, folder: str) -> None:
    """The chosen parts, without the warnings that their many runs would repeat."""
    options.results /= folder
    warnings.simplefilter("ignore")
    logging.getLogger("cellarbor").setLevel(logging.ERROR)
    for name in options.only:
        parts[name](options)


def remembered(folder: Path, name: str, compute: Callable[[], Any]) -> Any:
    """A result is computed once, so a stopped benchmark goes on where it was."""
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        aside = path.with_suffix(".partial")
        aside.write_text(json.dumps(compute(), default=lambda value: value.tolist()))
        aside.replace(path)
    return json.loads(path.read_text())


def show(title: str, rows: Any) -> None:
    text = pd.DataFrame(rows).to_string(float_format="{:.3f}".format)
    print(f"\n{title}\n{text}", flush=True)


def measured(*arguments: object, env: dict[str, str] | None = None) -> dict[str, float]:
    """Run Python; give the wall time and the peak resident memory of all its processes."""
    started, peak, first = time.monotonic(), 0, 0
    command = [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | (env or {})) as process:
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                sizes = [member.memory_info().rss for member in family]
                peak, first = max(peak, sum(sizes)), max(first, sizes[0])
            except psutil.NoSuchProcess:
                pass
            time.sleep(0.25)
    if process.returncode:
        raise SystemExit(f"failed: {' '.join(command)}")
    seconds = time.monotonic() - started
    return {"seconds": seconds, "GiB": peak / 2**30, "first process GiB": first / 2**30}


def scored_cells(levels: pd.DataFrame, size: int = 1500) -> tuple[np.ndarray, np.ndarray]:
    """A fixed sample of the fully labelled cells, and their group at each level."""
    labelled = np.flatnonzero(levels.notna().all(axis=1))
    cells = np.random.default_rng(0).permutation(labelled)[:size]
    sample = levels.iloc[cells].astype(str)
    groups = [
        sample.groupby(list(sample)[: depth + 1]).ngroup() for depth in range(sample.shape[1])
    ]
    return cells, np.column_stack(groups)


def triplet(distances: np.ndarray, groups: np.ndarray) -> float:
    steps = (groups[:, None] != groups).sum(axis=2)
    anchor, one, other = np.random.default_rng(0).integers(len(groups), size=(3, 400_000))
    truth = np.sign(steps[anchor, one] - steps[anchor, other]) * (anchor != one) * (anchor != other)
    found = np.sign(distances[anchor, one] - distances[anchor, other])
    return float(0.5 + (found * truth).sum() / np.count_nonzero(truth) / 2)


def accuracy(distances: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """Triplet agreement, MAP over levels, and a vote of ten neighbours on the finest level."""
    others = np.where(np.eye(len(groups)), np.inf, distances).argsort(axis=1)[:, :-1]
    precision = []
    for group in groups.T:
        hits = group[others] == group[:, None]
        hits = hits[hits.any(axis=1)]
        at_hits = hits * hits.cumsum(axis=1) / np.arange(1, len(groups))
        precision.append(np.mean(at_hits.sum(axis=1) / hits.sum(axis=1)))
    votes = [np.bincount(near).argmax() for near in groups[others[:, :10], -1]]
    return {
        "triplet": triplet(distances, groups),
        "MAP": float(np.mean(precision)),
        "10-NN": float(np.mean(votes == groups[:, -1])),
    }


def best_f1(groups: np.ndarray, labels: np.ndarray) -> float:
    """The mean, over the labels, of the best F1 of any group."""
    shared = pd.crosstab(labels, groups).to_numpy()
    return float(
        (2 * shared / (shared.sum(axis=1)[:, None] + shared.sum(axis=0))).max(axis=1).mean()
    )


def best_node_f1(linkage: np.ndarray, leaves: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each label, numbered from 0, the best F1 of any node of the tree."""
    n_leaves = len(linkage) + 1
    shared = np.zeros((2 * n_leaves - 1, labels.max() + 1), np.float32)
    np.add.at(shared, (leaves, labels), 1)
    for node, pair in enumerate(linkage[:, :2].astype(int), start=n_leaves):
        shared[node] = shared[pair].sum(axis=0)
    return (2 * shared / np.maximum(shared.sum(axis=1)[:, None] + shared[-1], 1)).max(axis=0)
