"""The first pass over a matrix: refuse what is broken, and fingerprint what is there.

It runs every time, as only the content can tell whether stored work still belongs to the input.
"""

import logging
from collections import defaultdict
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import xxhash

from cellarbor._engine.context import Context
from cellarbor._engine.regrouping import row_major
from cellarbor._engine.sampling import fetch, sample_positions
from cellarbor._engine.stage import Step
from cellarbor._errors import InputError
from cellarbor._fit.mitochondria import mitochondrial_genes
from cellarbor._fit.values import Source, Survey
from cellarbor._io.blocks import row_blocks
from cellarbor._io.dataset import Dataset
from cellarbor._io.fingerprints import fingerprint
from cellarbor._io.joining.stacked_dataset import StackedDataset
from cellarbor._io.matrix import Block, Converted, Matrix, Readers, canonical, long_readers, readers
from cellarbor._model.config import Config
from cellarbor._model.selection import chosen_cells, source_key
from cellarbor._model.sizes import Work
from cellarbor._model.value_kinds import scale_of, stated_unit
from cellarbor._numerics.counting import positions_of
from cellarbor._numerics.preprocessing.expression_rows import of_genes, row_totals

logger = logging.getLogger("cellarbor")

_FILES_LISTED = 5
_CELLS_SAMPLED = 1000
_CELLS_OF_A_FILE, _FEWEST_CELLS_OF_A_FILE = 100, 10
# Squares of larger values, summed over a row, would overflow float32.
LARGEST_VALUE = 1e15

INPUT = Step(
    "input",
    1,
    lambda size: size.reading_bytes,
    time=lambda size: Work(1.5, (19 if size.is_expression else 12) * size.billion_values),
)


def _extremes(values: np.ndarray) -> list[float]:
    """How far the values reach below and above zero, and 1 if any has a fraction."""
    return [-values.min(initial=0), values.max(initial=0), (values != np.rint(values)).any()]


def _survey_block(
    pieces: Readers,
    keep_dense: bool,
    is_expression: bool,
    file_edges: np.ndarray,
    sampled: np.ndarray,
    mito: np.ndarray,
) -> dict[str, Any]:
    """The rows at which the files part, and the `sampled` ones, count from this block's first."""
    digest, depths, bad_rows = xxhash.xxh3_128(), [], []
    extremes, n_bad = np.zeros((len(file_edges) - 1, 3)), 0
    sample, n_genes, in_mito = [], [np.empty(0, np.int32)], [np.empty(0, np.float32)]
    for read in pieces:
        block = read()
        edges, file_edges = np.clip(file_edges, 0, block.shape[0]), file_edges - block.shape[0]
        with np.errstate(over="ignore", invalid="ignore"):
            if keep_dense and isinstance(block, np.ndarray):
                values = np.ascontiguousarray(block, np.float32)
                depth = np.abs(values).sum(axis=1, dtype=float)
            else:
                block = canonical(block)
                values, edges = block.data, block.indptr[edges]
                depth = row_totals(block)
                n_genes.append(np.diff(block.indptr).astype(np.int32))
                in_mito += [block @ mito] if mito.any() else []
                digest.update(n_genes[-1].data)
                digest.update(block.indices.astype(np.int32, copy=False).data)
            sample.append(sp.csr_matrix(block[sampled[sampled < len(depth)]], dtype=np.float32))
            sampled = sampled[sampled >= len(depth)] - len(depth)
            n_bad += int(values.size - np.count_nonzero(np.isfinite(values)))
            for file in np.flatnonzero(np.diff(edges)):
                found = _extremes(values[edges[file] : edges[file + 1]])
                extremes[file] = np.maximum(extremes[file], found)
        digest.update(values.data)
        bad_rows.append(~np.isfinite(depth))
        depths.append(depth.astype(np.float32))
    bad = np.flatnonzero(np.concatenate(bad_rows))
    return {
        "key": digest.hexdigest(),
        "depth": np.concatenate(depths) if is_expression else np.concatenate(depths) > 0,
        "n_genes": np.concatenate(n_genes if is_expression else n_genes[:1]),
        "mitochondrial": np.concatenate(in_mito),
        "extremes": extremes,
        "sample": sp.vstack(sample, format="csr"),
        "bad": (n_bad, len(bad), bad[:1]),
    }


