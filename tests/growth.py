"""Counting what a piece of work sends and reads, to see what grows with the cells.

Blocks have a fixed size here, as they have in an atlas of millions of cells. Caps on samples are
the caller's to lower, through `constants`.
"""

import pickle
import re
import sys
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cloudpickle
import dask
import h5py
import psutil
import pytest
from dask.local import get_sync

from cellarbor._engine.context import Context, Cost
from cellarbor._engine.work_folder import WorkFolder

_NO_DATA = (".py", ".pyc", ".so", ".nbi", ".nbc")
_watchers = []


@dataclass
class Tasks:
    """Those of one label. All but the counts of tasks and files are bytes."""

    count: int = 0
    sent: int = 0
    """Arguments and results, as pickled for the scheduler."""
    largest: int = 0
    read: int = 0
    most_read: int = 0
    most_files: int = 0


@dataclass
class Counts:
    by_label: dict[str, Tasks] = field(default_factory=dict)
    read: int = 0
    """Bytes, by the tasks and the driver."""
    files: int = 0
    """Openings, to read or to write."""
    value: object = field(default=None, repr=False)
    """What the work returned."""

    def _each(self, name):
        return [getattr(tasks, name) for tasks in self.by_label.values()] or [0]

    n_tasks = property(lambda self: sum(self._each("count")))
    sent = property(lambda self: sum(self._each("sent")))
    largest_task = property(lambda self: max(self._each("largest")))
    most_read = property(lambda self: max(self._each("most_read")))


def _bytes_read():
    """Zarr reads in threads of its own. Those of other tests' clusters keep reading /proc."""
    loops = [thread.native_id for thread in threading.enumerate() if thread.name == "IO loop"]
    aside = sum(int(Path(f"/proc/self/task/{n}/io").read_text().split()[1]) for n in loops)
    return psutil.Process().io_counters().read_chars - aside


def _note_opening(event, arguments):
    if event == "open" and _watchers:
        path = str(arguments[0])
        _watchers[-1].files += not (path.startswith("/proc") or path.endswith(_NO_DATA))


sys.addaudithook(_note_opening)


class _Counting(Context):
    """Each task is pickled as for a worker, and then runs in the caller's thread."""

    def __init__(self, work, counts):
        self.work, self.costs, self._open_costs, self._opened_stages = work, [], [], {}
        self.counts, self.workers = counts, self

    def count(self):
        return 1

    @contextmanager
    def timed(self, name):
        self.costs.append(Cost(name))
        yield self.costs[-1]

    @contextmanager
    def _on_a_worker(self, label):
        tasks = self.counts.by_label.setdefault(re.sub(r" \d+", "", label), Tasks())
        before, files = _bytes_read(), self.counts.files
        yield tasks
        tasks.most_files = max(tasks.most_files, self.counts.files - files)
        read = _bytes_read() - before
        tasks.read, tasks.most_read = tasks.read + read, max(tasks.most_read, read)

    @staticmethod
    def _note_task(tasks, size):
        tasks.count, tasks.sent = tasks.count + 1, tasks.sent + size
        tasks.largest = max(tasks.largest, size)

    def _run(self, tasks, func, task):
        sent = cloudpickle.dumps((func, task))
        func, task = pickle.loads(sent)
        returned = cloudpickle.dumps(func(*task))
        self._note_task(tasks, len(sent) + len(returned))
        return pickle.loads(returned)

    def map(self, label, func, tasks):
        results = []
        for task in list(tasks):
            with self._on_a_worker(label) as counted:
                results.append(self._run(counted, func, task))
        return results

    @contextmanager
    def computing(self, label):
        """Of a Dask graph each node is sent; its reads count as one task's."""

        def get(graph, keys, **_):
            with self._on_a_worker(label) as counted:
                nodes = dict(graph.__dask_graph__())
                for node in nodes.values():
                    self._note_task(counted, len(cloudpickle.dumps(node)))
                return get_sync(nodes, keys)

        with dask.config.set(scheduler=get):
            yield


@contextmanager
def fixed_blocks(block_rows, constants=None):
    """`constants` are by their path below cellarbor, in the module that uses them."""
    fixed = {
        "_io.blocks._FEWEST_BLOCK_ROWS": block_rows,
        "_io.blocks._MOST_BLOCK_ROWS": block_rows,
        "_engine.shuffle.MOST_FILES_GATHERED": 4,
    }
    with ExitStack() as stack:
        for name, value in (fixed | (constants or {})).items():
            stack.enter_context(patch(f"cellarbor.{name}", value))
        yield


def counted(work, block_rows=256, constants=None):
    """Run `work(context)` in a fresh work folder.

    Modules that the work imports late count as bytes read, so run it once beforehand.
    """
    if sys.platform != "linux":
        pytest.skip("only Linux counts the bytes that a process reads")
    counts, open_hdf5 = Counts(), h5py.File.__init__

    def counting_hdf5(file, name, *args, **options):
        counts.files += isinstance(name, (str, Path))
        open_hdf5(file, name, *args, **options)

    with ExitStack() as stack:
        folder = WorkFolder(Path(stack.enter_context(TemporaryDirectory(prefix="growth-"))))
        stack.enter_context(folder.claimed())
        stack.enter_context(fixed_blocks(block_rows, constants))
        stack.enter_context(patch.object(h5py.File, "__init__", counting_hdf5))
        _watchers.append(counts)
        stack.callback(_watchers.pop)
        context, before = _Counting(folder, counts), _bytes_read()
        counts.value = work(context)
        counts.read = _bytes_read() - before
    return counts


def what_grows(small, large, times=4, slack=1.25, spare_bytes=2048):
    """In words, all that grows faster than it may from some cells to `times` as many."""
    found = []
    for label in small.by_label.keys() & large.by_label.keys():
        for name in ("largest", "most_read"):
            few, many = getattr(small.by_label[label], name), getattr(large.by_label[label], name)
            if many > slack * few + spare_bytes:
                found.append(f"{name} of a task in {label!r}: from {few:,} to {many:,}")
    for name in ("n_tasks", "sent", "read", "files"):
        few, many = getattr(small, name), getattr(large, name)
        if many > slack * times * few:
            found.append(f"{name} in all: from {few:,} to {many:,}")
    return sorted(found)
