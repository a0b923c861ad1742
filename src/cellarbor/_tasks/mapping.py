"""A mapping from files to a file: checked, computed and written."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cellarbor._analyses.mapping.pipeline import map_cells
from cellarbor._analyses.mapping.request import MapRequest, Options, checked_request
from cellarbor._cluster.config import load_cluster
from cellarbor._engine.regrouping import row_major
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._io.anndata.output import EXPRESSION, check_suffix, write_output
from cellarbor._io.anndata.reading_back import check_anndata
from cellarbor._io.dataset import HeldDataset
from cellarbor._io.files import check_output
from cellarbor._io.opening import input_files, open_dataset
from cellarbor._io.preflight import check_files
from cellarbor._model.result import Result
from cellarbor._model.selection import source_key
from cellarbor._tasks.plan import make_plan
from cellarbor._tasks.resource_check import check_disk, fit_cluster
from cellarbor._tasks.session import MOST_CELLS_IN_PROCESS
from cellarbor._tasks.work_folders import checked_work_folder, working

logger = logging.getLogger("cellarbor")


def is_small(request: MapRequest) -> bool:
    """Whether threads would finish before worker processes had started."""
    is_small_reference = request.reference.dataset.n_obs <= 2 * MOST_CELLS_IN_PROCESS
    return is_small_reference and make_plan(request.query, request.config).is_small


@dataclass(frozen=True)
class MapJob:
    inputs: Sequence[Path]
    onto: Path
    output: Path
    key: str
    options: Options
    cluster: Path | None = None
    workdir: Path | None = None
    slim: bool = False
    overwrite: bool = False
    modality: str | None = None
    samples: Sequence[str] = ()

    def run(self) -> Result:
        """Gives the output, opened."""
        sources = [*input_files(self.inputs), self.onto, *filter(None, [self.cluster])]
        check_suffix(self.output)
        folder = checked_work_folder(self.workdir, sources, self.output)
        check_output(self.output, sources, self.overwrite)
        reference = Result(FileDataset(self.onto), self.key)
        check_anndata(self.onto, EXPRESSION)
        query = open_dataset(self.inputs, self.modality, self.samples)
        request = checked_request(query, reference, self.options)
        check_files(query, source_key(query, request.config), EXPRESSION if self.slim else ())
        # A run on the query needs more than its mapping does, so its plan errs on the safe side.
        plan = make_plan(query, request.config, self.slim)
        cluster = fit_cluster(plan, load_cluster(self.cluster))
        check_disk(plan, folder, self.output)
        with working(
            *(self.workdir, sources, self.output, cluster),
            in_process=self.cluster is None and is_small(request),
            must_see=(
                *(() if type(query) is HeldDataset else query.paths),
                *reference.dataset.paths,
            ),
        ) as context:
            additions = map_cells(context, request)
            with context.timed("output"):
                regrouped = partial(row_major, context)
                write_output(self.output, query, additions, slim=self.slim, row_major=regrouped)
        logger.info("wrote %s", self.output)
        return Result(FileDataset(self.output), request.config.key)
