"""With four times the cells in the same tree, no task of an analysis may grow."""

from contextlib import nullcontext
from functools import partial

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from growth import counted, what_grows
from support import subtyped_counts

from cellarbor._analyses.abundance import pipeline as abundance
from cellarbor._analyses.audit.pipeline import audit_labels, labels_to_audit
from cellarbor._analyses.conditions.question import Question
from cellarbor._analyses.de import pipeline as de
from cellarbor._analyses.editing.edits import parsed_list
from cellarbor._analyses.mapping.pipeline import map_cells
from cellarbor._analyses.mapping.request import Options, checked_request
from cellarbor._analyses.pseudobulk.pipeline import pseudobulk
from cellarbor._analyses.reference import from_levels
from cellarbor._analyses.scoring.pipeline import score_data
from cellarbor._fit.quality_control import quality_fields, screen
from cellarbor._io.anndata.file_dataset import FileDataset
from cellarbor._model.config import Config, ReferenceConfig
from cellarbor._model.quality import samples_of
from cellarbor._model.result import Result
from cellarbor._report.page import write_report
from cellarbor._tasks.classify import Typing
from cellarbor._tasks.comparison import compared
from cellarbor._tasks.editing import edit_result
from cellarbor._tasks.naming import Naming

BLOCK = 256
LEVELS = ["kind", "type"]
QUESTION = Question("sample", "condition")
# Lowered until the smaller atlas passes them, as one of millions of cells does.
CAPS = {
    "_analyses.audit.covering._CELLS_OF_A_SIDE": 80,
    "_analyses.audit.doubt._MOST_KEPT": 200,
    "_analyses.cell_index.MOST_VALUES": 8 * 400,
    "_analyses.mapping.query._FEWEST_SAMPLED": 400,
    "_analyses.mapping.query._MOST_SAMPLED": 400,
    "_analyses.mapping.unknown._CELLS_DIVIDED": 100,
    "_analyses.scoring.tree._CELLS_FOR_AMI": 200,
    "_analyses.scoring.type_tree._CELLS_FOR_A_TREE": 100,
    "_analyses.mapping.placing._CELLS_FOR_OFFSETS": 400,
    "_analyses.typing.stale_model.MOST_PROBES": 100,
    "_engine.shuffle.MOST_FILES_GATHERED": 2,
    "_io.matrix._VALUES_READ_AT_ONCE": 1,
}


def small_atlas():
    import cellarbor as ca

    adata = subtyped_counts(2 * BLOCK, n_genes=40)
    adata.X, number = sp.csr_matrix(adata.X), np.arange(adata.n_obs)
    adata.var_names = ["MT-1", *adata.var_names[1:]]
    columns = {"type": adata.obs["type"], "kind": adata.obs["type"] % 2}
    columns |= {"sample": number % 8, "condition": number % 2}
    adata.obs = pd.DataFrame(columns).astype(str).astype("category")
    ca.tl.hdd(adata, n_landmarks=24, n_pcs=8)
    ca.tl.score(adata, LEVELS, sample_size=100)
    return adata


def grown(adata, times, path):
    """The output of a run on `times` as many cells that found the same tree."""
    n, rng = adata.n_obs, np.random.default_rng(0)
    rows, copy = np.tile(np.arange(n), times), np.repeat(np.arange(times), n)
    obs = adata.obs.iloc[rows].set_axis(pd.Index(map("cell-{:016}".format, range(len(rows)))))
    large = anndata.AnnData(adata.X[rows], obs, adata.var, adata.copy().uns)
    large.obsm = {name: values[rows] for name, values in adata.obsm.items()}
    large.obsm["hdd_node"][:, 0] += n * copy
    large.obsm["hdd_pca"] += rng.normal(0, 0.1, large.obsm["hdd_pca"].shape).astype("f")
    run = large.uns["hdd"]
    run["diffusion"]["step"] = run["diffusion"]["step"][rows]
    run["diffusion"]["neighborhood"] = sp.block_diag(
        [run["diffusion"]["neighborhood"]] * times, "csr"
    )
    run["health"]["n_cells"] *= times
    run["clades"]["leaf_sizes"] *= times
    run["profiles"] |= {
        k: run["profiles"][k] * times for k in ("sums", "seen", "n_summed", "n_cells")
    }
    large.obs["lane"] = pd.Categorical((np.arange(len(rows)) // BLOCK).astype(str))
    large.write_h5ad(path)
    with h5py.File(path, "r+") as file:  # HDF5 reads 64 KiB ahead in an array that has no chunks
        for name, values in large.obsm.items():
            attributes = dict(file["obsm"].pop(name).attrs)
            stored = file["obsm"].create_dataset(name, data=values, chunks=(BLOCK, values.shape[1]))
            stored.attrs.update(attributes)
    return path


def _opened(path):
    return Result(FileDataset(path))


def scores(context, path):
    dataset = FileDataset(path)
    reference = from_levels(dataset, LEVELS)
    return score_data(context, dataset, reference, ReferenceConfig(sample_size=100), [], "auto")


def audit(context, path):
    result = _opened(path)
    return audit_labels(context, result, "type", labels_to_audit(result, "type"), None, 0)


def abundances(context, path):
    return abundance.tested(FileDataset(path), "hdd", QUESTION, 0.05, None)


def expression(context, path):
    request = de.checked_request(FileDataset(path), "hdd", QUESTION, None, 0.05)
    return de.differential_expression(context, request)


def sums(context, path):
    return pseudobulk(FileDataset(path), "hdd", "sample", None, None)


def edit(context, path):
    edits = parsed_list([{"merge": ["C11"]}, {"split": "C12", "by": "condition"}], "edits")
    return edit_result(_opened(path), edits, partial(nullcontext, context))


def comparison(context, path):
    return compared(_opened(path), _opened(path), partial(nullcontext, context))


def _mapping(context, query, reference):
    request = checked_request(FileDataset(query), _opened(reference), Options(label="type"))
    return map_cells(context, request)


def large_query(context, path):
    return _mapping(context, path, path.with_name("1.h5ad"))


def large_reference(context, path):
    return _mapping(context, path.with_name("1.h5ad"), path)


def typing(context, path):
    result, job = _opened(path), Typing(None, None, "chrbf", 0.7, 60, None, 0)
    return job.run(context, result, from_levels(result.dataset, LEVELS))


def names(context, path):
    naming = Naming.checked(_opened(path), "type", {"a": ["g20", "g21"], "b": ["g30"]})
    return naming.additions(naming.run(context))


def quality(context, path):
    result, config = _opened(path), Config(qc=True, sample="lane")
    samples = samples_of(result.dataset, config)
    found = screen(context, result.dataset, config, samples)
    return quality_fields(
        samples, config, found, None, result.clades, result.tips, lambda figures: {}
    )


def report(context, path):
    write_report(context, _opened(path), context.folder / "report.html")


WORKS = [
    *(scores, audit, abundances, expression, sums, edit, comparison),
    *(large_query, large_reference, typing, names, quality, report),
]


@pytest.fixture(scope="module")
def atlases(on_workers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grown")
    with on_workers():
        adata = small_atlas()
    return [grown(adata, times, folder / f"{times}.h5ad") for times in (1, 4)]


@pytest.mark.parametrize("work", WORKS)
def test_no_task_grows_with_the_atlas(atlases, work):
    runs = [atlases[0], *atlases]  # the first pays for imports
    _, small, large = (counted(partial(work, path=path), BLOCK, CAPS) for path in runs)
    assert not what_grows(small, large)
