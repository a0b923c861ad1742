"""Commands that read a result, and may write a copy of it with more fields."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from cellarbor._cluster.config import load_cluster
from cellarbor._engine.context import Context
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.anndata.output import check_suffix
from cellarbor._io.dataset import Dataset
from cellarbor._io.files import check_output
from cellarbor._model.result import Result
from cellarbor._tasks.session import MOST_CELLS_IN_PROCESS, session
from cellarbor._tasks.work_folders import working


def open_result(
    source: Path, key: str, output: Path | None, others: Iterable[Path | None], overwrite: bool
) -> Result:
    if output:
        check_output(output, [source, *filter(None, others)], overwrite)
        check_suffix(output)
    return Result(FileDataset(source), key)


def workers_for(
    source: Result | Dataset, output: Path | None, cluster: Path | None
) -> AbstractContextManager[Context]:
    """With an output, finished work outlasts an interruption."""
    dataset = source.dataset if isinstance(source, Result) else source
    resources = load_cluster(cluster) if cluster else None
    in_process = cluster is None and dataset.n_obs <= MOST_CELLS_IN_PROCESS
    if output:
        return working(
            None, dataset.paths, output, resources, in_process=in_process, must_see=dataset.paths
        )
    shared = Path.cwd() if cluster else None
    return session(
        cluster=resources, in_process=in_process, must_see=dataset.paths, scratch_under=shared
    )
