"""Shuffles and reductions through the disk, in which no task opens more than a few dozen files."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from cellarbor._engine.parts import Arrays, Parts, added
from cellarbor._engine.stage import Stage

MOST_FILES_GATHERED = 32


@dataclass(frozen=True)
class Bucket:
    """Where the rows are that `scatter` sent to one number."""

    number: int
    parts: Parts
    files: range

    def gather(self, names: Sequence[str]) -> list[np.ndarray]:
        return self.parts.gather(self.number, names, self.files)


def _joined(parts: Parts, files: range, buckets: range, names: Sequence[str]) -> Arrays:
    with ExitStack() as stack:
        contents = [stack.enter_context(parts.opened(file)) for file in files]
        keys = (f"{name}_{bucket}" for name in names for bucket in ("empty", *buckets))
        found = ((key, [content[key] for content in contents if key in content]) for key in keys)
        return {key: np.concatenate(pieces) for key, pieces in found if pieces}


def _pieces(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def shuffle(
    stage: Stage,
    label: str,
    func: Callable[..., Arrays],
    tasks: Iterable[tuple],
    n_buckets: int,
    names: Sequence[str],
) -> list[Bucket]:
    """Run tasks that `scatter` these arrays, and give each bucket.

    Many files are joined in rounds. Each round's files hold fewer buckets, from more tasks.
    """
    parts = stage.compute_parts(label, func, tasks)
    stage.drop_when_committed(label)
    lanes = [(range(n_buckets), range(len(parts)))]
    for number in count(1):
        if len(lanes[0][1]) <= MOST_FILES_GATHERED:
            break
        joins: list[tuple] = []
        narrower = []
        for buckets, files in lanes:
            for some in _pieces(buckets, -(-len(buckets) // MOST_FILES_GATHERED)):
                groups = _pieces(files, MOST_FILES_GATHERED)
                narrower.append((some, range(len(joins), len(joins) + len(groups))))
                joins += [(parts, group, some, names) for group in groups]
        parts = stage.compute_parts(joining := f"{label}, joining {number}", _joined, joins)
        stage.drop_when_committed(joining)
        lanes = narrower
    return [Bucket(bucket, parts, files) for buckets, files in lanes for bucket in buckets]


def reduced(stage: Stage, parts: Parts, combine: Callable[..., Arrays], *args: Any) -> Parts:
    """So few parts that one task can read them: `combine(parts, files, *args)` joins some."""
    label = parts.path.stem.replace("-", " ")
    for number in count(1):
        if len(parts) <= MOST_FILES_GATHERED:
            break
        tasks = [(parts, files, *args) for files in _pieces(range(len(parts)), MOST_FILES_GATHERED)]
        parts = stage.compute_parts(adding := f"{label}, adding {number}", combine, tasks)
        stage.drop_when_committed(adding)
    return parts


def summed(
    stage: Stage, label: str, parts: Parts, names: Sequence[str] = (), sparse: Sequence[str] = ()
) -> Parts:
    """One part, with the sums of these arrays and sparse matrices."""
    few = reduced(stage, parts, added, names, sparse)
    return stage.compute_parts(label, added, [(few, range(len(few)), names, sparse)])
