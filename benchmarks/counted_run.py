"""`cellarbor run` on this machine, with what it sends, reads and opens written to a JSON file.

The arguments are that file, and then those of the command.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import psutil

from cellarbor._engine.workers import Workers
from cellarbor._tasks import run
from cellarbor.cli.main import main


def _count_openings() -> None:
    def note(event: str, arguments: tuple) -> None:
        sys.openings += event == "open" and not str(arguments[0]).startswith("/proc")

    sys.openings = 0
    sys.addaudithook(note)


def _of_this_process() -> tuple[int, int]:
    return sys.openings, psutil.Process().io_counters().read_chars


def _on_loopback() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def counted_run(record: Path, arguments: list[str]) -> int:
    found, clients, before = {"tasks": 0}, [], _on_loopback()
    analyse, write_output, map_tasks = run.analyse, run.write_output, Workers.map

    def counting_map(workers: Workers, *more: object) -> list:
        found["tasks"] += len(results := map_tasks(workers, *more))
        return results

    def beginning(context: object, *more: object) -> object:
        clients.append(context.client)
        context.client.wait_for_workers(context.workers.count())
        context.client.run(_count_openings)
        _count_openings()
        return analyse(context, *more)

    def ending(*more: object, **options: object) -> None:
        write_output(*more, **options)
        each = [_of_this_process(), *clients[0].run(_of_this_process).values()]
        found["files opened"], found["bytes read"] = map(sum, zip(*each, strict=True))
        # Each byte passes the loopback twice: on its way to the scheduler, and from it.
        found["bytes through the scheduler"] = (_on_loopback() - before) // 2

    with (
        patch.object(Workers, "map", counting_map),
        patch.multiple(run, analyse=beginning, write_output=ending),
    ):
        status = main(["run", *arguments])
    record.write_text(json.dumps(found))
    return status


if __name__ == "__main__":
    sys.exit(counted_run(Path(sys.argv[1]), sys.argv[2:]))
