"""A run from files to a file: checked, planned, computed and written."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd
from distributed import Future

from cellarbor._analyses.reference import Reference, load_reference
from cellarbor._cluster.config import ClusterConfig
from cellarbor._engine.context import Context
from cellarbor._engine.regrouping import row_major
from cellarbor._engine.work_folder import default_work_folder
from cellarbor._errors import InputError
from cellarbor._fit.checks import check_input
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.anndata.output import EXPRESSION, begin_output, check_suffix, write_output
from cellarbor._io.anndata.parallel_zarr import ParallelWriter
from cellarbor._io.dataset import Dataset, HeldDataset
from cellarbor._io.edges.reading import GRAPH_KEY, is_edge_list, read_graph
from cellarbor._io.files import check_output
from cellarbor._io.fingerprints import fingerprint
from cellarbor._io.opening import input_files, open_dataset
from cellarbor._io.preflight import check_files
from cellarbor._io.read_options import EdgeForm, ReadOptions
from cellarbor._model import fields
from cellarbor._model.config import Config
from cellarbor._model.result import Result
from cellarbor._model.selection import source_key
from cellarbor._model.storage import holds_result
from cellarbor._tasks.analysis import analyse
from cellarbor._tasks.plan import Plan, make_plan
from cellarbor._tasks.resource_check import check_disk, fit_cluster
from cellarbor._tasks.work_folders import checked_work_folder, working

logger = logging.getLogger("cellarbor")

_UNSAID = ReadOptions()
_COPYING = "copying the input"


@dataclass(frozen=True)
class Request:
    inputs: Sequence[Path]
    output: Path
    config: Config
    cluster: ClusterConfig | None = None
    workdir: Path | None = None
    nodes: Path | None = None
    report: Path | None = None
    slim: bool = False
    overwrite: bool = False
    settings_files: Sequence[Path] = ()
    reading: ReadOptions = _UNSAID
    inherit: Path | None = None

    @property
    def folder(self) -> Path:
        return (self.workdir or default_work_folder(self.output)).absolute()


@dataclass(frozen=True)
class Job:
    """A request that has passed every check that needs no workers."""

    request: Request
    dataset: Dataset
    reference: Reference | None
    plan: Plan
    cluster: ClusterConfig
    old: Result | None = None
    """To inherit from."""


def open_input(
    paths: Sequence[Path], nodes: Path | None, config: Config, reading: ReadOptions = _UNSAID
) -> tuple[Dataset, Config]:
    tables = [path for path in paths if is_edge_list(path)]
    if not tables:
        if nodes or reading.edges != EdgeForm():
            flags = "--nodes goes" if nodes else "--edge-*, --separator and --decimal go"
            raise InputError(f"{flags} with an edge list")
        return open_dataset(paths, reading.modality, reading.samples), config
    if len(paths) > 1 or config.rep or config.layer or reading.modality or reading.samples:
        raise InputError(
            f"{tables[0]} is taken for an edge list, which is read alone, and has no --rep, "
            "--layer, --modality or --samples"
        )
    dataset = HeldDataset(read_graph(paths[0], nodes, reading.edges), paths[0].absolute())
    return dataset, config.model_copy(update={"graph": GRAPH_KEY})


def _check_paths(request: Request) -> None:
    inputs, optional = (
        input_files(request.inputs),
        (request.config.hierarchy, request.nodes, request.inherit),
    )
    sources = [*inputs, *request.settings_files, *(path for path in optional if path)]
    check_suffix(request.output)
    checked_work_folder(request.workdir, inputs, request.output)
    if request.report:
        check_output(request.report, [*sources, request.output], request.overwrite)
    check_output(request.output, sources, request.overwrite)


def prepare(request: Request) -> Job:
    _check_paths(request)
    dataset, config = open_input(request.inputs, request.nodes, request.config, request.reading)
    check_input(dataset, config)
    check_files(dataset, source_key(dataset, config), skip=EXPRESSION if request.slim else ())
    reference = load_reference(dataset, config)
    old = None
    if request.inherit:
        from cellarbor._tasks.comparison import earlier_result  # late: it loads scikit-learn

        old = earlier_result(FileDataset(request.inherit), config.key)
    plan = make_plan(dataset, config, request.slim, request.output)
    cluster = fit_cluster(plan, request.cluster or ClusterConfig())
    check_disk(plan, request.folder, request.output)
    return Job(replace(request, config=config), dataset, reference, plan, cluster, old)


def _working(job: Job) -> AbstractContextManager[Context]:
    request, paths = job.request, job.dataset.paths
    return working(
        *(request.workdir, paths, request.output, job.cluster),
        in_process=request.cluster is None and job.plan.is_small,
        must_see=(
            *(() if type(job.dataset) is HeldDataset else paths),
            *(job.old.dataset.paths if job.old else ()),
        ),
    )


def _stamps(dataset: Dataset) -> list:
    files = sorted(f for path in dataset.paths for f in (path, *path.rglob("*")))
    return [(file, stat.st_size, stat.st_mtime_ns) for file in files for stat in [file.stat()]]


def _begin_copying(context: Context, job: Job) -> Future | None:
    """Only one process can write an h5ad, so a worker copies the input while the run goes on."""
    request, dataset = job.request, job.dataset
    if job.plan.is_small or job.plan.is_spread or type(dataset) is not FileDataset:
        return None
    if holds_result(dataset, request.config.key):  # which the run replaces
        return None
    if context.folder.stat().st_dev != request.output.resolve().parent.stat().st_dev:
        return None
    begun = context.work.stages / f"output-{fingerprint([_stamps(dataset), request.slim])}" / "h5ad"
    return context.workers.start(_COPYING, begin_output, dataset.path, begun, request.slim)


def _spreading(context: Context, job: Job) -> ParallelWriter | None:
    """For a zarr output of files. Its chunks are kept under all that they could depend on."""
    if not job.plan.is_spread:
        return None
    request, stamps = job.request, _stamps(job.dataset)
    key = fingerprint(
        [stamps, context.stage_keys, request.config.model_dump(), repr(request.reading)]
    )
    return ParallelWriter(context.work.stages / f"output-{key}", context.map)


def execute(job: Job) -> pd.DataFrame | None:
    """Gives the scores, if there is a reference."""
    request, dataset = job.request, job.dataset
    with _working(job) as context:
        copying = _begin_copying(context, job)
        additions = analyse(context, dataset, request.config, job.reference, job.old)
        with context.timed("output"):
            write_output(
                *(request.output, dataset, additions),
                slim=request.slim,
                row_major=partial(row_major, context),
                spreading=_spreading(context, job),
                begun=context.workers.result(_COPYING, copying) if copying else None,
            )
        logger.info("wrote %s", request.output)
        if request.report:
            from cellarbor._report.page import write_report

            write_report(
                context, Result(FileDataset(request.output), request.config.key), request.report
            )
    return additions.uns.get(fields.SCORES.name(request.config.key))
