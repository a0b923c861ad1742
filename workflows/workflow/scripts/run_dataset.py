"""Run one data set with each setting, and record the scores or why there are none."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


def cellarbor(log: Path, threads: int, *arguments: object) -> str | None:
    """Gives the error, if the command fails."""
    with log.open("a", encoding="utf-8") as file:
        done = subprocess.run(
            [sys.executable, "-m", "cellarbor", *map(str, arguments)],
            stdout=file,
            stderr=file,
            env=os.environ | {"NCPUS": str(threads)},
        )
    if done.returncode == 0:
        return None
    lines = log.read_text(encoding="utf-8").splitlines()
    return lines[-1] if done.returncode == 1 and lines else f"exit status {done.returncode}"


def main(job: Any) -> None:
    folder, log, outcomes = Path(job.output[0]).parent, Path(job.log[0]), {}
    for name, arguments in job.params.runs.items():
        result, scores = folder / f"{name}.h5ad", folder / f"{name}.json"
        places = ["-o", result, "--workdir", folder / "work", "--slim", "--overwrite"]
        error = cellarbor(log, job.threads, "run", *places, *arguments)
        error = error or cellarbor(log, 1, "export", result, "-o", scores, "--overwrite")
        outcomes[name] = [{"error": error}] if error else json.loads(scores.read_text("utf-8"))
    Path(job.output[0]).write_text(json.dumps(outcomes))


main(snakemake)  # noqa: F821  (Snakemake defines it)
