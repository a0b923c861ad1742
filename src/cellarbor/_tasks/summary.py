"""The last lines of a run."""

import shlex
from pathlib import Path

from cellarbor._analyses.clades import clade_table
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._model import fields
from cellarbor._model.result import Result
from cellarbor._report.summary import closing_lines


def summary_of(output: Path, key: str) -> str:
    words = shlex.quote(str(output)) + ("" if key == "hdd" else f" --key {key}")
    clades = clade_table(Result(FileDataset(output), key))
    return closing_lines(clades, words, fields.CLADE.name(key))
