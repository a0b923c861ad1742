"""From expression to principal components: the steps still missing, by scanpy on Dask."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import anndata
import dask
import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp

from cellarbor.config import Config
from cellarbor.errors import InputError
from cellarbor.runtime.context import Context
from cellarbor.runtime.stage import Stage
from cellarbor.stages.selection import array_key
from cellarbor.stages.survey import Readers, Survey, canonical, readers
from cellarbor.store.matrix import Block, Matrix, rows_read_at_once
from cellarbor.store.rows import RowArray, RowLayout, row_blocks

logger = logging.getLogger("cellarbor")

# The logarithm of a count stays far below this.
LARGEST_LOG_VALUE = 30
MOST_SCALED_GENES = 6000
_FEWEST_CELLS_IN_A_BATCH = 20
_ROWS_IN_A_DENSE_BLOCK = 4096
_KINDS = {
    "counts": "raw counts, to be depth-normalised and logged",
    "normalised": "depth-normalised values, to be logged",
    "log": "log-normalised values",
    "scaled": "scaled values, ready for PCA",
}
# Numba's default threading layer aborts the process if two threads enter it at once.
_SCANPY_LOCK = threading.Lock()


def guess_kind(found: Survey) -> str:
    if found.least < 0:
        return "scaled"
    if found.all_integers:
        return "counts"
    if found.greatest <= LARGEST_LOG_VALUE:
        return "log"
    depth = found.depth[found.depth > 0]
    return "normalised" if depth.std() <= 1e-3 * depth.mean() else "counts"


def settle_kind(found: Survey, asked: str, key: str) -> str:
    kind = guess_kind(found) if asked == "auto" else asked
    if kind != "scaled" and found.least < 0:
        raise InputError(f"{key} holds negative values, so its kind cannot be {kind}; use scaled")
    if kind == "log" and found.greatest > 2 * LARGEST_LOG_VALUE:
        raise InputError(f"{key} holds values up to {found.greatest:g}, too large for logarithms")
    override = " (--kind overrides this)" if asked == "auto" else ""
    logger.info("%s is taken as %s%s", key, _KINDS[kind], override)
    return kind


@dataclass(frozen=True)
class Transform:
    """Brings a block of cells to log-normalised values, and to the chosen genes."""

    kind: str
    depth: float
    genes: np.ndarray | None = None

    def __call__(self, block: Block) -> sp.csr_matrix:
        import scanpy as sc

        cells = anndata.AnnData(canonical(block))
        if self.kind == "counts" and cells.n_obs:
            with _SCANPY_LOCK, warnings.catch_warnings(action="ignore"):  # of empty cells
                sc.pp.normalize_total(cells, target_sum=self.depth)
        values = cells.X if self.genes is None else cells.X[:, self.genes]
        return values.log1p() if self.kind in ("counts", "normalised") else values


def _transformed(read: Callable[[], Block], keep: np.ndarray, transform: Transform) -> Any:
    return transform(read() if keep.all() else read()[keep])


def _lazy_cells(matrix: Matrix, keep: np.ndarray, transform: Transform) -> da.Array:
    width = matrix.shape[1] if transform.genes is None else len(transform.genes)
    shared, meta = dask.delayed(transform), sp.csr_matrix((0, 0), dtype=np.float32)
    blocks = [
        da.from_delayed(
            dask.delayed(_transformed)(
                dask.delayed(matrix.defer(rows), traverse=False), keep[rows], shared
            ),
            shape=(int(keep[rows].sum()), width),
            meta=meta,
        )
        for rows in row_blocks(len(keep), rows_read_at_once(matrix.shape[1]))
        if keep[rows].any()
    ]
    return da.concatenate(blocks)


def _as_anndata(values: da.Array) -> anndata.AnnData:
    # Scanpy reads no names here, and a string for each cell would outweigh all else in the driver.
    names = pd.Index(np.full(values.shape[0], "", object))
    return anndata.AnnData(values, obs=pd.DataFrame(index=names))


@contextmanager
def _scanpy_on_dask(context: Context, label: str, parallel_kernels: bool) -> Iterator[Any]:
    import scanpy as sc

    in_turn = parallel_kernels and context.has_threaded_workers()
    with (
        dask.config.set(scheduler="synchronous") if in_turn else context.computing(label),
        warnings.catch_warnings(action="ignore"),  # of repeated names and of genes without spread
    ):
        yield sc


def _pooled_batches(batches: np.ndarray) -> np.ndarray:
    """Batches too small to give variances count as one, or join the largest."""
    for _ in range(2):
        sizes = np.bincount(batches)
        small = sizes[batches] < _FEWEST_CELLS_IN_A_BATCH
        enough = small.sum() >= _FEWEST_CELLS_IN_A_BATCH
        batches = np.where(small, len(sizes) if enough else sizes.argmax(), batches)
    return batches


def _variable_genes(
    context: Context, cells: da.Array, batches: np.ndarray | None, n_genes: int
) -> np.ndarray:
    with _scanpy_on_dask(context, "variable genes", parallel_kernels=True) as sc:
        adata = _as_anndata(cells)
        if batches is not None:
            adata.obs["batch"] = pd.Categorical(_pooled_batches(batches))
        batch_key = None if batches is None else "batch"
        table = sc.pp.highly_variable_genes(
            adata, n_top_genes=n_genes, batch_key=batch_key, inplace=False
        )
    return np.flatnonzero(table["highly_variable"].reindex(adata.var_names, fill_value=False))


def _scaled_genes(var: pd.DataFrame) -> np.ndarray:
    """Scaling has erased the variances, so the choice must have been made before."""
    flagged = np.flatnonzero(var.get("highly_variable", []))
    if len(flagged) < 2 and len(var) > MOST_SCALED_GENES:
        raise InputError(
            f"scaled values of {len(var):,} genes, more than {MOST_SCALED_GENES:,}, need "
            "var['highly_variable']; or give the counts with --layer, or an embedding with --rep"
        )
    return flagged if len(flagged) >= 2 else np.arange(len(var))


def _densified(block: sp.csr_matrix) -> np.ndarray:
    return block.astype(float).toarray()


def _principal_axes(context: Context, cells: da.Array, n_pcs: int) -> tuple[np.ndarray, np.ndarray]:
    """The axes, and the projection of the mean. Dense blocks, as BLAS beats a sparse product."""
    pieces = tuple(
        piece.stop - piece.start
        for size in cells.chunks[0]
        for piece in row_blocks(size, _ROWS_IN_A_DENSE_BLOCK)
    )
    values = cells.rechunk((pieces, -1)).map_blocks(_densified, meta=np.empty((0, 0)))
    with _scanpy_on_dask(context, "principal axes", parallel_kernels=False) as sc:
        adata = _as_anndata(values)
        sc.pp.pca(adata, n_comps=n_pcs, svd_solver="covariance_eigh", dtype="float64")
        first, projected = dask.compute(values[:1], adata.obsm["X_pca"][:1])
    axes = np.asarray(adata.varm["PCs"])
    return axes, (first @ axes - projected)[0]


def _project(
    rows: slice, pieces: Readers, transform: Transform, axes: RowArray, offset: np.ndarray
) -> dict:
    # A sparse product treats each row alone, so identical cells stay identical to the last bit.
    directions = axes.read()
    return {"pca": np.vstack([transform(read()) @ directions - offset for read in pieces])}


def principal_components(
    context: Context,
    matrix: Matrix,
    var: pd.DataFrame,
    found: Survey,
    kind: str,
    keep: np.ndarray,
    batches: np.ndarray | None,
    config: Config,
) -> Stage:
    """A stage with the array `pca`. Only the cells in `keep` shape it; all are projected."""
    transform = Transform(kind, float(np.median(found.depth[keep])))
    inputs = {"matrix": found.key, "kind": kind, "cells": array_key(keep)}
    genes = _scaled_genes(var) if kind == "scaled" else np.arange(matrix.shape[1])
    if kind != "scaled" and len(genes) > config.n_genes:

        def choose(stage: Stage) -> dict:
            cells = _lazy_cells(matrix, keep, transform)
            chosen = None if batches is None else batches[keep]
            stage.put("genes", _variable_genes(context, cells, chosen, config.n_genes))
            return {}

        choice = inputs | {"n_genes": config.n_genes, "batches": array_key(batches)}
        genes = context.stage("genes", choice, choose).rows("genes").read()
    if len(genes) < 2:
        raise InputError(f"PCA needs at least 2 genes that vary, and there are {len(genes)}")
    transform = replace(transform, genes=genes)
    n_pcs = min(config.n_pcs, len(genes), int(keep.sum()) - 1)
    if n_pcs < config.n_pcs:
        logger.info("the data allow only %d principal components", n_pcs)

    def fit(stage: Stage) -> dict:
        axes, offset = _principal_axes(context, _lazy_cells(matrix, keep, transform), n_pcs)
        stage.put("axes", axes)
        return {"offset": offset}

    fitted = context.stage("axes", inputs | {"genes": array_key(genes), "n_pcs": n_pcs}, fit)

    def project(stage: Stage) -> dict:
        stage.fill(
            "projecting",
            _project,
            {"pca": RowLayout((len(keep), n_pcs), np.float32)},
            *(transform, fitted.rows("axes"), np.array(fitted.summary["offset"])),
            per_block=lambda rows: (readers(matrix, rows),),
        )
        return {"n_genes": len(genes)}

    return context.stage("pca", {"axes": fitted.key}, project)
