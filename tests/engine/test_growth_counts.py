"""The counts that hold other work to its growth must see what grows."""

import numpy as np
from growth import counted, what_grows

from cellarbor._engine.stage import Step


def _summing(n, task_of):
    def work(context):
        def build(stage):
            stage.put("x", np.ones((n, 8)))
            return {}

        stored = context.stage(Step("x", 1, lambda size: 0), {}, build).rows("x")
        tasks = [task_of(stored, rows) for rows in stored.blocks]
        return context.map("summing", lambda read: read().sum(), tasks)

    return counted(work, 256)


def _grows(task_of):
    _summing(256, task_of)
    return " ".join(what_grows(_summing(512, task_of), _summing(2048, task_of)))


def test_tasks_that_read_or_carry_all_cells_are_seen():
    assert not _grows(lambda stored, rows: (stored.defer(rows),))
    assert "most_read" in _grows(lambda stored, rows: (stored.read,))
    assert "files in all" in _grows(lambda stored, rows: (stored.read,))
    assert "largest" in _grows(lambda stored, rows: (np.ones(stored.shape).copy,))