def _sampled_rows(chosen: np.ndarray, edges: np.ndarray) -> np.ndarray:
    cells = positions_of(chosen)
    each = max(min(_CELLS_OF_A_FILE, 4 * _CELLS_SAMPLED // len(edges)), _FEWEST_CELLS_OF_A_FILE)
    by_file = [start + sample_positions(stop - start, each, 0) for start, stop in pairwise(edges)]
    return np.unique(np.hstack([cells[sample_positions(len(cells), _CELLS_SAMPLED, 0)], *by_file]))


def survey(
    context: Context,
    dataset: Dataset,
    key: str,
    matrix: Matrix,
    chosen: np.ndarray | None,
    mito_genes: np.ndarray,
) -> Survey:
    """The `chosen` cells are given for expression, whose scale is then judged too."""
    files = dataset.files if isinstance(dataset, StackedDataset) else [dataset]
    blocks, edges = row_blocks(matrix.shape[0]), np.cumsum([0, *(file.n_obs for file in files)])
    sampled = np.empty(0, int) if chosen is None else _sampled_rows(chosen, edges)
    by_block = np.split(sampled, np.searchsorted(sampled, [rows.start for rows in blocks[1:]]))
    mito = np.bincount(mito_genes, minlength=matrix.shape[1] * bool(len(mito_genes))).astype("f")
    kind = key.startswith("obsm/"), chosen is not None
    pieces = long_readers if key.startswith("obsm/") else readers
    tasks = [
        (pieces(matrix, rows), *kind, edges - rows.start, own - rows.start, mito)
        for rows, own in zip(blocks, by_block, strict=True)
    ]
    with context.timed(INPUT.name):
        found = context.map(f"reading {key}", _survey_block, tasks)
    broken = [(rows, f["bad"]) for rows, f in zip(blocks, found, strict=True) if f["bad"][0]]
    if broken:
        first = broken[0][0].start + int(broken[0][1][2][0])
        raise InputError(
            f"{key} holds {sum(bad[0] for _, bad in broken):,} NaN or infinite values in "
            f"{sum(bad[1] for _, bad in broken):,} cells; the first is cell {first} "
            f"({dataset.obs_names()[first]!r}). Remove or impute them"
        )
    extremes = np.max([f["extremes"] for f in found], axis=0)
    below, above, has_fractions = extremes.max(axis=0).tolist()
    if max(below, above) > LARGEST_VALUE:
        raise InputError(f"{key} holds values beyond ±{LARGEST_VALUE:g}; rescale it")
    depth = np.concatenate([f.pop("depth") for f in found])
    sample = sp.vstack([f["sample"] for f in found], format="csr")
    filled, scales = np.flatnonzero(extremes.any(axis=1)).tolist(), []
    width = dataset.matrix(key).shape[1]
    for number in filled if len(sampled) else ():
        file, own = files[number], extremes[number]
        cells = sample[slice(*np.searchsorted(sampled, edges[number : number + 2]))]
        if own[2] and not own[0] and (whole := file.matrix(key)).shape[1] > width:
            # It was normalised with the genes that the join leaves out.
            first = np.arange(min(file.n_obs, _CELLS_OF_A_FILE))
            cells = canonical(fetch(context, whole, first, wide=True))
        scales.append(scale_of(cells, -own[0], own[1], not own[2], stated_unit(file)))
    return Survey(
        fingerprint([matrix.shape, *(f["key"] for f in found)]),
        *(depth, -below, above, not has_fractions),
        files=[files[number].name for number in filled],
        edges=np.array([0, *edges[filled[1:]], edges[-1]]),
        scales=scales,
        sampled=sampled,
        sample=sample,
        n_genes=np.concatenate([f.pop("n_genes") for f in found]),
        mito_genes=mito_genes,
        mitochondrial=np.concatenate([f["mitochondrial"] for f in found]),
    )


def _check_one_kind(key: str, survey: Survey, asked: str) -> None:
    kinds = defaultdict(list)
    for name, scale in zip(survey.files, survey.scales, strict=True):
        kinds[scale.kind].append(name)
    if len(kinds) < 2:
        return
    found = "; ".join(
        f"{kind} in {', '.join(names[:_FILES_LISTED])}" + ", …" * (len(names) > _FILES_LISTED)
        for kind, names in kinds.items()
    )
    if asked == "auto":
        raise InputError(
            f"the files hold different kinds of values in {key} ({found}), which would set their "
            "cells apart; name a --layer that is of one kind in all or, if they are alike after "
            f"all, give --kind {'scaled' if 'scaled' in kinds else 'counts'} or another kind"
        )
    logger.warning("%s is taken as %s in every file, though it looks like %s", key, asked, found)


def _columns_of(columns: np.ndarray, block: Block) -> sp.csr_matrix:
    return of_genes(canonical(block), columns)


def open_source(
    context: Context, dataset: Dataset, config: Config, columns: np.ndarray | None = None
) -> Source:
    """With `columns`, in rising order, the matrix is read as if it had no others."""
    element = source_key(dataset, config)
    matrix = row_major(context, dataset.matrix(element))
    if columns is not None:
        matrix = Converted(matrix, partial(_columns_of, columns))
    chosen, is_expression = chosen_cells(dataset, config.within), not (config.rep or config.graph)
    mito = np.empty(0, int)
    if is_expression and columns is None:
        mito = mitochondrial_genes(dataset.var(element), config.mito_genes)
    found = survey(context, dataset, element, matrix, chosen if is_expression else None, mito)
    if is_expression:
        _check_one_kind(element, found, config.kind)
    return Source(element, matrix, found, chosen)
