"""A stage's folder: blocks committed one by one, then a manifest that says it is whole."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellarbor._engine.parts import Parts
from cellarbor._engine.progress import duration
from cellarbor._engine.rows import RowArray, RowLayout
from cellarbor._engine.work_folder import read_record
from cellarbor._errors import DamagedWorkError
from cellarbor._io.files import PARTIAL_SUFFIX, plain_value, remove, write_json
from cellarbor._io.fingerprints import fingerprint
from cellarbor._model.sizes import Sizes, Work

MANIFEST = "manifest.json"
_BLOCKS_CHECKED_IN_A_TASK = 8

Mapper = Callable[[str, Callable[..., Any], Sequence[tuple]], list[Any]]


@dataclass(frozen=True)
class Step:
    """What a stage is, whatever its inputs."""

    name: str
    version: int
    """Raise it with any change to what the stage computes or stores."""
    memory: Callable[[Sizes], int]
    """The bytes that a worker needs beyond its libraries; 0 if such a run has no such stage."""
    remedy: str | None = None
    """The setting that lowers that."""
    time: Callable[[Sizes], Work] = lambda size: Work()


class Stage:
    """The stored results of one step for one set of inputs."""

    def __init__(self, root: Path, step: Step, inputs: Mapping[str, Any], mapper: Mapper) -> None:
        self.name = step.name
        self.key = fingerprint([step.version, step.name, inputs])
        self.path = root / f"{step.name.replace(' ', '-')}-{self.key}"
        self.summary: dict[str, Any] = {}
        self._inputs = inputs
        self._map = mapper
        self._arrays: dict[str, RowArray] = {}
        self._parts: dict[str, Parts] = {}
        self._scaffolding: list[str] = []

    def rows(self, name: str) -> RowArray:
        return self._arrays[name]

    def parts(self, label: str) -> Parts:
        return self._parts[label]

    def fill(
        self,
        label: str,
        func: Callable[..., Mapping[str, Any]],
        layouts: Mapping[str, RowLayout],
        *args: Any,
        per_block: Callable[[slice], tuple] | None = None,
    ) -> None:
        """Fill arrays of equal blocks with `func(rows, *per_block(rows), *args)` on the workers."""
        arrays = {name: self.create(name, layout) for name, layout in layouts.items()}
        blocks, *others = (array.blocks for array in arrays.values())
        if any(other != blocks for other in others):
            raise ValueError(f"{label}: arrays filled together need the same row blocks")
        tasks = [
            (arrays, block, func, (rows, *(per_block(rows) if per_block else ()), *args))
            for block, rows in enumerate(blocks)
        ]
        self._map(label, _commit_block, tasks)

    def put(self, name: str, values: Any, block_rows: int | None = None) -> RowArray:
        """Store an array that the driver holds."""
        array = self.create(name, RowLayout(values.shape, values.dtype, block_rows))
        for block, rows in enumerate(array.blocks):
            array.write_block(block, values[rows])
        return array

    def compute_parts(
        self, label: str, func: Callable[..., Mapping[str, Any]], tasks: Iterable[tuple]
    ) -> Parts:
        """Commit each `func(*task)` as one file, on the workers."""
        tasks = list(tasks)
        parts = self.create_parts(label, len(tasks))
        self._map(label, _commit_part, [(parts, i, func, task) for i, task in enumerate(tasks)])
        return parts

    def compute_whole(self, label: str, func: Callable[..., Mapping[str, Any]], *args: Any) -> None:
        """One task that also fills the arrays made by `create`. It repeats if any is damaged."""
        arrays = self._arrays.values()
        if not all(array.has_block(i) for array in arrays for i in range(len(array.blocks))):
            remove(self._parts_path(label))
        self.compute_parts(label, func, [args])

    def drop_when_committed(self, *labels: str) -> None:
        """Mark parts that only this stage reads, to free their disk space once it is whole."""
        self._scaffolding += labels

    def begin(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / MANIFEST).unlink(missing_ok=True)
        for leftover in list(self.path.rglob(f"*{PARTIAL_SUFFIX}")):
            remove(leftover)

    def commit(self, summary: Mapping[str, Any], cost: Mapping[str, Any]) -> None:
        # Through JSON, so that a fresh stage and a reused one give their readers the same types.
        self.summary = json.loads(json.dumps(summary, default=plain_value))
        dropped = [self._parts.pop(label).path for label in self._scaffolding]
        content = {
            "name": self.name,
            "inputs": self._inputs,
            "summary": self.summary,
            "cost": cost,
            "arrays": list(self._arrays),
            "parts": {label: len(parts) for label, parts in self._parts.items()},
        }
        write_json(self.path / MANIFEST, content | {"checksum": fingerprint(_as_stored(content))})
        for path in dropped:
            remove(path)

    def was_committed(self) -> bool:
        return (self.path / MANIFEST).exists()

    def reopen(self) -> dict[str, Any] | None:
        """Check a committed stage block by block; give what it cost, or None if it is damaged."""
        manifest = read_record(self.path / MANIFEST)
        if manifest.pop("checksum", None) != fingerprint(manifest):
            return None
        try:
            self._arrays = {name: RowArray.open(self.path / name) for name in manifest["arrays"]}
        except DamagedWorkError:
            return None
        self._parts = {
            label: Parts(self._parts_path(label), count)
            for label, count in manifest["parts"].items()
        }
        checks: list[tuple[Callable[[int], bool], int]]
        checks = [(a.has_block, i) for a in self._arrays.values() for i in range(len(a.blocks))]
        checks += [(parts.has, i) for parts in self._parts.values() for i in range(len(parts))]
        step = _BLOCKS_CHECKED_IN_A_TASK
        batches = [(checks[start : start + step],) for start in range(0, len(checks), step)]
        if not all(self._map(f"checking {self.name}", _all_intact, batches)):
            return None
        self.summary = manifest["summary"]
        return manifest["cost"]

    def create(self, name: str, layout: RowLayout) -> RowArray:
        self._arrays[name] = RowArray.create(self.path / name, layout)
        return self._arrays[name]

    def create_parts(self, label: str, count: int) -> Parts:
        self._parts[label] = Parts(self._parts_path(label), count)
        self._parts[label].path.mkdir(exist_ok=True)
        return self._parts[label]

    def _parts_path(self, label: str) -> Path:
        return self.path / f"{label.replace(' ', '-')}.parts"


def stored_stages(root: Path) -> list[tuple[str, str]]:
    """Each stage in a work folder, oldest first, with how far it has come."""
    stages = []
    for path in sorted(root.glob("*-*"), key=lambda path: path.stat().st_mtime):
        manifest = read_record(path / MANIFEST)
        blocks = sum(1 for pattern in ("*/c.*", "*/*.npz") for _ in path.glob(pattern))
        standing = f"unfinished, {blocks} blocks stored"
        if "cost" in manifest:
            standing = f"done in {duration(manifest['cost']['seconds'])}"
        stages.append((path.name.rpartition("-")[0], standing))
    return stages


def _as_stored(content: Any) -> Any:
    return json.loads(json.dumps(content, default=plain_value))


def _all_intact(checks: list[tuple[Callable[[int], bool], int]]) -> bool:
    return all(check(number) for check, number in checks)


def _commit_block(
    arrays: dict[str, RowArray], block: int, func: Callable[..., Mapping[str, Any]], args: tuple
) -> None:
    missing = [name for name, array in arrays.items() if not array.has_block(block)]
    if missing:
        values = func(*args)
        for name in missing:
            arrays[name].write_block(block, values[name])


def _commit_part(
    parts: Parts, part: int, func: Callable[..., Mapping[str, Any]], args: tuple
) -> None:
    if not parts.has(part):
        parts.write(part, func(*args))
