"""Progress through blocks, with the time left: bars on a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

logger = logging.getLogger("cellarbor")

Advance = Callable[[], None]
Progress = Callable[[str, int], AbstractContextManager[Advance]]
"""From a label and the number of blocks."""

SECONDS_BETWEEN_LINES = 10.0


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def plain_lines(label: str, total: int) -> Iterator[Advance]:
    started = last_line = time.monotonic()
    done = 0

    def advance() -> None:
        nonlocal done, last_line
        done += 1
        now = time.monotonic()
        if done < total and now - last_line >= SECONDS_BETWEEN_LINES:
            last_line = now
            left = duration((now - started) * (total - done) / done)
            logger.info("%s: %d of %d blocks, about %s left", label, done, total, left)

    yield advance


@contextmanager
def bars(label: str, total: int) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    with display:
        task = display.add_task(label, total=total)
        yield lambda: display.advance(task)


def shown_progress() -> Progress:
    """Bars go with the log's lines: they show only where those do, and on a terminal."""
    return bars if sys.stderr.isatty() and logger.isEnabledFor(logging.INFO) else plain_lines
