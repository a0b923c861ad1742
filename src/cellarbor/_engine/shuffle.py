"""Shuffles and reductions through the disk, in which no task opens more than a few dozen files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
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


def _pieces(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def _lanes(buckets: range, n_files: int) -> list[range]:
    """The buckets that the next round joins together; none if no round is needed."""
    if n_files <= MOST_FILES_GATHERED:
        return []
    return _pieces(buckets, -(-len(buckets) // MOST_FILES_GATHERED))


def _in_lanes(
    lanes: list[range], names: Sequence[str], func: Callable[..., Arrays], *args: Any
) -> Arrays:
    """A lane's buckets as one array, or a file's index would grow with the number of buckets."""
    arrays = func(*args)
    for lane in (lane for lane in lanes if len(lane) > 1):
        sizes = []
        for name in names:
            pieces = [arrays.pop(f"{name}_{number}", arrays[f"{name}_empty"]) for number in lane]
            arrays[f"{name}_lane{lane.start}"] = np.concatenate(pieces)
            sizes.append(list(map(len, pieces)))
        arrays[f"lane{lane.start}"] = np.cumsum(sizes, axis=1)
    return arrays


def _of_lane(content: Any, lane: range, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    if f"lane{lane.start}" not in content:
        keys = (f"{name}_{number}" for name in names for number in lane)
        yield from ((key, content[key]) for key in keys if key in content)
        return
    for name, ends in zip(names, content[f"lane{lane.start}"], strict=True):
        pieces = np.split(content[f"{name}_lane{lane.start}"], ends[:-1])
        yield from ((f"{name}_{number}", own) for number, own in zip(lane, pieces, strict=True))


def _joined(parts: Parts, files: range, lane: range, names: Sequence[str]) -> Arrays:
    found = defaultdict(list)
    for file in files:
        with parts.opened(file) as content:
            for key, values in _of_lane(content, lane, names):
                found[key].append(values)
    joined = {key: np.concatenate(found.pop(key)) for key in list(found)}
    return joined | parts.read(files[0], [f"{name}_empty" for name in names])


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
    tasks = list(tasks)
    packing = partial(_in_lanes, _lanes(range(n_buckets), len(tasks)), names, func)
    parts = stage.compute_parts(label, packing, tasks)
    stage.drop_when_committed(label)
    lanes = [(range(n_buckets), range(len(parts)))]
    for number in count(1):
        if len(lanes[0][1]) <= MOST_FILES_GATHERED:
            break
        joins: list[tuple] = []
        narrower = []
        for buckets, files in lanes:
            groups = _pieces(files, MOST_FILES_GATHERED)
            for some in _lanes(buckets, len(files)):
                narrower.append((some, range(len(joins), len(joins) + len(groups))))
                later = _lanes(some, len(groups))
                joins += [(later, names, _joined, parts, own, some, names) for own in groups]
        parts = stage.compute_parts(joining := f"{label}, joining {number}", _in_lanes, joins)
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
