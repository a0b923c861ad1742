"""What a step runs in: a Dask client, a work folder, progress, and a record of what it cost."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cellarbor._engine.memory import release_free_memory, size_in_words, watching_memory
from cellarbor._engine.progress import Progress, duration, plain_lines
from cellarbor._engine.stage import Stage, Step
from cellarbor._engine.work_folder import WorkFolder
from cellarbor._engine.workers import Cluster, Workers
from cellarbor._io.columns import as_stored

logger = logging.getLogger("cellarbor")

_SECONDS_BETWEEN_RECORDS = 2.0


@dataclass
class Cost:
    """What one stage took. A reused stage carries the figures of the run that computed it."""

    stage: str
    seconds: float = 0.0
    worker_peak_bytes: int = 0
    driver_peak_bytes: int = 0
    reused: bool = False


class Context:
    def __init__(
        self, cluster: Cluster, work: WorkFolder, progress: Progress = plain_lines
    ) -> None:
        self.client = cluster.client
        self.workers = Workers(cluster, progress, self._note_peak, self._record_step, self._stage)
        self.work = work
        self.costs: list[Cost] = []
        self._open_costs: list[Cost] = []
        self._opened_stages: dict[str, Stage] = {}
        self._last_record = 0.0

    @property
    def folder(self) -> Path:
        return self.work.path

    @property
    def stage_keys(self) -> list[str]:
        return sorted(self._opened_stages)

    def map(self, label: str, func: Callable[..., Any], tasks: Iterable[tuple]) -> list[Any]:
        """Run `func(*task)` for each task on the workers; the results come in the tasks' order."""
        return self.workers.map(label, func, tasks)

    def stage(
        self, step: Step, inputs: Mapping[str, Any], build: Callable[[Stage], Mapping[str, Any]]
    ) -> Stage:
        """The stage for these inputs: reused if it is whole, else built from the blocks it has."""
        stage, name = Stage(self.work.stages, step, inputs, self.map), step.name
        if stage.key in self._opened_stages:
            return self._opened_stages[stage.key]
        if stage.was_committed():
            earlier = stage.reopen()
            if earlier is not None:
                logger.info("%s: reused", name)
                self.costs.append(replace(Cost(**earlier), reused=True))
                return self._opened_stages.setdefault(stage.key, stage)
            logger.warning("%s: stored blocks are missing or damaged, and are recomputed", name)
        stage.begin()
        with self.timed(name) as cost:
            summary = build(stage)
        stage.commit(summary, vars(cost))
        return self._opened_stages.setdefault(stage.key, stage)

    @contextmanager
    def timed(self, name: str) -> Iterator[Cost]:
        """Record and log the time and peak memory of a step."""
        cost, started = Cost(name), time.monotonic()
        self.work.record(stage=name, step=None)
        self._open_costs.append(cost)
        release_free_memory()
        try:
            with watching_memory() as peak:
                yield cost
        finally:
            self._open_costs.pop()
        cost.seconds, cost.driver_peak_bytes = time.monotonic() - started, peak.bytes
        self.costs.append(cost)
        memory = size_in_words(max(cost.worker_peak_bytes, cost.driver_peak_bytes))
        logger.info("%s: done in %s, peak %s a process", name, duration(cost.seconds), memory)

    def _stage(self) -> str:
        return self._open_costs[-1].stage if self._open_costs else ""

    def _note_peak(self, peak: int) -> None:
        for cost in self._open_costs:
            cost.worker_peak_bytes = max(cost.worker_peak_bytes, peak)

    def _record_step(self, label: str, done: int, total: int) -> None:
        if time.monotonic() - self._last_record >= _SECONDS_BETWEEN_RECORDS:
            self._last_record = time.monotonic()
            self.work.record(step={"label": label, "done": done, "total": total})


def cost_table(costs: list[Cost]) -> pd.DataFrame:
    return as_stored(pd.DataFrame([vars(cost) for cost in costs]))
