"""A context without workers, for one pass over data that are in memory."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cellarbor._engine.context import Context
from cellarbor._engine.work_folder import WorkFolder


class _Inline(Context):
    def __init__(self, work: WorkFolder) -> None:
        self.work, self.costs, self._open_costs, self._opened_stages = work, [], [], {}

    def map(self, label: str, func: Callable[..., Any], tasks: Iterable[tuple]) -> list[Any]:
        return [func(*task) for task in tasks]


@contextmanager
def inline_context() -> Iterator[Context]:
    """Its tasks run one after another in the caller's thread."""
    with TemporaryDirectory(prefix="cellarbor-work-") as folder:
        work = WorkFolder(Path(folder))
        with work.claimed():
            yield _Inline(work)
