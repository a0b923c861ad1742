"""Differential expression by pseudobulk: each clade's sums by sample, tested with DESeq2."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellarbor._analyses.conditions.confounding import design_warnings
from cellarbor._analyses.conditions.design import Study, study_for
from cellarbor._analyses.conditions.groups import Groups, groups_of, nested_by_clades
from cellarbor._analyses.conditions.question import Question, check_fdr, listing
from cellarbor._analyses.de.deseq import tested_sums
from cellarbor._analyses.de.results import DifferentialExpression
from cellarbor._analyses.de.sums import StoredSums, stored_sums
from cellarbor._analyses.de.tables import Tables, tables_of
from cellarbor._analyses.pseudobulk.counts import CountCheck, raw_counts
from cellarbor._engine.context import Context
from cellarbor._engine.parts import Arrays
from cellarbor._engine.stage import Stage, Step
from cellarbor._errors import InputError
from cellarbor._io.dataset import Dataset
from cellarbor._io.features import gene_names
from cellarbor._io.fingerprints import array_key
from cellarbor._io.matrix import Matrix
from cellarbor._model.result import Result
from cellarbor._model.storage import holds_result
from cellarbor._numerics.abundance.levels import summed_up
from cellarbor._numerics.abundance.thresholds import FEWEST_SAMPLES
from cellarbor._numerics.counting import cross_counts
from cellarbor._numerics.de.thresholds import FEWEST_CELLS_IN_A_SUM, FEWEST_GENES
from cellarbor._numerics.linear_models import Design

logger = logging.getLogger("cellarbor")

MOST_TESTS = 100_000_000
MOST_PAIRS = 1000
TESTS = Step("differential expression", 1, lambda size: 0)
_TOO_FEW = (
    f"{FEWEST_SAMPLES} samples of each condition with {FEWEST_CELLS_IN_A_SUM} of its cells, and "
    f"{FEWEST_GENES} expressed genes"
)


@dataclass(frozen=True)
class Request:
    """Checked, before any workers start."""

    groups: Groups
    study: Study
    matrix: Matrix
    check: CountCheck
    var: pd.DataFrame
    fdr: float
    warnings: list[str]


def checked_request(
    dataset: Dataset, key: str, question: Question, layer: str | None, fdr: float
) -> Request:
    check_fdr(fdr)
    groups = groups_of(dataset, key, question.groupby)
    result = Result(dataset, key) if holds_result(dataset, key) else None
    if question.groupby and result and result.model.clades:
        groups = nested_by_clades(groups, result)
    matrix, check = raw_counts(dataset, key, layer)
    study = study_for(dataset, question, groups.of_cell >= 0)
    if (n_tests := len(groups.ids) * matrix.shape[1] * len(study.designs)) > MOST_TESTS:
        raise InputError(
            f"these are {n_tests:,} tests of a gene in a clade, and the limit is {MOST_TESTS:,}; "
            "give coarser groups with --groupby, or one --case at a time"
        )
    if (n_pairs := max(design.block.max() + 1 for design in study.designs)) > MOST_PAIRS:
        raise InputError(f"there are {n_pairs:,} pairs; the limit is {MOST_PAIRS:,}")
    warnings = design_warnings(dataset, key, study)
    return Request(groups, study, matrix, check, dataset.var(check.element), fdr, warnings)


def _test(sums: StoredSums, first: int, end: int, n_cells: np.ndarray, design: Design) -> Arrays:
    own = sums.of(first, end)
    counts = own[design.samples].sum(axis=0).astype(np.float32)
    return tested_sums(own, n_cells, design) | {"counts": counts}


def _tested(context: Context, request: Request) -> Iterator[Tables]:
    """For each comparison."""
    groups, study = request.groups, request.study
    parent, n_replicates, replicate = groups.parent, study.n_replicates, study.of_cell
    own = cross_counts(groups.of_cell, replicate, (len(parent), n_replicates))
    n_cells, owner = summed_up(parent, own.toarray()), groups.of_cell * np.int32(n_replicates)
    owner += replicate
    owner[replicate < 0] = -1
    sums = stored_sums(context, request.matrix, request.check, owner, len(parent), n_replicates)
    ends = np.arange(len(parent)) + summed_up(parent, np.ones(len(parent), int))

    def build(stage: Stage) -> dict:
        for number, design in enumerate(study.designs, start=1):
            tasks = [(sums, g, end, n_cells[g], design) for g, end in enumerate(ends)]
            stage.compute_parts(f"testing groups, comparison {number}", _test, tasks)
        return {}

    designs = [[array_key(values.ravel()) for values in vars(d).values()] for d in study.designs]
    stage = context.stage(
        TESTS, {"sums": sums.key, "tree": array_key(parent), "designs": designs}, build
    )
    for number, design in enumerate(study.designs, start=1):
        tests = list(stage.parts(f"testing groups, comparison {number}"))
        yield tables_of(tests, groups, n_cells, design, request.fdr)


def _joined(tables: list[pd.DataFrame], request: Request) -> pd.DataFrame:
    """With the names of the genes and, if there are several, of the cases."""
    table = pd.concat(tables, ignore_index=True)
    if "gene" in table:
        names, at = gene_names(request.var).astype(str).astype(object), table["gene"].to_numpy()
        table["gene"], ids = names[at], request.var.index.to_numpy(object)
        if (names != ids).any():
            table.insert(table.columns.get_loc("gene") + 1, "gene_id", ids[at])
    if len(tables) > 1:
        cases = np.array(request.study.conditions[1:], object)
        table.insert(0, "case", cases.repeat(list(map(len, tables))))
    return table


def _warnings(found: list[Tables], groups: pd.DataFrame) -> Iterator[str]:
    if len(
        untested := groups["group"][(groups["n_genes"] == 0) & (groups["n_cells"] > 0)].unique()
    ):
        yield f"a group needs {_TOO_FEW}, so these are not tested: {listing(untested)}"
    if len(whole := pd.unique(np.concatenate([tables.taken_whole for tables in found]))):
        yield (
            f"the parts of {listing(whole)} are each nearly of one condition, so responses are "
            "placed no lower than that. They may be a change of state, or one type in place of "
            "another"
        )


def differential_expression(context: Context, request: Request) -> DifferentialExpression:
    found = list(_tested(context, request))
    table, responses, groups = (
        _joined([getattr(tables, name) for tables in found], request)
        for name in ("table", "responses", "groups")
    )
    if table.empty:
        raise InputError(f"no group can be tested: each needs {_TOO_FEW}")
    about = {
        "comparison": request.study.in_words(),
        "fdr": request.fdr,
        "design": request.study.question.stored() | {"counts": request.check.element},
        "warnings": [*request.warnings, *_warnings(found, groups)],
    }
    for warning in about["warnings"]:  # type: ignore[attr-defined]
        logger.warning("%s", warning)
    return DifferentialExpression(table, responses, groups, about)
